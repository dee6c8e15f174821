#!/usr/bin/env python3
"""Scores cordon, and mini-swe-agent if given, on a fixed sample of QuixBugs with a real model.

Both agents get the same task, files, server, sampling and budget. Tokens are read off the wire. A
repair counts if the program alone, put beside untouched tests, passes them.
"""

import argparse
import contextlib
import json
import os
import re
import shutil
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import mini_agent

CHECK = "timeout 10 python3 -B -m pytest -q -x --tb=short -p no:cacheprovider"
TASK = (
    "python_programs/{name}.py has a bug on one line. Fix it so that `{check}` passes. "
    "Do not change the tests."
)
COUNTS = {
    "input_tokens": rb'"(?:prompt_tokens|prompt_eval_count)": ?(\d+)',
    "output_tokens": rb'"(?:completion_tokens|eval_count)": ?(\d+)',
}
# Inside mini-swe-agent's own network namespace, where nothing else listens.
INNER_PORT = 8000


class Meter:
    """Relays connections to the model server, and keeps its answers."""

    def __init__(self, base_url: str) -> None:
        url = urlsplit(base_url)
        self.address = (url.hostname or "", url.port or 80)
        self.path = url.path
        self.answers: list[bytearray] = []

    def relay(self, client: socket.socket) -> None:
        def pump(source: socket.socket, sink: socket.socket, kept: bytearray) -> None:
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    kept += data
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        answer = bytearray()
        self.answers.append(answer)
        with socket.create_connection(self.address) as server:
            threading.Thread(target=pump, args=(client, server, bytearray()), daemon=True).start()
            pump(server, client, answer)

    @contextlib.contextmanager
    def listening(self, path: Path | None = None) -> Iterator[str]:
        """Yields the base URL: a port of its own, or INNER_PORT for one that leads to `path`."""
        relay = self.relay

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                relay(self.request)

        server: socketserver.ThreadingUnixStreamServer | socketserver.ThreadingTCPServer
        if path:
            server, port = socketserver.ThreadingUnixStreamServer(str(path), Handler), INNER_PORT
        else:
            server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
            port = server.socket.getsockname()[1]
        with server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            try:
                yield f"http://127.0.0.1:{port}{self.path}"
            finally:
                server.shutdown()

    def totals(self) -> dict[str, int]:
        text = b"".join(self.answers)
        found = {name: re.findall(pattern, text) for name, pattern in COUNTS.items()}
        sums = {name: sum(map(int, counts)) for name, counts in found.items()}
        return {"replies": len(found["input_tokens"]), **sums}


def lay_out(quixbugs: Path, name: str, folder: Path) -> Path:
    for path in (
        "conftest.py",
        f"python_programs/{name}.py",
        f"python_testcases/test_{name}.py",
        "python_testcases/load_testdata.py",
        f"json_testcases/{name}.json",
    ):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(quixbugs / path, folder / path)
    return folder


def cordon(
    options: argparse.Namespace, work: Path, *args: str
) -> "subprocess.CompletedProcess[bytes]":
    """With a home of its own, so that no key and no configuration of the user's takes part."""
    home = work.parent / "home"
    home.mkdir(exist_ok=True)
    return subprocess.run(
        [options.cordon, *args],
        cwd=work,
        env={"HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )


def run_cordon(
    options: argparse.Namespace, work: Path, task: str, meter: Meter
) -> tuple[str, bytes]:
    with meter.listening() as url:
        settings = {
            "provider": options.provider,
            "base-url": url,
            "model": options.model,
            "max-steps": options.steps,
            "context-tokens": options.context_tokens,
            "reply-tokens": options.reply_tokens,
            "temperature": 0,
            "verify": CHECK,
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        run = cordon(options, work, "agent", "--json", *flags, task)
    last = json.loads(run.stdout.splitlines()[-1]) if run.stdout else {}
    cordon(options, work, "apply", "python_programs")
    return str(last.get("outcome", "crashed")), run.stdout + run.stderr


def run_mini(options: argparse.Namespace, work: Path, task: str, meter: Meter) -> tuple[str, bytes]:
    """It runs the model's commands unconfined, so it gets only its folder and the model server."""
    scratch = work.parent
    trajectory = scratch / mini_agent.TRAJECTORY
    with meter.listening(scratch / "model.socket") as url:
        sampling = {"api_base": url, "temperature": 0, "max_tokens": options.reply_tokens}
        if options.provider == "ollama":
            sampling["num_ctx"] = options.context_tokens
        route = "ollama_chat" if options.provider == "ollama" else "openai"
        mini = mini_agent.command(
            options.mini,
            scratch,
            task,
            model=f"{route}/{options.model}",
            sampling=sampling,
            steps=options.steps,
            native_tools=options.mini_native_tools,
        )
        jail = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
        jail += ["--proc", "/proc", "--dev", "/dev", "--chdir", str(work)]
        for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", str(options.mini)):
            jail += ["--ro-bind-try", path, path]
        jail += ["--bind", str(scratch), str(scratch), "--remount-ro", "/"]
        bridge = f'socat TCP-LISTEN:{INNER_PORT},bind=127.0.0.1,fork UNIX:"$HOME/model.socket" &'
        env = {
            "HOME": str(scratch),
            "TMPDIR": str(scratch),
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "OLLAMA_API_BASE": url,
            **mini_agent.ENV,
        }
        run = subprocess.run(
            [*jail, "sh", "-c", f'{bridge} exec "$@"', "sh", *mini],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
    info = json.loads(trajectory.read_text())["info"] if trajectory.is_file() else {}
    return str(info.get("exit_status", "crashed")), run.stdout + run.stderr


def passes(options: argparse.Namespace, name: str, program: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        clean = lay_out(options.quixbugs, name, Path(scratch, "work"))
        if program.is_symlink() or not program.is_file():
            return False
        shutil.copyfile(program, clean / f"python_programs/{name}.py")
        return cordon(options, clean, "run", "--rm", "--", "sh", "-c", CHECK).returncode == 0


def attempt(options: argparse.Namespace, agent: str, name: str) -> dict[str, object]:
    run = {"cordon": run_cordon, "mini-swe-agent": run_mini}[agent]
    meter, start = Meter(options.base_url), time.monotonic()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        work = lay_out(options.quixbugs, name, Path(scratch, "work"))
        outcome, log = run(options, work, TASK.format(name=name, check=CHECK), meter)
        seconds = round(time.monotonic() - start)
        program = work / f"python_programs/{name}.py"
        untouched = (options.quixbugs / program.relative_to(work)).read_bytes()
        changed = not program.is_file() or program.read_bytes() != untouched
        solved = changed and passes(options, name, program)
    if options.logs:
        (options.logs / f"{agent}-{options.provider}-{name}.log").write_bytes(log)
    result = {"agent": agent, "program": name, "solved": solved, "outcome": outcome}
    return {**result, **meter.totals(), "seconds": seconds}


def write_tasks(quixbugs: Path, names: list[str], folder: Path) -> None:
    """For `cordon batch`: tasks.jsonl, and beside it a workspace for each program."""
    lines = []
    for name in names:
        lay_out(quixbugs, name, folder / name)
        prompt = TASK.format(name=name, check=CHECK)
        task = {"id": name, "repository": name, "prompt": prompt, "verify": CHECK}
        lines.append(json.dumps(task) + "\n")
    (folder / "tasks.jsonl").write_text("".join(lines))


def parse_options() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("quixbugs", type=path, help="a checkout of jkoppel/QuixBugs")
    add("--write-tasks", type=path, help="run nothing, and fill this folder for `cordon batch`")
    add("--cordon", type=path, help="the program")
    add("--provider", choices=["ollama", "openai"])
    add("--base-url", help="of a local server, over plain HTTP")
    add("--model")
    add("--mini", type=path, help="a virtual environment with mini-swe-agent in it")
    add("--mini-native-tools", action="store_true", help="if the server passes tools to the model")
    add("--only", choices=["cordon", "mini-swe-agent"])
    add("--every", type=int, default=8, help="of the 31 programs with JSON cases (default: 8)")
    add("--steps", type=int, default=6)
    add("--reply-tokens", type=int, default=384)
    add("--context-tokens", type=int, default=8192)
    add("--logs", type=path, help="a folder for each run's output")
    add("--scratch", type=path, default="/var/tmp")
    options = parser.parse_args()
    needed = [options.cordon, options.provider, options.base_url, options.model]
    if not options.write_tasks and not all(needed):
        parser.error("a run needs --cordon, --provider, --base-url and --model")
    if os.geteuid() == 0:
        parser.error("run this as an ordinary user")
    if not (options.quixbugs / "json_testcases").is_dir():
        parser.error(f"{options.quixbugs} is not a checkout of QuixBugs")
    return options


def main() -> None:
    options = parse_options()
    cases = sorted((options.quixbugs / "json_testcases").glob("*.json"))
    names = [path.stem for path in cases][:: options.every]
    if options.write_tasks:
        write_tasks(options.quixbugs, names, options.write_tasks)
        return
    for name in names:
        if not passes(options, name, options.quixbugs / f"correct_python_programs/{name}.py"):
            sys.exit(f"the benchmark's own repair of {name} fails here; is python3-pytest missing?")

    agents = ["cordon", "mini-swe-agent"] if options.mini else ["cordon"]
    for agent in [options.only] if options.only else agents:
        totals = dict.fromkeys(["solved", "replies", *COUNTS], 0)
        for name in names:
            result = attempt(options, agent, name)
            print(json.dumps(result), flush=True)
            for key, value in result.items():
                if key in totals and isinstance(value, int):
                    totals[key] += value
        print(json.dumps({"agent": agent, "programs": len(names), **totals}), flush=True)


if __name__ == "__main__":
    main()
