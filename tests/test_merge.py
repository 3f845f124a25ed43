"""Joining shards and hosts."""

import pytest
from msgspec.structs import replace
from samples import GPU, make_device, make_result, make_result_file
from support import invoke_clperf

from clperf.model.errors import Exit, UsageError
from clperf.model.results import Settings, load
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.merge import iter_gaps, merge_files


def make_part(size, shard=None, host="a", status="pass", plan="p", driver="1", **changes):
    settings = Settings(profile="default", seed=1, timeout=30, shard=shard, plan=plan)
    results = [make_result(f"buffer.copy:size={size}", status)]
    file = make_result_file(
        results, [make_device(driver_version=driver)], settings=settings, **changes
    )
    [run] = file.runs
    run = replace(run, host=replace(run.host, name=host), started=run.started + size)
    return replace(file, runs=(run,))


def merge_parts(*files):
    return merge_files([(f"{index}.json", file) for index, file in enumerate(files)])


def test_shards_from_like_hosts_make_one_sweep():
    merged = merge_parts(make_part(1, (1, 2), "a"), make_part(2, (2, 2), "b"))
    assert list(merged.devices) == [GPU]
    assert [merged.runs[result.run].host.name for result in merged.results] == ["a", "b"]
    assert not list(iter_gaps(merged))


def test_hosts_that_ran_the_same_cases_stay_apart_and_share_a_baseline():
    merged = merge_parts(make_part(1), make_part(1, host="b", status="unsupported"))
    assert list(merged.devices) == [GPU, f"{GPU} on b"]
    [finding] = evaluate_results(merged, make_part(1, host="old")).findings
    assert (finding.kind, finding.result.device) == ("lost_coverage", f"{GPU} on b")


def test_merging_can_be_repeated_and_done_in_steps():
    one, two, three = (make_part(index, (index, 3)) for index in (1, 2, 3))
    assert merge_parts(merge_parts(one, two), two, three) == merge_parts(one, two, three)


def test_a_missing_shard_is_named_and_never_passes():
    merged = merge_parts(make_part(1, (1, 3)), make_part(3, (3, 3)))
    assert list(iter_gaps(merged)) == [f"the check of {GPU} lacks shard 2/3"]
    assert evaluate_results(merged).exit_code == Exit.INCONCLUSIVE
    whole = merge_parts(*(make_part(index, (index, 3)) for index in (1, 2, 3)))
    assert [finding.result.id for finding in evaluate_results(merged, whole).findings] == [
        "buffer.copy:size=2"
    ]


def test_a_shard_that_was_cut_short_is_a_gap():
    merged = merge_parts(make_part(1, (1, 2)), make_part(2, (2, 2), planned=5, interrupted=True))
    assert "shard 2/2 of Example GPU lacks 4 of its 5 cases" in next(iter_gaps(merged))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (make_part(1, (1, 2), status="wrong"), r"size=1 .* 0.json \(pass\) and 1.json \(wrong\)"),
        (make_part(2, (2, 2), plan="q"), "shards of different sweeps"),
        (make_part(2, (2, 2), "b", driver="2"), "different drivers"),
    ],
)
def test_conflicts_are_named(other, message):
    with pytest.raises(UsageError, match=message):
        merge_parts(make_part(1, (1, 2)), other)


def test_no_results_is_a_gap():
    assert list(iter_gaps(merge_parts(make_result_file([])))) == ["there are no results"]


def test_the_command_writes_despite_a_gap_but_not_despite_a_conflict(tmp_path):
    for name, file in {
        "a": make_part(1, (1, 2)),
        "b": make_part(2, (2, 2)),
        "c": make_part(2, (1, 2)),
    }.items():
        file.save(tmp_path / name)
    assert invoke_clperf("merge", "a", "b", "-o", "whole", cwd=tmp_path).returncode == 0
    assert len(load(tmp_path / "whole").results) == 2
    gap = invoke_clperf("merge", "a", "-o", "gap", cwd=tmp_path)
    assert (gap.returncode, "lacks shard 2/2" in gap.stderr) == (1, True)
    assert len(load(tmp_path / "gap").results) == 1
    assert invoke_clperf("merge", "b", "c", "-o", "none", cwd=tmp_path).returncode == 2
    assert not (tmp_path / "none").exists()
