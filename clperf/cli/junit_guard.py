"""Keeps an earlier run's green JUnit file from outliving a command that reaches no verdict."""

import os
from contextlib import suppress

import click

from clperf.model.errors import Exit, UsageError
from clperf.model.files import is_stream, require_writable, write_atomically


def _find_junit_path(group: click.Group, arguments: list[str]) -> str | None:
    """The value of --junit, even on a command line that is otherwise invalid."""
    if not any(argument.lower().startswith("--junit") for argument in arguments):
        return None
    command = click.Command(
        None,
        params=[click.Option(["--junit"]), click.Option(["-h", "--help"], is_flag=True)],
        context_settings={**group.context_settings, "ignore_unknown_options": True},
        add_help_option=False,
    )
    context = command.make_context(None, list(arguments), resilient_parsing=True)
    path: str | None = context.params["junit"]
    if path is None or context.params["help"]:
        return None
    other_paths = (
        value for argument in context.args for value in (argument, argument.partition("=")[2])
    )
    # An input that is absent or empty cannot be told from a JUnit file by its contents.
    is_input = os.path.realpath(path) in map(os.path.realpath, other_paths)
    return None if is_input and not (os.path.isfile(path) and os.path.getsize(path)) else path


class JunitGuard:
    def __init__(self, group: click.Group, arguments: list[str]) -> None:
        self._path = _find_junit_path(group, arguments)

    def replace_stale_file(self) -> None:
        """At the start, since a process that is killed cannot write at its end."""
        if self._path and os.path.exists(self._path) and not is_stream(self._path):
            self.write_error(Exit.INCONCLUSIVE, "clperf has not finished")

    def write_error(self, exit_code: Exit, message: str) -> None:
        if not self._path:
            return
        from clperf.report.junit import render_error

        with suppress(OSError, UsageError):
            require_writable(self._path)
            if os.path.exists(self._path) and not is_stream(self._path):
                with open(self._path, "rb") as file:
                    # `compare --junit base.json new.json` must not destroy the baseline.
                    if file.read(1) not in (b"", b"<"):
                        return
            write_atomically(self._path, render_error(exit_code, message))
