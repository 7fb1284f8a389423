"""A million pairs through `dakd predict` on two cores, beside the MiniLM reranker on the same two."""

import os

os.environ |= {"TOKENIZERS_PARALLELISM": "false", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from peers import MINILM, OpenVINOPeer, Peer, read

CORES = 2


def random_pairs(texts, count):
    return [(texts[a], texts[b]) for a, b in np.random.default_rng(0).integers(len(texts), size=(count, 2))]


def time_command(*words):
    """Seconds from process start to exit, and the peak memory in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "hf_dakd", *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0, words
    return time.perf_counter() - start, peak / 1e6


def write_csv(file, header, rows):
    with file.open("w", newline="", encoding="utf-8") as handle:
        csv.writer(handle).writerows([header, *rows])
    return file


def peer_rate(peers, pairs):
    """Pairs a second, with a copy of the peer on each core and no file to read or write."""
    with ThreadPoolExecutor(CORES) as pool:
        start = time.perf_counter()
        list(pool.map(lambda core: peers[core].predict(pairs[core::CORES]), range(CORES)))
    return len(pairs) / (time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of benchmark sets")
    parser.add_argument("model", help="a student of cikm_en")
    args = parser.parse_args()
    rows = [row for split in ("train", "validation", "test") for row in read(args.data, "cikm_en", split)]
    # A number on each text makes it distinct, so that encoding repeated texts once cannot help.
    pairs = random_pairs([row[side] for row in rows for side in ("text_a", "text_b")], 1_000_000)
    pairs = [(f"{a} {row % 1000}", f"{b} {row % 997}") for row, (a, b) in enumerate(pairs)]
    runtimes = (lambda: Peer(MINILM), lambda: OpenVINOPeer(MINILM, pairs[:50]))
    peer = max(peer_rate([runtime() for _ in range(CORES)], pairs[:6000]) for runtime in runtimes)
    print(f"{MINILM}: {peer:,.0f} pairs a second")
    with tempfile.TemporaryDirectory() as folder:
        for count in (100_000, 1_000_000):
            file = write_csv(Path(folder, "pairs.csv"), ["text_a", "text_b"], pairs[:count])
            seconds, megabytes = time_command(
                "predict",
                args.model,
                "--input_file",
                file,
                "--output_file",
                Path(folder, "scored.csv"),
                "--threads",
                CORES,
            )
            print(f"{count:,} pairs: {seconds:.1f} s, {count / seconds / peer:.1f} times the peer, {megabytes:.0f} MB")
