"""How commands write their files and end."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from threading import Timer
from typing import TYPE_CHECKING, Any, NoReturn

import click

from clperf.cli.common import VERBOSE_KEY, show_progress
from clperf.model.errors import INTERRUPTED, ClperfError, Exit, OutputError, UsageError
from clperf.model.files import is_stream, require_writable, write_atomically
from clperf.model.options import Options

if TYPE_CHECKING:
    from clperf.model.results import ResultFile
    from clperf.model.verdict import Verdict
    from clperf.report.tables import Table
    from clperf.verdict.policy import Policy

IMPORT_DELAY_SECONDS = 0.05  # By then the first worker has been spawned.


def validate_outputs(inputs: list[str | None], **outputs: str | None) -> dict[str, str]:
    """The outputs that were asked for, by option, once none would overwrite another file."""
    requested = {name.replace("_", "-"): path for name, path in outputs.items() if path is not None}
    owners = {
        os.path.realpath(path): "an input" for path in inputs if path and os.path.isfile(path)
    }
    for name, path in requested.items():
        require_writable(path)
        real = os.path.realpath(path)
        if real in owners:
            raise UsageError(f"{path}: --{name} would overwrite {owners[real]}")
        if not is_stream(path):
            owners[real] = f"the file of --{name}"
    return requested


def write_outputs(verdict: "Verdict", outputs: dict[str, str]) -> None:
    """One failed write costs no other file. Results go first, since they give every report again,
    and JUnit last, since it must be red if the command is about to exit 2."""
    from msgspec.structs import replace

    result_files = {"output": verdict.results, "base-output": verdict.baseline}
    errors: list[str] = []
    for option in sorted(outputs, key=lambda name: (name not in result_files, name == "junit")):
        if errors and verdict.passed:
            verdict = replace(verdict, exit_code=Exit.USAGE, summary=errors[0])
        try:
            if option not in result_files:
                module = import_module(f"clperf.report.{'html' if option == 'report' else option}")
                write_atomically(outputs[option], module.render(verdict))
            elif (file := result_files[option]) and file.runs:
                file.save(outputs[option])
        except UsageError as error:
            errors.append(str(error))
    if errors:
        raise OutputError("; ".join(errors))


def show_report(verdict: "Verdict", headline: "Sequence[Table] | None" = None) -> None:
    from clperf.report.terminal import show

    show(verdict, click.get_current_context().meta[VERBOSE_KEY], headline)


def report_and_exit(
    verdict: "Verdict",
    outputs: dict[str, str],
    interrupted: bool = False,
    headline: "Sequence[Table] | None" = None,
) -> NoReturn:
    try:
        write_outputs(verdict, outputs)
    finally:
        show_report(verdict, headline)
    sys.exit(INTERRUPTED if interrupted and verdict.exit_code != Exit.FAILED else verdict.exit_code)


def _select_baseline_path(path: str, results: "ResultFile") -> str:
    """Where to write `results`, so that an unusable baseline never replaces an existing one."""
    from clperf.report.text import escape_control_characters
    from clperf.verdict.controls import get_driver_results

    complete = not any(run.interrupted for run in results.runs)
    usable = complete and any(result.status == "pass" for result in get_driver_results(results))
    if usable or is_stream(path) or not os.path.exists(path):
        return path
    partial_path = str(Path(path).with_suffix(f".partial{Path(path).suffix}"))
    click.echo(
        escape_control_characters(f"Kept {path}; the partial results are in {partial_path}."),
        err=True,
    )
    return partial_path


def _import_reporting_modules() -> None:
    import_module("clperf.verdict.evaluation")
    import_module("clperf.report.terminal")


def _rerun_waivable_races(verdict: "Verdict", policy: "Policy", options: Any) -> "Verdict":
    """If the reruns cannot finish, the failures stand."""
    from clperf.gate.reruns import count_failure_rates, list_waivable_races
    from clperf.verdict.evaluation import evaluate_results

    if not (failures := list_waivable_races(verdict, policy)):
        return verdict
    shared: Any = {name: options[name] for name in options.keys() & Options.__annotations__}
    results = verdict.results
    with suppress(ClperfError, KeyboardInterrupt), show_progress() as shared["progress"]:
        results = count_failure_rates(results, failures, shared)
    return evaluate_results(results, policy=policy, shard=options["shard"])


def run_and_report(
    run_cases: Callable[..., "ResultFile"],
    selectors: tuple[str, ...],
    policy: str | None,
    junit: str | None,
    output: str | None,
    is_baseline: bool = False,
    **options: Any,
) -> NoReturn:
    from clperf.model.results import Interrupted

    outputs = validate_outputs([policy, options.get("cases")], output=output, junit=junit)
    loaded_policy = None
    if policy is not None:
        from clperf.verdict.policy import load_policy

        loaded_policy = load_policy(policy)
    # The first worker takes longer to start than the reporting code takes to import.
    importing = Timer(IMPORT_DELAY_SECONDS, _import_reporting_modules)
    importing.start()
    interrupted = False
    try:
        with show_progress() as options["progress"]:
            results = run_cases(*selectors, **options)
    except Interrupted as stop:
        results, interrupted = stop.results, True
    finally:
        importing.cancel()
        importing.join()
    from clperf.verdict.evaluation import evaluate_results

    if is_baseline:
        outputs["output"] = _select_baseline_path(outputs["output"], results)
    verdict = evaluate_results(results, policy=loaded_policy, shard=options["shard"])
    can_rerun = not interrupted and all(run.mode == "check" for run in results.runs)
    if can_rerun and loaded_policy and loaded_policy.waives_races and not verdict.passed:
        verdict = _rerun_waivable_races(verdict, loaded_policy, options)
    report_and_exit(verdict, outputs, interrupted)
