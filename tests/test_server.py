"""The HTTP service: in process, and as a real server on loopback with real clients."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import cohere
import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright
from starlette.testclient import TestClient

from hf_dakd import FAQ
from hf_dakd.cli import main
from hf_dakd.serving.app import create_app

QUERY, TEXTS = "my card card", ["price price", "card card please", "refund refund"]
MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"


@pytest.fixture(scope="module")
def faq(faq_student):
    return FAQ.from_pretrained(faq_student)


@pytest.fixture(scope="module")
def client(faq):
    return TestClient(create_app(faq.matcher, faq))


def test_text_embeddings_inference_formats(client, faq):
    ranked = faq.matcher.rank(QUERY, TEXTS)
    assert ranked[0]["corpus_id"] == 1
    body = {"query": QUERY, "texts": TEXTS, "truncation_direction": "Right"}
    assert client.post("/rerank", json=body).json() == [
        {"index": hit["corpus_id"], "score": hit["score"]} for hit in ranked
    ]
    raw = client.post("/rerank", json=body | {"raw_scores": True, "return_text": True}).json()
    assert raw[0]["text"] == TEXTS[1] and raw[-1]["score"] < 0
    one = [{"score": pytest.approx(ranked[0]["score"], abs=1e-5), "label": "match"}]
    assert client.post("/predict", json={"inputs": [QUERY, TEXTS[1]]}).json() == one
    assert client.post("/predict", json={"inputs": [[QUERY, TEXTS[1]]] * 2}).json() == [one, one]


def test_jina_format(client):
    body = {"model": "any", "query": QUERY, "documents": [TEXTS[0], {"text": TEXTS[1]}], "top_n": 1}
    reply = client.post("/v1/rerank", json=body).json()
    assert [(hit["index"], hit["document"]) for hit in reply["results"]] == [(1, {"text": TEXTS[1]})]
    assert reply["usage"] == {"total_tokens": 11}
    assert set(client.post("/v1/rerank", json=body | {"return_documents": False}).json()["results"][0]) == {
        "index",
        "relevance_score",
    }


def test_ask_info_and_metrics(client, faq):
    (answer,) = client.post("/ask", json={"question": "refund refund please"}).json()["answers"]
    assert list(answer) == ["id", "question", "answer", "score"] and answer["id"] == "refund"
    assert client.post("/ask", json={"question": "xyzzy quux"}).json() == {"answers": []}
    assert client.get("/info").json()["faq"]["entries"] == 12
    client.get("/secret-path")
    metrics = client.get("/metrics").text
    assert 'dakd_requests_total{route="/ask",status="200"}' in metrics and "secret" not in metrics
    assert TestClient(create_app(faq.matcher)).post("/ask", json={"question": "a"}).status_code == 404


def test_cut_texts_are_counted(client):
    reply = client.post("/rerank", json={"query": "a", "texts": ["card " * 3000, "b"]})
    assert (reply.status_code, reply.headers["X-Truncated-Texts"]) == (200, "1")


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("/rerank", {"query": "a", "texts": []}, 400),
        ("/ask", {"question": " "}, 400),
        ("/rerank", {"query": "a", "texts": ["b"] * 1001}, 413),
        ("/rerank", {"query": "a" * 100_001, "texts": ["b"]}, 413),
        ("/rerank", {"query": "a", "texts": ["b" * 90_000] * 25}, 413),
        ("/rerank", {"query": "a", "texts": ["b " * 200], "truncate": False}, 413),
        ("/rerank", {"texts": ["b"]}, 422),
        ("/predict", {"inputs": ["a", "b", "c"]}, 422),
        ("/v2/rerank", {"query": "a", "documents": ["b"], "top_n": 0}, 422),
        ("/ask", b"{", 422),
        ("/ask", b'{"question": "\xff"}', 422),
        ("/ask", b'{"question": "\\ud800"}', 422),
    ],
    ids=range(12),
)
def test_errors(client, route, body, status):
    content = body if isinstance(body, bytes) else json.dumps(body)
    reply = client.post(route, content=content, headers={"Content-Type": "application/json"})
    assert (reply.status_code, set(reply.json())) == (status, {"error", "error_type"})


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3),
)
keys = st.sampled_from(
    ["query", "texts", "documents", "inputs", "question", "top_k", "top_n", "threshold", "truncate", "raw_scores"]
)


@given(
    st.sampled_from(["/rerank", "/predict", "/ask", "/v1/rerank", "/v2/rerank"]),
    st.dictionaries(keys, values, max_size=2),
)
def test_any_body_gets_an_answer_or_a_clear_refusal(client, route, changes):
    valid = {"query": "a", "texts": ["b"], "documents": ["b"], "inputs": ["a", "b"], "question": "a"}
    reply = client.post(route, content=json.dumps(valid | changes), headers={"Content-Type": "application/json"})
    assert reply.status_code == 200 or (reply.status_code in (400, 413, 422) and reply.json()["error"])


def test_an_overloaded_server_answers_429_and_recovers(faq):
    async def bursts():
        transport = httpx.ASGITransport(create_app(faq.matcher, faq, max_queue=4))
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            return [
                [
                    reply.status_code
                    for reply in await asyncio.gather(
                        *(client.post("/ask", json={"question": "a"}) for _ in range(size))
                    )
                ]
                for size in (20, 4)
            ]

    burst, after = asyncio.run(bursts())
    assert (burst.count(200), burst.count(429), after) == (4, 16, [200] * 4)


@contextmanager
def server(folder, *words):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "hf_dakd", "serve", str(folder), "--port", str(port), *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            eventually(lambda: httpx.get(f"http://127.0.0.1:{port}/health").is_success)
            yield f"http://127.0.0.1:{port}", process
        finally:
            process.terminate()


def eventually(condition):
    for _ in range(300):
        try:
            if condition():
                return
        except httpx.TransportError:
            pass
        time.sleep(0.1)
    pytest.fail("it never happened")


def test_the_real_cohere_client_with_a_key_and_two_workers(faq_student):
    with server(faq_student, "--api_key", "open-sesame", "--workers", "2") as (url, process):
        for client in (cohere.ClientV2, cohere.Client):
            results = (
                client(api_key="open-sesame", base_url=url)
                .rerank(model="any", query=QUERY, documents=TEXTS, top_n=2)
                .results
            )
            assert (
                len(results) == 2 and results[0].index == 1 and results[0].relevance_score > results[1].relevance_score
            )
        with pytest.raises(cohere.UnauthorizedError):
            cohere.ClientV2(api_key="wrong", base_url=url).rerank(model="any", query=QUERY, documents=TEXTS)
        assert httpx.get(f"{url}/metrics").status_code == 401
        metrics = httpx.get(f"{url}/metrics", headers={"Authorization": "Bearer open-sesame"}).text
        assert 'dakd_requests_total{route="/v2/rerank",status="200"} 1.0' in metrics
        process.terminate()
        assert "card" not in process.stdout.read()


def test_sigterm_lets_a_request_in_flight_finish(faq_student):
    with server(faq_student) as (url, process):

        def slow_body():
            yield b'{"question": '
            time.sleep(0.5)
            process.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            yield b'"refund refund please"}'

        reply = httpx.post(f"{url}/ask", content=slow_body(), headers={"Content-Type": "application/json"})
        assert reply.json()["answers"][0]["id"] == "refund"
        assert process.wait(20) in (0, -signal.SIGTERM)


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="needs chromium on PATH")
def test_the_page_in_a_browser_follows_edits_and_keeps_text_as_text(faq_student, tmp_path):
    folder = shutil.copytree(faq_student, tmp_path / "faq", ignore=shutil.ignore_patterns("_work"))
    with server(folder) as (url, _), sync_playwright() as playwright:
        assert main(["faq", "edit", str(folder), "--id", "refund", "--answer", MARKUP]) == 0
        eventually(lambda: "bold" in httpx.post(f"{url}/ask", json={"question": "refund refund please"}).text)
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        page, requested = (
            playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page(),
            [],
        )
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url)
        page.fill("#question", "refund refund please")
        page.keyboard.press("Enter")
        expect(page.locator("#best .answer")).to_have_text(MARKUP)
        expect(page.locator("#others .entry")).to_have_count(3)
        expect(page.locator("#status")).to_contain_text(" ms")
        page.fill("#question", "xyzzy quux")
        page.click("button")
        expect(page.locator("#best")).to_have_text("No entry fits that question.")
        assert page.title() == "Ask the FAQ" and all(address.startswith(url) for address in requested)
