"""The HTTP server. Every response comes from the last snapshot: no request starts work."""

import html
import re
import socket
import socketserver
import sys
import threading
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from clperf.model.errors import UsageError
from clperf.service.metrics_store import MetricsStore, Snapshot

MAX_CONNECTIONS = 64  # Each holds a thread and a file descriptor.
CONNECTION_TIMEOUT = 30.0  # From accept to close: each byte would reset a socket timeout.

_HTML = "text/html; charset=utf-8"
_TEXT = "text/plain; charset=utf-8"
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"
_LANDING = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>clperf</title>
<meta name="viewport" content="width=device-width">
<style>
:root {{ color-scheme: light dark; font-family: system-ui, sans-serif }}
body {{ margin: 0; height: 100vh; display: flex; flex-direction: column }}
header {{ padding: .6em 1em; border-bottom: 1px solid gray }}
iframe {{ flex: 1; border: 0 }}
</style>
<header><b>clperf</b> · <a href="metrics">metrics</a> · <a href="healthz">health</a> · {status}
</header>{report}</html>
"""


def parse_address(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"(?:\[([^\]]+)\]|([\w.-]+)):([0-9]{1,5})", text.strip(), re.ASCII)
    if not match or int(match[3]) > 65535:
        raise UsageError(
            f"--listen {text[:80]!r} is not HOST:PORT; write it like 127.0.0.1:24270 or [::1]:24270"
        )
    return match[1] or match[2], int(match[3])


def _make_response(path: str, snapshot: Snapshot) -> tuple[HTTPStatus, str, bytes]:
    match path:
        case "/metrics":
            return HTTPStatus.OK, _EXPOSITION, snapshot.metrics
        case "/healthz" if snapshot.outdated:
            return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, b"the next cycle is overdue\n"
        case "/healthz":
            return HTTPStatus.OK, _TEXT, b"ok\n"
        case "/report" if snapshot.report:
            return HTTPStatus.OK, _HTML, snapshot.report
        case "/":
            warning = "<b>Outdated: the next cycle is overdue.</b> " if snapshot.outdated else ""
            frame = '<iframe src="report" title="Latest report"></iframe>'
            page = _LANDING.format(
                status=warning + html.escape(snapshot.summary),
                report=frame if snapshot.report else "",
            )
            return HTTPStatus.OK, _HTML, page.encode()
    return HTTPStatus.NOT_FOUND, _TEXT, b"not found\n"


class _Handler(BaseHTTPRequestHandler):
    server: "Endpoint"

    def do_GET(self) -> None:
        status, kind, body = _make_response(self.path.partition("?")[0], self.server.store.snapshot)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """A line a scrape would bury the failures."""


def _close_connection(connection: socket.socket) -> None:
    """Unblocks the connection's thread, which then closes the socket."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Endpoint(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, address: tuple[str, int], store: MetricsStore) -> None:
        self.store = store
        self._deadlines: dict[socket.socket, float] = {}  # Of open connections, oldest first.
        self._condition = threading.Condition()
        host, port = address
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise UsageError(f"cannot listen on {host} port {port}: {error.strerror}") from None

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Evicts the oldest connection at the limit: refusing the newest would block scrapes."""
        with self._condition:
            if len(self._deadlines) >= MAX_CONNECTIONS:
                _close_connection(next(iter(self._deadlines)))
            if not self._condition.wait_for(lambda: len(self._deadlines) < MAX_CONNECTIONS, 1):
                return False
            self._deadlines[request] = time.monotonic() + CONNECTION_TIMEOUT
            return True

    def service_actions(self) -> None:
        with self._condition:
            for connection, deadline in self._deadlines.items():
                if deadline < time.monotonic():
                    _close_connection(connection)

    def close_request(self, request: Any) -> None:
        with self._condition:
            super().close_request(request)
            self._deadlines.pop(request, None)
            self._condition.notify()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)
