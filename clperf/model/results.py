"""The result file. Every stored format must open in every later release."""

from codecs import BOM_UTF8
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from clperf.model.errors import UsageError
from clperf.model.failure_codes import Failure, parse_cause
from clperf.model.files import FilePath, map_bytes, write_atomically

FORMAT = 1
MAX_FILE_SIZE = 1 << 30

Mode = Literal["run", "check"]
Status = Literal["pass", "wrong", "error", "crash", "timeout", "unsupported"]
Clock = Literal["event", "wall"]
Note = Literal[
    "snorm_minimum",
    "nan_payload",
    "denormal_flush",
    "fill_conversion",
    "kernel_nonfinite",
    "map_1d_pitches",
    "rect_refusal",
    "array_layer_pitch",
]
Triple = tuple[int, int, int]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]

FAILING: frozenset[Status] = frozenset({"wrong", "error", "crash", "timeout"})
NOTES: dict[Note, str] = {
    "snorm_minimum": "a transfer swapped SNORM's two encodings of -1",
    "nan_payload": "a transfer changed a NaN's payload",
    "denormal_flush": "a transfer flushed a denormal to zero",
    "fill_conversion": "a fill did not round or saturate its colour as a kernel must",
    "kernel_nonfinite": "a kernel wrote NaN or infinity to a normalized format as another value",
    "map_1d_pitches": "a 1D image's map gave a row pitch of 0, or a 1D buffer's a slice pitch",
    "rect_refusal": "a rect was refused whose bytes fit the buffer, but not its last row or slice",
    "array_layer_pitch": "a 1D array's layers were a row pitch apart, not a slice pitch",
}


class Device(Struct, kw_only=True, frozen=True):
    key: str  # What results call it: the name, made unique within a file.
    index: int  # What --device calls it.
    name: str
    type: Literal["gpu", "accelerator", "cpu", "other"]
    vendor: str
    platform: str
    platform_version: str
    driver_version: str
    opencl_version: str
    library: str | None  # The driver's shared library, as loaded.
    named: bool = False  # OCL_ICD_FILENAMES or OCL_ICD_VENDORS names its driver.
    layers: tuple[str, ...] = ()  # The loader layers between clperf and the driver.
    uuid: str | None = None
    pci: str | None = None
    compute_units: int
    memory: int
    max_allocation: int
    shared_memory: bool = False  # With the host.
    embedded: bool = False  # OpenCL's embedded profile, which has wider tolerances.
    extensions: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    lacks: tuple[str, ...] = ()


class HostInfo(Struct, kw_only=True, frozen=True):
    name: str
    cpu: str
    cores: int
    memory: int
    system: str
    python: str
    pyopencl: str


class Settings(Struct, kw_only=True, frozen=True):
    selectors: tuple[str, ...] = ()
    profile: str
    seed: int
    timeout: float
    rounds: int = 1
    shard: tuple[int, int] | None = None  # (I, N), from 1.
    plan: str = ""  # A digest of the case list before sharding, equal in the shards of one sweep.
    environment: dict[str, str] = {}  # The variables that configure drivers and the loader.
    duration: float | None = None  # Set by `fuzz`, which lists only a sample of its results.


class Run(Struct, kw_only=True, frozen=True):
    """The provenance of one `run`, `check` or `fuzz`, whose mode is "check"."""

    mode: Mode
    clperf: str
    started: float  # Unix time.
    seconds: float
    host: HostInfo
    devices: tuple[Device, ...]
    settings: Settings
    planned: int  # Cases a device; an interrupted run has fewer results.
    interrupted: bool = False  # It stopped early: by the user, or see `unusable`.
    unusable: tuple[str, ...] = ()  # Why some of its devices could not be used.
    driver_errors: tuple[str, ...] = ()  # Named drivers that did not load, beside those that did.


class Mismatch(Struct, kw_only=True, frozen=True):
    """Where one object's bytes are wrong. Coordinates are pixels, or bytes if it has no format."""

    object: str
    unit: Literal["pixel", "byte"]
    level: int
    first: Triple
    expected: str
    actual: str
    count: int
    low: Triple  # The corners of the box around all that is wrong, inclusive.
    high: Triple
    extent: Triple
    diagnosis: str
    # The object from above, scaled down: "#" wrong, "o" rightly written, "." rightly untouched.
    picture: tuple[str, ...] = ()


class Interop(Struct, frozen=True):
    """Of a GL case. The times are the three parts of a timed, shared case's seconds."""

    renderer: str
    acquire: float | None = None
    transfer: float | None = None
    release: float | None = None


class Result(Struct, kw_only=True, frozen=True, gc=False):
    id: str
    device: str
    mode: Mode
    status: Status
    bytes_verified: Count
    bytes_per_second: Positive | None
    workload: int  # The case's version; times of different versions are not comparable.
    run: Count = 0  # Index into ResultFile.runs.
    reason: str | None = None
    cause: str | None = None  # The reason without its numbers: equal for like failures.
    failure: Failure | None = None  # Set exactly if the case failed.
    mismatch: Mismatch | None = None
    leaked_bytes: Count | None = None  # In each iteration of a leak case that failed.
    # Of a case that was repeated: how many times it ran, and how many of those failed in this way.
    attempt_count: Count = 0
    failure_count: Count = 0
    other_failures: tuple["Result", ...] = ()  # Its rarer ways of failing.
    # From `fuzz`: how many like cases it stands for, and the ID that it was shrunk from.
    case_count: Annotated[int, Meta(ge=1)] = 1
    shrunk_from: str | None = None
    notes: tuple[Note, ...] = ()
    payload: Count = 0  # Bytes that one command moves.
    clock: Clock | None = None
    clock_fault: str | None = None  # Why event time was not used, where it should have been.
    seconds: Positive | None = None  # The median of the processes' medians, on `clock`.
    mean_seconds: Positive | None = None  # Of all samples of all processes, on `clock`.
    p99_seconds: Positive | None = None  # Their 99th percentile, by nearest rank.
    spread: float | None = None  # Half the range of those medians, as a share of `seconds`.
    wall: tuple[tuple[Positive, ...], ...] = ()  # Raw seconds, one group a process.
    event: tuple[tuple[float, ...], ...] = ()  # As reported, so possibly zero or negative.
    map_latency: float | None = None  # Seconds for a map and its unmap alone.
    zero_copy: bool | None = None  # None: not a map, or too small to classify.
    gl: Interop | None = None

    @property
    def failed(self) -> bool:
        return self.status in FAILING

    @property
    def is_intermittent(self) -> bool:
        passed_alone = self.failure is not None and self.failure.qualifier == "intermittent"
        failure_count = sum(result.failure_count for result in (self, *self.other_failures))
        return passed_alone or 0 < failure_count < self.attempt_count

    @property
    def failures(self) -> tuple["Result", ...]:
        """One result for each way in which it failed. Merging renames only the outer one."""
        others = (replace(other, device=self.device, run=self.run) for other in self.other_failures)
        return (self, *others) if self.failed else ()


CaseKey = tuple[str, str, str]


def get_case_key(result: Result) -> CaseKey:
    return result.device, result.mode, result.id


def count_cases[K](keyed_results: Iterable[tuple[K, Result]]) -> Counter[K]:
    """How many cases have each key, with those that `fuzz` did not list."""
    counts: defaultdict[K, int] = defaultdict(int)
    for key, result in keyed_results:
        counts[key] += result.case_count
    return Counter(counts)


class ResultFile(Struct, kw_only=True, frozen=True):
    format: int = FORMAT
    runs: tuple[Run, ...]
    results: tuple[Result, ...]
    merged: bool = False  # It stands for a whole sweep, even if it holds only one shard.

    @property
    def shard(self) -> tuple[int, int] | None:
        """The shard that every run in the file is of, if there is one."""
        shards = {run.settings.shard for run in self.runs}
        return shards.pop() if len(shards) == 1 else None

    @property
    def is_sampled(self) -> bool:
        return any(run.settings.duration for run in self.runs)

    @property
    def passed(self) -> bool:
        """Whether the command that made these results exits 0, given no policy or baseline."""
        from clperf.verdict.evaluation import evaluate_results  # Which imports this module.

        return evaluate_results(self, shard=None if self.merged else self.shard).passed

    @property
    def devices(self) -> dict[str, Device]:
        return {device.key: device for run in self.runs for device in run.devices}

    def save(self, path: FilePath) -> None:
        # `encode_lines` adds the final newline without a copy of the whole text.
        write_atomically(path, msgspec.json.Encoder().encode_lines([self]))


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM stopped the work; `results` holds what had finished, and in a sign-off
    `baseline` holds the other side's results."""

    def __init__(self, results: ResultFile, baseline: ResultFile | None = None) -> None:
        super().__init__()
        self.results, self.baseline = results, baseline


class _Header(Struct):
    format: int


def load(path: FilePath) -> ResultFile:
    data, header = map_bytes(path, MAX_FILE_SIZE), b'{"format":%d,' % FORMAT
    data = data[len(BOM_UTF8) :] if bytes(data[: len(BOM_UTF8)]) == BOM_UTF8 else data
    try:
        is_current = bytes(data[: len(header)]) == header  # It saves a pass over `data`.
        version = FORMAT if is_current else msgspec.json.decode(data, type=_Header).format
        if version > FORMAT:
            raise UsageError(f"{path}: format {version} is newer than {FORMAT}; upgrade clperf")
        if version < 1:
            raise UsageError(f"{path}: not a clperf result file: no format {version} exists")
        file = msgspec.json.decode(data, type=ResultFile)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: not a clperf result file: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: cut short, or not JSON: {error}") from None
    devices = [{device.key for device in run.devices} for run in file.runs]
    results = []
    for result in file.results:
        if result.run >= len(devices) or result.device not in devices[result.run]:
            raise UsageError(f"{path}: {result.id!r} names a run or device that is not in the file")
        if result.status in FAILING and result.failure is None:  # clperf 0.1.0 stored only text.
            failure = parse_cause(result.cause or result.reason or result.status)
            result = replace(result, failure=failure)
        results.append(result)
    return replace(file, results=tuple(results))
