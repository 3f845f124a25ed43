"""Builds ext/*.pyx as clperf._ext.*, and packages the files that `clperf init` writes.

CLPERF_CHECKED=1 turns Cython's bounds checks on.
"""

import os
import runpy
import shutil
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

# Apple's compiler has no OpenMP; the loops then run on one core.
COMPILE, LINK = {
    "darwin": (["-O3"], []),
}.get(sys.platform, (["-O3", "-g0", "-fopenmp"], ["-fopenmp"]))
C_TYPES = {"p": "void *", "z": "size_t", "u": "uint32_t", "f": "uint64_t"}
CHECKED = os.environ.get("CLPERF_CHECKED") == "1"
GENERATED = Path("build/generated")
SCAFFOLD = runpy.run_path("clperf/scaffold/sources.py")


class BuildWithScaffold(build_py):
    """The sources of `clperf init` are outside the package, so `package-data` cannot list them."""

    scaffold_sources = tuple(SCAFFOLD["find_sources"](Path()).values())

    def get_source_files(self) -> list[str]:
        """The sdist includes these."""
        return [*super().get_source_files(), *map(str, self.scaffold_sources)]

    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        output_directory = Path(self.build_lib, SCAFFOLD["WHEEL_DIRECTORY"])
        shutil.rmtree(output_directory, ignore_errors=True)
        for source in self.scaffold_sources:
            (output_directory / source).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, output_directory / source)


def generate_prototypes() -> str:
    """`invoke`, which makes one typed call for each prototype in the table of signatures."""
    signatures = runpy.run_path("clperf/lowering/signatures.py")["SIGNATURES"]
    prototypes = tuple(sorted({signature.prototype for signature in signatures.values()}))
    lines = [
        f"PROTOTYPES = {prototypes}",
        "cdef inline void *invoke(int prototype, void *function, const uint64_t *a, "
        "int32_t *status) noexcept nogil:",
    ]
    for index, (result, *letters) in enumerate(prototypes):
        types = [C_TYPES[letter] for letter in letters]
        values = [f"<{ctype}>a[{position}]" for position, ctype in enumerate(types)]
        if result == "e":
            types, values = [*types, "int32_t *"], [*values, "status"]
        returned, use = {"s": ("int32_t", "status[0] = "), "v": ("void", "")}.get(
            result, ("void *", "return ")
        )
        cast = f"{returned} (*)({', '.join(types)}) noexcept nogil"
        lines += [
            f"    {'elif' if index else 'if'} prototype == {index}:",
            f"        {use}(<{cast}>function)({', '.join(values)})",
        ]
    return "\n".join([*lines, "    return NULL", ""])


GENERATED.mkdir(parents=True, exist_ok=True)
(GENERATED / "prototypes.pxi").write_text(generate_prototypes())
setup(
    ext_modules=cythonize(
        [
            Extension(
                f"clperf._ext.{source.stem}",
                [source.as_posix()],
                include_dirs=["ext"],
                depends=["ext/intrinsics.h"],
                extra_compile_args=COMPILE,
                extra_link_args=LINK,
            )
            for source in sorted(Path("ext").glob("*.pyx"))
        ],
        build_dir="build/checked" if CHECKED else "build/cython",
        include_path=["ext", str(GENERATED)],
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    cmdclass={"build_py": BuildWithScaffold},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
