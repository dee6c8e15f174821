"""Limits held by cgroup v2, as a logged-in user of the guest."""

import os
import re
import signal
from pathlib import Path

import pytest
from support import loads
from support.diagnosis import examine
from support.project import CORDON, wait_for

MANAGER = Path(f"/sys/fs/cgroup/user.slice/user-{os.getuid()}.slice/user@{os.getuid()}.service")
IN_SCOPE = ["systemd-run", "--user", "--scope", "--quiet", "-p", "Delegate=yes"]


@pytest.fixture
def project(project):
    project.env["XDG_RUNTIME_DIR"] = os.environ["XDG_RUNTIME_DIR"]
    return project


def field(path, key):
    return int(re.search(rf"^{key} (\d+)$", path.read_text(), re.M)[1])


def start(project, flags, *argv):
    """Returns cordon's process and its commands' cgroup, once the command runs."""
    process = project.start("run", *flags, "sh", "-c", 'echo ready; exec "$@"', "sh", *argv)
    assert process.stdout.readline() == "ready\n", process.communicate()
    own = Path(f"/proc/{process.pid}/cgroup").read_text().strip().removeprefix("0::")
    [leaf] = Path(f"/sys/fs/cgroup{own}").parent.glob("cordon-jail-*")
    return process, leaf


def test_doctor_finds_every_limit_enforced(project):
    checks = examine(project, status=0, env={"XDG_RUNTIME_DIR": None})
    assert "scope from the user's systemd" in checks["cgroup"]["detail"]
    assert [checks[name]["method"] for name in ("memory", "cpus", "pids")] == ["cgroup"] * 3


def test_a_memory_hog_is_killed_and_the_work_is_kept(project):
    assert project.cordon("run", *loads.hog(96)).stdout == "survived\n"
    argv = ["sh", "-c", 'echo work >kept; exec "$@"', "sh", *loads.hog(96)]
    result = project.cordon("run", "--memory", "48M", "--stats", *argv, status=137)
    assert "out of memory: limit 48M" in result.stderr
    assert re.search(r"peak memory +4[78](\.\d)?M \(all processes", result.stderr)
    assert "48M, enforced by cgroup v2" in result.stderr
    assert project.sh("cat kept") == "work\n"


def test_files_in_tmp_count_as_memory(project):
    script = "fallocate -l 96M /tmp/big"
    project.sh(script)
    result = project.cordon("run", "--memory", "48M", "sh", "-c", script, status=137)
    assert "out of memory: limit 48M" in result.stderr


def test_the_defaults_are_in_force(project):
    _, leaf = start(project, [], "cat")
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert int((leaf / "memory.max").read_text()) == pytest.approx(total * 0.75, rel=0.01)
    assert (leaf / "memory.swap.max").read_text() == "0\n"
    assert (leaf / "pids.max").read_text() == "4096\n"
    assert len((leaf / "cgroup.procs").read_text().split()) == 1


def test_a_fork_bomb_is_held(project):
    process, leaf = start(project, ["--pids", "12"], *loads.fork_bomb(8))
    wait_for(lambda: field(leaf / "pids.events", "max") >= 24, "refused forks")
    assert (leaf / "pids.current").read_text() == "12\n"
    process.terminate()
    assert "too many processes: limit 12" in process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    assert not leaf.exists()


def test_a_busy_loop_is_held(project):
    process, leaf = start(project, ["--cpus", "0.1"], "sh", "-c", "while :; do :; done")
    wait_for(lambda: field(leaf / "cpu.stat", "nr_throttled") >= 15, "throttling")
    used, periods = (field(leaf / "cpu.stat", key) for key in ("usage_usec", "nr_periods"))
    assert used / (periods * 100_000) < 0.2
    process.terminate()
    assert process.wait() == 128 + signal.SIGTERM


def test_commands_see_only_their_own_cgroup_and_cannot_change_it(project):
    script = "cat /proc/self/cgroup; find /sys/fs/cgroup -writable 2>/dev/null || true"
    assert project.sh(script) == "0::/\n"
    script = """cd /sys/fs/cgroup; cat memory.max cpu.max; ! echo max >memory.max
        grep ' cgroup2 ' /proc/self/mountinfo | cut -d' ' -f4,5"""
    seen = project.sh(script, "--memory", "256M", "--cpus", "1.5")
    assert seen == f"{256 << 20}\n150000 100000\n/ /sys/fs/cgroup\n"


# "a" is never behind "z", but a copy that takes them in turn while this runs finds it so.
WRITER = """
for i in $(seq 150); do echo >"m$i"; done
n=0; while :; do n=$((n + 1)); echo $n >>a; echo $n >>z; [ $n != 1 ] || echo writing; done
"""


def test_a_live_snapshot_is_taken_under_the_freezer(project):
    process, leaf = start(project, [], "sh", "-c", WRITER)
    assert process.stdout.readline() == "writing\n"
    project.cordon("snapshot", "frozen")
    assert field(leaf / "cgroup.events", "frozen") == 0

    # Whoever dies with the jail frozen does not leave it so.
    def catch_frozen():
        taker = project.start("snapshot")
        while taker.poll() is None:
            if field(leaf / "cgroup.events", "frozen"):
                taker.kill()
                return taker.wait() == -signal.SIGKILL
        return False

    wait_for(catch_frozen, "a snapshot in progress")
    wait_for(lambda: not field(leaf / "cgroup.events", "frozen"), "the thaw")
    process.terminate()
    process.wait()
    last = int(project.sh("wc -l <a"))
    project.cordon("rollback", "frozen")
    a, z = map(int, project.sh("wc -l <a; wc -l <z").split())
    assert a - z in (0, 1)
    assert a < last


def test_a_killed_cordon_leaves_no_scope(project):
    process, leaf = start(project, [], "cat")
    assert leaf.is_relative_to(MANAGER)
    process.kill()
    wait_for(lambda: not leaf.parent.exists(), "the scope to go")


def test_cordons_own_cgroup_can_be_named_and_its_limit_is_the_whole(project):
    argv = [CORDON, "run", "--cgroup", "self", "--stats", "true"]
    result = project.host(*IN_SCOPE, "-p", "MemoryMax=400M", *argv)
    assert "300M, enforced by cgroup v2" in result.stderr


def test_a_named_cgroup_is_used_and_swept(project):
    script = """
    top=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
    "$0" run --cgroup "$top" true 2>&1 | head -n 1
    mkdir "$top/shell" "$top/cordon-jail-stale"
    echo 0 >"$top/shell/cgroup.procs"
    "$0" run --cgroup "${top#/sys/fs/cgroup}" --memory 64M --stats true 2>&1 | grep 'memory limit'
    find "$top" -mindepth 1 -type d -printf '%f\\n'
    """
    crowded, limit, *left = project.host(*IN_SCOPE, "sh", "-ec", script, CORDON).stdout.splitlines()
    assert "holds other processes" in crowded
    assert limit.endswith("64M, enforced by cgroup v2")
    assert left == ["shell"]


def test_a_named_cgroup_out_of_reach_is_explained(project):
    for path, cause in [(MANAGER, "outside the delegated tree"), ("/user.slice", "not delegated")]:
        assert cause in project.cordon("run", "--cgroup", path, "true", status=125).stderr


def test_cordon_net_confines_itself_on_this_kernel_too(project):
    assert project.sh("getent hosts a.test | wc -l", "--allow", "a.test") == "1\n"
