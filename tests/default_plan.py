"""Cases of the default check. On the command line a selector may add cases; here it cannot."""

import functools
import re

from clperf import list_cases
from clperf.suites.selectors import Matcher, parse_selector


@functools.cache
def list_profile_cases(suite):
    return list_cases(suite, check=True)


def filter_default_plan(selectors, excluded_pattern):
    matches = []
    for selector in map(parse_selector, selectors):
        cases = [case for suite in selector.constraints for case in list_profile_cases(suite)]
        matches += filter(Matcher([selector.text]), cases)
    return [case for case in dict.fromkeys(matches) if not re.search(excluded_pattern, case)]
