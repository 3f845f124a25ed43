"""Verified benchmarks and correctness checks for OpenCL memory transfers."""

from importlib import import_module

from clperf.version import VERSION

TYPE_CHECKING = False  # Importing `typing` would take most of the time of `import clperf`.
if TYPE_CHECKING:
    from clperf.advisor import advise
    from clperf.api import check, devices, list_cases, run
    from clperf.gate import Driver
    from clperf.gate.flows import baseline, signoff
    from clperf.gate.stored import compare, merge
    from clperf.model.errors import CannotRun, ClperfError, UsageError
    from clperf.model.results import Device, Interrupted, Result, ResultFile, load
    from clperf.model.verdict import Verdict
    from clperf.reduce.fuzz import fuzz
    from clperf.reduce.shrink import shrink
    from clperf.scaffold import init
    from clperf.verdict.policy import load_policy

__version__ = VERSION
__all__ = [
    "CannotRun",
    "ClperfError",
    "Device",
    "Driver",
    "Interrupted",
    "Result",
    "ResultFile",
    "UsageError",
    "Verdict",
    "advise",
    "baseline",
    "check",
    "compare",
    "devices",
    "fuzz",
    "init",
    "list_cases",
    "load",
    "load_policy",
    "merge",
    "run",
    "shrink",
    "signoff",
]
_MODULES = (
    "model.errors",
    "model.results",
    "model.verdict",
    "api",
    "verdict.policy",
    "gate.stored",
    "gate.flows",
    "reduce.fuzz",
    "reduce.shrink",
    "scaffold",
    "advisor",
)


def __getattr__(name: str) -> object:
    """Names load on first use, so that workers and `--help` import only what they need."""
    if name in __all__:
        for module in _MODULES:
            if value := getattr(import_module(f"clperf.{module}"), name, None):
                return value
    raise AttributeError(f"module 'clperf' has no attribute {name!r}")
