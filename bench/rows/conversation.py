"""The conversation on a pty. The model is a script on loopback, so only overhead is measured."""

import contextlib
import fcntl
import importlib
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from timing import Failure, duration, interleave, print_row

from .agent import peak_bytes
from .setting import SOURCE, Bench, file_name

TURNS = 500
PATIENCE = 60
# The input row comes straight after the empty one only when no turn is running.
READY = b"\x1b[?7l\x1b[K\n> \x1b[K\nscripted |"


class Screen:
    def __init__(self, master: int) -> None:
        self.master, self.unread = master, b""

    def expect(self, text: bytes) -> None:
        while text not in self.unread:
            if not select.select([self.master], [], [], PATIENCE)[0]:
                raise Failure(f"no {text!r} after {self.unread[-300:]!r}")
            self.unread += os.read(self.master, 1 << 16).replace(b"\r", b"")
        self.unread = self.unread.partition(text)[2]

    def press(self, keys: str, *texts: bytes) -> float:
        start = time.perf_counter()
        os.write(self.master, keys.encode())
        for text in (*texts, READY):
            self.expect(text)
        return time.perf_counter() - start


@contextlib.contextmanager
def talk(bench: Bench, tree: Path, model: Any) -> Iterator[Screen]:
    master, slave = pty.openpty()
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    flags = ["--verify=test -e notes", "--context-tokens=200000"]
    env = model.env | {"OPENAI_API_KEY": "none", "TERM": "xterm", "NO_COLOR": "1"}
    cordon = bench.cordon(tree, "agent", *flags, **env)
    streams: Any = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    with subprocess.Popen(cordon.argv, cwd=tree, env=cordon.env, **streams) as process:
        try:
            yield Screen(master)
        finally:
            process.terminate()
    os.close(master)
    os.close(slave)


def scripted() -> Any:
    sys.path.append(str(SOURCE / "tests"))
    return importlib.import_module("support.model_server")


def print_limit(work: str, figure: str, limit: str, is_met: bool) -> None:
    print_row(work, figure, "", "", "", f"{limit}, {'met' if is_met else '**missed**'}")


def prompt(bench: Bench) -> None:
    tree, models = bench.tree(), scripted()
    sleep = models.call("run_command", command="sleep 999")
    with models.ModelServer(lambda _: sleep, strict=False, key=None) as model:

        def appear() -> float:
            start = time.perf_counter()
            with talk(bench, tree, model) as screen:
                screen.expect(READY)
                return time.perf_counter() - start

        (cost,) = interleave(25, appear)
        print_limit("the prompt, with the model's name", duration(cost), "100 ms", cost <= 0.1)
        with talk(bench, tree, model) as screen:

            def stop() -> float:
                os.write(screen.master, b"Wait.\r")
                screen.expect(b"running run_command")
                time.sleep(0.1)
                return screen.press("\x1b", b"interrupted")

            screen.expect(READY)
            (cost,) = interleave(9, stop)
        print_limit("from Esc in a command to the prompt", duration(cost), "1 s", cost <= 1)


def turns(bench: Bench) -> None:
    """Each reads a file and says 1,500 bytes. Every fifth writes a file and gets a verdict."""
    models = scripted()

    def script() -> Iterator[object]:
        for turn in range(TURNS):
            yield models.call("view_file", path=file_name(turn))
            if turn % 5 == 4:
                yield models.call("run_command", command=f"echo {turn} >>notes")
            yield "Some **words** about `code`, for a person to read.\n" * 30 + f"End {turn}."

    steps = script()

    def reply(request: Any) -> object:
        model.requests.clear()
        return "A summary." if "your summary of it" in request.last else next(steps)

    server = models.ModelServer(reply, strict=False, key=None)
    with server as model, talk(bench, bench.tree(500), model) as screen:
        screen.expect(READY)
        for turn in range(TURNS):
            screen.press(f"Turn {turn}.\r", f"End {turn}.".encode())
        peak = peak_bytes(os.getpid())
    print_limit(f"peak memory of {TURNS} turns", f"{peak / 1e6:.1f} MB", "50 MB", peak < 50e6)
