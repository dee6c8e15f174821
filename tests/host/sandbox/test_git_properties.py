"""Random git and file operations on both sides lose and revert nothing.

Each edit writes a line that occurs nowhere else, into a slot of its own, so no two edits conflict.
Two plain clones play the same operations, and pull from each other at the end. The host must then
have the commits and the lines that they have.

CORDON_TEST_SEQUENCES=FIRST:END plays other seeds.
"""

import os
import random
import re
import shutil

import pytest
from support.review import finish_busy

FIRST, END = map(int, os.environ.get("CORDON_TEST_SEQUENCES", "0:100").split(":"))
FILES = ["a", "b", "d/c"]
SLOTS = 24
TEXT = "".join(f"{n}.\n{n}..\nslot {n}\n{n}...\n" for n in range(SLOTS))
CLEAN_UP = "git add -A; git diff --cached --quiet || git commit -qm"


class Side:
    """Writes shell commands for one side, and knows which branches that side has made."""

    def __init__(self, name, chance, slots):
        self.name, self.chance, self.slots = name, chance, slots
        self.count = 0
        self.branches = []
        self.made = []

    def word(self, kind):
        self.count += 1
        return f"{kind}-{self.name}-{self.count}"

    def edit(self):
        """Returns a command, and the path that it changes."""
        line = self.word("line")
        if self.chance.random() < 0.7 and self.slots:
            path = self.chance.choice(FILES)
            return f"sed -i 's/^slot {self.slots.pop()}$/{line}/' {path}", path
        path = self.chance.choice(["", "d/", f"{line}.d/"]) + self.word("file")
        return f"mkdir -p ./$(dirname {path}); echo {line} >{path}", path

    def dirty(self):
        return self.edit()[0]

    def stage(self):
        command, path = self.edit()
        return f"{command}; git add {path}"

    def commit(self):
        command, path = self.edit()
        return f"{command}; git add {path}; git commit -qm {self.word('commit')} {path}"

    def commit_all(self):
        return f"{self.dirty()}; git add -A; git commit -qm {self.word('commit')}"

    def move(self):
        command, path = self.edit()
        while path in FILES:
            command, path = f"{command}; {(more := self.edit())[0]}", more[1]
        first, second = self.word("commit"), self.word("commit")
        return (
            f"{command}; git add -A; git commit -qm {first};"
            f"git mv {path} {path}.moved; git commit -qm {second}"
        )

    def amend(self):
        return f"{self.commit_all()}; {self.dirty()}; git add -A; git commit -q --amend --no-edit"

    def stash(self):
        return f"{self.dirty()}; git stash -q -u; git stash pop -q"

    def side_branch(self):
        self.branches.append(branch := self.word("branch"))
        return f"{self.commit_all()}; git switch -q -c {branch}; {self.commit()}; git switch -q -"

    def tag(self):
        return f"{self.commit_all()}; git tag -a -m Tag {self.word('tag')}"

    def tidy(self):
        return self.chance.choice(["git pack-refs --all", "git gc -q", "git status >/dev/null"])

    def step(self):
        steps = [self.dirty, self.stage, self.commit, self.commit_all] * 2
        steps += [self.move, self.amend, self.stash, self.side_branch, self.tag, self.tidy]
        return self.chance.choice(steps)()


def lines_in(text):
    return set(re.findall(r"line-\w+-\d+", text))


def history(project, folder):
    """The subjects, tags and branches of a repository, and the lines of each branch."""
    script = (
        "git log --branches --format=%s; git for-each-ref --format='%(refname:short)' refs/tags;"
        "for b in $(git branch --format='%(refname:short)'); do git grep -h line- $b |"
        'sed "s/^/$b:/"; done'
    )
    found = project.host("sh", "-c", script, cwd=folder).stdout.split()
    return {word for word in found if re.match(r"(commit|tag|branch)-|main:", word)}


def check_nothing_is_reverted(project):
    """No operation here removes a line, so no commit may lack one that a parent has."""
    log = project.git("log", "--branches", "-m", "-p", "-U0", "--format=%x00%H %s")
    for commit in log.split("\0"):
        added = lines_in("".join(re.findall(r"^\+.*", commit, re.M)))
        # A rename that is rebased onto its own result only deletes the old name.
        if removed := lines_in("".join(re.findall(r"^-.*", commit, re.M))) - added:
            assert removed <= lines_in(project.git("grep", "-h", "line-", commit[:40])), commit


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return tmp_path_factory.mktemp("template") / "project"


def play(project, seed):
    """Returns the scripts that the host and the box ran."""
    chance = random.Random(seed)
    slots = list(range(SLOTS))
    host, box = Side("host", chance, slots), Side("box", chance, slots)
    scripts = {host: [], box: []}

    def step(side):
        scripts[side].append(script := side.step())
        print(side.name, script)
        return script

    for _ in range(chance.randint(2, 6)):
        action = chance.choice(["box", "box", "host", "host", "both", "both", "apply", "undo"])
        print("--", action)
        if action == "host":
            project.host("sh", "-ec", step(host))
        elif action == "box":
            project.sh(step(box))
        elif action == "both":
            script = f"({step(box)}) >&2\necho ready; read -r _\n{step(box)}"
            process = project.start("run", "--", "sh", "-ec", script)
            assert process.stdout.readline() == "ready\n"
            project.host("sh", "-ec", step(host))
            finish_busy(process)
        else:
            before = snapshot(project) if action == "undo" else None
            result = project.cordon("apply", status=None)
            print(result.stderr)
            assert result.returncode == 0 or "conflict" in result.stderr
            if action == "undo" and result.returncode == 0 and snapshot(project) != before:
                project.cordon("apply", "--undo")
                assert snapshot(project) == before
    return scripts[host], scripts[box]


def snapshot(project):
    script = "git for-each-ref; git status --short --branch; git ls-files -s; git diff"
    return project.host("sh", "-c", script).stdout


@pytest.mark.heavy
@pytest.mark.parametrize("seed", range(FIRST, END))
def test_nothing_is_lost_or_reverted(project, template, seed):
    if not template.exists():
        project.write(dict.fromkeys(FILES, TEXT), template)
        script = "git init -q -b main --template=; git add -A; git commit -qm Start"
        project.host("sh", "-ec", script, cwd=template)
    clones = [project.scratch / "host", project.scratch / "box"]
    for folder in [project.root, *clones]:
        shutil.copytree(template, folder, dirs_exist_ok=True)

    scripts = play(project, seed)
    project.host("sh", "-ec", f"{CLEAN_UP} Host")
    project.sh(f"{CLEAN_UP} Box; git fsck --no-dangling")
    print(project.cordon("apply").stderr)

    for folder, script, name in zip(clones, scripts, ["Host", "Box"], strict=True):
        project.host("sh", "-ec", "\n".join([*script, f"{CLEAN_UP} {name}"]), cwd=folder)
    pull = "git pull -q --no-rebase --no-edit --tags ../box main"
    fetch = "git fetch -q ../box 'refs/heads/branch-*:refs/heads/branch-*'"
    project.host("sh", "-ec", f"{pull}; {fetch}", cwd=clones[0])

    expected, found = history(project, clones[0]), history(project, project.root)
    assert expected <= found
    # A side branch may also have what the other side had saved in the shared work tree.
    assert all(word.startswith("branch-") for word in found - expected)
    assert project.host("sh", "-ec", "git status --short; git fsck --no-dangling").stdout == ""
    check_nothing_is_reverted(project)
