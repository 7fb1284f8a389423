"""What every request passes first: the API key, the size limit, the bounded queue and the metrics."""

import asyncio
import os
import secrets
import time
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .. import limits

OPEN_PATHS = ("/", "/health")
BODY_SECONDS = 30
ERROR_TYPES = {400: "Empty", 401: "Unauthorized", 429: "Overloaded"}


def error_response(status: int, message: str) -> JSONResponse:
    # Messages may quote a request, whose text need not be valid Unicode.
    body = {"error": message.encode(errors="replace").decode(), "error_type": ERROR_TYPES.get(status, "Validation")}
    return JSONResponse(body, status, {"Retry-After": "1"} if status == 429 else None)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.requests = Counter("dakd_requests", "Requests answered", ["route", "status"], registry=self.registry)
        buckets = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
        self.seconds = Histogram(
            "dakd_request_seconds", "Time to answer", ["route"], registry=self.registry, buckets=buckets
        )

    def text(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self.registry)
        every_worker = CollectorRegistry()
        multiprocess.MultiProcessCollector(every_worker)
        return generate_latest(every_worker)


class Gate:
    def __init__(self, app: ASGIApp, api_key: str | None, max_queue: int, metrics: Metrics, routes: set[str]) -> None:
        self.app, self.max_queue, self.metrics, self.routes = app, max_queue, metrics, routes
        self.authorization = f"Bearer {api_key}".encode() if api_key else None
        self.waiting = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if refusal := await self._admit(scope, receive, note_status):
                await error_response(*refusal)(scope, receive, note_status)
        finally:
            # Any other path would be a new series, kept for ever.
            route = scope["path"] if scope["path"] in self.routes else "other"
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.perf_counter() - start)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> tuple[int, str] | None:
        """Pass the request on, or return the status and message that refuse it."""
        given = dict(scope["headers"]).get(b"authorization", b"")
        if (
            self.authorization
            and scope["path"] not in OPEN_PATHS
            and not secrets.compare_digest(given, self.authorization)
        ):
            return 401, "send the API key as `Authorization: Bearer KEY`"
        if scope["method"] != "POST":
            await self.app(scope, receive, send)
            return None
        try:
            async with asyncio.timeout(BODY_SECONDS):
                body = await _read_body(receive)
        except TimeoutError:
            return 408, f"the body took over {BODY_SECONDS} seconds to arrive"
        if body is None:
            return 413, f"the body is over the limit of {limits.REQUEST_BYTES:,} bytes"
        if self.waiting >= self.max_queue:
            return 429, "too many requests are waiting; try again shortly"

        async def replay() -> dict[str, Any]:
            return {"type": "http.request", "body": body}

        self.waiting += 1
        try:
            # Small requests are scored on the event loop. Yielding lets those behind join the queue, or be refused.
            await asyncio.sleep(0)
            await self.app(scope, replay, send)
        finally:
            self.waiting -= 1
        return None


async def _read_body(receive: Receive) -> bytes | None:
    body = bytearray()
    while True:
        message = await receive()
        body += message.get("body", b"")
        if len(body) > limits.REQUEST_BYTES:
            return None
        if not message.get("more_body"):
            return bytes(body)
