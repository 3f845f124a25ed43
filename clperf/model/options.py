"""The options that every way of running cases shares."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:
    from clperf.model.results import Result

from clperf.model.files import FilePath

Progress = Callable[[int, int, str], None]  # Steps done, steps in all, and what is running.


class Notice(str):
    """Progress text that must not be rate-limited, since no update may follow for long."""


PROFILES = ("quick", "default", "full")
DEFAULT_ROUNDS = {"quick": 2, "default": 3, "full": 3}
ROUND_SECONDS = {"quick": 0.4, "default": 2.0, "full": 10.0}
# The most that one case gets of that. Processes differ more than samples do.
CASE_SECONDS = {"quick": 0.1, "default": 0.1, "full": 0.5}
MAX_COUNT = 1000  # Of rounds, repeats or jobs.
DEFAULT_SEED = 1
DEFAULT_TIMEOUT = 60.0
DEFAULT_WAIT = 600.0
DEFAULT_SEARCH_LIMIT = 60.0
DEFAULT_FUZZ_DURATION = "1m"
DEFAULT_FUZZ_TIMEOUT = 20.0  # Its programs take milliseconds, but one may have to build a kernel.


class Options(TypedDict, total=False):
    device: str | int | None  # An index, part of a name, a UUID, "gpu", "cpu" or "all".
    profile: str
    seed: int
    timeout: float  # Seconds for one case.
    # IDs, or the path of a file of them, to run in place of the profile's. Selectors narrow them.
    cases: Sequence[str] | FilePath | None
    shard: tuple[int, int] | None  # (I, N), from 1.
    wait: float  # Seconds to wait for a device that another clperf is using.
    jobs: int | None  # Workers that check at once. Timed cases always have one.
    env: Mapping[str, str] | None  # Extra variables for the processes that load the driver.
    progress: Progress | None
    until: "Callable[[Result], bool] | None"  # Sees each result; true cuts the work short.
