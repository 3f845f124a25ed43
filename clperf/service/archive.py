"""The result files of failed cycles, kept under a bound on disk use."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from clperf.model.errors import UsageError
from clperf.model.results import ResultFile, load
from clperf.model.verdict import Verdict

MAX_FILES = 200
MAX_BYTES = 64 << 20
MAX_RESULTS = 1000  # In one file. A broken driver fails every case in the same way.

log = logging.getLogger(__name__)


def _list_files(state_directory: Path) -> list[Path]:
    """clperf's own files in pruning order: other failures before wrong data, old before new."""
    pattern = "clperf-????????T??????Z-seed*-{}.json"
    return [
        path
        for kind in ("failed", "wrong")
        for path in sorted(state_directory.glob(pattern.format(kind)))
    ]


def save_failures(verdict: Verdict, state_directory: Path) -> Path | None:
    """Save the failing results, whose IDs and seed reproduce them."""
    failures = [
        finding.result
        for finding in verdict.findings
        if finding.kind in ("failure", "note") and finding.blocks
    ]
    if not failures:
        return None
    failures.sort(key=lambda result: result.status != "wrong")
    run = verdict.results.runs[0]
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(run.started))
    kind = "wrong" if failures[0].status == "wrong" else "failed"
    path = state_directory / f"clperf-{timestamp}-seed{run.settings.seed}-{kind}.json"
    state_directory.mkdir(parents=True, exist_ok=True)
    replace(verdict.results, results=tuple(failures[:MAX_RESULTS])).save(path)
    _prune_files(state_directory, protected_path=path)
    return path


def _prune_files(state_directory: Path, protected_path: Path) -> None:
    sizes = {path: path.stat().st_size for path in _list_files(state_directory)}
    for path in [path for path in sizes if path != protected_path]:
        if len(sizes) <= MAX_FILES and sum(sizes.values()) <= MAX_BYTES:
            break
        path.unlink(missing_ok=True)
        del sizes[path]


def load_failures(state_directory: Path) -> Iterator[ResultFile]:
    for path in _list_files(state_directory):
        try:
            yield load(path)
        except UsageError as error:
            log.warning("%s", error)
