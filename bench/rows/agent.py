"""The agent's tools and loop. The model is a script on loopback, so only overhead is measured."""

import contextlib
import importlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import mini_agent
from timing import Command, Failure, compare, print_ratio

from .setting import SOURCE, Bench, Missing, file_name

STEPS = 100
TASK = "Look through the files and keep notes."


@contextlib.contextmanager
def mcp_client(cordon: Command) -> Iterator[Callable[..., float]]:
    """Yields a function that times one call of a tool, from request to answer."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        cordon.plus("mcp").argv, cwd=cordon.cwd, env=cordon.env, stdin=pipe, stdout=pipe
    ) as server:

        def ask(method: str, **params: object) -> tuple[bytes, float]:
            assert server.stdin and server.stdout
            request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            start = time.perf_counter()
            os.write(server.stdin.fileno(), f"{request}\n".encode())
            return server.stdout.readline(), time.perf_counter() - start

        def call(tool: str, expected: bytes, **arguments: str) -> float:
            answer, cost = ask("tools/call", name=tool, arguments=arguments)
            if expected not in answer:
                raise Failure(f"{tool} of {arguments} answered {answer[-300:]!r}")
            return cost

        client = {"name": "bench", "version": "1"}
        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        yield call


@contextlib.contextmanager
def mcp_server(cordon: Command) -> Iterator[Callable[[str], float]]:
    with mcp_client(cordon) as call:
        yield lambda command: call("run_command", b"[exit status 0]", command=command)


def command(bench: Bench) -> None:
    tree = bench.tree()
    with mcp_server(bench.cordon(tree)) as run:
        sh = bench.command(tree, "sh", "-c", "true").time
        compare("`run_command` of `true`, by MCP", lambda: run("true"), "`sh -c true`", sh, 2, 201)
        bash = bench.command(tree, "bash", "-c", "true;").time
        work = "the same of `true;`, which takes a shell"
        compare(work, lambda: run("true;"), "`bash -c 'true;'`", bash, None, 201)


def git_status(bench: Bench) -> None:
    """A jail keeps its mount, and so its cache, while a process is running."""
    tree = bench.tree()
    with mcp_server(bench.cordon(tree)) as run:
        run("sleep 600 &")
        outside = bench.command(tree, "git", "status").time
        compare(
            "`git status` on a warm mount", lambda: run("git status"), "outside", outside, None, 9
        )


def peak_bytes(pid: int) -> int:
    """The sum of the peak resident sizes of a process's descendants."""
    total = 0
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            for line in Path(f"/proc/{child}/status").read_text().splitlines():
                total += int(line.split()[1]) << 10 if line.startswith("VmHWM:") else 0
            total += peak_bytes(int(child))
    return total


def shell_steps() -> Iterator[str]:
    """Every fifth changes a file."""
    for step in range(STEPS - 1):
        yield f"echo {step} >>notes" if step % 5 == 4 else f"head -n 5 {file_name(step)}"


def loop(bench: Bench) -> None:
    if not bench.options.mini:
        raise Missing("no --mini")
    sys.path.append(str(SOURCE / "tests"))
    scripted: Any = importlib.import_module("support.model_server")
    work = bench.folder / "work"
    bench.command(bench.folder, "git", "clone", "-q", bench.tree(500), work).output()
    peaks: dict[str, int] = {}

    def play(tool: str, ending: object, agent: Callable[[Any], Command]) -> float:
        def last(_: object) -> object:
            peaks[tool] = peak_bytes(os.getpid())
            return ending

        script = [*(scripted.call(tool, command=each) for each in shell_steps()), last]
        with scripted.ModelServer(script, strict=False, key=None) as model:
            cost = agent(model).time()
        if len(model.requests) != STEPS:
            raise Failure(f"the agent asked the model {len(model.requests)} times, not {STEPS}")
        return cost

    def cordon(model: Any) -> Command:
        flags = [f"--max-steps={STEPS}", "--verify=grep -x 94 notes", "--context-tokens=200000"]
        bench.cordon(work, "discard").output()
        return bench.cordon(work, "agent", *flags, TASK, **model.env, OPENAI_API_KEY="none")

    def mini(model: Any) -> Command:
        argv = mini_agent.command(
            bench.options.mini,
            bench.folder,
            TASK,
            model=f"openai/{model.model}",
            sampling={"api_base": model.base_url},
            steps=STEPS,
            native_tools=True,
        )
        return bench.command(work, *argv, **mini_agent.ENV)

    def theirs() -> float:
        submit = scripted.call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
        cost = play("bash", submit, mini)
        (work / "notes").unlink()
        return cost

    def ours() -> float:
        return play("run_command", "Done.", cordon)

    compare(f"{STEPS} scripted agent steps", ours, "mini-swe-agent", theirs, 0.1, 3)
    our_peak, their_peak = (peaks[tool] / (1 << 20) for tool in ("run_command", "bash"))
    print_ratio("their peak memory", our_peak, "the same", their_peak, 0.2, "{:.1f} MiB".format)
