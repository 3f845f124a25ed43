"""Calls that must return the specification's error and change nothing."""

from dataclasses import replace

from clperf.suites import invalid_arguments, invalid_bounds, invalid_objects, invalid_sub_buffers

SUITES = tuple(
    replace(suite, isolation_class="invalid")
    for module in (invalid_bounds, invalid_objects, invalid_sub_buffers, invalid_arguments)
    for suite in module.SUITES
)
