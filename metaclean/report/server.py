"""The review page's server: loopback only, behind a token, with nothing served from disk."""

import json
import secrets
import threading
from collections.abc import Callable, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from metaclean.core.errors import InputError
from metaclean.core.runtime import log

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**18

Action = Callable[[dict[str, Any]], dict[str, Any]]


class ReviewServer(ThreadingHTTPServer):
    """GET /TOKEN/ gives the ``page``, and POST /TOKEN/NAME runs one of the ``actions`` on JSON."""

    def __init__(self, page: Callable[[], str], actions: Mapping[str, Action], port: int) -> None:
        self.page, self.actions = page, actions
        self.token = secrets.token_urlsafe(24)
        self.working = threading.Lock()
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            cause = f"cannot listen on port {port} ({error})"
            raise InputError("--port", cause, "Give another, or leave it out") from error

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/{self.token}/"

    def server_close(self) -> None:
        with self.working:  # let a cleaning that has begun finish
            super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if self._route({""}) is not None:
            self._answer("text/html", self.server.page)

    def do_POST(self) -> None:
        if (name := self._route(set(self.server.actions))) is None:
            return
        length = self.headers.get("Content-Length", "")
        try:
            if not 0 <= int(length) <= MAX_REQUEST_BYTES:
                raise ValueError(length)
            request = dict(json.loads(self.rfile.read(int(length))))
        except (ValueError, TypeError):
            self._send(HTTPStatus.BAD_REQUEST, "text/plain", "Not a request from the review page.")
            return
        self._answer("application/json", lambda: json.dumps(self.server.actions[name](request)))

    def _route(self, known: set[str]) -> str | None:
        """What follows the token in the path, or None once the request has been turned down."""
        token, _, name = self.path.partition("?")[0].lstrip("/").partition("/")
        # A foreign name is a site that points its own address at this machine. Tunnels vary ports.
        is_local = self.headers.get("Host", "").partition(":")[0] in (LOOPBACK, "localhost")
        if not is_local or not secrets.compare_digest(token.encode(), self.server.token.encode()):
            text = "Open the whole address that metaclean review printed."
            self._send(HTTPStatus.FORBIDDEN, "text/plain", text)
        elif name not in known:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", "No such page.")
        else:
            return name
        return None

    def _answer(self, kind: str, work: Callable[[], str]) -> None:
        try:
            with self.server.working:
                text = work()
        except (InputError, OSError, MemoryError) as error:
            message = str(error) or "Out of memory."
            log.error("%s", message)
            self._send(HTTPStatus.CONFLICT, "text/plain", message)
        else:
            self._send(HTTPStatus.OK, kind, text)

    def _send(self, status: HTTPStatus, kind: str, text: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Paths hold the token, so requests are not logged."""
