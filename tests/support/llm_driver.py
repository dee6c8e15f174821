"""Runs tests/programs/llm_driver.c: the model client alone, one operation a line."""

import json
import socket

from .project import BUILD


def schema(**types):
    properties = {name: {"type": kind} for name, kind in types.items()}
    for each in properties.values():
        each |= {"items": {"type": "string"}} if each["type"] == "array" else {}
    return {"type": "object", "properties": properties}


TOOLS = {
    "view_file": schema(path="string", line_start="integer"),
    "write_file": schema(path="string", content="string"),
    "run_command": schema(command="string", background="boolean", tags="array"),
    "list_files": schema(),
}
SYSTEM = "You are careful."
START = {"start": {"system": SYSTEM, "tools": TOOLS}}
SEND = {"send": {}}
ASK = (START, {"user": "the task"}, SEND)


def result(text, failed=False):
    return {"result": {"text": text, "failed": failed}}


class Run:
    def __init__(self, events):
        self.events = events
        self.replies = self.of("reply")
        self.reply = self.replies[-1] if self.replies else None
        self.info = next(iter(self.of("info")), None)
        self.error = next(iter(self.of("error")), None)
        self.entries = [json.loads(event["text"]) for event in self.of("entry")]

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def joined(self, kind):
        return "".join(event["text"] for event in self.of(kind))


def drive(folder, env, *operations, fails=False, **settings):
    """Opens a client with the settings. `env` must name a server, so that no default is tried."""
    assert "OLLAMA_HOST" in env
    lines = "".join(json.dumps(each) + "\n" for each in [{"open": settings}, *operations])
    # What is asked of a provider's own service stops at a port of ours that refuses connections.
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        env = {"https_proxy": f"127.0.0.1:{nobody.getsockname()[1]}", **env}
        output = folder.host(BUILD / "llm-driver", input=lines, env=env).stdout
    run = Run([json.loads(line) for line in output.split("\n")[:-1]])
    assert bool(run.error) == fails, run.error or run.events
    return run
