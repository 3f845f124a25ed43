"""The facts of one finding, and the commands that reproduce it."""

import shlex

from clperf.model.device_selection import format_device_selector
from clperf.model.results import Result, Run
from clperf.model.spec_rules import get_spec_rule
from clperf.model.verdict import Finding, Verdict
from clperf.report.text import format_count, format_failure_rate


def describe_finding(finding: Finding) -> list[tuple[str, str]]:
    """What is wrong, how often, and the rule of the specification that it breaks."""
    facts, result = _describe_symptom(finding), finding.result
    if finding.kind != "failure":
        return facts
    if result.attempt_count > 1:
        facts.append(("rate", format_failure_rate(result.failure_count, result.attempt_count)))
    if result.failure and (rule := get_spec_rule(result.failure)):
        facts += [("rule", rule.text), ("section", rule.section)]
    return facts


def _describe_function(finding: Finding) -> list[tuple[str, str]]:
    """The OpenCL function of a failure, unless the message names it."""
    failure = finding.result.failure
    if finding.kind != "failure" or failure is None or failure.function is None:
        return []
    is_named = failure.function in failure.signature or failure.function in finding.message
    return [] if is_named else [("function", failure.function)]


def _describe_symptom(finding: Finding) -> list[tuple[str, str]]:
    """The message, and where the bytes are wrong."""
    mismatch = finding.result.mismatch
    if mismatch is None:
        return [("why", finding.message), *_describe_function(finding)]
    # The two values are easier to compare one above the other than in a sentence.
    clauses = finding.message.split("; ")
    rest = [
        clause
        for clause in clauses[1:]
        if mismatch.expected not in clause or mismatch.actual not in clause
    ]
    reason = "; ".join([clauses[0], *rest])
    level = f", level {mismatch.level}" if mismatch.level else ""
    extent = "x".join(map(str, mismatch.extent))
    box = f", from {mismatch.low} to {mismatch.high}" if mismatch.count > 1 else ""
    facts = [
        ("why", reason),
        *_describe_function(finding),
        ("first", f"{mismatch.unit} {mismatch.first} of {mismatch.object}{level}"),
        ("expected", mismatch.expected),
        ("actual", mismatch.actual),
        ("wrong", f"{format_count(mismatch.count, mismatch.unit)} of {extent}{box}"),
    ]
    is_diagnosis_included = all(part in reason for part in mismatch.diagnosis.split(", "))
    return facts if is_diagnosis_included else [*facts, ("diagnosis", mismatch.diagnosis)]


def make_repro_commands(verdict: Verdict, finding: Finding) -> list[str]:
    """Shell commands that show the finding again and, for a failure, shrink it."""
    result = finding.result
    run = _find_run(verdict, result)
    if run is None:
        return []
    device = next(device for device in run.devices if device.key == result.device)
    options = ["--device", format_device_selector(device), "--seed", str(run.settings.seed)]
    if result.status == "timeout":
        options += ["--timeout", f"{run.settings.timeout:g}"]
    # An ID from a foreign file must not be read as an option.
    arguments = [*options, "--", result.id] if result.id.startswith("-") else [result.id, *options]
    rerun: list[str] = [result.mode]
    if result.mode == "check" and 0 < result.failure_count < result.attempt_count:
        rerun += ["--repeat", str(result.attempt_count)]  # One run would often pass.
    subcommands = [rerun, ["shrink"]] if finding.kind == "failure" else [rerun]
    return [shlex.join(["clperf", *subcommand, *arguments]) for subcommand in subcommands]


def _find_run(verdict: Verdict, result: Result) -> Run | None:
    """The run that made the result, or for a missing case the one that should have."""
    runs = verdict.results.runs
    for run in (*runs[result.run : result.run + 1], *runs):
        if run.mode == result.mode and any(
            run_device.key == result.device for run_device in run.devices
        ):
            return run
    return None
