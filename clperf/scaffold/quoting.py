"""Literals for each file format that `init` writes, so that no program expands a path."""

import json
import re
import unicodedata
from collections.abc import Sequence

from clperf.model.errors import UsageError


def require_quotable(text: str) -> None:
    """Refuses control characters, line separators, and bytes that are not UTF-8."""
    for character in text:
        if unicodedata.category(character) in ("Cc", "Cs", "Cn", "Zl", "Zp"):
            raise UsageError(f"{text!r}: a configuration file cannot contain {character!r}")


def quote_json(text: str) -> str:
    """The result is also a YAML string."""
    return json.dumps(text, ensure_ascii=False)


def quote_interpolated_yaml(text: str) -> str:
    """For Grafana and GitLab, which expand `$NAME`."""
    return quote_json(text.replace("$", "$$"))


def quote_github_yaml(text: str) -> str:
    return quote_json(text.replace("${{", "${{ '${{' }}"))


def _quote_systemd_argument(text: str) -> str:
    if re.fullmatch(r"[\w/.-]+", text):
        return text
    return quote_json(text.replace("%", "%%").replace("$", "$$"))


def format_systemd_command(arguments: Sequence[str]) -> str:
    # systemd refuses quotes and backslashes in an executable's path, and has no escape for `$`
    # there. An argument has neither restriction.
    if not re.fullmatch(r"[\w/.% -]+", arguments[0]):
        arguments = ["/bin/sh", "-c", 'exec "$@"', "sh", *arguments]
    return " ".join(map(_quote_systemd_argument, arguments))
