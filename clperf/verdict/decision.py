"""The exit code that the collected evidence yields."""

from dataclasses import dataclass, field

from clperf.model.errors import Exit
from clperf.model.results import ResultFile
from clperf.model.verdict import CaseTransition, Comparison, Difference, Finding
from clperf.verdict.controls import get_driver_results


@dataclass
class Evidence:
    findings: list[Finding] = field(default_factory=list)
    transitions: list[CaseTransition] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    inconclusive_reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def decide_exit_code(results: ResultFile, evidence: Evidence) -> Exit:
    if any(finding.blocks for finding in evidence.findings):
        return Exit.FAILED
    tested = any(result.status != "unsupported" for result in get_driver_results(results))
    if any(run.unusable for run in results.runs) or not (
        tested or any(run.interrupted for run in results.runs)
    ):
        return Exit.CANNOT_RUN
    if evidence.inconclusive_reasons or any(c.blocks for c in evidence.comparisons):
        return Exit.INCONCLUSIVE
    return Exit.PASSED
