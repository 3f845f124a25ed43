"""The `clperf` program: finds the command, and turns errors and signals into exit codes."""

import gc
import os
import signal
import sys
from importlib import import_module

import click

from clperf.cli.junit_guard import JunitGuard
from clperf.cli.streams import install_tolerant_streams
from clperf.model.errors import INTERRUPTED, ClperfError, Exit, OutputError, make_unknown_name_error
from clperf.version import VERSION

COMMANDS = (
    *("init", "devices", "list", "run", "advise", "check", "fuzz", "shrink"),
    *("baseline", "signoff", "compare", "waive", "report", "merge", "serve"),
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.lower()
        if name not in COMMANDS:
            if ctx.resilient_parsing:  # Shell completion must print no error.
                return None
            raise make_unknown_name_error("command", name, COMMANDS)
        command: click.Command = import_module(f"clperf.cli.{name}").command
        return command


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "token_normalize_func": str.lower},
)
@click.version_option(VERSION, prog_name="clperf")
def group() -> None:
    """Measure OpenCL memory transfers, and verify every byte.

    \b
    Exit codes: 0 passed, 1 failed, 2 bad usage or input,
    3 could not run, 4 inconclusive, 130 interrupted.
    """


def _print_error(message: str) -> None:
    from clperf.report.text import escape_control_characters

    click.echo(f"clperf: {escape_control_characters(message)}", err=True)


def _run_command(arguments: list[str]) -> int | None:
    """The exit code, or None from a command that has no verdict and only prints."""
    if "_CLPERF_COMPLETE" in os.environ:
        from clperf.cli.shells import register_shells

        register_shells()
    junit = JunitGuard(group, arguments)
    junit.replace_stale_file()
    try:
        code: int | None = group.main(arguments, prog_name="clperf", standalone_mode=False)
        return code
    except SystemExit as stop:
        return int(stop.code or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return Exit.USAGE
    except OutputError as error:
        _print_error(str(error))
        return error.exit_code
    except click.ClickException as error:
        code, message = Exit.USAGE, error.format_message()
    except ClperfError as error:
        code, message = error.exit_code, str(error)
    except (click.Abort, KeyboardInterrupt):
        code, message = INTERRUPTED, "interrupted"
    junit.write_error(Exit.INCONCLUSIVE if code == INTERRUPTED else Exit(code), message)
    _print_error(message)
    return code


def main() -> None:
    gc.set_threshold(500_000)  # Imports and results make many containers, and nearly no cycles.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy and SciPy each start a pool.
    stdout = install_tolerant_streams()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts without.
    for name in ("SIGTERM", "SIGHUP"):
        # Under nohup the hang-up is ignored, and must stay so.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    code = _run_command(sys.argv[1:])
    sys.stdout.flush()
    if stdout.error:
        _print_error(f"cannot write to standard output: {stdout.error.strerror}")
        code = Exit.USAGE if code is None else code
    sys.stderr.flush()
    os._exit(code or 0)  # Finalizing the interpreter would take a tenth of a short command's time.
