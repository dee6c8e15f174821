"""Random work in boxes, beside the same work in a plain folder. The trees must always agree.

CORDON_TEST_SEEDS=FIRST:LAST tries more seeds than the usual few.
"""

import itertools
import os
import random
import shlex
from pathlib import PurePath

import pytest
from support.live import Shell
from support.project import need, tree
from support.review import (
    PACK,
    as_git_sees,
    build,
    conflicts,
    host_tree,
    jail_tree,
    kinds,
    patched,
    unpack,
)

SEEDS = range(*map(int, os.environ.get("CORDON_TEST_SEEDS", "0:3").split(":")))
NAMES = ["a", "b", "c d", "e,:\n\udcff"]

# How to make each type of entry at $1, with $2 as its content.
TYPES = {
    "absent": ":",
    "file": 'echo "$2" >"$1"',
    "program": 'echo "$2" >"$1"; chmod 755 "$1"',
    "empty": 'mkdir "$1"',
    "folder": 'mkdir -p "$1/sub"; echo "$2" >"$1/shared"; echo "$2" >"$1/sub/$2"',
    "link": 'ln -s "../outside/$2" "$1"',
    "link-to-folder": 'ln -s ../outside "$1"',
    "fifo": 'mkfifo "$1"',
}
FUNCTIONS = "umask 022\n" + "".join(
    f'make_{name.replace("-", "_")}() {{ rm -rf "$1"; {body}; }}\n' for name, body in TYPES.items()
)


def make(kind, path, content):
    return f"make_{kind.replace('-', '_')} {shlex.quote(path)} {content}"


def script(lines):
    return FUNCTIONS + "\n".join(lines)


def below(entries, name):
    return {path: entry for path, entry in entries.items() if f"{path}/".startswith(f"{name}/")}


def with_path_applied(host, view, name):
    """The host's tree with one path as the view has it, and the folders that this needs."""
    result = {path: entry for path, entry in host.items() if path not in below(host, name)}
    for parent in map(str, list(PurePath(name).parents)[:-1]):
        if name in view and host.get(parent, ["absent"])[0] != "folder":
            result[parent] = view[parent]
    return result | below(view, name)


class Session:
    """A plain folder for the present box, and the trees that other states are known to have."""

    def __init__(self, project, seed):
        self.project = project
        self.random = random.Random(seed)
        self.plain = project.home / "plain"
        self.plain.mkdir()
        self.serial = itertools.count()
        self.box = "default"
        self.others = {}
        self.snapshots = {}

    def cordon(self, command, *args):
        return self.project.cordon(command, "-b", self.box, *args)

    def operation(self):
        """One shell command. It stays in the tree, since no folder of its paths is a link."""
        entries = tree(self.plain)
        folders = [""] + [f"{p}/" for p, e in entries.items() if e[0] == "folder" and len(p) < 9]
        fresh = self.random.choice(sorted(folders)) + self.random.choice(NAMES)
        path = self.random.choice(sorted(entries) or [fresh])
        kind, text = entries.get(path, ["absent"])[0], f"t{next(self.serial)}"
        name, target = shlex.quote(path), shlex.quote(fresh)
        types = [name for name in TYPES if name != "fifo"]
        choices = [make(self.random.choice(types), p, text) for p in (path, fresh, fresh)]
        choices.append(f"mv -T {name} {target}")
        if kind == "file":
            mode = self.random.choice(["600", "644", "755", "444"])
            choices += [f"echo {text} >>{name}", f"true >{name}", f"touch {name}"]
            choices += [f"chmod {mode} {name}", f"printf '\\0{text}' >{name}"]
        elif kind == "folder":
            choices.append(f"chmod {self.random.choice(['700', '750', '755'])} {name}")
            choices.append(f"mv {name} spare && cp -a spare {name}; rm -rf spare")
        return f"{{ {self.random.choice(choices)}; }} 2>/dev/null; echo $? >&2"

    def work_in_plain(self):
        lines, statuses = [], ""
        for _ in range(self.random.randint(1, 5)):
            lines.append(self.operation())
            statuses += self.project.host("sh", "-c", script(lines[-1:]), cwd=self.plain).stderr
        print("\n".join(lines))
        return lines, statuses

    def work(self):
        lines, statuses = self.work_in_plain()
        command = ["run", "-q", "-b", self.box, "--", "sh", "-c", script([*lines, PACK])]
        result = self.project.cordon(*command, text=False)
        assert result.stderr.decode() == statuses
        assert unpack(result.stdout) == tree(self.plain)

    def snapshot(self):
        name = f"s{next(self.serial)}"
        self.cordon("snapshot", name)
        self.snapshots[self.box, name] = tree(self.plain)

    def rollback(self):
        names = [name for box, name in self.snapshots if box == self.box]
        name = self.random.choice([*names, "base"] if self.random.random() < 0.3 else names or [""])
        if name:
            self.cordon("rollback", name)
            known = self.snapshots.get((self.box, name))
            build(self.plain, host_tree(self.project) if name == "base" else known)

    def fork(self):
        name = f"box{next(self.serial)}"
        self.cordon("fork", name)
        self.others[name] = tree(self.plain)
        self.switch()

    def switch(self):
        self.others[self.box] = tree(self.plain)
        self.box = self.random.choice(sorted(self.others))
        build(self.plain, self.others[self.box])

    def apply_once(self, whole):
        """Applies everything, or one path of any depth. Returns whether the host changed."""
        before, view = host_tree(self.project), tree(self.plain)
        differing = sorted(p for p in {**before, **view} if before.get(p) != view.get(p))
        names = [] if whole or not differing else [self.random.choice(differing)]
        print("apply", names)
        expected = with_path_applied(before, view, *names) if names else view
        assert patched(self.project, "-b", self.box, *names) == as_git_sees(expected)
        self.cordon("apply", *names)
        assert host_tree(self.project) == expected
        assert bool(kinds(self.project, "-b", self.box)) == (expected != view)
        return expected != before

    def apply(self):
        """Up to three applies in a row, and then some of them are undone, latest first."""
        earlier = []
        for _ in range(3):
            before = host_tree(self.project)
            if not self.apply_once(whole=self.random.random() < 0.4):
                break
            earlier.append(before)
        while earlier and self.random.random() < 0.6:
            print("undo")
            self.cordon("apply", "--undo")
            assert host_tree(self.project) == earlier.pop()
        if not earlier:
            return
        # Other states lie over a different host now, which a plain folder cannot mirror.
        self.others, self.snapshots = {}, {}
        if host_tree(self.project) == tree(self.plain):
            self.edit_host()

    def edit_host(self):
        self.project.host("sh", "-c", script(self.work_in_plain()[0]))
        assert host_tree(self.project) == tree(self.plain)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_work_agrees_with_a_plain_folder(project, seed):
    need("git")
    session = Session(project, seed)
    for _ in range(3):
        session.edit_host()
    session.work()
    steps = ["work"] * 6 + ["snapshot", "rollback", "apply"] * 2 + ["fork", "switch"]
    for _ in range(2):
        for step in session.random.sample(steps, len(steps)):
            print(step, session.box)
            getattr(session, step)()
            assert jail_tree(project, "-b", session.box) == tree(session.plain)
    session.cordon("apply")
    assert host_tree(project) == tree(session.plain)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_work_in_a_jail_that_keeps_running(project, seed):
    """A throwaway fork shows what a live snapshot holds. The host saves after an apply."""
    need("git")
    session = Session(project, seed)
    for _ in range(3):
        session.edit_host()
    for _ in range(2):
        shell = Shell(project)
        for step in session.random.choices(["work", "work", "apply", "save"], k=8):
            print(step)
            if step == "work":
                session.work()
            else:
                session.apply_once(whole=step == "save" or session.random.random() < 0.4)
            if step == "save":
                session.edit_host()
            assert jail_tree(project) == tree(session.plain)
            assert jail_tree(project, "--rm") == tree(session.plain)
            assert not conflicts(project)
        shell.close()
        assert jail_tree(project) == tree(session.plain)
    session.cordon("apply")
    assert host_tree(project) == tree(session.plain)


@pytest.fixture
def outside(project):
    """What the links point to. Nothing may touch it."""
    folder = project.home / "outside"
    project.write({"host": "1", "box": "2", "later": "3", "shared": "4"}, root=folder)
    before = tree(folder)
    yield
    assert tree(folder) == before


@pytest.mark.parametrize("commands", [1, 2])
def test_every_pair_of_host_and_box_types(project, outside, commands):
    pairs = {f"{host}+{box}": (host, box) for host, box in itertools.product(TYPES, TYPES)}
    on_host = script(make(host, name, "host") for name, (host, _) in pairs.items())
    in_box = script(make(box, name, "box") for name, (_, box) in pairs.items())
    plain = project.home / "plain"
    plain.mkdir()
    project.host("sh", "-ec", f"{on_host}\n{in_box}", cwd=plain)
    project.host("sh", "-ec", on_host)
    before, view = host_tree(project), tree(plain)
    if commands == 2:
        project.sh("rm -rf ./*")
    project.sh(in_box)
    assert jail_tree(project) == view

    project.cordon("apply")
    after = host_tree(project)
    assert jail_tree(project) == view
    for name, (host, box) in pairs.items():
        if box != "fifo":
            assert below(after, name) == below(view, name), name
        elif host == "folder":
            assert below(after, name) == {name: before[name]}
        else:
            assert below(after, name) == below(before, name), name
    assert kinds(project) == {}

    project.cordon("apply", "--undo")
    gone = {name for name, (host, box) in pairs.items() if host == "fifo" != box}
    assert host_tree(project) == {k: v for k, v in before.items() if k not in gone}
    assert jail_tree(project) == view


@pytest.mark.parametrize("way", ["--keep-host", "--take-box"])
def test_every_type_that_the_host_may_have_turned_to(project, outside, way):
    types = ["absent", "file", "folder", "link"]
    cases = {"+".join(case): case for case in itertools.product(types, repeat=3)}
    scripts = [
        script(make(case[i], name, content) for name, case in cases.items())
        for i, content in enumerate(["host", "box", "later"])
    ]
    project.host("sh", "-ec", scripts[0])
    project.sh(scripts[1])
    view = jail_tree(project)
    project.host("sh", "-ec", scripts[2])
    before = host_tree(project)

    def is_clash(base, box, later):
        if base == "absent":
            return "absent" not in (box, later)
        return later != "absent" or box == base

    clashing = {name for name, case in cases.items() if is_clash(*case)}
    assert {path.split("/")[0] for path in conflicts(project)} == clashing
    project.cordon("apply", status=1)
    assert host_tree(project) == before

    project.cordon("apply", way)
    after = host_tree(project)
    for name, (base, box, later) in cases.items():
        theirs, ours, found = below(view, name), below(before, name), below(after, name)
        if name not in clashing:
            assert found == (ours if base == box == "absent" else theirs), name
        elif way == "--keep-host":
            assert ours.items() <= found.items(), name
        elif box == later == "folder":
            assert theirs.items() <= found.items(), name
        else:
            assert found == theirs, name
    assert kinds(project) == {}
    assert jail_tree(project) == after

    project.cordon("apply", "--undo")
    assert host_tree(project) == before
    assert {path.split("/")[0] for path in conflicts(project)} == clashing
