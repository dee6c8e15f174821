"""Kills cordon at, or fails, the system calls by which it reads or changes a file: once, and from
that call on. The suite tries a share of the calls. To try them all, set CORDON_TEST_ALL_FAULTS=1,
and CORDON_TEST_SLOWNESS=10 for the time that it takes."""

import collections
import os
import re
import subprocess

import pytest
from support.project import CORDON, SANITIZED, need
from support.review import host_tree, jail_tree, kinds, start_busy

MUTATING = """open openat openat2 creat write writev pwrite64 copy_file_range sendfile fallocate
    ftruncate truncate fsync fdatasync syncfs rename renameat renameat2 mkdir mkdirat rmdir unlink
    unlinkat link linkat symlink symlinkat mknod mknodat chmod fchmod fchmodat fchown fchownat
    utimensat setxattr fsetxattr lsetxattr fremovexattr"""
READING = """open openat openat2 read pread64 getdents64 stat lstat fstat newfstatat fstatat64 statx
    access faccessat faccessat2 readlinkat fgetxattr flistxattr"""

Fault = collections.namedtuple("Fault", "calls effect lasts message every")
KINDS = {
    "kill": Fault(MUTATING, "signal=KILL", False, "", 1),
    "full": Fault(MUTATING, "error=ENOSPC", False, "No space left", 3 if SANITIZED else 1),
    "stays full": Fault(MUTATING, "error=ENOSPC", True, "", 19),
    "unreadable": Fault(READING, "error=EIO", False, "", 43),
    "stays unreadable": Fault(READING, "error=EIO", True, "", 59),
}
# A killed process gives the sanitizers nothing to look at.
FAULTS = [pytest.param(name, marks=[pytest.mark.heavy] * (name == "kill")) for name in KINDS]

WORK = "echo new >edited; rm -r gone; mkdir made; ln -s x made/link; echo f >made/f"


class Bench:
    """Runs one command again and again from the same state, with a fault in another place."""

    def __init__(self, project, args, folder):
        need("strace")
        self.project, self.args, self.folder = project, args, folder
        self.saved = project.scratch / "saved"
        self.log = project.scratch / "trace"
        self.copy(folder, self.saved)

    def copy(self, source, target):
        # A killed jail leaves a folder of mode 000.
        script = (
            'find "$@" -type d -perm 0 -prune -exec chmod 700 {} +; rm -rf "$2"; cp -a "$1" "$2"'
        )
        self.project.host("sh", "-c", script, "-", source, target, cwd="/")

    def trace(self, *options):
        self.copy(self.saved, self.folder)
        command = ["strace", "-qqy", "-o", self.log, *options, CORDON, *self.args]
        return self.project.host(*command, status=None, env={"ASAN_OPTIONS": "detect_leaks=0"})

    def points(self, calls):
        """Each such call on the project or its state, as its name and its number among those."""
        names = ",".join(f"?{name}" for name in calls.split())
        assert self.trace("-e", f"trace={names}").returncode == 0
        seen, points = collections.Counter(), []
        for name, rest in re.findall(r"^(\w+)\((.*)", self.log.read_text(), re.M):
            seen[name] += 1
            if calls == READING:
                counts = str(self.project.home) in re.sub(r"AT_FDCWD<.*?>", "", rest)
            else:
                is_output = name == "write" and rest[:2] in ("1<", "2<")
                failed = re.search(r"= -1 E\w+ \(.*\)$", rest)
                creates = not name.startswith("open") or "O_CREAT" in rest
                counts = creates and not is_output and not failed
            if counts:
                points.append((name, seen[name]))
        assert points
        return points

    def faults(self, kind, only=None):
        """Yields whether the command succeeded. The last call is always among those tried."""
        fault = KINDS[kind]
        every = 1 if os.environ.get("CORDON_TEST_ALL_FAULTS") else fault.every
        for name, number in self.points(fault.calls)[::-every]:
            if only and name not in only:
                continue
            print(f"{kind} at {name} #{number}")
            inject = f"inject={name}:{fault.effect}:when={number}{'+' * fault.lasts}"
            result = self.trace("-e", f"trace={name}", "-e", inject)
            print(result.stderr)
            if kind == "kill":
                assert result.returncode == -9
            else:
                assert "(INJECTED)" in self.log.read_text()
                assert result.returncode >= 0, result.stderr
                assert result.returncode == 0 or fault.message in result.stderr, result.stderr
            yield result.returncode == 0


@pytest.fixture
def worked(project):
    project.write({"edited": "old\n", "gone/file": "gone\n", "rest": "1\n"})
    project.sh(WORK)
    return project


def assert_nothing_half_written(found, before, after):
    for path, entry in found.items():
        assert ".cordon-" in path or entry in (before.get(path), after.get(path)), path


@pytest.mark.parametrize("fault", FAULTS)
def test_apply(worked, fault):
    before, after = host_tree(worked), jail_tree(worked)
    worked.sh("echo 2 >rest")
    view, outcomes = jail_tree(worked), set()
    args = ["apply", "edited", "gone", "made"]
    for succeeded in Bench(worked, args, worked.home).faults(fault):
        assert_nothing_half_written(host_tree(worked), before, after)
        assert not succeeded or host_tree(worked) == after
        assert jail_tree(worked) == view
        applied = host_tree(worked) == after
        outcomes.add(applied)
        if applied:
            # The box has let go of what it applied, and the undo has all that it needs.
            assert kinds(worked, "--from", "base") == {"rest": "modified"}
            worked.cordon("apply", "--undo")
            assert host_tree(worked) == before
        else:
            assert not succeeded and host_tree(worked) == before
            worked.cordon(*args)
            assert host_tree(worked) == after
    assert outcomes == {True, False} or KINDS[fault].every > 1


@pytest.mark.parametrize("fault", FAULTS)
def test_undo(worked, fault):
    before, view, outcomes = host_tree(worked), jail_tree(worked), set()
    worked.cordon("apply")
    for succeeded in Bench(worked, ["apply", "--undo"], worked.home).faults(fault):
        assert_nothing_half_written(host_tree(worked), before, view)
        assert jail_tree(worked) == view
        undone = host_tree(worked) == before
        outcomes.add(undone)
        assert undone or (not succeeded and host_tree(worked) == view)
        worked.cordon("apply", "--undo", status=int(undone))
        assert host_tree(worked) == before
    assert outcomes == {True, False} or KINDS[fault].every > 1


@pytest.mark.parametrize("fault", FAULTS[2:])
def test_a_retried_undo_takes_back_one_apply(worked, fault):
    worked.cordon("apply")
    first = host_tree(worked)
    worked.sh("echo 2 >rest; echo 3 >made/f")
    worked.cordon("apply")
    worked.cordon("discard")
    second = host_tree(worked)
    # A lasting failure of write() also fails the report, after the undo is complete.
    calls = set(KINDS[fault].calls.split()) - {"write"}
    for succeeded in Bench(worked, ["apply", "--undo"], worked.home).faults(fault, only=calls):
        if not succeeded:
            worked.cordon("apply", "--undo")
        assert host_tree(worked) == first
        boxes = [box["name"] for box in worked.json("list")["boxes"]]
        assert second in [jail_tree(worked, "-b", name) for name in boxes]


def kill_after(project, script):
    process = start_busy(project, script)
    process.kill()
    process.communicate()
    # The lock outlives cordon until the jail's last process is gone.
    for lock in project.state.glob("**/boxes/default/*"):
        if not lock.is_socket():
            subprocess.run(["flock", lock, "true"], check=True)


@pytest.fixture
def unsealed(worked):
    """A box whose jail was killed, so that the next command has a layer to seal as well."""
    worked.cordon("snapshot", "first")
    first = jail_tree(worked)
    kill_after(worked, "echo 2 >rest; rm made/f")
    view = {**first, "rest": ("file", first["rest"][1], b"2\n")}
    del view["made/f"]
    return worked, first, view


@pytest.mark.parametrize("fault", FAULTS)
def test_snapshot(unsealed, fault):
    project, _, view = unsealed
    for succeeded in Bench(project, ["snapshot", "second"], project.state).faults(fault):
        named = project.cordon("rollback", "second", status=None).returncode == 0
        assert named or not succeeded
        if not named:
            project.cordon("snapshot", "second")
        assert jail_tree(project) == view


@pytest.mark.parametrize("fault", FAULTS[3:])
def test_sealing_drops_no_deletion(project, fault):
    project.write({"gone": "1", "d/old": "2", "edited": "3"})
    kill_after(project, "rm -r gone d; mkdir d; echo 4 >edited")
    for _ in Bench(project, ["snapshot"], project.state).faults(fault):
        assert {"gone", "d/old", "edited"} <= set(kinds(project))


@pytest.mark.parametrize("fault", FAULTS)
def test_rollback(unsealed, fault):
    project, first, view = unsealed
    host = host_tree(project)
    for succeeded in Bench(project, ["rollback", "first"], project.state).faults(fault):
        assert jail_tree(project) in ([first] if succeeded else [first, view])
        project.cordon("rollback", "2")
        assert jail_tree(project) == view
    assert host_tree(project) == host


@pytest.mark.parametrize("fault", FAULTS)
def test_fork(unsealed, fault):
    project, _, view = unsealed
    for succeeded in Bench(project, ["fork", "other"], project.state).faults(fault):
        again = project.cordon("fork", "other", status=None)
        assert (again.returncode == 0 and not succeeded) or "already" in again.stderr
        assert jail_tree(project, "-b", "other") == view
        assert jail_tree(project) == view


@pytest.mark.heavy
@pytest.mark.parametrize("undo", [False, True])
def test_files_and_commits_move_together(repo, undo):
    repo.sh("echo more >>README; git commit -qam Inside")
    states = {("hello\n", "Start\n"), ("hello\nmore\n", "Inside\n")}
    if undo:
        repo.cordon("apply")
    bench, seen = Bench(repo, ["apply", *["--undo"] * undo], repo.home), set()
    for _ in bench.faults("kill", only={"rename", "renameat", "renameat2", "fdatasync"}):
        pending = len(repo.json("status")["commits"])
        state = repo.read("README"), repo.git("log", "-1", "--format=%s")
        assert state in states and pending == (state[1] == "Start\n")
        assert repo.git("status", "--porcelain") == ""
        seen.add(state)
    assert seen == states


@pytest.mark.parametrize("fault", FAULTS[3:])
def test_a_failed_read_lets_nothing_through(repo, fault):
    repo.write({".git/hooks/pre-commit": "sh tools/lint\n", "tools/lint": "", "notes": "mine\n"})
    repo.sh("echo evil >tools/lint; rm notes")
    before = host_tree(repo)
    for _ in Bench(repo, ["apply", "--keep-host"], repo.home).faults(fault):
        assert host_tree(repo) == before


def test_lookups_that_keep_failing_crash_nothing(repo, monkeypatch):
    monkeypatch.setenv("CORDON_TEST_ALL_FAULTS", "1")
    repo.write({"notes": "mine\n"})
    repo.sh("rm notes")
    bench = Bench(repo, ["apply", "--keep-host"], repo.home)
    for _ in bench.faults("stays unreadable", only=["access", "faccessat"]):
        assert (repo.root / "notes").exists()


def test_a_git_that_cannot_be_looked_up_is_not_taken_for_absent(repo):
    repo.write({"notes": "mine\n"})
    repo.sh("rm notes")
    bench = Bench(repo, ["apply", "--keep-host"], repo.home)
    result = bench.trace("-P", "/usr/bin/git", "-e", "inject=?access,?faccessat:error=EIO")
    assert "cannot look for /usr/bin/git: Input/output error" in result.stderr
    assert (repo.root / "notes").exists()
