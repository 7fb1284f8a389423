"""The routes: `/ask`, and the rerank formats of Text Embeddings Inference, Cohere and Jina."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import to_json
from starlette.exceptions import HTTPException as RoutingError

from .. import __version__, limits
from ..errors import DAKDError, LimitError
from ..inference.faq import FAQ
from ..inference.matcher import Matcher
from . import schemas
from .gate import Gate, Metrics, error_response

logger = logging.getLogger(__name__)
PAGE = Path(__file__).with_name("page.html")
PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:"
)
# Handing a smaller job to a thread would cost more than the job.
INLINE_CHARACTERS = 8_000
RELOAD_SECONDS = 1.0


class Service:
    def __init__(self, matcher: Matcher, faq: FAQ | None) -> None:
        self.matcher, self.faq = matcher, faq
        self._thread = ThreadPoolExecutor(1)

    async def _respond(self, texts: Sequence[str], work: Callable[[], Any], truncate: bool | None = None) -> Response:
        def run() -> Response:
            cut = self.matcher.count_cut(texts)
            if cut and truncate is False:
                raise LimitError(f"{cut} texts are longer than the model reads, and truncate is false")
            return Response(to_json(work()), media_type="application/json", headers={"X-Truncated-Texts": str(cut)})

        if sum(map(len, texts)) + 20 * len(texts) <= INLINE_CHARACTERS:
            return run()
        return await asyncio.get_running_loop().run_in_executor(self._thread, run)

    async def rerank(self, body: schemas.Rerank) -> Response:
        _require(body.texts, "texts")

        def work() -> list[dict[str, Any]]:
            ranked = self.matcher.rank(body.query, body.texts, raw_scores=body.raw_scores)
            results: list[dict[str, Any]] = [{"index": hit["corpus_id"], "score": hit["score"]} for hit in ranked]
            return [hit | {"text": body.texts[hit["index"]]} for hit in results] if body.return_text else results

        return await self._respond([body.query, *body.texts], work, body.truncate)

    async def predict(self, body: schemas.Predict) -> Response:
        inputs: Any = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        _require(inputs, "inputs")
        batch = isinstance(inputs[0], list)
        rows = inputs if batch else [inputs]
        if any(len(row) != 1 + self.matcher.pairs for row in rows):
            raise DAKDError(f"each input of this model is {'a pair of texts' if self.matcher.pairs else 'one text'}")
        names = self.matcher.labels.output_names

        def work() -> list[Any]:
            scores = self.matcher.predict(rows if self.matcher.pairs else [row[0] for row in rows], body.raw_scores)
            ranked = (
                sorted(zip(row, names, strict=True), reverse=True) for row in scores.reshape(len(rows), -1).tolist()
            )
            results = [[{"score": score, "label": label} for score, label in row] for row in ranked]
            return results if batch else results[0]

        return await self._respond([text for row in rows for text in row], work, body.truncate)

    async def cohere(self, body: schemas.DocumentRerank) -> Response:
        texts = _documents(body)
        return await self._respond([body.query, *texts], lambda: {"results": self._relevance(body, texts)})

    async def jina(self, body: schemas.DocumentRerank) -> Response:
        texts = _documents(body)

        def work() -> dict[str, Any]:
            results = self._relevance(body, texts)
            if body.return_documents:
                results = [hit | {"document": {"text": texts[hit["index"]]}} for hit in results]
            tokens = self.matcher.count_tokens([body.query, *texts])
            return {"model": "hf-dakd", "object": "list", "usage": {"total_tokens": tokens}, "results": results}

        return await self._respond([body.query, *texts], work)

    def _relevance(self, body: schemas.DocumentRerank, texts: list[str]) -> list[dict[str, Any]]:
        ranked = self.matcher.rank(body.query, texts, body.top_n)
        return [{"index": hit["corpus_id"], "relevance_score": hit["score"]} for hit in ranked]

    async def ask(self, body: schemas.Ask) -> Response:
        if (faq := self.faq) is None:
            raise HTTPException(404, "this model holds no FAQ; serve it with --faq_file")
        _require(body.question.strip(), "question", counted=False)
        return await self._respond(
            [body.question], lambda: {"answers": faq.ask(body.question, body.top_k, body.threshold)}
        )

    async def info(self) -> dict[str, Any]:
        return {
            "version": __version__,
            **self.matcher.facts,
            "max_client_batch_size": limits.REQUEST_TEXTS,
            "faq": self.faq and {"entries": len(self.faq.entries), **asdict(self.faq.settings)},
        }

    async def follow_edits(self) -> None:
        """Serve a saved edit of the FAQ within a second or so, without a restart."""
        while self.faq is not None:
            await asyncio.sleep(RELOAD_SECONDS)
            try:
                await asyncio.to_thread(self.faq.reload)
            except DAKDError as error:
                logger.warning(f"Still serving the earlier FAQ: {error}")


def _require(items: Sequence[Any], name: str, counted: bool = True) -> None:
    if not items:
        raise HTTPException(400, f"`{name}` cannot be empty")
    if counted:
        limits.check(len(items), limits.REQUEST_TEXTS, f"items in `{name}`")


def _documents(body: schemas.DocumentRerank) -> list[str]:
    _require(body.documents, "documents")
    return [document if isinstance(document, str) else document.text for document in body.documents]


async def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        return error_response(422, f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
    if isinstance(error, RoutingError):
        unparsable = error.status_code == 400 and error.__cause__ is not None
        return error_response(422 if unparsable else error.status_code, error.detail)
    return error_response(413 if isinstance(error, LimitError) else 422, str(error))


def create_app(
    matcher: Matcher,
    faq: FAQ | None = None,
    api_key: str | None = None,
    max_queue: int = 128,
    follow_edits: bool = False,
) -> FastAPI:
    service, metrics, page = Service(matcher, faq), Metrics(), PAGE.read_text(encoding="utf-8")

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        task = asyncio.create_task(service.follow_edits()) if follow_edits else None
        yield
        if task:
            task.cancel()

    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": PAGE_POLICY})

    async def health() -> dict[str, str]:
        return {"status": "ok"}

    async def prometheus() -> Response:
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    # The interactive documentation would load scripts from elsewhere.
    app = FastAPI(title="hf-dakd", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan)
    posts: dict[str, Any] = {
        "/ask": service.ask,
        "/rerank": service.rerank,
        "/predict": service.predict,
        "/v2/rerank": service.cohere,
        "/v1/rerank": service.jina,
    }
    gets: dict[str, Any] = {"/": home, "/health": health, "/info": service.info, "/metrics": prometheus}
    for method, routes in (("POST", posts), ("GET", gets)):
        for path, endpoint in routes.items():
            app.add_api_route(path, endpoint, methods=[method])
    for kind in (RequestValidationError, RoutingError, DAKDError):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Gate, api_key=api_key, max_queue=max_queue, metrics=metrics, routes={*posts, *gets})
    return app
