"""Transitions, defects, rates and notes, as each report shows them."""

import csv
import io
from collections import Counter
from functools import reduce
from typing import get_args
from xml.etree import ElementTree

import click
import pytest
import samples
from msgspec.structs import replace
from samples import KNOWN_ONLY, make_result, make_result_file, make_upgrade_verdict, make_verdict

from clperf.model.attempts import join_attempts
from clperf.model.failure_codes import Failure, FailureCode
from clperf.model.results import NOTES
from clperf.model.spec_rules import SpecRule
from clperf.model.verdict import Change, Defect
from clperf.report import csv as csv_report
from clperf.report import html, junit, markdown, terminal
from clperf.verdict.evaluation import evaluate_results
from clperf.verdict.policy import Policy

COPY = "buffer.copy:size=1"
RELEASED_COLUMNS = (
    "id,device,mode,status,outcome,bytes_verified,payload,bytes_per_second,seconds,spread,clock,"
    "map_latency,zero_copy,workload,reason,notes,baseline_bytes_per_second,change,ratio,low,high,"
    "gated,finding,waiver,"
)


def render_terminal(verdict):
    return click.unstyle(terminal.render(verdict, 200, verbose=True))


def parse_csv_rows(verdict):
    return list(csv.DictReader(io.StringIO(csv_report.render(verdict), newline="")))


parametrize_text_reports = pytest.mark.parametrize(
    "render", [render_terminal, markdown.render, html.render], ids=["terminal", "markdown", "html"]
)


def test_transitions_are_counted_by_case_defect_and_origin():
    verdict = make_upgrade_verdict()
    counts = verdict.count_transitions()
    assert counts.cases == {
        "new_failure": 4,
        "fixed": 2,
        "known_failure": 2,
        "lost_coverage": 1,
        "gained_coverage": 1,
        "unchanged": 1,
    }
    assert list(counts.defects.values()) == [1, 1, 1, 1, 0, 0]
    assert list(counts.new_failures.values()) == [1, 1, 1, 1, 0]
    assert (counts.still_failing, counts.newly_supported) == (3, 2)
    assert verdict.count_transitions("cpu-x") == counts
    assert not any(verdict.count_transitions("pthread-x").defects.values())


def test_without_a_baseline_there_are_no_transitions():
    verdict = evaluate_results(make_result_file([make_result(COPY, "wrong"), make_result("a")]))
    counts = verdict.count_transitions()
    assert not any([*counts.cases.values(), *counts.defects.values()])
    assert [row["transition"] for row in parse_csv_rows(verdict)] == ["", ""]
    for render in (render_terminal, markdown.render, html.render, junit.render):
        assert "newly broken" not in render(verdict)


@pytest.mark.parametrize(
    ("base_notes", "expected"), [((), "new_failure"), (("nan_payload",), "known_failure")]
)
def test_a_forbidden_note_is_counted_as_a_failure(base_notes, expected):
    baseline, results = (
        make_result_file([make_result(COPY, notes=notes)])
        for notes in (base_notes, ("nan_payload",))
    )
    verdict = evaluate_results(results, baseline, Policy(fail_on_notes=("nan_payload",)))
    counts = verdict.count_transitions()
    assert +Counter(counts.cases) == +Counter(counts.defects) == {expected: 1}
    assert parse_csv_rows(verdict)[0]["transition"] == expected


@pytest.mark.parametrize("render", [render_terminal, markdown.render, html.render, junit.render])
def test_one_sentence_accounts_for_every_failing_case(render):
    assert (
        "2 fixed, 1 newly broken, 3 still failing (1 of them differently), 1 failing among "
        "2 newly supported, 1 failing that the baseline lacks, 1 no longer tested."
    ) in render(make_upgrade_verdict())


@parametrize_text_reports
def test_transitions_precede_defects_and_differences(render):
    text = render(make_upgrade_verdict())
    details = ["NEW buffer.write: wrong data, 5 cases (4 new, 1 known)", "Unlike the baseline"]
    assert text.index("gained coverage") < min(map(text.index, details))
    assert "1 newly broken, 1 failing differently, 1 newly supported, 1 not in the baseline" in text


def test_the_terminal_ends_with_new_defects_and_is_brief_about_the_rest():
    text = render_terminal(make_upgrade_verdict())
    titles = ["FIXED buffer.fill", "KNOWN buffer.read", "NEW buffer.write", "FAIL: "]
    assert sorted(titles, key=text.index) == titles
    assert "$ clperf check buffer.write:size=2 " in text  # The newly broken case.
    assert "$ clperf check buffer.read" not in text and "$ clperf check buffer.fill" not in text


def test_a_case_that_fails_differently_shows_the_baselines_failure():
    assert "baseline  it was crash" in render_terminal(
        make_upgrade_verdict({COPY: ("crash", "wrong")})
    )


def test_good_news_is_green_and_an_accepted_failure_is_not_red():
    verdict = make_upgrade_verdict(KNOWN_ONLY, new_failures_only=True)
    text = terminal.render(replace(verdict, obsolete_waivers=("Delete waiver 1.",)), 200)
    assert click.style("Delete waiver 1.", fg="green") in text
    assert click.style("FIXED buffer.fill: crash, 2 cases", fg="green", bold=True) in text
    assert "\x1b[31m" not in text and "warning" not in text


@pytest.mark.parametrize(("is_accepted", "tag"), [(False, "failure"), (True, "skipped")])
def test_a_known_failure_follows_the_verdict_in_junit_and_csv(is_accepted, tag):
    verdict = make_upgrade_verdict(KNOWN_ONLY, new_failures_only=is_accepted)
    root = ElementTree.fromstring(junit.render(verdict))
    assert verdict.passed == is_accepted == (root.get("failures") == root.get("errors") == "0")
    assert [entry.get("message")[:14] for entry in root.iter(tag)] == ["known failure:"] * 2
    assert root[0].find("properties/property[@name='cases.known_failure']").get("value") == "2"
    outcomes = {row["outcome"] for row in parse_csv_rows(verdict) if row["finding"]}
    assert outcomes == {"known" if is_accepted else "failed"}


def test_a_new_failure_is_red_in_junit_beside_accepted_ones():
    root = ElementTree.fromstring(junit.render(make_upgrade_verdict(new_failures_only=True)))
    failure = root.find(".//testcase[@name='buffer.write:size=2']/failure")
    assert failure.get("message") == "new failure (newly broken): it was wrong"
    assert (root.get("failures"), len(root.findall(".//skipped"))) == ("5", 2)


def test_csv_keeps_its_columns_in_position_and_leads_with_new_failures():
    verdict = make_upgrade_verdict()
    assert csv_report.render(verdict).startswith(RELEASED_COLUMNS)
    rows, counts = parse_csv_rows(verdict), verdict.count_transitions()
    assert [row["transition"] for row in rows] == list(Counter(counts.cases).elements())
    assert [row["origin"] for row in rows[:4]] == list(Counter(counts.new_failures).elements())
    assert len({row["defect"] for row in rows} - {""}) == len(verdict.defects)


def test_a_missing_case_without_a_finding_is_no_pass():
    cases = [make_result(COPY), make_result("buffer.copy:size=2")]
    verdict = evaluate_results(make_result_file(cases[:1]), make_result_file(cases))
    verdict = replace(verdict, findings=(), defects=())
    row = parse_csv_rows(verdict)[0]
    assert (row["status"], row["transition"]) == ("missing", "lost_coverage")
    assert len(ElementTree.fromstring(junit.render(verdict)).findall(".//skipped")) == 1


@parametrize_text_reports
def test_each_defect_is_one_paragraph_with_its_selectors_and_rule(render, monkeypatch):
    rule = SpecRule("A copy moves every byte.", "API 5.2.3")
    monkeypatch.setattr("clperf.report.findings.get_spec_rule", lambda failure: rule)
    verdict = make_verdict([make_result(f"buffer.copy:size={n}", "wrong") for n in range(1, 5)])
    defects = (
        Defect(findings=verdict.findings[:2], selectors=("first.selector", "second.selector")),
        Defect(findings=verdict.findings[2:], selectors=("third.selector",)),
    )
    text = render(replace(verdict, defects=defects))
    for fragment in ("FAILED buffer.copy: wrong data, 2 cases", *rule):
        assert text.count(fragment) == 2
    assert all(selector in text for defect in defects for selector in defect.selectors)


@parametrize_text_reports
def test_a_defect_lists_its_other_causes_and_the_matching_cases_that_passed(render):
    causes = ["stale", "stale", "corrupted", "corrupted"]
    verdict = make_verdict(
        [make_result(f"{COPY}{n}", "wrong", cause=cause) for n, cause in enumerate(causes)]
    )
    defect = Defect(findings=verdict.findings, selectors=("buffer.copy",), passed_count=7)
    text = render(replace(verdict, defects=(defect,)))
    assert "corrupted (2 cases)" in text and "passed: 7 matching cases" in text


def test_a_fixed_case_of_a_remaining_defect_is_listed():
    verdict = make_upgrade_verdict({COPY: ("crash", "pass")})
    verdict = replace(verdict, defects=())
    assert "1 in defects that remain" in render_terminal(verdict)
    assert f"<td>{COPY}</td>" in html.render(verdict).partition('id="fixed"')[2]


@parametrize_text_reports
def test_each_intermittent_failure_has_its_rate(render):
    results = [
        make_result(f"buffer.copy:size={count + 1}", status, attempt_count=20, failure_count=count)
        for status, count in [("pass", 0), ("wrong", 3), ("wrong", 7)]
    ]
    text = render(make_verdict(results))
    for fragment in ("failed 3 of 20 runs", "failed 7 of 20 runs", "check --repeat 20 buffer.copy"):
        assert fragment in text
    assert "3 repeated cases failed 10 of 60 runs." in text


def test_junit_and_csv_have_the_rate():
    repeated = make_result(COPY, "wrong", attempt_count=20, failure_count=3)
    verdict = make_verdict([repeated, make_result("a")])
    assert "rate: failed 3 of 20 runs" in junit.render(verdict)
    rows = [(row["failure_count"], row["attempt_count"]) for row in parse_csv_rows(verdict)]
    assert rows == [("3", "20"), ("", "")]


@parametrize_text_reports
def test_notes_are_counted_under_their_policy_names(render):
    results = [make_result(f"{note}:n={n}", notes=(note,)) for note in NOTES for n in range(321)]
    text = render(make_verdict([replace(result, mode="run") for result in results]))
    assert text.count("321") == len(NOTES)
    assert all(note in text for note in NOTES)


@parametrize_text_reports
def test_every_change_of_speed_and_stutter_are_named(render):
    result = samples.make_timed_result(COPY, 1, 1e6)
    comparisons = [samples.make_comparison(result, result, change) for change in get_args(Change)]
    comparisons.append(samples.make_comparison(result, result, "slower", statistic="mean"))
    comparisons.append(samples.make_comparison(result, result, "within_tolerance", ratio=0.98))
    verdict = make_verdict([result], comparisons=tuple(comparisons))
    text = render(replace(verdict, baseline=verdict.results))
    for label in ("slower", "faster"):
        assert f"1 {label}, within tolerance" in text
    assert text.count("slower (mean)") == 1


def make_noted_verdict(base_status, policy=None, **base_changes):
    base = make_result(COPY, base_status, device="pthread-x", **base_changes)
    new = make_result(COPY, notes=("rect_refusal",), device="cpu-x")
    return evaluate_results(make_result_file([new]), make_result_file([base]), policy)


@pytest.mark.parametrize("render", [render_terminal, markdown.render, html.render, junit.render])
def test_a_new_note_of_a_passing_case_is_in_the_sentence(render):
    assert "1 still passing with a new note." in render(make_noted_verdict("pass"))


@parametrize_text_reports
@pytest.mark.parametrize(
    ("status", "workload", "expected"),
    [
        ("pass", 1, "1 with the new note rect_refusal"),
        ("wrong", 1, "1 with the new note rect_refusal"),
        ("error", 2, "1 reclassified from a failure to the note rect_refusal"),
    ],
)
def test_the_transition_table_names_a_new_note(render, status, workload, expected):
    verdict = make_noted_verdict(status, workload=workload)
    assert expected in render(verdict)
    assert ("still passing" in render(verdict)) == (status == "pass")
    assert parse_csv_rows(verdict)[0]["new_notes"] == "rect_refusal"


def test_a_known_or_forbidden_note_is_not_counted_as_a_new_note():
    for verdict in (
        make_noted_verdict("pass", notes=("rect_refusal",)),
        make_noted_verdict("pass", Policy(fail_on_notes=("rect_refusal",))),
        make_noted_verdict("unsupported"),
    ):
        assert "new note" not in render_terminal(verdict)
        assert parse_csv_rows(verdict)[0]["new_notes"] == ""


@parametrize_text_reports
@pytest.mark.parametrize(
    ("tolerance", "expected"),
    [(0.1834, "18.3%"), (0.07, "7%"), (0.0225, "2.25%"), (20.0, "2,000%")],
)
def test_a_comparison_shows_its_tolerance(render, tolerance, expected):
    result = samples.make_timed_result(COPY, 1 << 20, 1e9)
    comparison = samples.make_comparison(result, result, "same", tolerance=tolerance)
    verdict = make_verdict([result], comparisons=(comparison,))
    verdict = replace(verdict, baseline=verdict.results)
    assert expected in render(verdict)
    assert parse_csv_rows(verdict)[0]["tolerance"] == str(tolerance)


@pytest.mark.parametrize("pass_count", [0, 2])
def test_a_repeated_case_that_fails_in_two_ways_is_counted_once(pass_count):
    codes = [FailureCode.CORRUPTED, FailureCode.CORRUPTED, FailureCode.MISPLACED]
    attempts = [make_result(COPY, "wrong", failure=Failure(code)) for code in codes]
    result = reduce(join_attempts, attempts + [make_result(COPY)] * pass_count)
    verdict = evaluate_results(make_result_file([result]))
    text = render_terminal(verdict)
    assert "FAILED buffer.copy: wrong data, 1 case\n" in text
    assert f"1 repeated case failed 3 of {3 + pass_count} runs" in text
    assert ("Intermittent failures" in text) == bool(pass_count)
    assert parse_csv_rows(verdict)[0]["failure_count"] == "3"
