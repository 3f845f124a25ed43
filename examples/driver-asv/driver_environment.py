"""An asv environment for a project that is not Python.

Only the driver changes from commit to commit: the benchmarks run on the Python and the clperf
that run asv, and build commands find their programs on PATH.
"""

import os
import sys
from typing import Any

from asv import environment, util


class Driver(environment.Environment):
    tool_name = "driver"

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        self._python = python
        self._requirements = requirements
        super().__init__(conf, python, requirements, tagged_env_vars)

    def _setup(self) -> None:
        os.makedirs(self._path)

    def check_presence(self) -> bool:
        return os.path.isdir(self._path)

    def find_executable(self, executable: str) -> str:
        return sys.executable if executable == "python" else util.which(executable)

    def run(self, args: list[str], **kwargs: Any) -> Any:
        return self.run_executable("python", args, **kwargs)
