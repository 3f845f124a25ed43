"""Synthetic results and verdicts, for tests of what reads them."""

from itertools import islice, product

from msgspec.structs import replace

from clperf.model.errors import Exit
from clperf.model.failure_codes import parse_cause
from clperf.model.results import Device, HostInfo, Mismatch, Result, ResultFile, Run, Settings
from clperf.model.rounds import join_rounds
from clperf.model.units import show_size
from clperf.model.verdict import Comparison, Defect, Difference, Finding, Verdict
from clperf.verdict.defects import list_defects
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy

GPU = "Example GPU"
MiB = 1 << 20
SIZES = [4**power for power in range(16)]
HOSTILE = (
    "=1+1 <script>window.hacked=1</script><img src=x onerror=window.hacked=1> ]]> &amp; \"' "
    "\x1b[2J\x9b\x00\r\n# heading\u202e\uffff | a \\| b `` ``` [link](http://example.invalid) "
    "@someone *bold* _it_ $(touch hacked) {{ 7*7 }}"
)


def make_device(name=GPU, **changes):
    sample = Device(
        key=name,
        index=0,
        name=name,
        type="gpu",
        vendor="Example",
        platform="Example OpenCL",
        platform_version="OpenCL 3.0",
        driver_version="580.1",
        opencl_version="OpenCL 3.0",
        library="/usr/lib/libexample.so",
        compute_units=132,
        memory=80 << 30,
        max_allocation=20 << 30,
        formats=("rgba.unorm_int8", "r.float"),
        lacks=("mip levels",),
    )
    return replace(sample, **changes)


def make_result(case_id, status="pass", **changes):
    reason = None if status == "pass" else f"it was {status}"
    sample = Result(
        id=case_id,
        device=GPU,
        mode="check",
        status=status,
        bytes_verified=0 if status == "unsupported" else 4096,
        bytes_per_second=None,
        workload=1,
        reason=reason,
        cause=reason,
    )
    sample = replace(sample, **changes)
    if sample.failed and sample.failure is None:
        return replace(sample, failure=parse_cause(sample.cause or sample.reason or sample.status))
    return sample


def make_timed_result(case_id, payload, rate, noise=0.01, processes=3, clock="event", **changes):
    """A result whose processes' medians lie evenly within `noise` of `rate`."""
    rounds = []
    for index in range(processes):
        offset = (2 * index / (processes - 1) - 1) * noise if processes > 1 else 0
        samples = ((payload / rate * (1 + offset),) * 3,)
        fields = {"payload": payload, "clock": clock, "wall": samples, "event": samples}
        rounds.append(make_result(case_id, mode="run", **fields, **changes))
    return join_rounds(rounds)


def make_buffer_id(name, size, axes=""):
    return f"{name}:size={show_size(size)}{axes and ','}{axes}"


def make_image_copy_id(size, image_format="rgba.unorm_int8", kind="2d"):
    """The ID of a whole copy of `size` bytes, for a format of four bytes a pixel."""
    width = int((size // 4) ** 0.5)
    extent = f"{width}x{width}" + ("" if kind == "2d" else "x1")
    return (
        f"image.copy:format={image_format},src={kind}.{extent},dst={kind}.{extent},"
        f"from=0x0x0,to=0x0x0,region={width}x{width}x1"
    )


def make_sweep(name, peak, axes="", latency=5e-6, slowdown=lambda size: 1, **options):
    """A path whose time is its latency plus its size over its peak rate."""
    return [
        make_timed_result(
            make_image_copy_id(size) if name == "image.copy" else make_buffer_id(name, size, axes),
            size,
            size / (latency + size / peak) / slowdown(size),
            **options,
        )
        for size in (SIZES[1:-1] if name == "image.copy" else SIZES)
    ]


def make_gpu_sweeps():
    """Sweeps with the peak rates of an H100."""
    return [
        *make_sweep("buffer.write", 55.5e9, "host=pinned", clock="wall"),
        *make_sweep("buffer.write", 8.9e9, "host=pageable", clock="wall"),
        *make_sweep("buffer.read", 55.4e9, "host=pinned", clock="wall"),
        *make_sweep("buffer.read", 13.9e9, "host=pageable", clock="wall"),
        *make_sweep("buffer.copy", 1511e9, latency=2e-6),
        *make_sweep("buffer.kernel", 1221e9, "width=uint", latency=2e-6),
        *make_sweep("image.copy", 425e9, latency=2e-6),
    ]


def make_mismatch(**changes):
    sample = Mismatch(
        object="dst",
        unit="pixel",
        level=0,
        first=(7, 2, 0),
        expected="01 02 03 04",
        actual="a5 a5 a5 a5",
        count=3,
        low=(7, 2, 0),
        high=(7, 4, 0),
        extent=(10, 6, 1),
        diagnosis="never written",
        picture=("..........",) * 2 + ("..ooooo#..",) * 3 + ("..........",),
    )
    return replace(sample, **changes)


def make_result_file(results, devices=None, seed=1, **changes):
    """One run for each mode among the results."""
    modes = sorted({result.mode for result in results}) or ["check"]
    host = HostInfo(
        name="lab1",
        cpu="Example CPU",
        cores=16,
        memory=128 << 30,
        system="Linux",
        python="3.11",
        pyopencl="2025.2",
    )
    runs = [
        Run(
            mode=mode,
            clperf="0.1.0",
            started=1.8e9,
            seconds=12.5,
            host=host,
            devices=tuple(
                devices or map(make_device, sorted({r.device for r in results}) or [GPU])
            ),
            settings=Settings(profile="default", seed=seed, timeout=30, rounds=3),
            planned=len({result.id for result in results if result.mode == mode}),
        )
        for mode in modes
    ]
    return ResultFile(
        runs=tuple(replace(run, **changes) for run in runs),
        results=tuple(replace(result, run=modes.index(result.mode)) for result in results),
    )


def add_defects(verdict):
    defects = list_defects(verdict.findings, verdict.transitions, verdict.results, verdict.baseline)
    return replace(verdict, defects=tuple(defects))


def make_verdict(results, waiver=None, **changes):
    """A verdict made without `evaluate_results`, in which each failure is a finding."""
    file = results if isinstance(results, ResultFile) else make_result_file(results)
    findings = tuple(
        Finding(kind="failure", result=result, message=result.reason, waiver=waiver)
        for result in file.results
        if result.failed
    )
    failed = findings and waiver is None
    sample = Verdict(
        exit_code=Exit.FAILED if failed else Exit.PASSED,
        summary="some cases failed" if failed else "all is well",
        results=file,
        findings=findings,
    )
    return add_defects(replace(sample, **changes))


def make_comparison(base, new, change, **changes):
    ratio = new.bytes_per_second / base.bytes_per_second
    interval = {"low": ratio * 0.98, "high": ratio * 1.02, "tolerance": 0.05}
    sample = Comparison(base=base, new=new, change=change, clock=new.clock, ratio=ratio, **interval)
    return replace(sample, **changes)


def make_check_results(count):
    """Passes, unsupported formats, and one driver bug: 1D buffer copies of half floats."""
    orders = ["r", "a", "rg", "ra", "rgb", "rgba", "bgra", "argb", "intensity", "luminance"]
    types = ["half_float", "unorm_int8", "snorm_int8", "unorm_int16", "signed_int32", "float"]
    names = ["copy", "write", "read", "fill", "map", "to_buffer", "kernel_read"]
    sample = []
    for width, order, channel, name in islice(
        product(range(10, 10**4), orders, types, names), count
    ):
        kinds = ("1d", "1dbuffer") if width % 2 else ("1dbuffer", "1d")
        case_id = (
            f"image.{name}:format={order}.{channel},src={kinds[0]}.{width},dst={kinds[1]}.{width},"
            f"from=0x0x0,to=0x0x0,region={width}x1x1"
        )
        if order == "rgb":
            sample.append(make_result(case_id, "unsupported", cause="the device lacks the format"))
        elif (name, channel) == ("copy", "half_float"):
            sample.append(make_result(case_id, "wrong", mismatch=make_mismatch(), payload=width))
        else:
            sample.append(make_result(case_id))
    return sample


def make_signoff_verdict(results):
    """A verdict with a finding of every sort, beside whatever `results` holds."""
    before = make_sweep("buffer.map", 20e9, "mode=read", noise=0.05)[-4:]
    now = make_sweep("buffer.map", 14e9, "mode=read", noise=0.03)[-4:]
    now[0], now[1] = before[0], before[1]
    lost, known = make_result("buffer.fill:size=7"), make_result("image.info:query=width", "error")
    sample = make_verdict([*results, *now, known])
    now = [result for result in sample.results.results if result.id.startswith("buffer.map")]
    changes = ["same", "inconclusive", "slower", "slower"]
    sample = replace(
        sample,
        exit_code=Exit.FAILED,
        summary="2 cases are slower and 1 is missing",
        baseline=make_result_file([*before, lost], [make_device(driver_version="570.9")]),
        differences=(Difference("driver", "570.9", "580.1"),),
        comparisons=tuple(map(make_comparison, before, now, changes)),
        findings=(
            *sample.findings[:-1],
            replace(sample.findings[-1], waiver="bug 12, until 2030-01-01"),
            *(
                Finding(kind="regression", result=result, message="30% slower")
                for result in now[2:]
            ),
            Finding(kind="lost_coverage", result=lost, message="missing from the new results"),
        ),
        warnings=("the waiver for image.fill matches nothing",),
    )
    return add_defects(sample)


# Each case's status in the baseline and in the new results. None: the case is absent.
UPGRADE = {
    "buffer.copy:size=1": ("pass", "pass"),
    "buffer.fill:size=1": ("crash", "pass"),
    "buffer.fill:size=2": ("crash", "pass"),
    "buffer.read:size=1": ("error", "error"),
    "buffer.write:size=1": ("wrong", "wrong"),
    "buffer.write:size=2": ("pass", "wrong"),
    "buffer.write:size=3": ("crash", "wrong"),
    "buffer.write:size=4": ("unsupported", "wrong"),
    "buffer.write:size=5": (None, "wrong"),
    "buffer.copy:size=2": ("unsupported", "pass"),
    "buffer.copy:size=3": ("pass", "unsupported"),
}
KNOWN_ONLY = {case_id: UPGRADE[case_id] for case_id in list(UPGRADE)[:5]}


def make_upgrade_verdict(statuses=UPGRADE, **policy):
    """The new driver renames the device, as PoCL did."""
    baseline, results = (
        make_result_file(
            [
                make_result(case_id, pair[index], device=name)
                for case_id, pair in statuses.items()
                if pair[index]
            ],
            [make_device(name, driver_version=version)],
        )
        for index, (name, version) in enumerate([("pthread-x", "3.1"), ("cpu-x", "7.2")])
    )
    return evaluate_results(results, baseline, Policy(**policy))


def make_hostile_verdict():
    """A verdict in which every piece of outside text is an attack."""
    text = HOSTILE
    fields = ["vendor", "platform", "driver_version", "library", "uuid", "pci"]
    attacker = make_device(text, **dict.fromkeys(fields, text), lacks=(text,), layers=(text,))
    wrong = make_mismatch(object=text, expected=text, actual=text, diagnosis=text, picture=(text,))
    text_fields = {"device": text, "reason": text, "cause": text}
    slow = make_timed_result(f"{text}:format={text}", MiB, 1e9, device=text, clock_fault=text)
    results = [
        make_result(f"{text}:format={text}", "wrong", mismatch=wrong, **text_fields),
        make_result(f"-o{text}", "error", **text_fields),
        make_result("buffer.copy:size=1", "unsupported", **text_fields),
        slow,
    ]
    settings = Settings(
        profile=text, seed=1, timeout=1, selectors=(text,), environment={text: text}
    )
    sample = make_verdict(make_result_file(results, [attacker], settings=settings, started=1e300))
    sample = replace(
        sample,
        baseline=sample.results,
        obsolete_waivers=(text,),
        summary=text,
        differences=(Difference(text, text, text),),
        comparisons=(make_comparison(slow, slow, "inconclusive", remark=text),),
        findings=(
            *sample.findings,
            Finding(kind="below_floor", result=slow, message=text, waiver=text),
        ),
        warnings=(text,),
    )
    defects = [Defect(findings=(finding,) * 2, selectors=(text,)) for finding in sample.findings]
    fixed = replace(sample.findings[0], transition="fixed")
    return replace(sample, defects=(*defects, Defect(findings=(fixed,), selectors=(text,))))
