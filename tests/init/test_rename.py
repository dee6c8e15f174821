"""Renaming folders in the jail, which OverlayFS alone refuses with EXDEV."""

import sys
from pathlib import Path

import pytest
from support import processes
from support.project import wait_for

PRELUDE = """
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
def rename2(old, new, flags):
    if libc.renameat2(-100, old.encode(), -100, new.encode(), flags):
        raise OSError(ctypes.get_errno(), "")
def attempt(step):
    try:
        exec(step, globals())
    except OSError as error:
        print(step, errno.errorcode[error.errno])
def show(top):
    for folder, folders, files in sorted(os.walk(top)):
        for path in sorted(os.path.join(folder, name) for name in folders + files):
            st = os.lstat(path)
            text = os.path.islink(path) and os.readlink(path)
            text = text or os.path.isfile(path) and (open(path).read(), st.st_nlink)
            notes = [x for x in os.listxattr(path, follow_symlinks=False) if x[:5] == "user."]
            print(ascii(path), oct(st.st_mode), st.st_mtime == 1e9, text, notes)
"""

CASES = {
    "plain": ["os.rename('a', 'new')"],
    "slashes": ["os.rename('a//', os.getcwd() + '/b/./new/')"],
    "twice": ["os.rename('a', 'new')", "os.rename('new/sub', 'a')", "os.mkdir('new/sub')"],
    "over an empty folder": ["os.rename('a', 'empty')"],
    "by descriptor": [
        "d = os.open('a', 0)",
        "os.rename('sub', '../moved', src_dir_fd=d, dst_dir_fd=d)",
    ],
    "through a link": [
        "os.symlink('a', 'to')",
        "os.rename('to/sub', 'b/sub')",
        "os.rename('to', 'ot')",
    ],
    "half changed": ["open('a/sub/new', 'w')", "os.unlink('a/file')", "os.rename('a', 'new')"],
    "open for writing": [
        "f = open('a/file', 'a')",
        "os.rename('a', 'new')",
        "f.write('!'); f.close()",
    ],
    "exchange": ["rename2('a', 'b', 2)"],
    "exchange with a file": ["rename2('b/other', 'a', 2)"],
    "refusals": [
        "os.rename('a', 'b')",
        "os.rename('a', 'a/sub/in')",
        "os.rename('a', 'b/other')",
        "os.rename('a', 'no/where')",
        "os.rename('a/.', 'new')",
        "os.rename('a', 'a')",
        "rename2('a', 'empty', 1)",
        "rename2('a', 'missing', 2)",
        "os.chmod('b', 0o555); os.rename('a', 'b/new')",
        "os.rename('a/locked', 'locked')",
    ],
}


def plant(project, root):
    files = {
        "a/file": "1",
        "a/sub/deep/file": "2",
        "a/locked/file": "3",
        "a/\udcff\n": "4",
        "b/other": "5",
    }
    project.write(files, root=root)
    script = """
        mkdir empty a/hollow; ln -s ../b/other a/link; mkfifo a/fifo
        chmod 755 a/file; chmod 2750 a/sub
        "$0" -Sc 'import os; os.setxattr("a/sub", "user.note", b"x")'
        chmod 500 a/locked; touch -h -d @1000000000 a/file a/link a/sub/deep a/hollow
    """
    project.host("sh", "-ec", script, sys.executable, cwd=root)


@pytest.mark.parametrize("steps", CASES.values(), ids=CASES)
def test_it_works_as_on_a_plain_folder(project, steps):
    plain = project.scratch / "plain"
    plant(project, plain)
    plant(project, project.root)
    source = f"{PRELUDE}\nfor step in {steps!r}: attempt(step)\nshow('.')"
    expected = project.host(sys.executable, "-Sc", source, cwd=plain).stdout
    assert project.cordon("run", sys.executable, "-Sc", source).stdout == expected
    sealed = project.cordon("run", sys.executable, "-Sc", f"{PRELUDE}\nshow('.')").stdout
    assert sealed and expected.endswith(sealed)


def test_git_mv_and_apply(repo):
    assert repo.sh("git mv src lib; git status -s") == "R  src/main.c -> lib/main.c\n"
    repo.cordon("apply")
    assert sorted(path.name for path in repo.root.iterdir()) == [".git", "README", "lib"]


def test_the_boxs_own_folders_and_the_home_after_a_snapshot(project):
    project.sh("mkdir -p made/in ~/cache/in")
    source = "import os; os.rename('made', 'moved'); os.rename('../cache', '../stash')"
    assert project.sh(f'{sys.executable} -Sc "{source}"; ls moved ../stash').count("in\n") == 2


def test_a_folder_cannot_take_a_mount_along_or_leave_its_own(project):
    project.write({"a/file": ""})
    mounted = project.home / "outer/shown"
    project.write({"file": "host"}, root=mounted)
    steps = [
        "os.rename('../outer', '../other')",
        "os.rename('a', '/tmp/a')",
        "os.rename('a', '../a')",
    ]
    source = (
        f"{PRELUDE}\nfor step in {steps!r}: attempt(step)\nprint(os.listdir('..'), os.listdir('a'))"
    )
    lines = project.cordon(
        "run", "--ro", mounted, sys.executable, "-Sc", source
    ).stdout.splitlines()
    assert lines[:3] == [f"{step} EXDEV" for step in steps]
    assert "cordon-rename" not in lines[3] and "other" not in lines[3] and "file" in lines[3]


def test_a_hidden_file_does_not_come_to_light(project):
    project.write({"a/secret": "x", "a/open": "x"})
    assert project.sh("mv a b; mkdir a; find . -type f", "--hide", "a/secret") == "./b/open\n"


def test_the_same_call_again_right_after_a_folders_rename(project):
    """With the same arguments at the same addresses, it looks like a call that was restarted."""
    source = """
import ctypes, os
rename, old, new = ctypes.CDLL(None).rename, b"old", b"new"
results = set()
for _ in range(200):
    os.mkdir(old)
    results.add((rename(old, new), rename(old, new)))
print(results)
"""
    assert project.cordon("run", sys.executable, "-Sc", source).stdout == "{(0, -1)}\n"


def test_signals_with_handlers_that_restart_do_not_break_it(project):
    project.write({f"d{i}/f{j}": "" for i in range(20) for j in range(5)})
    source = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for i in range(20):
    os.rename(f"d{i}", f"e{i}")
signal.setitimer(signal.ITIMER_REAL, 0)
print(sum(len(os.listdir(name)) for name in os.listdir() if name[0] == "e"), len(os.listdir()))
"""
    assert project.cordon("run", sys.executable, "-Sc", source).stdout == "100 20\n"


@pytest.mark.parametrize("phase", [".cordon-rename-*", "new"])
def test_killing_cordon_half_way_leaves_one_whole_folder(project, phase):
    project.write({f"old/{i}/{j}": "x" for i in range(20) for j in range(40)})
    running = project.start("run", "sh", "-c", "echo ready; read x; mv old new; read x")
    running.stdout.readline()
    init = processes.init_of(running.pid)
    view = Path(f"/proc/{init}/root{project.root}")
    print(file=running.stdin, flush=True)
    wait_for(lambda: any(view.glob(phase)) or (view / "new").exists())
    running.kill()
    wait_for(lambda: processes.state(init) in "XZ", "init to end")
    assert project.sh("ls -A; cat */*/* | wc -c") in ("old\n800\n", "new\n800\n")


def test_listing_a_renamed_folder_does_not_change_it(project):
    project.write({"old/file": "", "old/inner/file": ""})
    times = "stat -c %z new new/inner"
    # Longer than a tick of the clock that stamps files.
    lines = project.sh(f"mv old new; {times}; sleep 0.05; tar -cf /tmp/t new; {times}").splitlines()
    assert lines[:2] == lines[2:]
