"""What the terminal shows, and the paragraphs and labels that every report shares."""

import os
import shlex
import subprocess
import sys

import click
import pytest
import samples
from msgspec.structs import replace
from samples import (
    GPU,
    HOSTILE,
    MiB,
    make_check_results,
    make_device,
    make_image_copy_id,
    make_result,
    make_timed_result,
    make_verdict,
)
from support import ROOT, invoke_clperf

from clperf.model.device_selection import select_devices
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.verdict import Defect
from clperf.report import terminal
from clperf.report.labels import Labels
from clperf.report.paragraphs import build_paragraphs


def render_unstyled(sample_verdict, width=80):
    return click.unstyle(terminal.render(sample_verdict, width, verbose=True))


def test_a_timed_row_has_rate_spread_time_mean_and_clock():
    mapped = {"map_latency": 12e-6, "zero_copy": True, "clock": "wall"}
    text = render_unstyled(
        make_verdict(
            [
                make_timed_result("buffer.copy:size=256MiB", 256 * MiB, 1470e9, noise=0.012),
                make_timed_result("buffer.map:size=256MiB,mode=read", 256 * MiB, 20e9, **mapped),
                make_result("buffer.fill:size=256MiB", "crash", mode="run"),
            ]
        )
    )
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "buffer.copy 256MiB 1470 GB/s ±1.2% 183 µs 183 µs event" in rows
    assert "map and unmap alone 12 µs, zero-copy" in rows
    assert not any(row.startswith("buffer.fill") for row in rows)


@pytest.mark.parametrize(
    ("sample_count", "mean_seconds", "width", "expected"),
    [
        (100, 2e-3, 80, "time mean p99 clock"),
        (99, 2e-3, 80, "time mean clock"),
        (100, 2e-3, 55, "time clock"),
        (100, None, 80, "time clock"),
    ],
)
def test_mean_and_p99_columns_need_values_and_width(sample_count, mean_seconds, width, expected):
    result = replace(
        make_timed_result("buffer.copy:size=1MiB", MiB, 1e9),
        event=((1e-3,) * 50, (1e-3,) * (sample_count - 50)),
        mean_seconds=mean_seconds,
        p99_seconds=mean_seconds and 7e-3,
    )
    text = render_unstyled(make_verdict([result]), width)
    assert f"case rate spread {expected} buffer.copy" in " ".join(text.split())
    assert ("7 ms" in text) == ("p99" in expected)


def test_only_ids_and_commands_pass_80_columns():
    long = make_timed_result(
        make_image_copy_id(MiB, "rgba.float", "2darray") + ",access=write_only,queues=4", MiB, 1e9
    )
    text = render_unstyled(
        samples.make_signoff_verdict([*samples.make_gpu_sweeps(), long, *make_check_results(500)])
    )
    assert "write_only queues=4" in text
    assert all(":format=" in line or "$" in line for line in text.splitlines() if len(line) > 80)
    assert "6.2× slower" in text


def test_transitions_come_first_and_the_verdict_last():
    lines = render_unstyled(samples.make_signoff_verdict([])).splitlines()
    assert lines[0] == "Against the baseline" and "  driver: 570.9 -> 580.1" in lines
    assert lines[-1] == "FAIL: 2 cases are slower and 1 is missing"
    assert "WAIVED image.info: driver error, 1 case" in lines
    assert "  waiver  bug 12, until 2030-01-01" in lines
    assert "warning: the waiver for image.fill matches nothing" in lines


def test_one_bug_in_hundreds_of_cases_is_one_paragraph():
    results = make_check_results(4200)
    verdict = make_verdict(results[::-1])
    failures = sorted(verdict.findings, key=lambda finding: finding.result.payload)
    defect = Defect(findings=tuple(failures), selectors=("image.copy:format=*.half_float",))
    text = render_unstyled(replace(verdict, defects=(defect,)))
    assert len(text.splitlines()) < 35
    assert "FAILED image.copy: wrong data, 90 cases" in text
    assert "select image.copy:format=*.half_float" in " ".join(text.split())
    assert "420  the device lacks the format" in text
    for fact in (
        "pixel (7, 2, 0) of dst",
        "01 02 03 04",
        "a5 a5 a5 a5",
        "3 pixels",
        "never written",
    ):
        assert fact in text
    assert "region=10x1x1 --device 'Example OpenCL::Example GPU' --seed 1" in text


def test_the_wrong_values_are_shown_once():
    reason = "never written; the first is a5 a5 a5 a5, not 01 02 03 04; a gap is wrong too"
    text = render_unstyled(
        make_verdict([make_result("a", "wrong", reason=reason, mismatch=samples.make_mismatch())])
    )
    assert [text.count(fragment) for fragment in ("a5 a5 a5 a5", "never written", "a gap is")] == [
        1,
        1,
        1,
    ]


@pytest.mark.parametrize("code", [FailureCode.SIGNAL, FailureCode.API_ERROR])
def test_the_function_of_a_failure_is_shown_once(code):
    failure = Failure(code, "clEnqueueCopyBuffer", "an error")
    result = make_result("buffer.copy:size=1", "error", reason=failure.cause, failure=failure)
    assert render_unstyled(make_verdict([result])).count("clEnqueueCopyBuffer") == 1


def get_repro_arguments(result, *devices, **changes):
    file = samples.make_result_file([result], devices, **changes)
    return shlex.split(build_paragraphs(make_verdict(file))[0].commands[0])


def test_a_reproducer_survives_the_shell():
    name = "It's a $(GPU) `x`"
    hang = make_result("buffer.fill:size=2GiB", "timeout", device=name, mode="run")
    options = ["--device", f"Example OpenCL::{name}", "--seed", "7", "--timeout", "30"]
    assert get_repro_arguments(hang, seed=7) == ["clperf", "run", hang.id, *options]
    assert get_repro_arguments(make_result("-ofile", "crash"))[-2:] == ["--", "-ofile"]


def test_a_reproducer_distinguishes_identical_devices():
    duplicates = make_device(index=3), make_device(key=f"{GPU} #2", index=4)
    for expected in duplicates:
        words = get_repro_arguments(
            make_result("buffer.copy:size=1", "crash", device=expected.key), *duplicates
        )
        assert words[3] == "--device" and select_devices(duplicates, words[4]) == [expected]


def test_labels_are_short_and_never_alike():
    whole = [make_image_copy_id(size) for size in (64, 256, MiB)]
    part = whole[0].replace("to=0x0x0,region=4x4", "to=1x0x0,region=3x4")
    other, duplicates = make_image_copy_id(64, "r.float"), ["a:host=x", "a:mode=x"]
    labels = Labels([*whole, part, other, *duplicates])
    assert labels[whole[2]] == "image.copy 2d.512x512"
    assert labels[part] == "image.copy 2d.4x4 to=1x0x0 region=3x4x1"
    assert labels[other] == "image.copy r.float 2d.4x4"
    assert "rgba.unorm_int8" in labels.legend
    assert [labels[case_id] for case_id in duplicates] == duplicates


def test_a_limit_on_rows_never_hides_a_regression():
    results = [make_timed_result(f"buffer.copy:size={size}", size, 1e9) for size in range(1, 300)]
    pairs = [samples.make_comparison(result, result, "same") for result in results[:-1]]
    pairs.append(samples.make_comparison(results[-1], results[-1], "slower"))
    text = render_unstyled(make_verdict(results, comparisons=tuple(pairs)))
    assert "buffer.copy 299B" in text
    assert "199 more not shown. 1 slower; 298 same." in text


def test_devices_are_listed_with_what_they_lack(capsys):
    terminal.show_devices([make_device(index=2), make_device(HOSTILE, lacks=(HOSTILE,))])
    text = capsys.readouterr().out
    for fact in ("2: Example GPU (gpu)", "580.1", "libexample.so", "85.9 GB", "2 formats", "mip"):
        assert fact in text
    assert all(map(str.isprintable, text.split("\n")))


def test_outside_text_cannot_drive_the_terminal(capsys):
    assert "\x1b[2J" not in terminal.render(samples.make_hostile_verdict(), 80)
    terminal.show(samples.make_hostile_verdict())
    lines = capsys.readouterr().out.split("\n")
    assert all(map(str.isprintable, lines))
    assert not any(line.startswith("# heading") for line in lines)


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_a_pipe_gets_plain_text_without_heavy_imports(encoding):
    script = (
        "import sys, samples; from clperf.report import terminal;"
        "terminal.show(samples.make_signoff_verdict(samples.make_gpu_sweeps()));"
        "sys.exit(bool({'rich', 'numpy', 'jinja2'} & set(sys.modules)))"
    )
    env = {**os.environ, "PYTHONIOENCODING": encoding}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT / "tests", env=env, capture_output=True
    )
    assert process.returncode == 0
    assert b"FAIL" in process.stdout
    assert b"\x1b" not in process.stdout


def test_a_long_report_leads_with_one_row_for_each_method():
    verdict = make_verdict(samples.make_gpu_sweeps())
    summary = click.unstyle(terminal.render(verdict, 100)).splitlines()
    assert len(render_unstyled(verdict).splitlines()) > terminal.MAX_LINES > len(summary)
    assert summary[2] == "Verified speed" and "--verbose" in summary[-3]
    [pinned_write] = (line for line in summary if "buffer.write" in line and "pinned" in line)
    assert pinned_write.startswith("buffer.write 1GiB pinned") and pinned_write.endswith("µs")


def test_a_short_report_is_whole():
    verdict = make_verdict(samples.make_gpu_sweeps()[:16])
    assert terminal.render(verdict, 80) == terminal.render(verdict, 80, verbose=True)


def test_a_summary_accounts_for_every_defect_and_shows_a_blocking_one_whole():
    results = [
        make_result(f"suite{index}.copy:size=1", "error", cause=f"cause {index}")
        for index in range(30)
    ]
    verdict = make_verdict(results)
    summary = click.unstyle(terminal.render(verdict, 80))
    assert len(verdict.defects) == 30 and summary.count("FAILED ") == 11
    assert "And 19 more failed defects." in summary and summary.count("$ clperf shrink") == 1


def test_verbose_prints_every_case(tmp_path):
    path = tmp_path / "results.json"
    samples.make_result_file(samples.make_gpu_sweeps()).save(path)
    summary, whole = (invoke_clperf("report", path, *flag).stdout for flag in ([], ["--verbose"]))
    assert "buffer.copy 4MiB" in whole and "buffer.copy 4MiB" not in summary


def test_a_summary_names_the_device_of_each_defect():
    devices = [make_device(), make_device("second GPU")]
    results = [
        make_result(f"suite{index}.copy:size=1", "error", cause=f"cause {index}", device=device.key)
        for device, indices in zip(devices, (range(4), range(4, 20)), strict=True)
        for index in indices
    ]
    verdict = make_verdict(samples.make_result_file(results, devices))
    summary = click.unstyle(terminal.render(verdict, 80))
    first, second = summary.split("\nDefects: ")[1:]
    sections = {section.partition("\n")[0]: section for section in (first, second)}
    assert sections.keys() == {device.key for device in devices}
    assert "suite1.copy" in sections[GPU] and "suite10.copy" in sections["second GPU"]


def test_a_summary_counts_the_obsolete_waivers_that_it_omits():
    sentences = tuple(f"Waiver {number} is obsolete." for number in range(100))
    verdict = make_verdict(make_check_results(1), obsolete_waivers=sentences)
    assert "And 97 more obsolete waivers." in terminal.render(verdict, 80)
