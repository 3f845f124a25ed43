"""`init`: the configuration files of a lab, adapted to a directory and to this installation."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from clperf.model.errors import UsageError
from clperf.model.files import FilePath
from clperf.scaffold.sources import WHEEL_DIRECTORY, find_sources
from clperf.scaffold.substitutions import apply_substitutions, make_substitutions


class InitResult(NamedTuple):
    directory: Path  # Absolute. The other paths are relative to it.
    written: list[Path]
    kept: list[Path]


def _get_source_root() -> Path:
    """An editable installation reads the checkout."""
    import_root = Path(__file__).parents[2]
    return wheel_data if (wheel_data := import_root / WHEEL_DIRECTORY).is_dir() else import_root


def _create_file(directory: Path, relative_path: Path, text: str) -> Path | None:
    """Returns the existing path that prevents it, if any. It follows no symlink in `directory`."""
    for parent in reversed(relative_path.parents[:-1]):
        with suppress(FileExistsError):
            (directory / parent).mkdir()
        if (directory / parent).is_symlink() or not (directory / parent).is_dir():
            return parent
    path = directory / relative_path
    try:
        file = path.open("x", encoding="utf-8")  # It also fails for a dangling symlink.
    except FileExistsError:
        return relative_path
    try:
        with file:
            file.write(text)
    except BaseException:
        path.unlink()  # The next call would keep the truncated file.
        raise
    return None


def init(directory: FilePath, device: str | int = "gpu") -> InitResult:
    """Write the dashboards, alerts, policies, asv configuration, systemd unit and CI jobs.

    The unit and the jobs select `device`. No existing file is changed.
    """
    if not os.fspath(directory):
        raise UsageError("the directory name is empty; pass . for the current directory")
    result = InitResult(Path(os.path.realpath(directory)), [], [])
    substitutions = make_substitutions(result.directory, str(device))
    texts = {
        Path(name): apply_substitutions(source.read_text("utf-8"), substitutions.get(name, {}))
        for name, source in find_sources(_get_source_root()).items()
    }
    if os.path.lexists(result.directory) and not os.path.isdir(result.directory):
        raise UsageError(f"{directory}: not a directory")
    try:
        result.directory.mkdir(parents=True, exist_ok=True)
        for relative_path, text in texts.items():
            if (existing_path := _create_file(result.directory, relative_path, text)) is None:
                result.written.append(relative_path)
            elif existing_path not in result.kept:
                result.kept.append(existing_path)
    except OSError as error:
        raise UsageError(f"{error.filename or directory}: cannot write: {error.strerror}") from None
    return result
