"""The messages between the exporter and the process of one cycle: a request and its reply."""

from typing import Self

from msgspec import Struct

from clperf.report.prometheus import Outcome
from clperf.service.config import ServiceConfig
from clperf.service.devices import DeviceSelection
from clperf.service.metrics_store import Cycle


class CycleRequest(Struct):
    config: ServiceConfig
    seed: int
    selection: DeviceSelection


class CycleFinished(Struct, tag=True):
    outcome: Outcome
    summary: str
    samples: dict[str, list[tuple[tuple[str, ...], float]]]  # A JSON key cannot be a tuple.
    report: bytes

    @classmethod
    def from_cycle(cls, cycle: Cycle) -> Self:
        samples = {name: list(series.items()) for name, series in cycle.samples.items()}
        return cls(cycle.outcome, cycle.summary, samples, cycle.report)

    def to_cycle(self) -> Cycle:
        samples = {name: dict(series) for name, series in self.samples.items()}
        return Cycle(self.outcome, self.summary, samples, self.report)


class CycleRejected(Struct, tag=True):
    """The request raised UsageError before any case ran."""

    message: str


CycleReply = CycleFinished | CycleRejected
