"""Limits without a cgroup. tests/vm has those with one."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support import loads, processes
from support.project import BUILD, CORDON, PATIENCE, need, wait_for

# Naming a cgroup that cannot be had gives the fallbacks on every machine.
FALLBACK = ["--cgroup", "/no/such/cgroup", "--best-effort"]
FILL = "for i in $(seq 24); do head -c 1M /dev/zero; done"


def stats(result):
    return dict(re.findall(r"^(\w+(?: \w+)?)  +(.*)$", result.stderr, re.M))


@pytest.mark.parametrize("name, value", [("memory", "1G"), ("cpus", "1"), ("pids", "99")])
def test_an_asked_limit_is_enforced_or_refused_as_doctor_says(project, name, value):
    [check] = [check for check in project.json("doctor")["checks"] if check["name"] == name]
    argv = [f"--{name}", value, "--stats", "echo", "ran"]
    result = project.cordon("run", *argv, status=0 if check["enforced"] else 125)
    if check["enforced"]:
        assert stats(result)[f"{name} limit"].startswith(f"{value}, enforced by")
    else:
        assert f"cannot enforce the {name} limit of {value}: " in result.stderr
        assert "--best-effort" in result.stderr
        assert result.stdout == ""
        result = project.cordon("run", "--best-effort", *argv)
        assert f"the {name} limit is only held by" in result.stderr
    assert result.stdout == "ran\n"


def test_a_named_cgroup_that_cannot_be_had_refuses_the_run(project):
    result = project.cordon("run", "--cgroup", project.home, "echo", "ran", status=125)
    assert f"{project.home} is not a cgroup v2 folder" in result.stderr
    assert result.stdout == ""


def test_a_watched_memory_hog_is_killed_and_its_neighbours_are_not(project):
    assert project.cordon("run", *FALLBACK, "--", *loads.hog(128, 0.2)).stdout == "survived\n"
    script = 'sleep 999 & "$@"; echo "hog $?"; kill -0 $! && echo neighbour; exit 1'
    argv = ["sh", "-c", script, "sh", *loads.hog(128, PATIENCE / 2)]
    result = project.cordon("run", *FALLBACK, "--memory", "64M", "--", *argv, status=1)
    assert result.stdout == "hog 137\nneighbour\n"
    assert "out of memory: limit 64M" in result.stderr


def test_watched_memory_adds_up_over_processes(project):
    script = 'trap "exit 1" TERM; for i in 1 2; do ("$@"; kill $$) & done; wait'
    argv = ["sh", "-c", script, "sh", *loads.hog(48, PATIENCE / 2)]
    result = project.cordon("run", *FALLBACK, "--memory", "80M", "--", *argv, status=1)
    assert "out of memory: limit 80M" in result.stderr


def test_reserved_and_shared_memory_is_not_held_against_a_command(project):
    code = """
import mmap, os, time
reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, prot=0)
shared = b'x' * (32 << 20)
for _ in range(3):
    os.fork()
time.sleep(0.4)
"""
    result = project.cordon("run", *FALLBACK, "--memory", "96M", "--stats", *loads.PYTHON, code)
    assert "out of memory" not in result.stderr
    assert 32 <= float(stats(result)["peak memory"].partition("M")[0]) < 96


FILES_IN_MEMORY = {
    "memfd": "fd = os.memfd_create('big')",
    "/dev/shm": "fd = os.open('/dev/shm/big', os.O_RDWR | os.O_CREAT)",
    "deleted from /tmp": "fd = os.open('/tmp', os.O_RDWR | os.O_TMPFILE)",
}
IN_MEMORY = {
    name: f"{line}; os.posix_fallocate(fd, 0, SIZE)" for name, line in FILES_IN_MEMORY.items()
}
IN_MEMORY["System V"] = """
c = ctypes.CDLL(None); c.shmat.restype = ctypes.c_void_p
for _ in range(SIZE >> 22):
    at = ctypes.c_void_p(c.shmat(c.shmget(0, 1 << 22, 0o600), None, 0))
    ctypes.memset(at, 1, 1 << 22); c.shmdt(at)"""
PRELUDE = "import ctypes, mmap, os, time\nSIZE = 64 << 20\n"


@pytest.mark.parametrize("code", IN_MEMORY.values(), ids=IN_MEMORY)
def test_memory_that_nothing_maps_is_watched_too(project, code):
    argv = [*loads.PYTHON, f"{PRELUDE}{code}\ntime.sleep({PATIENCE / 2})"]
    result = project.cordon("run", *FALLBACK, "--memory", "48M", "--stats", *argv, status=137)
    assert "out of memory: limit 48M" in result.stderr
    assert float(stats(result)["peak memory"].partition("M")[0]) >= 48


@pytest.mark.parametrize("line", FILES_IN_MEMORY.values(), ids=FILES_IN_MEMORY)
def test_a_mapped_file_in_memory_counts_once(project, line):
    fill = "os.ftruncate(fd, SIZE); m = mmap.mmap(fd, SIZE); m[::4096] = bytes(SIZE >> 12)"
    code = f"{PRELUDE}{line}\n{fill}\ntime.sleep(0.3)"
    project.cordon("run", *FALLBACK, "--memory", "100M", *loads.PYTHON, code)


def test_the_watcher_holds_nothing_of_cordons_and_is_not_done_without(project):
    argv = [BUILD / "jail-driver", "run", "true", "wait", "run", "touch ran"]
    env = project.env | {"CORDON_DISK": "1G", "SOME_KEY": "private"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(argv, cwd=project.root, env=env, text=True, **pipes) as driver:
        driver.stdout.readline()
        folders = [Path(f"/proc/{pid}") for pid in processes.children(driver.pid)]
        (watcher,) = [each for each in folders if (each / "comm").read_text() == "cordon-watch\n"]
        assert b"private" not in (watcher / "environ").read_bytes()
        wait_for(lambda: "CapPrm:\t0000000000080004" in (watcher / "status").read_text())
        os.kill(int(watcher.name), signal.SIGKILL)
        wait_for(lambda: processes.state(watcher.name) == "Z")
        assert "watches the jail's limits has ended" in driver.communicate("\n")[0]
    assert project.sh("ls") == ""


def test_the_process_limit_counts_only_the_commands(project):
    assert project.cordon("run", *FALLBACK, "--", *loads.forks(30)).stdout == "30\n"
    assert project.cordon("run", *FALLBACK, "--pids", "10", *loads.forks(30)).stdout == "9\n"
    raise_it = "ulimit -u 11; ulimit -u 12 || echo stuck"
    assert (
        project.cordon("run", *FALLBACK, "--pids", "10", "bash", "-c", raise_it).stdout == "stuck\n"
    )


def test_the_default_policy_has_limits(project):
    found = stats(project.cordon("run", "--stats", "true"))
    assert found["pids limit"].startswith("4096, ")
    assert re.match(r"[\d.]+[MGT], (enforced|held) by", found["memory limit"])


@pytest.mark.heavy
def test_node_sizes_its_heap_by_a_watched_limit(project):
    need("node", path=project.env["PATH"])
    heap = "node -p 'v8.getHeapStatistics().heap_size_limit / 2 ** 20 | 0'"
    assert int(project.sh(heap, *FALLBACK, "--memory", "256M")) < 512
    assert int(project.sh(heap, *FALLBACK, "--memory", "4G")) > 512


def test_a_cpu_limit_falls_back_to_affinity(project):
    assert project.sh("nproc", *FALLBACK) == project.host("nproc").stdout
    assert project.sh("nproc", *FALLBACK, "--cpus", "0.5") == "1\n"


def test_stats_give_time_cpu_and_peak_memory(project):
    spin = "import time\nb = b'x' * (40 << 20)\nwhile time.process_time() < 0.15: pass"
    found = stats(project.cordon("run", "--stats", *loads.PYTHON, spin))
    assert float(found["time"].partition("s")[0]) >= 0.14
    assert float(found["cpu"].partition("s")[0]) >= 0.14
    assert 40 <= float(found["peak memory"].partition("M")[0]) < 200


FILLERS = {
    "one file": f"{FILL} >big",
    "the home": f"{FILL} >~/big",
    "many files": "for i in $(seq 24); do head -c 1M /dev/zero >file$i; done",
    "a closed folder": f"mkdir a; exec 3>a/big; chmod 0 a; {FILL} >&3",
    "a deleted file": f"exec 3>big; rm big; {FILL} >&3",
}


@pytest.mark.parametrize("script", FILLERS.values(), ids=FILLERS)
def test_filling_the_disk_is_stopped(project, script):
    assert project.sh(f"{script}; echo done", "--rm", "--disk", "64M") == "done\n"
    argv = ["sh", "-c", f"{script}; sleep {PATIENCE / 2}; echo done"]
    result = project.cordon("run", "--rm", "--disk", "8M", "--", *argv, status=137)
    assert "wrote too much to disk: limit 8M" in result.stderr
    assert result.stdout == ""


def test_the_disk_limit_counts_only_this_jails_writes_and_keeps_them(project):
    project.sh(f"{FILL} >big; truncate -s 1G sparse")
    script = f"echo work >kept; truncate -s 1G hole; {FILL} >/tmp/big; sleep 0.1"
    result = project.cordon("run", "--disk", "2M", "--stats", "sh", "-ec", script)
    assert "too much" not in result.stderr
    assert stats(result)["written"].endswith("K")
    script = f"echo more >>kept; {FILL} >bigger; sleep {PATIENCE / 2}"
    project.cordon("run", "--disk", "2M", "sh", "-ec", script, status=137)
    assert project.sh("cat kept") == "work\nmore\n"


def test_the_disk_limit_does_not_move_up_with_each_command(project):
    steps = [word for n in range(9) for word in ("run", f"fallocate -l 3M file{n}", "snapshot")]
    result = project.host(BUILD / "jail-driver", *steps, env={"CORDON_DISK": "8M"}, status=None)
    assert "wrote too much to disk: limit 8M" in result.stdout + result.stderr
    assert project.sh("ls").split() == ["file0", "file1", "file2", "file3"]


def test_the_disk_limit_counts_snapshots_of_a_busy_jail(project):
    step = ["run", "head -c 1M /dev/urandom >same", "snapshot"]
    argv = [BUILD / "jail-driver", "run", "sleep 900 &", *step * 5]
    project.host(*argv, env={"CORDON_DISK": "16M"})
    result = project.host(*argv, "run", "true", env={"CORDON_DISK": "2500K"}, status=None)
    assert "wrote too much to disk" in result.stdout + result.stderr


def test_a_command_too_quick_to_stop_is_still_reported(project):
    result = project.cordon("run", "--disk", "64K", "fallocate", "-l", "1M", "big", status=None)
    assert "wrote too much to disk: limit 64K" in result.stderr


@pytest.mark.parametrize("place", ["/tmp", "/dev/shm"])
def test_temporary_folders_are_bounded(project, place):
    argv = ["run", "sh", "-ec", f"{FILL} >{place}/big"]
    project.cordon(*argv)
    assert "No space left" in project.cordon(*argv, env={"CORDON_TMP": "8M"}, status=1).stderr


def test_where_no_rlimit_binds_a_fork_bomb_is_killed(project):
    """As for root, whom cordon takes this user to be."""
    argv = ["run", *FALLBACK, "--pids", "12", "--", *loads.fork_bomb(6)]
    result = project.host("unshare", "--map-root-user", CORDON, *argv, status=137)
    assert "too many processes: limit 12" in result.stderr
