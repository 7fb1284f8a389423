"""Requests a second on one worker, beside the int8 MiniLM reranker behind the same app. The load stays on loopback."""

import os

os.environ["TOKENIZERS_PARALLELISM"] = "false"
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import asyncio
import json
import multiprocessing
import socket
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import uvicorn
from peers import MINILM, Peer, read

from hf_dakd import FAQ, Matcher
from hf_dakd.serving.app import create_app

CONNECTIONS = 8


def serve(listener, route, model):
    faq = FAQ.from_pretrained(model) if route == "/ask" else None
    matcher = faq.matcher if faq else Peer(MINILM) if model == MINILM else Matcher.from_pretrained(model)
    uvicorn.Server(uvicorn.Config(create_app(matcher, faq), access_log=False, log_level="warning")).run([listener])


async def load(port, route, bodies):
    """Bare HTTP, so that the client is not what gets measured."""
    remaining, seconds, failures = iter(bodies), [], 0

    async def client():
        nonlocal failures
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in remaining:
            start = time.perf_counter()
            head = f"POST {route} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
            writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            reply = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(reply.lower().partition(b"content-length:")[2].split()[0]))
            seconds.append(time.perf_counter() - start)
            failures += not reply.startswith(b"HTTP/1.1 200")
        writer.close()

    start = time.perf_counter()
    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(CONNECTIONS))), 600)
    p50, p99 = (round(1000 * value, 1) for value in np.quantile(seconds, [0.5, 0.99]).tolist())
    return {
        "per second": round(len(seconds) / (time.perf_counter() - start)),
        "p50 ms": p50,
        "p99 ms": p99,
        "failed": failures,
    }


def measure(route, model, bodies, count):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(target=serve, args=(listener, route, model))
        process.start()
        try:
            port, stream = listener.getsockname()[1], cycle(json.dumps(body).encode() for body in bodies)
            asyncio.run(load(port, route, islice(stream, count // 10)))
            before = psutil.Process(process.pid).memory_info().rss
            result = asyncio.run(load(port, route, islice(stream, count)))
            after = psutil.Process(process.pid).memory_info().rss
            print(route, Path(model).name, result, f"{count:,} requests, {before / 1e6:.0f} MB to {after / 1e6:.0f} MB")
        finally:
            process.terminate()
            process.join()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("pair_model", help="a student of cikm_en")
    parser.add_argument("faq_model", help="a student of banking77")
    args = parser.parse_args()
    pairs, generator = read(args.data, "cikm_en", "test"), np.random.default_rng(0)
    reranks = [
        {"query": row["text_a"], "texts": [pairs[other]["text_b"] for other in generator.integers(len(pairs), size=30)]}
        for row in pairs
    ]
    measure("/rerank", MINILM, reranks, 300)
    measure("/rerank", args.pair_model, reranks, 10_000)
    measure("/rerank", args.faq_model, reranks, 2_000)
    measure(
        "/ask", args.faq_model, [{"question": row["query"]} for row in read(args.data, "banking77", "test")], 100_000
    )
