"""Drafts one waiver for each defect, as TOML."""

import datetime
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from clperf.model.errors import UsageError
from clperf.model.failure_codes import CAUSES, Failure, FailureCode
from clperf.model.formats import FORMATS
from clperf.model.hardware import get_hardware_name
from clperf.model.ids import join_id, split_id
from clperf.model.results import CaseKey, Result, ResultFile, get_case_key
from clperf.model.verdict import Defect, Finding, Verdict
from clperf.suites.features import is_invalid_call, is_sequence
from clperf.suites.selectors import (
    Matcher,
    filter_cases,
    parse_selectors,
)
from clperf.suites.value_lists import LIST_SEPARATOR, merge_selectors
from clperf.verdict.policy import WRONG_BYTES
from clperf.verdict.random_cases import is_random_case
from clperf.verdict.sequence_clusters import MIN_FEATURE_EVIDENCE, PREFIX
from clperf.verdict.symptoms import (
    get_failure,
    get_faulty_function,
    has_arbitrary_function,
    has_wrong_bytes,
    is_delayed_crash,
)
from clperf.verdict.transitions import is_frequent_race
from clperf.verdict.waiver_text import Entry, Keys, format_waiver
from clperf.verdict.waivers import get_fault

DEFAULT_REASON = "Known defect"
MAX_LISTED_CASES = 4  # A defect with more gets its selectors, unless all its cases are timed.
MAX_LISTED_SEQUENCES = 60  # Where the selector would be all the sequences of a suite.
MAX_DIAGNOSES = 2  # A defect of sequences with more may get any diagnosis.


class Draft(NamedTuple):
    text: str
    warnings: list[str]  # About the defects that have no waiver in `text`.


def _has_conditions(selectors: Sequence[str]) -> bool:
    return all(":" in selector for selector in selectors)


def _should_list_ids(defect: Defect, file: ResultFile) -> bool:
    """IDs are narrower than any selector, and hold as well if every seed has them."""
    results = [finding.result for finding in defect.findings]
    if file.is_sampled or any(result.is_intermittent for result in results):
        return False
    if all(result.mode == "run" for result in results):
        return True
    if not defect.passed_count and _has_conditions(defect.selectors):
        return False
    return len(results) <= MAX_LISTED_CASES and not any(
        is_random_case(item, file) for item in results
    )


def _list_case_ids(findings: Sequence[Finding]) -> list[str]:
    return sorted({finding.result.id for finding in findings})


def _matches_all(selectors: Sequence[str], case_ids: list[str]) -> bool:
    """False if the IDs are of another release, and this one has no selector for them."""
    with suppress(UsageError):
        return filter_cases(case_ids, selectors)[0] == case_ids
    return False


def _describe_failures(results: Sequence[Result]) -> Keys:
    failures: list[Failure] = [result.failure for result in results if result.failure]
    located = [
        item.failure for item in results if item.failure and not has_arbitrary_function(item)
    ]

    def list_values(key: str) -> list[str]:
        values = {getattr(item, key) for item in (located if key == "function" else failures)}
        return sorted(map(str, values)) if all(values) else []

    keys: Keys = {key: list_values(key) for key in ("code", "error", "function", "subject")}
    first, is_intermittent = failures[0], all(result.is_intermittent for result in results)
    # A crash's function varies with timing. A wrong byte's follows from the case.
    is_function_stable = first.code == FailureCode.UPLOAD_OR_READBACK or (
        first.code in (FailureCode.SIGNAL, FailureCode.EXIT, FailureCode.HANG)
        and len(keys["function"]) == 1
        and not is_intermittent
    )
    if not is_function_stable and "{function}" not in CAUSES[first.code]:
        keys["function"] = []
    if first.code == FailureCode.SHIFTED and len(keys["subject"]) > 1:
        keys["subject"] = []  # It varies with the region.
    if first.code == FailureCode.WRONG_STATUS and is_invalid_call(results[0].id):
        keys["function"] = keys["subject"] = []  # The ID determines them.
    qualifier = first.without_intermittence().qualifier
    if qualifier or is_intermittent:
        keys["qualifier"] = [qualifier or "intermittent"]
    if first.code == FailureCode.OTHER:  # Only this code does not determine the status.
        keys["finding"] = [results[0].status]
    return keys


def _describe_sequence_failures(results: Sequence[Result]) -> Keys:
    """Replaces the keys that another run, or another sequence with the defect, would not match."""
    if has_wrong_bytes(results[0]):
        codes = {result.failure.code for result in results if result.failure}
        is_varying = len(codes) > MAX_DIAGNOSES or any(item.is_intermittent for item in results)
        return {"subject": [], **({"code": [WRONG_BYTES]} if is_varying else {})}
    if all(map(is_delayed_crash, results)):  # Corrupted memory ends in any signal.
        return {"error": []}
    # A driver's thread crashes during whichever call is in flight.
    is_asynchronous = results[0].status == "crash" and not any(map(get_faulty_function, results))
    return {"function": []} if is_asynchronous else {}


def _describe_symptom(findings: Sequence[Finding]) -> Keys:
    example = findings[0]
    if results := [finding.result for finding in findings if get_failure(finding)]:
        keys = _describe_failures(results)
        if is_sequence(example.result.id):
            keys |= _describe_sequence_failures(results)
        return {key: values for key, values in keys.items() if values}
    keys = {"finding": [get_fault(example)]}
    if example.kind == "lost_coverage":
        cause = example.result.cause
        keys["cause"] = [cause if cause and cause in example.message else example.message]
    elif example.kind in ("note", "failure"):
        keys["cause"] = [example.message]
    return keys


def _select_by_seed(findings: Sequence[Finding]) -> list[str]:
    """Every check has the same sequences, and a seed is the shortest name of one."""
    cases = [split_id(case_id) for case_id in _list_case_ids(findings)]
    names, seeds = {name for name, _ in cases}, {row.get("seed", "") for _, row in cases}
    name = names.pop() if len(names) == 1 else PREFIX
    ordered = sorted(seeds, key=lambda seed: (len(seed), seed))
    return [join_id(name, {"seed": LIST_SEPARATOR.join(ordered)})]


def _describe_race(findings: Sequence[Finding]) -> Keys:
    """In the next run it fails in another call, and memory that it corrupts ends in any signal."""
    keys = _describe_symptom(findings)
    is_crash = findings[0].result.status == "crash"
    varying = ("function", "error") if is_crash else ("function",)
    return {"qualifier": ["intermittent"]} | {key: keys[key] for key in keys if key not in varying}


def _make_seed_entry(findings: Sequence[Finding]) -> Entry:
    keys = _describe_symptom(findings)
    if keys.get("qualifier") == ["intermittent"]:
        del keys["qualifier"]
    if has_wrong_bytes(findings[0].result):  # Its diagnosis can vary with the data.
        keys["code"] = [WRONG_BYTES]
    return Entry(keys, _select_by_seed(findings))


def _can_appear_permanent(finding: Finding) -> bool:
    """To a check without repeats, which reruns few crashes, no hang, and no sequence twice."""
    failure, result = get_failure(finding), finding.result
    can_recur = result.status in ("crash", "timeout") or is_frequent_race(result)
    return failure is None or (failure.qualifier != "intermittent" and can_recur)


def _iter_sequence_entries(
    findings: Sequence[Finding], selectors: Sequence[str], file: ResultFile
) -> Iterator[Entry]:
    by_features = Entry(_describe_symptom(findings), merge_selectors(selectors))
    races = [finding for finding in findings if finding.result.is_intermittent]
    limit = MIN_FEATURE_EVIDENCE - 1 if _has_conditions(selectors) else MAX_LISTED_SEQUENCES
    if file.is_sampled:
        yield by_features
    elif len(races) == len(findings):
        yield by_features._replace(keys=_describe_race(findings))
        if recurring := list(filter(_can_appear_permanent, findings)):
            yield _make_seed_entry(recurring)
    elif len(findings) > limit:
        yield by_features
        if races and findings[0].result.status == "crash":
            yield by_features._replace(keys=_describe_race(findings))
    else:
        yield _make_seed_entry(findings)
        if races:  # A race fails other sequences in the next run.
            yield Entry(_describe_race(findings), [PREFIX])


def _list_entries(defect: Defect, file: ResultFile) -> list[Entry]:
    """Sequences have their own entry if their failures differ, so that they widen no other.
    Raises UsageError for a suite of another release."""
    sequences = [finding for finding in defect.findings if is_sequence(finding.result.id)]
    others = [finding for finding in defect.findings if not is_sequence(finding.result.id)]
    case_ids, entries = _list_case_ids(defect.findings), list[Entry]()
    if not sequences and _should_list_ids(defect, file) and _matches_all(case_ids, case_ids):
        return [Entry(_describe_symptom(others), case_ids)]
    if others:
        selectors = [text for text in defect.selectors if not text.startswith(PREFIX)]
        entries.append(Entry(_describe_symptom(others), merge_selectors(selectors)))
    if sequences:
        selectors = [text for text in defect.selectors if text.startswith(PREFIX)]
        for entry in _iter_sequence_entries(sequences, selectors, file):
            if entries and entries[0].keys == entry.keys:
                entries[0] = Entry(entry.keys, [*entries[0].selectors, *entry.selectors])
            else:
                entries.append(entry)
    return entries


def _match_findings(entries: Sequence[list[Entry]], verdict: Verdict) -> list[set[CaseKey]]:
    """For each item of `entries`, the cases with a finding that its selectors match."""
    selectors = [
        (index, text) for index, own in enumerate(entries) for e in own for text in e.selectors
    ]
    matcher = Matcher(text for _, text in selectors)
    matches: list[set[CaseKey]] = [set() for _ in entries]
    for finding in verdict.findings:
        for position in matcher(finding.result.id):
            matches[selectors[position][0]].add(get_case_key(finding.result))
    return matches


def _count_other_failures(defect: Defect, matches: set[CaseKey]) -> int:
    """Those of `matches` that are cases of other defects. They could hide this defect."""
    example = defect.findings[0]
    case_ids = {case_id for device, _, case_id in matches if device == example.result.device}
    case_ids -= {finding.result.id for finding in defect.findings}
    if (failure := get_failure(example)) and failure.code == FailureCode.CONVERSION:
        formats = (FORMATS.get(split_id(case_id)[1].get("format", "")) for case_id in case_ids)
        return sum(format is not None and format.family == failure.subject for format in formats)
    return len(case_ids)


def _format_counts(defect: Defect, entries: Sequence[Entry], matches: set[CaseKey]) -> str:
    selectors = [text for entry in entries for text in entry.selectors]
    count = match_count = defect.case_count
    if selectors != _list_case_ids(defect.findings) and not all("seed=" in s for s in selectors):
        match_count += defect.passed_count + _count_other_failures(defect, matches)
    return f"{count:,} of {match_count:,}"


def draft_waivers(verdict: Verdict, reason: str | None, expires: datetime.date) -> Draft:
    """Waivers for the defects that block, in one table for each kind of device."""
    file, defects = verdict.results, [defect for defect in verdict.defects if defect.blocks]
    drafts: list[list[Entry]] = [[] for _ in defects]
    for defect, entries in zip(defects, drafts, strict=True):
        with suppress(UsageError):
            candidates = _list_entries(defect, file)
            for text in (text for entry in candidates for text in entry.selectors):
                parse_selectors(text)
            entries += candidates
    tables: dict[str, list[list[Entry]]] = defaultdict(list)
    warnings, devices, all_matches = [], file.devices, _match_findings(drafts, verdict)
    for defect, entries, matches in zip(defects, drafts, all_matches, strict=True):
        example = defect.findings[0].result
        if matches.issuperset(get_case_key(finding.result) for finding in defect.findings):
            if not file.is_sampled:  # The features of the omitted passes are not known.
                entries[0] = entries[0]._replace(comment=_format_counts(defect, entries, matches))
            table = tables[get_hardware_name(devices[example.device])]
            drafted = [entry for earlier in table for entry in earlier]
            table.append([entry for entry in entries if entry not in drafted])
        else:
            case_id = example.id[:200]
            warnings.append(f"this release has no selector for {case_id!a}, so it has no waiver")
    reason = (reason or "").strip() or DEFAULT_REASON
    text = "".join(format_waiver(tables[device], device, reason, expires) for device in tables)
    return Draft(text, warnings)
