"""Finding a test's own processes on the host."""

import contextlib
import os
import uuid
from pathlib import Path


def unique_seconds():
    """An argument for sleep that no other process has."""
    return f"900.{uuid.uuid4().int % 10**12}"


def sleepers(seconds):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if path.read_bytes() == f"sleep\0{seconds}\0".encode():
                found.append(int(path.parent.name))
    return found


def stat_fields(pid):
    """From the state on, or None once the process has gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return None


def state(pid):
    return (stat_fields(pid) or "X")[0]


def children(parent):
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [pid for pid in pids if (stat_fields(pid) or [0, 0])[1] == str(parent)]


def init_of(cordon):
    for pid in children(cordon):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == "cordon-init\n":
                return pid
    raise AssertionError("cordon has no init")
