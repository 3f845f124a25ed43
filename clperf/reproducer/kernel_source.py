"""The source of one kernel with its build options applied, so that it is a few lines."""

import re

from clperf.lowering.kernels import Launch, read_source

# An extension's pragma is kept only if the build options contain all of these.
_PRAGMA_CONDITIONS = {
    "cl_khr_3d_image_writes": ("image3d", "WRITE"),
    "cl_khr_depth_images": ("DEPTH",),
    "cl_khr_mipmap_image": ("MIPMAPPED",),
    "cl_khr_mipmap_image_writes": ("MIPMAPPED", "WRITE"),
}
_Macros = dict[str, tuple[list[str] | None, str]]  # The parameters, if any, and the replacement.


def _evaluate_condition(condition: str, macros: _Macros, options: str) -> bool:
    """A conjunction of `defined(NAME)`, `!defined(NAME)` and `NAME == VALUE`."""

    def evaluate_term(term: str) -> bool:
        if match := re.fullmatch(r"(!?)defined\((\w+)\)", term):
            required = _PRAGMA_CONDITIONS.get(match[2])
            is_defined = all(word in options for word in required) if required else None
            return (match[2] in macros or bool(is_defined)) != bool(match[1])
        name, value = term.split(" == ")
        return macros[name][1] == value

    return all(map(evaluate_term, condition.split(" && ")))


def _expand_macros(line: str, macros: _Macros) -> str:
    """The arguments of a macro contain no parentheses, once the others are expanded."""
    previous = None
    while line != previous:
        previous = line
        for name, (parameters, replacement) in macros.items():
            if parameters is None:
                line = re.sub(rf"\b{name}\b", replacement, line)
        for match in re.finditer(r"\b(\w+)\(([^()]*)\)", line) if line == previous else ():
            parameters, replacement = macros.get(match[1], (None, ""))
            if parameters is not None:
                for parameter, argument in zip(parameters, match[2].split(", "), strict=True):
                    replacement = re.sub(rf"\b{parameter}\b", argument, replacement)
                replacement = re.sub(r"^\((\w+)\)", r"\1", replacement.replace("##", ""))
                line = line.replace(match[0], replacement)
                break
    return line


def specialize_source(launch: Launch) -> str:
    text = re.sub(r"/\*.*?\*/", "", read_source(launch.file), flags=re.DOTALL)
    definitions = (option[2:].partition("=") for option in launch.options.split())
    macros: _Macros = {name: (None, value) for name, _, value in definitions}
    lines: list[str] = []
    branches: list[list[bool]] = []  # For each open #if, the conditions so far.
    for line in re.sub(r" *\\\n *", "\v    ", text).split("\n"):
        directive, _, rest = line.partition(" ")
        if directive in ("#if", "#ifdef", "#ifndef"):
            branches.append([])
            rest = rest if directive == "#if" else f"{'!' * ('n' in directive)}defined({rest})"
        if directive in ("#if", "#ifdef", "#ifndef", "#elif", "#else"):
            branches[-1].append(not rest or _evaluate_condition(rest, macros, launch.options))
        elif directive == "#endif":
            branches.pop()
        elif not line.strip() or not all(b[-1] and not any(b[:-1]) for b in branches):
            continue
        elif match := re.fullmatch(r"#define (\w+)(?:\((.*?)\))?\s*(.*)", line):
            macros[match[1]] = match[2].split(", ") if match[2] else None, match[3]
        else:
            lines.append(_expand_macros(line, macros).replace("\v", "\n"))
    source = re.sub(r"\n *(, |\) \{)", r"\1", "\n".join(lines))
    other_kernels = rf"^kernel void (?!{launch.name}\().*?^\}}\n?"
    return re.sub(other_kernels, "", source, flags=re.DOTALL | re.MULTILINE).strip()
