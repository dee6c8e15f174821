"""Both sides write while clients join, leave and are killed. Nothing is lost, and nothing is left.

Each write is a token that no other has. In a shared file the box changes one line and the host
another, so the two always merge; whatever was last written to a line must be there in the end.
CORDON_TEST_SEEDS=FIRST:LAST tries more seeds than the usual few."""

import contextlib
import itertools
import os
import random
import re
from pathlib import Path

import pytest
from support import processes
from support.live import Shell, save
from support.project import wait_for
from support.review import conflicts, host_tree, jail_tree, kinds

SEEDS = range(*map(int, os.environ.get("CORDON_TEST_SEEDS", "0:3").split(":")))
STEPS = 60
SHARED = ["one", "src/two", "src/deep/three"]
FOLDERS = ["", "src/", "src/deep/", "new/", "new/inner/"]


def text(host="0", box="0"):
    return f"host {host}\n" + "\n".join("abcdefg") + f"\nbox {box}\n"


class Day:
    def __init__(self, project, seed):
        self.project, self.random = project, random.Random(seed)
        self.tokens = map(str, itertools.count(1))
        self.shells, self.sleeps = [], []
        self.lines = {name: {} for name in SHARED}
        self.files = {"host": {}, "box": {}}
        project.write(dict.fromkeys(SHARED, text()))
        if seed % 2:
            project.git("init", "-q", "-b", "main")
            project.commit("Start")
        self.join()

    def in_box(self, script):
        assert self.project.sh(script) == ""

    def on_side(self, side, script):
        print(f"{side}: {script}")
        if side == "host":
            self.project.host("sh", "-ec", script)
        else:
            self.in_box(script)

    def join(self):
        self.shells.append(Shell(self.project))
        self.sleeps.append(processes.unique_seconds())
        self.shells[-1](f"setsid sleep {self.sleeps[-1]} >/dev/null 2>&1 &")

    def leave(self):
        if self.shells:
            self.shells.pop(self.random.randrange(len(self.shells))).close()

    def kill(self):
        if self.shells:
            process = self.shells.pop(self.random.randrange(len(self.shells))).process
            process.kill()
            process.wait()

    def host_saves(self):
        name = self.random.choice(SHARED)
        token = self.lines[name]["host"] = next(self.tokens)
        content = re.sub(r"host \d+", f"host {token}", self.project.read(name))
        if self.random.random() < 0.5:
            save(self.project, name, content)
        else:
            self.project.write({name: content})

    def box_edits(self):
        name = self.random.choice(SHARED)
        token = self.lines[name]["box"] = next(self.tokens)
        edit = f"sed 's/^box .*/box {token}/'"
        ways = [f"{edit} -i {name}", f"{edit} {name} >~/t; cat ~/t >{name}"]
        self.in_box(self.random.choice(ways))

    def own_file(self):
        """Each side makes, changes, moves and deletes files that the other leaves alone."""
        side = self.random.choice(["host", "box"])
        files, token = self.files[side], next(self.tokens)
        folder = self.random.choice(FOLDERS)
        old, new = self.random.choice([None, *files]), f"{folder}{side}-{token}"
        way = self.random.choice(["append", "move", "delete"]) if old else "make"
        if way == "append":
            files[old] += f"{token}\n"
        elif way == "delete":
            del files[old]
        else:
            files[new] = files.pop(old) if old else f"{token}\n"
        scripts = {
            "make": f"mkdir -p ./{folder}; echo {token} >{new}",
            "move": f"mkdir -p ./{folder}; mv {old} {new}",
            "append": f"echo {token} >>{old}",
            "delete": f"rm {old}",
        }
        self.on_side(side, scripts[way])

    def both_at_once(self):
        """The box appends line by line while the host saves the same file."""
        if not self.shells:
            return
        name, token = self.random.choice(SHARED), next(self.tokens)
        self.in_box(f"echo {token} >>{name}")
        more = [f"{token}.{number}" for number in range(40)]
        script = f"for n in {' '.join(more)}; do echo $n >>{name}; sleep 0.002; done"
        writer = self.project.start("run", "sh", "-ec", script)
        for _ in range(3):
            self.host_saves()
        assert writer.communicate()[0] == "" and writer.returncode == 0
        self.lines[name].setdefault("tail", []).extend([token, *more])

    def commit(self):
        if (self.project.root / ".git").exists():
            self.project.git("add", "-A")
            self.project.git("commit", "-q", "--allow-empty", "-m", "Save")

    def snapshot(self):
        self.project.cordon("snapshot")

    def review(self):
        assert conflicts(self.project) == {}
        assert not [path for path in kinds(self.project) if "host-" in path]

    def apply(self):
        self.project.cordon("apply")
        assert self.on_host() == self.expected()
        assert kinds(self.project) == {}

    def fork(self):
        name = f"fork{next(self.tokens)}"
        self.project.cordon("fork", name)
        assert kinds(self.project, "-b", name) == kinds(self.project)

    def on_host(self):
        return {k: v[2].decode() for k, v in host_tree(self.project).items() if v[0] == "file"}

    def expected(self):
        shared = {
            name: text(lines.get("host", "0"), lines.get("box", "0"))
            + "".join(f"{line}\n" for line in lines.get("tail", []))
            for name, lines in self.lines.items()
        }
        return shared | self.files["host"] | self.files["box"]


WEIGHTS = {
    Day.join: 3,
    Day.leave: 1,
    Day.kill: 1,
    Day.host_saves: 5,
    Day.box_edits: 5,
    Day.own_file: 10,
    Day.both_at_once: 1,
    Day.commit: 1,
    Day.snapshot: 2,
    Day.review: 2,
    Day.apply: 2,
    Day.fork: 1,
}


def left_behind(project):
    """The processes that have the project's home, or a mount of its box."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(project.root) in (folder / "mountinfo").read_text() or (
                f"HOME={project.home}\0".encode() in (folder / "environ").read_bytes()
            ):
                found.append(folder.name)
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_no_byte_is_lost_and_no_process_or_mount_is_left(project, seed):
    day = Day(project, seed)
    assert left_behind(project)
    for step in day.random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS):
        print(step.__name__)
        step(day)
    while day.shells:
        day.random.choice([day.leave, day.kill])()
    wait_for(lambda: not left_behind(project), "the jail to go")
    assert not any(map(processes.sleepers, day.sleeps))
    day.apply()
    assert jail_tree(project) == host_tree(project)
