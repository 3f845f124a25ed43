"""Control cases: clperf's own loops, which time the machine and use no driver."""

from collections.abc import Iterator
from itertools import filterfalse

from clperf.model.ids import get_suite_name
from clperf.model.results import Result, ResultFile
from clperf.suites import SUITES


def is_control(result: Result) -> bool:
    """A suite that only another release defines is assumed to use the driver."""
    suite = SUITES.get(get_suite_name(result.id))
    return suite is not None and not suite.uses_driver


def get_driver_results(file: ResultFile) -> Iterator[Result]:
    """Controls are no evidence of a driver, and count only where they are all that was selected."""
    if all(map(is_control, file.results)):
        return iter(file.results)
    return filterfalse(is_control, file.results)
