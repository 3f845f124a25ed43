"""The cases. Suites return data: they never call a driver, time or print."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from clperf.suites.suite import Suite

# By the first word of their suites' names, in the order in which they are planned.
_MODULES = {
    "buffer": "buffers",
    "image": "images",
    "gl": "gl",
    "sequence": "sequences",
    "invalid": "invalid",
    "leak": "leaks",
    "host": "host",
}


@cache
def _load_family(module: str) -> dict[str, Suite]:
    return {suite.name: suite for suite in import_module(f"{__name__}.{module}").SUITES}


class _Registry(Mapping[str, Suite]):
    """Imports a family on first use, since importing all takes longer than checking a case."""

    def __getitem__(self, name: str) -> Suite:
        return _load_family(_MODULES[name.partition(".")[0]])[name]

    def __iter__(self) -> Iterator[str]:
        return (name for module in _MODULES.values() for name in _load_family(module))

    def __len__(self) -> int:
        return sum(len(_load_family(module)) for module in _MODULES.values())


SUITES: Mapping[str, Suite] = _Registry()


def list_suites(prefix: str) -> list[Suite]:
    """Those whose name starts with `prefix`. It imports no other family."""
    modules = (_MODULES[word] for word in _MODULES if word.startswith(prefix.partition(".")[0]))
    suites = (suite for module in modules for suite in _load_family(module).values())
    return [suite for suite in suites if suite.name.startswith(prefix)]
