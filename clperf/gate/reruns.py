"""Runs cases again: failures for their rates, and a baseline's sequences for its races."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import batched

from msgspec.structs import replace

from clperf.model.attempts import join_attempts
from clperf.model.options import Options
from clperf.model.results import Result, ResultFile, get_case_key
from clperf.model.verdict import Verdict
from clperf.runner.execution import execute_cases
from clperf.suites.features import is_sequence
from clperf.suites.planner import CaseList
from clperf.verdict.policy import Policy
from clperf.verdict.transitions import count_race_hits, has_reached_driver, is_race
from clperf.verdict.waivers import Waivers

# Checks share a number of attempts and of bytes, so that many or large failures take seconds.
MAX_ATTEMPTS, SHARED_ATTEMPTS, SHARED_BYTES = 19, 2000, 1 << 29
# Each attempt of a crash or of a timed case takes a process, so only the first few cases get any.
PROCESS_ATTEMPTS, MAX_PROCESS_CASES = 4, 4
# A race looks permanent until it passes, so sequences that crash or hang get more, in more cases.
RACE_ATTEMPTS, MAX_RACE_CASES = 9, 64
# Whatever a race's rate, 5 runs all miss it and the next one hits it less than 7% of the time.
# After 3 stages, which make 13 runs, it is less than 3%.
SEQUENCE_ATTEMPTS, MAX_SEQUENCE_STAGES = 4, 3
MAX_RARE_CASES = 4  # A failure of so few sequences may be a race, or one of its several outcomes.


def list_new_failures(verdict: Verdict) -> list[Result]:
    """The best example of each defect comes first. A hang takes long to repeat, which is
    worthwhile only in a sequence, where it may be a known race."""
    ranked = (
        (rank, finding.result)
        for defect in verdict.defects
        for rank, finding in enumerate(defect.findings)
        if finding.blocks and (finding.kind, finding.transition) == ("failure", "new_failure")
    )
    failures = (result for _, result in sorted(ranked, key=lambda item: item[0]))
    repeatable = (r for r in failures if r.status != "timeout" or is_sequence(r.id))
    return list(filter(has_reached_driver, repeatable))


def list_waivable_races(verdict: Verdict, policy: Policy) -> list[Result]:
    """The crashed or hung sequences that `policy` waives if they prove intermittent. A race can
    fail both a run and its one rerun. Wrong data is left out: a fault that depends on the data
    would pass reruns, which have new data."""
    waivers = Waivers(policy, verdict.results, None)
    return [
        finding.result
        for finding in verdict.findings
        if finding.blocks
        and finding.kind == "failure"
        and _is_fatal_sequence(finding.result)
        and waivers.allows_intermittent_form(finding)
    ]


def has_new_race(verdict: Verdict) -> bool:
    return any(map(is_race, list_new_failures(verdict)))


def _select_cases(options: Options, cases: list[str]) -> Options:
    return {**options, "cases": CaseList(dict.fromkeys(cases)), "shard": None}


def _is_fatal_sequence(result: Result) -> bool:
    """Whether it is a checked sequence that ended its worker."""
    is_fatal = result.mode == "check" and result.status in ("crash", "timeout")
    return is_fatal and is_sequence(result.id)


def _rerun_cases(failures: Sequence[Result], options: Options) -> Iterator[ResultFile]:
    checks = [r for r in failures if r.mode == "check" and not _is_fatal_sequence(r)]
    if cases := [result.id for result in checks if result.status != "crash"]:
        payload = 1 + sum(result.payload for result in checks)
        limits = MAX_ATTEMPTS, SHARED_ATTEMPTS // len(cases), SHARED_BYTES // payload
        attempt_count = max(min(limits), 1)
        yield from execute_cases("check", (), attempt_count, _select_cases(options, cases))
    if cases := [result.id for result in checks if result.status == "crash"][:MAX_PROCESS_CASES]:
        yield from execute_cases("check", (), PROCESS_ATTEMPTS, _select_cases(options, cases))
    if cases := [result.id for result in failures if result.mode == "run"][:MAX_PROCESS_CASES]:
        for _ in range(PROCESS_ATTEMPTS):
            yield from execute_cases("run", (), 1, _select_cases(options, cases))


def _add_attempts(
    file: ResultFile, repeated: Iterable[Result], rerun_files: Iterable[ResultFile]
) -> ResultFile:
    results, keys = {get_case_key(r): r for r in file.results}, set(map(get_case_key, repeated))
    for rerun_file in rerun_files:
        for rerun in rerun_file.results:
            if (key := get_case_key(rerun)) in keys and rerun.status != "unsupported":
                results[key] = join_attempts(results[key], rerun)
    return replace(file, results=tuple(results.values()))


def _repeat_checks(
    file: ResultFile, repeated: Sequence[Result], attempt_count: int, options: Options
) -> ResultFile:
    options = _select_cases(options, [result.id for result in repeated])
    return _add_attempts(file, repeated, execute_cases("check", (), attempt_count, options))


def _rerun_fatal_sequences(
    file: ResultFile, failures: Sequence[Result], options: Options
) -> ResultFile:
    """A few at a time, until one fails in one way in every run, which no race explains."""
    for batch in batched(failures[:MAX_RACE_CASES], MAX_PROCESS_CASES):
        file, keys = (
            _repeat_checks(file, batch, RACE_ATTEMPTS, options),
            set(map(get_case_key, batch)),
        )
        reruns = (result for result in file.results if get_case_key(result) in keys)
        if not all(result.is_intermittent or result.other_failures for result in reruns):
            break
    return file


def count_failure_rates(
    file: ResultFile, failures: Sequence[Result], options: Options
) -> ResultFile:
    """Adds attempts to those of `failures` that are in `file`, which is of one mode."""
    results = {get_case_key(result): result for result in file.results}
    own = [results[key] for key in dict.fromkeys(map(get_case_key, failures)) if key in results]
    file = _add_attempts(file, own, _rerun_cases(own, options))
    return _rerun_fatal_sequences(file, list(filter(_is_fatal_sequence, own)), options)


def _list_possible_races(sequences: Iterable[Result]) -> list[Result]:
    """Wrong data and refused commands are cheap to repeat. Other failures cost a process, so only
    rare ones qualify."""
    cheap: list[Result] = []
    groups: dict[Hashable, list[Result]] = defaultdict(list)
    for result in sequences:
        if not (failure := result.failure) or is_race(result) or not has_reached_driver(result):
            continue
        if result.status == "wrong" or failure.is_refused_command:
            cheap.append(result)
        else:
            # Unlike a crash, a hang in an unusual call has not been confirmed by a rerun.
            function = failure.function if result.status == "timeout" else None
            groups[result.device, failure.signature, function].append(result)
    return cheap + [r for group in groups.values() if len(group) <= MAX_RARE_CASES for r in group]


def repeat_passed_sequences(file: ResultFile, options: Options) -> ResultFile:
    """Repeats the sequences that pass, or may pass. A race that a baseline has missed is a new
    failure of every later driver that hits it."""
    for stage in range(MAX_SEQUENCE_STAGES):
        sequences = [result for result in file.results if is_sequence(result.id)]
        repeated = [result for result in sequences if result.status == "pass" or is_race(result)]
        if stage == 0:
            repeated += _list_possible_races(sequences)
        elif 1 not in count_race_hits(sequences)[0].values():
            break  # By the Good-Turing estimate, only symptoms seen once predict unseen ones.
        if not repeated:
            break
        file = _repeat_checks(file, repeated, SEQUENCE_ATTEMPTS, options)
    return file
