"""Estimates the time that a failure takes from a fuzzing run."""

from msgspec import Struct

from clperf.model.results import Result
from clperf.verdict.symptoms import is_in_call

GPU_RESTART_SECONDS = 0.65  # Of every worker, since a GPU creates one context at a time.
# These are of one worker. Wrong bytes cost the reruns that attribute them.
CPU_RESTART_SECONDS, HANG_SECONDS, RERUN_SECONDS = 0.4, 1.0, 0.02


def causes_restart(result: Result) -> bool:
    """A failed wait does too, since it leaves events, maps and threads in any state."""
    return is_in_call(result) and not (result.failure and result.failure.is_refused_command)


class CostModel(Struct, frozen=True):
    is_cpu: bool
    worker_count: int

    def estimate_seconds(self, failure: Result) -> float:
        """By which the failure delays the whole run."""
        if not causes_restart(failure):
            return RERUN_SECONDS / self.worker_count
        restart = CPU_RESTART_SECONDS / self.worker_count if self.is_cpu else GPU_RESTART_SECONDS
        return restart + HANG_SECONDS / self.worker_count * (failure.status == "timeout")
