"""Which CPUs a timed worker's threads run on."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from clperf._ext import boxes
from clperf.worker import scheduling

CPUS = sorted(os.sched_getaffinity(0))


def list_thread_affinities(thread_limit):
    """The caller's, and its helpers'."""
    affinities = []
    boxes.set_thread_limit(thread_limit)
    scheduling.bind_helper_threads()
    boxes.call_in_helper_threads(lambda _: affinities.append(sorted(os.sched_getaffinity(0))))
    return sorted(os.sched_getaffinity(0)), sorted(affinities)


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")
@pytest.mark.parametrize("is_limited", [False, True])
def test_each_cpu_gets_a_helper_thread_and_the_caller_stays_unbound(is_limited):
    with ThreadPoolExecutor() as executor:  # A new thread has a team of its own.
        actual = executor.submit(list_thread_affinities, len(CPUS) - is_limited).result()
    helpers = [CPUS] * (len(CPUS) - 2) if is_limited else [[cpu] for cpu in CPUS]
    assert actual == (CPUS, helpers)
