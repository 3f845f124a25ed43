"""The syntax of a case ID or selector: `name:key=value,...`."""

from clperf.model.errors import UsageError

MAX_ID_LENGTH = 1000


def get_suite_name(case_id: str) -> str:
    return case_id.partition(":")[0]


def split_id(text: str) -> tuple[str, dict[str, str]]:
    """The name and the axes of an ID that clperf wrote. It checks nothing, and never raises."""
    name, _, assignments = text.partition(":")
    axes = {}
    for assignment in assignments.split(","):
        if assignment:
            key, _, value = assignment.partition("=")
            axes[key] = value
    return name, axes


def split_selector(text: str) -> tuple[str, dict[str, str]]:
    """The name and the axes of what a user typed, in any letter case and spacing."""
    if len(text) > MAX_ID_LENGTH:
        raise UsageError(f"{text[:40]!r}... is longer than {MAX_ID_LENGTH} characters")
    name, _, rest = "".join(text.lower().split()).partition(":")
    axes: dict[str, str] = {}
    for axis in filter(None, rest.split(",")):
        key, _, value = axis.partition("=")
        if not key or not value:
            raise UsageError(f"{text!r}: write {axis!r} as key=value")
        if key in axes:
            raise UsageError(f"{text!r}: {key} is given twice")
        axes[key] = value
    return name, axes


def join_id(name: str, axes: dict[str, str]) -> str:
    return f"{name}:{','.join([f'{key}={value}' for key, value in axes.items()])}" if axes else name
