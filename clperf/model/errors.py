"""The errors that reach the user as one line and an exit code."""

from collections.abc import Iterable
from enum import IntEnum


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    CANNOT_RUN = 3
    INCONCLUSIVE = 4


INTERRUPTED = 130  # As a shell reports Ctrl-C.


class ClperfError(Exception):
    exit_code: Exit


class UsageError(ClperfError, ValueError):
    """A bad selector, option or input file."""

    exit_code = Exit.USAGE


class OutputError(UsageError):
    """A file could not be written; the command's other outputs were."""


class CannotRun(ClperfError):
    """There is no device, or it is busy."""

    exit_code = Exit.CANNOT_RUN


def make_unknown_name_error(what: str, typed: str, choices: Iterable[str]) -> UsageError:
    """The error for a misspelt word, which names the nearest valid one."""
    import difflib  # Every process imports this module, and few report an error.

    nearest = difflib.get_close_matches(typed, list(choices), n=1, cutoff=0)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else ""
    return UsageError(f"unknown {what} {typed[:80]!r}{hint}")
