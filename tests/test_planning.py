import re

import pytest

from clperf import UsageError, list_cases
from clperf.lowering.kernels import make_launch
from clperf.model.ids import split_id
from clperf.runner.batches import BatchQueue
from clperf.suites import SUITES
from clperf.suites.planner import Planner, select_shard
from clperf.suites.selectors import Matcher

COPY = (
    "image.copy:format=rgba.unorm_int8,src=3d.64x32x8,dst=2d.64x32,from=1x2x3,to=0x0x0,region=8x8x1"
)


@pytest.mark.parametrize(
    ("profile", "check"), [("full", False), ("quick", True), ("default", True)]
)
def test_every_planned_id_is_legal_safe_in_a_shell_and_selects_itself(profile, check):
    cases = list_cases(profile=profile, check=check, seed=5)
    assert all(re.fullmatch(r"[a-z_.]+:[a-z0-9_.=,KMGTiB]+", case) for case in cases)
    assert list_cases(*cases, check=check) == cases


def test_a_seed_fixes_the_checked_cases_and_leaves_the_timed_ones():
    first, again, other = (list_cases(profile="quick", check=True, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert list_cases(seed=1) == list_cases(seed=2)


def test_a_name_selects_the_same_cases_as_the_whole_profile_has():
    everything = list_cases(profile="quick", check=True)
    for selector in ("image.copy", "image:format=rgba.float", "image.copy:src=3d", "buffer"):
        chosen = list_cases(selector, profile="quick", check=True)
        assert chosen == list(filter(Matcher([selector]), everything)) != []


def test_shards_add_up_to_the_whole():
    cases = list_cases()
    parts = [select_shard(cases, index, 7) for index in range(1, 8)]
    assert sorted(case for part in parts for case in part) == sorted(cases)


@pytest.mark.parametrize("name", SUITES)
@pytest.mark.parametrize("check", [False, True])
def test_every_name_selects_something(name, check):
    assert all(
        case.startswith(f"{name}:") for case in list_cases(name, profile="quick", check=check)
    )


@pytest.mark.parametrize(
    ("typed", "cases"),
    [
        (COPY, [COPY]),
        (COPY + ",event=yes,src_level=0", [COPY]),
        (" Buffer.COPY : Size = 0.25 GIB ", ["buffer.copy:size=256MiB"]),
        ("buffer.copy:size=1MB", ["buffer.copy:size=1000000"]),
        (
            "buffer.write:size=3MiB",
            ["buffer.write:size=3MiB,host=pageable", "buffer.write:size=3MiB,host=pinned"],
        ),
        (
            "image.copy:format=r.float,src=2d.9x7,dst=3d.5x9x4",
            ["image.copy:format=r.float,src=2d.9x7,dst=3d.5x9x4,from=0x0x0,to=0x0x0,region=5x7x1"],
        ),
    ],
)
def test_selectors(typed, cases):
    assert list_cases(typed) == cases


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("buffer.cpoy", "did you mean 'buffer.copy'"),
        ("buffer.copy:sise=4", "did you mean 'size'"),
        ("buffer.copy:size=4MiBs", "did you mean 'MiB'"),
        ("buffer.copy:size=0", "from 1 to"),
        ("buffer.copy:size=1,size=2", "twice"),
        ("buffer.write:size=4,host=pined", "did you mean 'pinned'"),
        ("buffer.fill:size=3", "multiples of pattern=4"),
        ("buffer.copy:size=8,same=yes,dst_offset=4", "overlap"),
        ("image.copy:format=rgba.unorm8", "did you mean 'rgba.unorm_int8'"),
        ("image.read:image=2d.4x4x4", "like 2d.64x32"),
        (COPY.replace("8x8x1", "64x8x1"), "leaves src"),
        (COPY + ",src_levels=9", "at most 7 levels"),
        (COPY + ",src_level=1", "no level 1"),
        ("buffer.copy:size=" + "9" * 5000, "longer than"),
    ],
)
def test_a_bad_selector_names_its_fault(typed, message):
    with pytest.raises(UsageError, match=message):
        list_cases(typed)


def test_a_case_list_from_windows_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "cases.txt"
    path.write_bytes(
        f"\ufeff# mine\r\n\r\n  {COPY}  # why\r\nBUFFER.COPY:size=4096\r\n{COPY}".encode()
    )
    planner = Planner("check", "default", 1)
    assert planner.plan_cases([], path) == [COPY, "buffer.copy:size=4KiB"]
    assert planner.plan_cases(["buffer"], path) == ["buffer.copy:size=4KiB"]
    with pytest.raises(UsageError, match="matches none"):
        planner.plan_cases(["host"], path)


@pytest.mark.parametrize(
    ("text", "message"), [("host.copy\n\nnonsense\n", "line 3"), ("# none\n", "lists no cases")]
)
def test_a_bad_case_list_names_the_line(tmp_path, text, message):
    (path := tmp_path / "cases.txt").write_text(text)
    with pytest.raises(UsageError, match=message):
        Planner("check", "default", 1).plan_cases([], path)


def test_each_kernel_is_in_one_batch_and_no_case_is_lost():
    cases = list_cases("image.kernel_read", "buffer.rect", "invalid.overlap", check=True)
    queue, first, last = BatchQueue(cases, 4), [], []
    for group, batches in ((None, first), ("invalid", last)):
        while group in queue.list_classes():
            batches.append(queue.take_batch(group).cases)
    assert sorted(case for batch in first + last for case in batch) == sorted(cases)
    assert all(case.startswith("invalid") for batch in last for case in batch)

    def get_kernel(case):
        name, row = split_id(case)
        return make_launch(SUITES[name].build(SUITES[name].parse_row(row)).operations[0])[:3]

    kernels = [set(map(get_kernel, batch)) for batch in first if "kernel" in batch[0]]
    assert {len(batch_kernels) for batch_kernels in kernels} == {1}
    assert len(kernels) < 1.5 * len(set.union(*kernels))
