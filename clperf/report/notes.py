"""The notes that passing cases have gained since the baseline."""

from typing import NamedTuple

from clperf.model.results import CaseKey, Note, Result, get_case_key
from clperf.model.verdict import Verdict
from clperf.verdict.pairing import list_device_runs, pair_devices


class NewNotes(NamedTuple):
    base: Result  # It passed or failed.
    notes: tuple[Note, ...]
    is_reclassified: bool  # `base` failed under the rules of another workload version.


def index_new_notes(verdict: Verdict) -> dict[CaseKey, NewNotes]:
    """By the key in the new results. A forbidden note is a finding, so it is left out."""
    noted = [item for item in verdict.results.results if item.notes and item.status == "pass"]
    if verdict.baseline is None or not noted:
        return {}
    pairs = pair_devices(list_device_runs(verdict.baseline), list_device_runs(verdict.results))
    base_devices = {pair.new.device.key: pair.base.device.key for pair in pairs}
    noted_ids = {result.id for result in noted}
    bases = {get_case_key(item): item for item in verdict.baseline.results if item.id in noted_ids}
    forbidden = {(get_case_key(finding.result), finding.note) for finding in verdict.findings}
    new_notes = {}
    for result in noted:
        key = get_case_key(result)
        base = bases.get((base_devices.get(result.device, ""), result.mode, result.id))
        if base is None or base.status == "unsupported":
            continue
        notes = [note for note in result.notes if note not in base.notes]
        if allowed := tuple(note for note in notes if (key, note) not in forbidden):
            is_reclassified = base.failed and base.workload != result.workload
            new_notes[key] = NewNotes(base, allowed, is_reclassified)
    return new_notes
