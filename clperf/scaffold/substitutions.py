"""Adapts the sources to one installation. Each is valid as it is, so none has placeholders."""

import os
import re
import sys
from pathlib import Path

from clperf.scaffold.quoting import (
    format_systemd_command,
    quote_github_yaml,
    quote_interpolated_yaml,
    quote_json,
    require_quotable,
)

SYSTEM_USER = "clperf"
Substitutions = dict[str, str]  # By regular expression, the text that replaces its one match.


def _get_service_user() -> str:
    """The current user, who can read this installation, unless that is root."""
    import pwd  # POSIX only.

    if (user_id := os.getuid()) == 0:
        return SYSTEM_USER
    try:
        name = pwd.getpwuid(user_id).pw_name
    except KeyError:
        return str(user_id)
    return name if re.fullmatch(r"[\w.-]+", name) else str(user_id)


def _find_repository_root(directory: Path) -> Path:
    """Outside any repository, `directory` is assumed to become the root of one."""
    ancestors = (directory, *directory.parents)
    return next((path for path in ancestors if os.path.exists(path / ".git")), directory)


def make_substitutions(directory: Path, device: str) -> dict[str, Substitutions]:
    """By destination. `directory` is absolute."""
    for text in (str(directory), sys.executable, device):
        require_quotable(text)
    repository_root = _find_repository_root(directory)
    # Not the `clperf` script: its location varies, and its launcher expands `$` in a path.
    command = [sys.executable, "-P", "-m", "clperf", "serve", "--device", device]
    command += ["--policy", str(directory / "policy.toml")]
    variables = {
        "CLPERF_PYTHON": sys.executable,
        "CLPERF_DEVICE": device,
        "CONFIG_DIRECTORY": str(directory.relative_to(repository_root)),
    }
    github, gitlab = (
        {rf"(?<=  {name}: ).*": quote(value) for name, value in variables.items()}
        for quote in (quote_github_yaml, quote_interpolated_yaml)
    )
    return {
        "clperf.service": {
            r"(?<=ExecStart=)\S+ serve --device gpu": format_systemd_command(command),
            r"(?<=\nUser=).*": _get_service_user(),
        },
        "provisioning/dashboards/clperf.yml": {
            r"(?<=  path: ).*": quote_interpolated_yaml(str(directory / "grafana"))
        },
        "ci/github-signoff.yml": github,
        "ci/github-asv.yml": github,
        "ci/gitlab-signoff.yml": gitlab,
        "driver-asv/asv.conf.json": {
            r'(?<="repo": )".*"': quote_json(
                os.path.relpath(repository_root, directory / "driver-asv")
            ),
            r'(?<="benchmark_dir": )".*"': quote_json("suite"),
        },
    }


def apply_substitutions(text: str, substitutions: Substitutions) -> str:
    """In one pass, so that no pattern matches inside another's replacement."""
    if not substitutions:
        return text
    replacements = dict(enumerate(substitutions.values(), 1))
    pattern = "|".join(f"({pattern})" for pattern in substitutions)
    text = re.sub(pattern, lambda match: replacements.pop(match.lastindex or 0), text)
    if replacements:
        raise ValueError(f"a source file lacks a match for one of {list(substitutions)}")
    return text
