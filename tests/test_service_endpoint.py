"""The limits on the exporter's connections, on loopback."""

import resource
import socket
import threading
import time
from contextlib import ExitStack

import psutil
import pytest
from service_support import COPY, Exporter
from support import require_dependency, wait_until

from clperf.service import endpoint
from clperf.service.metrics_store import MetricsStore

IDLE_CONNECTION_COUNT = 1060


def test_idle_connections_block_neither_scrapes_nor_cycles(tmp_path):
    soft_limit, hard_limit = limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    require_dependency(not 0 <= hard_limit < 2048, "a hard limit of 2,048 open files")
    prefix = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh"]
    with Exporter(tmp_path, COPY, prefix=prefix) as exporter, ExitStack() as stack:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, 2048), hard_limit))
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        address = endpoint.parse_address(exporter.address)
        for _ in range(IDLE_CONNECTION_COUNT):
            stack.enter_context(socket.create_connection(address, timeout=30))
        cycle_count = exporter.get_value("clperf_cycles_total")
        assert psutil.Process(exporter.process.pid).num_fds() < 100
        wait_until(lambda: exporter.get_value("clperf_cycles_total") >= cycle_count + 2)
        assert exporter.list_outcomes() == ["passed"]


def test_a_slow_client_is_disconnected_at_the_connection_timeout(monkeypatch):
    monkeypatch.setattr(endpoint, "CONNECTION_TIMEOUT", 0.5, raising=False)
    with endpoint.Endpoint(("127.0.0.1", 0), MetricsStore(60)) as server, ExitStack() as stack:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        client = stack.enter_context(socket.create_connection(server.server_address, timeout=30))
        with pytest.raises(ConnectionError):
            for _ in range(200):
                client.sendall(b"G")
                time.sleep(0.1)
