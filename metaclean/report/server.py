"""The review pages' server: loopback only, behind a token, with nothing served from disk."""

import json
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.report.pages import render

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**21

Page = Callable[[dict[str, Any]], str]
Action = Callable[[dict[str, Any]], dict[str, Any]]


def describe_error(error: Exception) -> str:
    """For the page; the terminal gets it too, with the traceback of one that was not foreseen."""
    if isinstance(error, InputError | OSError | MemoryError):
        log.error("%s", message := str(error) or "Out of memory.")
        return message
    log.error("unexpected error", exc_info=error)
    return f"An unexpected {type(error).__name__} ({error}). Please report it."


class ReviewServer(ThreadingHTTPServer):
    """GET /TOKEN/NAME gives one of the ``pages``, and POST runs one of the ``actions`` on JSON."""

    def __init__(
        self,
        pages: Mapping[str, Page],
        actions: Mapping[str, Action],
        on_close: Callable[[], None],
        port: int,
        token: str | None = None,
    ) -> None:
        self.pages, self.actions, self._on_close = pages, actions, on_close
        self.token = token or secrets.token_urlsafe(24)
        self._n_working, self._idle = 0, threading.Condition()
        try:
            super().__init__((LOOPBACK, port), _Handler)
        except (OSError, OverflowError) as error:
            cause = f"cannot listen on port {port} ({error})"
            raise InputError("--port", cause, "Give another, or leave it out") from error

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.server_port}/{self.token}/"

    @contextmanager
    def working(self) -> Iterator[None]:
        with self._idle:
            self._n_working += 1
        try:
            yield
        finally:
            with self._idle:
                self._n_working -= 1
                self._idle.notify_all()

    def server_close(self) -> None:
        super().server_close()
        with self._idle:  # let a cleaning that has begun finish
            self._idle.wait_for(lambda: not self._n_working)
        self._on_close()


class _Handler(BaseHTTPRequestHandler):
    server: ReviewServer
    timeout = 30

    def do_GET(self) -> None:
        if (name := self._route(self.server.pages)) is None:
            return
        query = dict(parse_qsl(self.path.partition("?")[2]))
        try:
            with self.server.working():
                status, text = HTTPStatus.OK, self.server.pages[name](query)
        except Exception as error:
            cause = describe_error(error)
            status, text = HTTPStatus.CONFLICT, render("error", [], cause=cause, is_top=not name)
        self._send(status, "text/html", text)

    def do_POST(self) -> None:
        if (name := self._route(self.server.actions)) is None:
            return
        length = self.headers.get("Content-Length", "")
        try:
            if not 0 <= int(length) <= MAX_REQUEST_BYTES:
                raise ValueError(length)
            request = dict(json.loads(self.rfile.read(int(length))))
        except (ValueError, TypeError, RecursionError):
            self._send(HTTPStatus.BAD_REQUEST, "text/plain", "Not a request from the review page.")
            return
        try:
            with self.server.working():
                text = json.dumps(self.server.actions[name](request), allow_nan=False)
        except Exception as error:
            self._send(HTTPStatus.CONFLICT, "text/plain", describe_error(error))
        else:
            self._send(HTTPStatus.OK, "application/json", text)

    def _route(self, known: Mapping[str, Any]) -> str | None:
        """What follows the token in the path, or None once the request has been turned down."""
        token, slash, name = self.path.partition("?")[0].lstrip("/").partition("/")
        # A foreign name is a site that points its own address at this machine. Tunnels vary ports.
        host = self.headers.get("Host", "")
        is_local = host.partition(":")[0] in (LOOPBACK, "localhost") or host.startswith("[::1]")
        if not is_local or not secrets.compare_digest(token.encode(), self.server.token.encode()):
            text = "Open the whole address that metaclean review printed."
            self._send(HTTPStatus.FORBIDDEN, "text/plain", text)
        elif not slash:  # the pages' links are relative
            self._send(HTTPStatus.FOUND, "text/plain", "", Location=f"/{self.server.token}/")
        elif name not in known:
            self._send(HTTPStatus.NOT_FOUND, "text/plain", "No such page.")
        else:
            return name
        return None

    def _send(self, status: HTTPStatus, kind: str, text: str, **headers: str) -> None:
        body = text.encode(errors="replace")
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{kind}; charset=utf-8",
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
            **headers,
        }.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # the person has gone on to another page
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Paths hold the token, so requests are not logged."""
