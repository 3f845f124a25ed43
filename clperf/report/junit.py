"""JUnit XML that is red exactly when the verdict is not a pass."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from clperf.model.errors import Exit
from clperf.model.results import NOTES, ResultFile
from clperf.model.verdict import Finding, Verdict
from clperf.report.cases import Case, list_report_cases
from clperf.report.findings import describe_finding, make_repro_commands
from clperf.report.text import ORIGIN_LABELS, OUTCOMES, escape_control_characters, format_speed
from clperf.report.transitions import describe_transitions


def render(verdict: Verdict) -> str:
    root = Element("testsuites", name="clperf")
    if verdict.baseline is not None:
        root.append(_make_transition_suite(verdict))
    suites: dict[str, list[Element]] = defaultdict(list)
    for case in list_report_cases(verdict):
        suites[f"{case.result.device}: {case.result.mode}"].append(_make_testcase(verdict, case))
    failed = any(test.find("failure") is not None for tests in suites.values() for test in tests)
    if not verdict.passed and not failed:
        # No single case fails if nothing ran, or if the run was too noisy or interrupted.
        test = Element("testcase", name="verdict", classname="clperf")
        tag = "failure" if verdict.exit_code == Exit.FAILED else "error"
        SubElement(
            test,
            tag,
            type=OUTCOMES[verdict.exit_code],
            message=escape_control_characters(verdict.summary),
        )
        suites["clperf"].append(test)
    for name, tests in suites.items():
        suite = SubElement(root, "testsuite", name=escape_control_characters(name))
        suite.extend(tests)
        _set_counts(suite)
    _set_counts(root)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def render_error(exit_code: Exit, message: str) -> str:
    """For a command that ended without a verdict."""
    no_results = ResultFile(runs=(), results=())
    return render(Verdict(exit_code=exit_code, summary=message, results=no_results))


def _set_counts(parent: Element) -> None:
    totals = {"tests": "testcase", "failures": "failure", "errors": "error"}
    if parent.tag == "testsuite":  # Jenkins's junit-10.xsd forbids it on <testsuites>.
        totals["skipped"] = "skipped"
    for attribute, tag in totals.items():
        parent.set(attribute, str(len(list(parent.iter(tag)))))


def _make_transition_suite(verdict: Verdict) -> Element:
    """It has no tests, so the totals remain counts of cases."""
    counts, suite = verdict.count_transitions(), Element("testsuite", name="transitions")
    properties = SubElement(suite, "properties")
    for prefix, items in (
        ("defects", counts.defects.items()),
        ("cases", counts.cases.items()),
        ("new_failures", counts.new_failures.items()),
    ):
        for name, count in items:
            SubElement(properties, "property", name=f"{prefix}.{name}", value=str(count))
    SubElement(suite, "system-out").text = describe_transitions(verdict, counts)
    _set_counts(suite)
    return suite


def _format_message(case: Case, finding: Finding) -> str:
    message = finding.message
    if finding.transition == "known_failure":
        message = f"known failure: {message}"
    elif finding.transition == "new_failure" and case.origin:
        message = f"new failure ({ORIGIN_LABELS[case.origin]}): {message}"
    if finding.waiver is not None:
        message += f" (waived: {finding.waiver})"
    return escape_control_characters(message)


def _make_testcase(verdict: Verdict, case: Case) -> Element:
    result, comparison = case.result, case.comparison
    # CI servers know a test by its class and name, whatever suite it is in.
    classname = f"{result.mode}.{result.device.replace('.', '_')}"
    test = Element(
        "testcase",
        name=escape_control_characters(result.id),
        classname=escape_control_characters(classname),
    )
    if blocking := [finding for finding in case.findings if finding.blocks]:
        first = blocking[0]
        lines = [": ".join(fact) for finding in blocking for fact in describe_finding(finding)]
        kind = result.status if first.kind == "failure" else first.kind
        failure = SubElement(test, "failure", type=kind, message=_format_message(case, first))
        failure.text = "\n".join(
            map(escape_control_characters, lines + make_repro_commands(verdict, first))
        )
    elif case.findings:
        messages = (_format_message(case, finding) for finding in case.findings)
        SubElement(test, "skipped", message="; ".join(messages))
    elif case.missing:
        SubElement(test, "skipped", message="missing from the new results")
    elif result.status != "pass":
        SubElement(
            test, "skipped", message=escape_control_characters(f"{result.status}: {result.reason}")
        )
    elif comparison and comparison.gated and comparison.change == "inconclusive":
        remark = comparison.remark or "too noisy to decide"
        SubElement(test, "skipped", message=escape_control_characters(f"inconclusive: {remark}"))
    if not case.missing and (output := _format_output(case)):
        SubElement(test, "system-out").text = output
    return test


def _format_output(case: Case) -> str:
    lines = [format_speed(case.result), *map(NOTES.get, case.result.notes)]
    if case.transition == "fixed":
        lines.insert(0, "fixed since the baseline")
    return "\n".join(filter(None, lines))
