"""JUnit, CSV and Markdown, each read back by a parser that is not ours."""

import csv
import io
from xml.etree import ElementTree

import pytest
import samples
from markdown_it import MarkdownIt
from msgspec.structs import replace
from samples import HOSTILE, MiB, make_check_results, make_result, make_timed_result, make_verdict

from clperf.model.errors import Exit
from clperf.report import csv as csv_report
from clperf.report import junit, markdown
from clperf.report.text import escape_control_characters


def parse_junit_tests(sample_verdict):
    root = ElementTree.fromstring(junit.render(sample_verdict).encode())
    tests = list(root.iter("testcase"))
    assert set(root.attrib) == {"name", "tests", "failures", "errors"}  # As junit-10.xsd allows.
    for total, tag in [("failures", "failure"), ("errors", "error"), ("skipped", "skipped")]:
        count = sum(test.find(tag) is not None for test in tests)
        assert sum(int(suite.get(total)) for suite in root) == count
        assert total == "skipped" or int(root.get(total)) == count
    assert int(root.get("tests")) == len(tests)
    return tests


def parse_junit_states(sample_verdict):
    return {
        test.get("name"): next((child.tag for child in test if child.tag != "system-out"), "passed")
        for test in parse_junit_tests(sample_verdict)
    }


def parse_csv_rows(sample_verdict):
    return list(csv.DictReader(io.StringIO(csv_report.render(sample_verdict), newline="")))


def test_junit_agrees_with_the_verdict():
    results = [make_result("a"), make_result("b", "unsupported"), make_result("c", "crash")]
    assert parse_junit_states(samples.make_signoff_verdict(results)) == {
        "a": "passed",
        "b": "skipped",
        "c": "failure",
        "image.info:query=width": "skipped",
        "buffer.map:size=16MiB,mode=read": "passed",
        "buffer.map:size=64MiB,mode=read": "skipped",
        "buffer.map:size=256MiB,mode=read": "failure",
        "buffer.map:size=1GiB,mode=read": "failure",
        "buffer.fill:size=7": "failure",
    }


@pytest.mark.parametrize("code", [Exit.FAILED, Exit.CANNOT_RUN, Exit.INCONCLUSIVE])
@pytest.mark.parametrize("results", [[], [make_result("a")], [make_result("a", "unsupported")]])
def test_junit_is_red_when_no_single_case_failed(code, results):
    assert parse_junit_states(make_verdict(results, exit_code=code))["verdict"] in (
        "failure",
        "error",
    )


def test_junit_shows_a_waiver_and_stays_green():
    (test,) = parse_junit_tests(make_verdict([make_result("a", "wrong")], waiver="bug 12"))
    assert [child.tag for child in test] == ["skipped"]
    assert "bug 12" in test[0].get("message")


def test_a_waiver_for_one_finding_does_not_hide_another():
    waived = make_verdict([make_result("a", "wrong")], waiver="bug 12")
    both = replace(waived, findings=(*waived.findings, replace(waived.findings[0], waiver=None)))
    assert parse_junit_states(both) == {"a": "failure"}
    assert parse_csv_rows(both)[0]["outcome"] == "failed"


def test_junit_keeps_devices_and_modes_apart():
    results = [
        make_result("a"),
        make_result("a", mode="run"),
        make_result("a", "wrong", device="other"),
    ]
    tests = parse_junit_tests(make_verdict(results))
    assert len({test.get("classname") for test in tests}) == 3
    assert [test.find("failure") is not None for test in tests] == [False, False, True]
    assert "clperf check a --device 'Example OpenCL::other' --seed 1" in tests[2][0].text


def test_junit_carries_outside_text_as_text():
    failure = parse_junit_tests(samples.make_hostile_verdict())[0][0]
    assert failure.get("message") == escape_control_characters(HOSTILE)


def test_csv_has_exact_figures_and_the_verdict():
    result = make_timed_result("buffer.copy:size=1MiB,align=1", MiB, 1234567890.123)
    rows = {row["id"]: row for row in parse_csv_rows(samples.make_signoff_verdict([result]))}
    assert float(rows[result.id]["bytes_per_second"]) == result.bytes_per_second
    slower, lost = rows["buffer.map:size=1GiB,mode=read"], rows["buffer.fill:size=7"]
    assert (slower["status"], slower["outcome"], slower["change"]) == ("pass", "failed", "slower")
    assert float(slower["low"]) < float(slower["ratio"]) < float(slower["high"]) < 1
    assert (lost["status"], lost["bytes_verified"]) == ("missing", "")
    assert rows["image.info:query=width"]["waiver"] == "bug 12, until 2030-01-01"


@pytest.mark.parametrize("text", [HOSTILE, "+1", "-1", "@SUM(A1)", "  =1", "\t=1", "\r=1"])
def test_no_csv_cell_is_a_formula(text):
    (row,) = parse_csv_rows(
        make_verdict([make_result(text, "error", device=text, reason=text)], waiver=text)
    )
    assert escape_control_characters(text) in row["reason"]
    for cell in row.values():
        assert cell.isprintable()
        assert not cell.lstrip().startswith(tuple("=+-@"))


def parse_markdown_tokens(sample_verdict):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    blocks = parser.parse(markdown.render(sample_verdict))
    return [token for block in blocks for token in block.children or [block]]


def test_markdown_leads_with_the_verdict():
    text = markdown.render(
        samples.make_signoff_verdict([*make_check_results(50), *samples.make_gpu_sweeps()])
    )
    order = [
        "## clperf: FAIL",
        "570.9",
        "FAILED image.copy",
        "bug 12",
        "0.686–0.714",
        "6.2× slower",
    ]
    assert sorted(order, key=text.index) == order


def test_markdown_carries_outside_text_as_text():
    tokens = parse_markdown_tokens(samples.make_hostile_verdict())
    kinds = {token.type.removesuffix("_open").removesuffix("_close") for token in tokens}
    structure = {"heading", "paragraph", "bullet_list", "list_item", "strong", "fence", "inline"}
    assert kinds <= {"text", "code_inline", "table", "thead", "tbody", "tr", "th", "td", *structure}
    prose = "".join(token.content for token in tokens if token.type == "text")
    assert prose.isprintable()
    assert not set(prose) & set("<>@#$*[]|`\\")
    assert any("<script>" in token.content for token in tokens if token.type == "code_inline")


def test_markdown_fits_in_a_comment_whatever_it_is_given():
    long = "é" * 5000
    results = [make_result(f"case{n}:x={long}", "error", reason=long) for n in range(100)]
    text = markdown.render(make_verdict(results, summary=long * 100))
    assert 10_000 < len(text.encode()) <= markdown.MAX_BYTES
    assert text.startswith("## clperf: FAIL")
    assert "left out for length" in text


def test_csv_has_the_failure_fields_and_the_distribution():
    cause = "clEnqueueCopyBuffer returned CL_OUT_OF_RESOURCES"
    results = [
        samples.make_result("buffer.copy:size=1", "error", cause=cause),
        samples.make_timed_result("buffer.copy:size=1000", 1000, 1000, noise=0.5),
    ]
    rows = list(csv.reader(csv_report.render(samples.make_verdict(results)).splitlines()))
    assert [row[23:29] for row in rows] == [
        ["waiver", "code", "function", "error", "mean_seconds", "p99_seconds"],
        ["", "api_error", "clEnqueueCopyBuffer", "CL_OUT_OF_RESOURCES", "", ""],
        ["", "", "", "", "1.0", "1.5"],
    ]
