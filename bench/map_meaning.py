#!/usr/bin/env python3
"""What embeddings add to `cordon map` once the cache is warm, on a generated project.

The server here only stands in for a model: it answers at once, with one of a few fixed vectors.
"""

import argparse
import json
import random
import statistics
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from map_speed import measure

PER_FILE, ROUNDS = 40, 11


def serve(dimension: int) -> HTTPServer:
    rows = [
        json.dumps({"embedding": random.choices(range(-9, 10), k=dimension)}) for _ in range(99)
    ]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
            data = ",".join(rows[hash(text) % len(rows)] for text in texts)
            self.wfile.write(f'HTTP/1.0 200 OK\r\n\r\n{{"data": [{data}]}}'.encode())

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cordon", type=Path, default=Path("build/cordon"))
    parser.add_argument("--functions", type=int, default=100000)
    parser.add_argument("--dimension", type=int, default=1024)
    args = parser.parse_args()
    plain = [str(args.cordon.resolve()), "map", "-q", "step_7 returns the wrong value"]
    embedded = [*plain, f"--embed-url=http://127.0.0.1:{serve(args.dimension).server_port}"]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        work, state = Path(folder, "work"), Path(folder, "state")
        work.mkdir()
        for first in range(0, args.functions, PER_FILE):
            code = "def step_{}(value):\n    return step_{}(value)\n"
            numbers = range(first, first + PER_FILE)
            (work / f"part{first}.py").write_text("".join(code.format(n, n // 2) for n in numbers))
        measure([*embedded, "--embed-all"], work, state)
        [cache] = state.glob("**/vectors-*/*")
        print(f"{cache.stat().st_size >> 20} MiB of vectors")
        runs = [[measure(argv, work, state) for argv in (plain, embedded)] for _ in range(ROUNDS)]
    for name, results in zip(("plain", "embeddings"), zip(*runs, strict=True), strict=True):
        wall, cpu, peak = (statistics.median(column) for column in zip(*results, strict=True))
        print(f"{name:10} {wall * 1000:.0f} ms, {cpu * 1000:.0f} ms of CPU, {peak} MiB")


if __name__ == "__main__":
    main()
