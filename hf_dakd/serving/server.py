"""Run the app on uvicorn, in one process or several."""

import json
import logging
import os
import socket
import tempfile
from dataclasses import asdict, dataclass
from typing import Any

import uvicorn
from fastapi import FastAPI

from ..data.columns import FileOptions
from ..errors import DAKDError, explained
from ..hub import FAQ_FILE, local_folder
from ..inference.faq import FAQ
from ..inference.matcher import Matcher
from .app import create_app

logger = logging.getLogger(__name__)
SETTINGS_VARIABLE = "DAKD_WORKER_SETTINGS"


@dataclass
class Settings:
    model: str
    faq_file: str | None
    file_options: dict[str, Any]
    api_key: str | None
    max_queue: int

    def app(self) -> FastAPI:
        folder = local_folder(self.model)
        if not self.faq_file and not (folder / FAQ_FILE).exists():
            return create_app(Matcher.from_pretrained(folder), None, self.api_key, self.max_queue)
        faq = FAQ.from_pretrained(folder, faq_file=self.faq_file, options=FileOptions(**self.file_options))
        return create_app(faq.matcher, faq, self.api_key, self.max_queue, follow_edits=not self.faq_file)


def worker_app() -> FastAPI:
    return Settings(**json.loads(os.environ[SETTINGS_VARIABLE])).app()


def serve(settings: Settings, host: str, port: int, workers: int) -> None:
    """On SIGTERM or Ctrl-C, requests in flight are finished first."""
    if settings.api_key == "":
        raise DAKDError("the API key is empty, which would leave the server open")
    app = settings.app()  # A bad model or port fails here, once and in one line, and not in every worker.
    with explained(f"cannot listen on {host}:{port}"):
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    logger.info(f"Serving on http://{host}:{port}")
    options: dict[str, Any] = {
        "host": host,
        "port": port,
        "access_log": False,
        "log_level": "warning",
        "limit_concurrency": max(1024, 4 * settings.max_queue),
        "timeout_graceful_shutdown": 60,
    }
    if workers == 1:
        uvicorn.run(app, **options)
        return
    del app
    with tempfile.TemporaryDirectory() as counters:
        os.environ.update({SETTINGS_VARIABLE: json.dumps(asdict(settings)), "PROMETHEUS_MULTIPROC_DIR": counters})
        uvicorn.run(f"{__name__}:worker_app", factory=True, workers=workers, **options)
