"""Fork servers that the tests share, since a worker's imports cost more than most tests' cases.

A supervisor in pytest's own process gets its workers from these servers. Each worker is still a new
process that loads the driver with its own environment. Subprocesses of the tests, and tests with
the `private_workers` fixture, start workers as the product does.
"""

import json
import os
import runpy
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from unittest.mock import patch

from clperf.runner import channel, fork_server, process

# The dynamic linker, malloc, Python and NumPy read these before the fork.
STARTUP_PREFIXES = ("LD_", "GLIBC_", "MALLOC_", "PYTHON", "OPENBLAS_", "OMP_")
EXIT_TIMEOUT = 60
_servers = {}


def _get_server(env):
    key = frozenset(item for item in env.items() if item[0].startswith(STARTUP_PREFIXES))
    if key not in _servers:

        def spawn_this_module(_, *arguments):
            return channel.spawn_module(__name__, *arguments)

        with patch.object(fork_server, "spawn_module", spawn_this_module):
            _servers[key] = fork_server.ForkServer(env)
    return _servers[key]


class SharedForkServer:
    """A supervisor's handle to a server that outlives it."""

    def __init__(self, env):
        self._env = dict(env)

    def fork_worker(self, stderr, record, script_argv=None):
        child = _get_server(self._env).fork_worker(stderr, record)
        state = json.dumps([os.getcwd(), self._env, script_argv]).encode()
        child.stdin.write(len(state).to_bytes(4) + state)
        child.stdin.flush()
        return child

    def stop(self):
        pass


def run_script(path, *arguments, env):
    """Runs a Python script in a new process that has already imported NumPy and PyOpenCL."""
    argv = list(map(str, (path, *arguments)))
    server = SharedForkServer(process.make_worker_environment(False, env))
    with tempfile.TemporaryFile("w+") as stderr:
        child = server.fork_worker(stderr.fileno(), stderr.fileno(), argv)
        with child.stdin, child.stdout:
            stdout = child.stdout.read().decode()
        child.wait(EXIT_TIMEOUT)
        child.kill()
        assert child.returncode is not None, f"{path} did not exit within {EXIT_TIMEOUT} s"
        stderr.seek(0)
        return subprocess.CompletedProcess(argv, child.returncode, stdout, stderr.read())


def _start_process(inbox, env, server):
    return process.Process(inbox, env, server or SharedForkServer(env))


@contextmanager
def use_shared_servers():
    names = {"ForkServer": SharedForkServer, "Process": _start_process}
    with patch.multiple("clperf.runner.supervisor", **names):
        yield
    while _servers:
        _servers.popitem()[1].stop()


def use_private_servers():
    names = {"ForkServer": fork_server.ForkServer, "Process": process.Process}
    return patch.multiple("clperf.runner.supervisor", **names)


def _read_exactly(byte_count):
    """Unbuffered, since the supervisor's messages follow on the same pipe."""
    data = b""
    while len(data) < byte_count:
        data += os.read(0, byte_count - len(data)) or sys.exit("the supervisor has exited")
    return data


def main():
    serve_forks, inherited_names = fork_server.serve_forks, set(os.environ)

    def serve_forks_with_state():
        """Returns in each worker, in the directory and environment that its supervisor sent."""
        record_descriptor = serve_forks()
        directory, env, script_argv = json.loads(_read_exactly(int.from_bytes(_read_exactly(4))))
        os.chdir(directory)
        for name in inherited_names:  # The variables that imports have set must stay.
            os.environ.pop(name, None)
        os.environ.update(env)
        if script_argv:
            sys.argv = script_argv
            runpy.run_path(script_argv[0], run_name="__main__")
            sys.exit()
        return record_descriptor

    fork_server.serve_forks = serve_forks_with_state
    runpy.run_module("clperf.worker.main", run_name="__main__")


if __name__ == "__main__":
    main()
