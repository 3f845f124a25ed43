"""Runs a program as a worker would run its case: with the same loader, drivers and environment."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from clperf.reproducer.c import list_libraries
from clperf.runner.process import make_worker_environment

START_SECONDS = 30.0  # For a program to load Python and the driver.
_COMPILE_SECONDS = 120.0


class CompilationError(Exception):
    pass


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def failure_line(self) -> str | None:
        """Set if the program has found the fault."""
        match = re.search("^FAIL: .*", self.stdout, re.MULTILINE)
        return match[0] if match and self.status == 1 else None

    @property
    def backtrace(self) -> list[str]:
        """The frames that a C program's signal handler printed, without its own two."""
        return re.findall(r"^.*\[0x[0-9a-f]+\]$", self.stderr, re.MULTILINE)[2:]


def run_command(command: list[str], env: Mapping[str, str], timeout: float) -> Outcome:
    """Its output goes to files: a process that the driver leaves behind would keep a pipe open."""
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=make_worker_environment(timed=False, extra=env),
            start_new_session=True,
        )
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            return Outcome(-signal.SIGKILL, "", f"it was killed after {timeout:g} s")
        finally:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        texts = []
        for file in (stdout, stderr):
            file.seek(max(file.tell() - (1 << 16), 0))
            texts.append(file.read().decode(errors="replace"))
        return Outcome(status, *texts)


def run_python(arguments: list[str], env: Mapping[str, str], timeout: float) -> Outcome:
    return run_command([sys.executable, "-P", *arguments], env, timeout + START_SECONDS)


def run_python_program(source: str, env: Mapping[str, str], timeout: float) -> Outcome:
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory, "repro.py")).write_text(source)
        return run_python([str(path)], env, timeout)


def find_bundled_loader() -> Path | None:
    """The one in PyOpenCL's wheel, which also finds the embedded driver."""
    spec = find_spec("pyopencl")
    assert spec and spec.origin
    package = Path(spec.origin).parent
    loaders = (*package.glob(".libs/libOpenCL*"), *package.parent.glob("pyopencl.libs/libOpenCL*"))
    return loaders[0] if loaders else None


def _list_loader_options(loader: Path | None) -> list[str]:
    # The loader opens the embedded driver by its name, which only DT_RPATH applies to.
    search_path = f"-Wl,--disable-new-dtags,-rpath,{loader.parent}" if loader else ""
    return [str(loader), search_path] if loader else ["-lOpenCL"]


def compile_c_program(source: str, executable: Path, *options: str) -> None:
    """With $CC, or else cc. Raises CompilationError."""
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise CompilationError(f"{compiler[0]} is not installed")
    (path := executable.with_suffix(".c")).write_text(source)
    libraries = *_list_loader_options(find_bundled_loader()), *list_libraries(source)
    command = [*compiler, *options, "-rdynamic", str(path), "-o", str(executable), *libraries]
    outcome = run_command(command, {}, _COMPILE_SECONDS)
    if outcome.status:
        errors = re.findall("(?:error|cannot find).*", outcome.stderr)
        raise CompilationError(errors[0] if errors else outcome.stderr[-200:])


def _make_loader_environment(env: Mapping[str, str]) -> dict[str, str]:
    """With the variable by which the bundled loader finds the embedded driver."""
    loader = find_bundled_loader()
    return {**({"PYOPENCL_HOME": str(loader.parent.parent)} if loader else {}), **env}


def run_executable(path: Path, env: Mapping[str, str], timeout: float, *arguments: str) -> Outcome:
    command = [str(path), *arguments]
    return run_command(command, _make_loader_environment(env), timeout + START_SECONDS)


@contextmanager
def _build_executable(source: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        compile_c_program(source, executable := Path(directory, "repro"), "-g")
        try:
            yield executable
        except OSError as error:  # The directory may be on a file system without execution.
            raise CompilationError(f"the executable cannot be run: {error.strerror}") from None


def run_c_program(
    source: str, env: Mapping[str, str], timeout: float, run_count: int = 1
) -> list[Outcome]:
    """Raises CompilationError."""
    with _build_executable(source) as executable:
        return [run_executable(executable, env, timeout) for _ in range(run_count)]


def debug_c_program(source: str, env: Mapping[str, str], timeout: float) -> list[str]:
    """gdb's backtrace, for a driver that ends the process past the program's signal handlers."""
    if not shutil.which("gdb"):
        return []
    settings = "set debuginfod enabled off", "set follow-fork-mode child"
    commands = *settings, "catch syscall exit_group", "run", "backtrace 64"
    options = [option for command in commands for option in ("-ex", command)]
    with _build_executable(source) as executable:
        command = ["gdb", "-nx", "-batch", *options, str(executable)]
        # gdb embeds another Python, which would not start with a worker's module path.
        variables = _make_loader_environment(env) | {"PYTHONPATH": ""}
        outcome = run_command(command, variables, timeout + START_SECONDS)
    frames = re.findall(r"^#\d+ .*", outcome.stdout, re.MULTILINE)
    # If the program itself called _Exit, it passed in this run.
    has_passed = re.match(r".*_[eE]xit .*\n.* in main ", "\n".join(frames))
    return [] if has_passed else frames
