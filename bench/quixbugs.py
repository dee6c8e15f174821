#!/usr/bin/env python3
"""Scores cordon, and mini-swe-agent if given, on a fixed sample of QuixBugs with a real model.

Every agent gets the same task, files and server. The task names neither the file nor the function,
and all the programs lie in the folder. The budget is in tokens that the model writes, which are
read off the wire. A repair counts if the program alone, put beside untouched tests, passes them.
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
TASK = "A test fails. Find the bug and fix it."
MODES = ["auto", "guided", "tools"]
MINI = "mini-swe-agent"
COUNTS = {
    "input_tokens": rb'"(?:prompt_tokens|prompt_eval_count)": ?(\d+)',
    "output_tokens": rb'"(?:completion_tokens|eval_count)": ?(\d+)',
}
# Inside mini-swe-agent's own network namespace, where nothing else listens.
INNER_PORT = 8000


class Meter:
    """Relays connections to the model server, and keeps its answers."""

    def __init__(self, base_url: str, output_tokens: int) -> None:
        self.output_tokens = output_tokens
        url = urlsplit(base_url)
        self.address = (url.hostname or "", url.port or 80)
        self.path = url.path
        self.answers: list[bytearray] = []
        self.asked: list[bytearray] = []

    @property
    def requests(self) -> int:
        return sum(asked.count(b"POST /") for asked in self.asked)

    def relay(self, client: socket.socket) -> None:
        def pump(source: socket.socket, sink: socket.socket, kept: bytearray) -> None:
            with contextlib.suppress(OSError):
                while data := source.recv(65536):
                    kept += data
                    sink.sendall(data)
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        asked, answer = bytearray(), bytearray()
        self.asked.append(asked)
        self.answers.append(answer)
        with socket.create_connection(self.address) as server:
            threading.Thread(target=pump, args=(client, server, asked), daemon=True).start()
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

    def run(self, argv: list[str], folder: Path, env: dict[str, str]) -> bytes:
        """Gives the agent's output. It is ended after the reply that spends the budget."""
        with tempfile.TemporaryFile() as log:
            agent = subprocess.Popen(
                argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
            spent = None
            while agent.poll() is None:
                time.sleep(0.5)
                if self.totals()["output_tokens"] >= self.output_tokens:
                    # The last reply is still acted on: the next request marks the end of that.
                    spent = spent or self.requests
                    if self.requests > spent:
                        agent.terminate()
                        agent.wait()
            log.seek(0)
            return log.read()


def lay_out(quixbugs: Path, name: str, folder: Path) -> Path:
    for file in (
        "conftest.py",
        *(f"python_programs/{p.stem}.py" for p in (quixbugs / "json_testcases").glob("*.json")),
        f"python_testcases/test_{name}.py",
        "python_testcases/load_testdata.py",
        f"json_testcases/{name}.json",
    ):
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(quixbugs / file, folder / file)
    return folder


def environment(work: Path) -> dict[str, str]:
    """With a home of its own, so that no key and no configuration of the user's takes part."""
    home = work.parent / "home"
    home.mkdir(exist_ok=True)
    kept = {name: os.environ[name] for name in ["GOCACHE"] if name in os.environ}
    return {"HOME": str(home), "PATH": "/usr/local/go/bin:/usr/bin:/bin", "LANG": "C.UTF-8", **kept}


def cordon(options: argparse.Namespace, work: Path, *args: str) -> int:
    return subprocess.run(
        [options.cordon, *args],
        cwd=work,
        env=environment(work),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    ).returncode


def run_cordon(
    options: argparse.Namespace, work: Path, mode: str, check: str, meter: Meter
) -> tuple[str, bytes]:
    with meter.listening() as url:
        settings = {
            "mode": mode,
            "provider": options.provider,
            "base-url": url,
            "model": options.model,
            "context-tokens": options.context_tokens,
            "reply-tokens": options.reply_tokens,
            "verify": check,
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        argv = [str(options.cordon), "agent", "--json", *flags, TASK]
        log = meter.run(argv, work, environment(work))
    results = [line for line in log.splitlines() if line.startswith(b'{"type":"result"')]
    cordon(options, work, "apply")
    return json.loads(results[-1])["outcome"] if results else "crashed", log


def run_mini(options: argparse.Namespace, work: Path, meter: Meter) -> tuple[str, bytes]:
    """It runs the model's commands unconfined, so it gets only its folder and the model server."""
    scratch = work.parent
    trajectory = scratch / mini_agent.TRAJECTORY
    with meter.listening(scratch / "model.socket") as url:
        sampling = {"api_base": url, "max_tokens": options.reply_tokens}
        if options.provider == "ollama":
            sampling["num_ctx"] = options.context_tokens
        route = "ollama_chat" if options.provider == "ollama" else "openai"
        mini = mini_agent.command(
            options.mini,
            scratch,
            f"{TASK} `{CHECK}` must pass.",
            model=f"{route}/{options.model}",
            sampling=sampling,
            steps=100,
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
        log = meter.run([*jail, "sh", "-c", f'{bridge} exec "$@"', "sh", *mini], work, env)
    info = json.loads(trajectory.read_text())["info"] if trajectory.is_file() else {}
    return info.get("exit_status") or "ended", log


def passes(options: argparse.Namespace, name: str, program: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        clean = lay_out(options.quixbugs, name, Path(scratch, "work"))
        if program.is_symlink() or not program.is_file():
            return False
        shutil.copyfile(program, clean / f"python_programs/{name}.py")
        return cordon(options, clean, "run", "--rm", "--", "sh", "-c", CHECK) == 0


def attempt(options: argparse.Namespace, agent: str, name: str) -> dict[str, object]:
    meter, start = Meter(options.base_url, options.output_tokens), time.monotonic()
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        work = lay_out(options.quixbugs, name, Path(scratch, "work"))
        if agent == MINI:
            outcome, log = run_mini(options, work, meter)
        else:
            outcome, log = run_cordon(options, work, agent, CHECK, meter)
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
        task = {"id": name, "repository": name, "prompt": TASK, "verify": CHECK}
        lines.append(json.dumps(task) + "\n")
    (folder / "tasks.jsonl").write_text("".join(lines))


def absolute(text: str) -> Path:
    return Path(text).resolve()


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--cordon", type=absolute, help="the program")
    add("--provider", choices=["ollama", "openai"], default="ollama")
    add("--base-url", help="of a local server, over plain HTTP")
    add("--model")
    add("--output-tokens", type=int, default=400, help="the budget of one run (default: 400)")
    add("--reply-tokens", type=int, default=384)
    add("--context-tokens", type=int, default=8192)
    add("--logs", type=absolute, help="a folder for each run's output")
    add("--scratch", type=absolute, default="/var/tmp")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_options(parser)
    add = parser.add_argument
    add("quixbugs", type=absolute, help="a checkout of jkoppel/QuixBugs")
    add("--write-tasks", type=absolute, help="run nothing, and fill this folder for `cordon batch`")
    add("--agents", nargs="+", choices=[*MODES, MINI], default=["auto"], help="cordon's by --mode")
    add("--mini", type=absolute, help="a virtual environment with mini-swe-agent in it")
    add("--mini-native-tools", action="store_true", help="if the server passes tools to the model")
    add("--every", type=int, default=8, help="of the 31 programs with JSON cases (default: 8)")
    add("--programs", nargs="+", help="these, in place of --every")
    options = parser.parse_args()
    needed = [options.cordon, options.base_url, options.model]
    if not options.write_tasks and not all(needed):
        parser.error("a run needs --cordon, --base-url and --model")
    if MINI in options.agents and not options.mini:
        parser.error(f"{MINI} needs --mini")
    if os.geteuid() == 0:
        parser.error("run this as an ordinary user")
    if not (options.quixbugs / "json_testcases").is_dir():
        parser.error(f"{options.quixbugs} is not a checkout of QuixBugs")
    return options


def main() -> None:
    options = parse_options()
    cases = sorted((options.quixbugs / "json_testcases").glob("*.json"))
    names = options.programs or [case.stem for case in cases][:: options.every]
    if options.write_tasks:
        write_tasks(options.quixbugs, names, options.write_tasks)
        return
    for name in names:
        if not passes(options, name, options.quixbugs / f"correct_python_programs/{name}.py"):
            sys.exit(f"the benchmark's own repair of {name} fails here; is python3-pytest missing?")

    for agent in options.agents:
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
