#!/usr/bin/env python3
"""Times a large download through cordon's proxy beside socat, then many connections at once.

The server is a thread of this program, on loopback. Rounds are interleaved, and curl times itself,
so starting a jail is not counted.
"""

import argparse
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

BLOCK = 1 << 20
CURL = ["curl", "-sSf", "-o", "/dev/null", "-w", "%{size_download} %{time_total}"]
CROWD = """
import asyncio, os, sys, time
port, count, size = map(int, sys.argv[1:])
async def fetch():
    proxy = int(os.environ["https_proxy"].split(":")[2])
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy)
    writer.write(b"CONNECT 127.0.0.1:%d HTTP/1.1\\r\\n\\r\\n" % port)
    await reader.readuntil(b"\\r\\n\\r\\n")
    writer.write(b"GET /crowd HTTP/1.1\\r\\n\\r\\n")
    await reader.readuntil(b"\\r\\n\\r\\n")
    received = 0
    while data := await reader.read(size):
        received += len(data)
    writer.close()
    return received == size
async def main():
    start = time.monotonic()
    results = await asyncio.gather(*(fetch() for _ in range(count)), return_exceptions=True)
    print(results.count(True), time.monotonic() - start)
asyncio.run(main())
"""


class Server:
    """Sends `blocks` blocks; or for /crowd one block, once all of the crowd has asked."""

    def __init__(self, blocks: int, crowd: int) -> None:
        self.blocks, self.crowd = blocks, threading.Barrier(crowd)
        self.block = os.memfd_create("block")
        os.write(self.block, os.urandom(BLOCK))
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=crowd)
        self.port: int = self.listener.getsockname()[1]
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self) -> None:
        while True:
            threading.Thread(
                target=self.serve, args=self.listener.accept()[:1], daemon=True
            ).start()

    def serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            blocks = self.blocks
            if b"/crowd" in client.recv(65536):
                self.crowd.wait(60)
                blocks = 1
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (blocks * BLOCK))
            for _ in range(blocks):
                sent = 0
                while sent < BLOCK:
                    sent += os.sendfile(client.fileno(), self.block, sent, BLOCK - sent)


@contextlib.contextmanager
def socat(target: int, *options: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ends = [f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork", f"TCP:127.0.0.1:{target}"]
    with subprocess.Popen(["socat", "-d", "-d", *options, *ends], stderr=subprocess.PIPE) as relay:
        assert relay.stderr
        while b"listening on" not in relay.stderr.readline() and relay.poll() is None:
            pass
        threading.Thread(target=relay.stderr.read, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{port}/"
        finally:
            relay.terminate()
            relay.wait()


def measure(command: list[str], scratch: Path) -> tuple[int, float]:
    env = {"PATH": os.environ["PATH"], "HOME": str(scratch)}
    output = subprocess.check_output(command, cwd=scratch / "project", env=env, text=True)
    count, seconds = output.split()
    return int(count), float(seconds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="a folder on a disk that can hold a box")
    parser.add_argument("--cordon", type=Path, default=Path("cordon"))
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--connections", type=int, default=500)
    options = parser.parse_args()
    server = Server(options.megabytes, options.connections)
    url = f"http://127.0.0.1:{server.port}/"
    jail = [str(options.cordon.resolve()), "run", "--allow", f"127.0.0.1:{server.port}", "--"]
    with (
        tempfile.TemporaryDirectory(dir=options.scratch.resolve()) as folder,
        socat(server.port) as plain,
        socat(server.port, "-b", str(512 << 10)) as tuned,
    ):
        scratch = Path(folder)
        (scratch / "project").mkdir()
        ways = {
            "no relay": [*CURL, url],
            "cordon, CONNECT": [*jail, *CURL, "--noproxy", "", "--proxytunnel", url],
            "cordon, plain HTTP": [*jail, *CURL, "--noproxy", "", url],
            "socat": [*CURL, plain],
            "socat -b 524288": [*CURL, tuned],
        }
        times: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(options.rounds):
            for name, command in ways.items():
                size, seconds = measure(command, scratch)
                assert size == options.megabytes * BLOCK, f"{name} gave {size} bytes"
                times[name].append(seconds)
        for name, each in times.items():
            median = statistics.median(each)
            ratio = median / statistics.median(times["socat"])
            spread = f"{min(each):.2f} to {max(each):.2f}"
            print(f"{name:20}{median:6.2f} s ({spread})  {ratio:.2f} x socat")

        numbers = map(str, (server.port, options.connections, BLOCK))
        done, seconds = measure([*jail, "python3", "-c", CROWD, *numbers], scratch)
        print(f"{done} of {options.connections} connections of 1 MiB completed in {seconds:.2f} s")
        return int(done != options.connections)


if __name__ == "__main__":
    sys.exit(main())
