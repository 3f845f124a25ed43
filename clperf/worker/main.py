"""The entry point of a worker, and of the server that forks workers."""

import gc
import mmap
import os
import threading
import traceback

from clperf.runner.channel import FORK_SOCKET_VARIABLE, INTERNAL_ERROR_STATUS, reserve_stdout


def run_worker(record_descriptor: int | None = None) -> None:
    """Loads the drivers while the rest of clperf is being imported."""
    messages = reserve_stdout()
    from clperf.device.loader import load_drivers

    loading = threading.Thread(target=load_drivers, daemon=True)
    loading.start()
    from clperf._ext.executor import set_call_record
    from clperf.runner.call_record import DESCRIPTOR_VARIABLE, WorkerRecord
    from clperf.runner.protocol import ToWorker
    from clperf.worker.server import WorkerChannel, serve_job

    record = WorkerRecord(record_descriptor or int(os.environ[DESCRIPTOR_VARIABLE]))
    set_call_record(record.memory)
    channel = WorkerChannel(messages, ToWorker)
    gc.freeze()  # No collection need traverse the modules again.
    gc.set_threshold(20_000)  # A case makes many containers, and nearly no cycles.
    loading.join()
    serve_job(channel, record)


def run_fork_server() -> None:
    import random

    import psutil  # noqa: F401 - for the workers to inherit

    import clperf.suites.generator.actions
    import clperf.worker.server  # noqa: F401
    from clperf.runner.fork_server import serve_forks
    from clperf.suites import SUITES

    list(SUITES)  # It imports them.
    gc.freeze()
    record_descriptor = serve_forks()
    # Rounds must differ in memory layout as spawned processes do, so the addresses of the driver's
    # code and heap are shifted by a random amount.
    _padding = mmap.mmap(-1, random.randint(1, 1 << 24)), bytearray(random.randrange(1 << 16))
    run_worker(record_descriptor)


if __name__ == "__main__":
    try:
        run_fork_server() if FORK_SOCKET_VARIABLE in os.environ else run_worker()
    except Exception:
        traceback.print_exc()
        os._exit(INTERNAL_ERROR_STATUS)
