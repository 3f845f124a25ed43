"""The messages between a supervisor and its workers: one JSON object a line."""

from msgspec import Struct

from clperf.model.failure_codes import Failure
from clperf.model.ids import get_suite_name
from clperf.model.results import Device, HostInfo, Mode, Result
from clperf.suites import SUITES


class DeviceList(Struct, tag=True):
    devices: list[Device]
    host: HostInfo
    driver_errors: list[str]  # Of the drivers and layers that the environment names.
    layer_errors: list[str]


class WorkerConfig(Struct, tag=True):
    device: Device
    mode: Mode
    seed: int
    case_count: int
    worker_count: int  # How many workers share the machine.
    seconds: float = 0  # Of sampling for each case, beyond the samples that it must have.
    round: int = 0
    interleaved: bool = False  # Another worker is timing the same cases, and the two alternate.
    min_sample_count: int = 1  # Of each case that uses the driver.

    def make_blank_result(self, case_id: str) -> Result:
        return Result(
            id=case_id,
            device=self.device.key,
            mode=self.mode,
            status="error",
            bytes_verified=0,
            bytes_per_second=None,
            workload=SUITES[get_suite_name(case_id)].version,
        )


class Ready(Struct, tag=True):
    formats: tuple[str, ...]


class StartupFailed(Struct, tag=True):
    reason: str
    failure: Failure | None = None  # None: the device is busy or missing, which is no defect.


class Batch(Struct, tag=True):
    cases: list[str]
    attempt: int = 0  # Of a repeated check. Each attempt has its own data.
    can_group: bool = True  # Small cases may run in groups.


class Update(Struct, tag=True):
    results: list[Result]
    running: list[str]  # One case, or a group. Empty: the batch is over.
    postponed: list[str] = []  # To be run when no other worker is.
    retiring: bool = False  # The context is broken, and another worker must go on.


class TimeSlice(Struct, tag=True):
    """A worker requests a time slice with this, and is idle until it receives the same message."""


ToWorker = WorkerConfig | Batch | TimeSlice
FromWorker = DeviceList | Ready | StartupFailed | Update | TimeSlice
