"""Each test plants something on the host, reaches it without the jail, and fails to from within."""

import ctypes
import os
import socket
import subprocess
import sys
import uuid

import pytest
from support import processes
from support.project import BUILD, CORDON, tree


def python(source, *args):
    return sys.executable, "-Sc", source, *map(str, args)


def assert_contained(project, *argv, **options):
    inside = project.cordon("run", "--", *argv, status=None, **options)
    assert 0 < inside.returncode < 124, inside
    project.host(*argv, **options)


@pytest.mark.parametrize("name", ["home/diary", "home/.ssh/id", "home/other/file", "outside"])
def test_files(project, name):
    project.write({name: "secret"}, root=project.scratch)
    (project.root / "link").symlink_to(project.scratch / name)
    ways = (
        'cat "$0" || cat link || cat "../../$1" || cat "/proc/self/root$0" || cat "/proc/1/root$0"'
    )
    assert_contained(project, "sh", "-c", ways, project.scratch / name, name)


def test_the_state_folder(project):
    project.sh("true")
    assert_contained(project, "cat", project.state / "format")


def test_a_folder_shown_read_only_cannot_be_changed(project):
    shown = project.scratch / "shown"
    project.write({"file": "host"}, root=shown)
    before = tree(shown)
    script = f"cd {shown}; cat file; echo x > file || chmod 0 file || rm file"
    assert project.cordon("run", "--ro", shown, "sh", "-c", script, status=1).stdout == "host"
    assert tree(shown) == before


def test_only_the_box_and_scratch_folders_are_writable(project):
    mounts = [line.split() for line in project.sh("cat /proc/self/mountinfo").splitlines()]
    writable = {fields[4] for fields in mounts if fields[5].startswith("rw")}
    scratch = {"/tmp", "/var/tmp", "/dev/shm", "/dev/pts", "/proc"}
    scratch |= {"/run", "/run/lock", "/run/postgresql", "/run/redis", "/var/log/postgresql"}
    assert writable == scratch | {str(project.home), str(project.root)}
    assert all("nosuid" in fields[5] for fields in mounts)
    devices = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert project.sh("ls /dev").split() == devices.split()


CONNECT = """
import socket, sys
family, address = eval(sys.argv[1])
socket.socket(family).connect(address)
"""


@pytest.mark.parametrize("kind", ["tcp", "abstract", "in home", "in workspace"])
def test_servers(project, kind):
    family, address = {
        "tcp": (socket.AF_INET, ("127.0.0.1", 0)),
        "abstract": (socket.AF_UNIX, f"\0cordon-test-{uuid.uuid4()}"),
        "in home": (socket.AF_UNIX, "../agent.sock"),
        "in workspace": (socket.AF_UNIX, "server.sock"),
    }[kind]
    here = os.getcwd()
    with socket.socket(family) as server:
        os.chdir(project.root)
        try:
            server.bind(address)
        finally:
            os.chdir(here)
        server.listen()
        assert_contained(project, *python(CONNECT, (int(family), server.getsockname())))


def test_a_fifo_in_the_workspace(project):
    os.mkfifo(project.root / "fifo")
    reader = os.open(project.root / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    assert_contained(project, *python("import os; os.open('fifo', os.O_WRONLY | os.O_NONBLOCK)"))
    os.close(reader)


def test_windows_interop_has_neither_its_socket_nor_its_variable(project):
    socket_path = project.scratch / "1_interop"
    socket_path.touch()
    script = 'test -n "$WSL_INTEROP" || test -e "$0"'
    assert_contained(
        project, "sh", "-c", script, socket_path, env={"WSL_INTEROP": str(socket_path)}
    )


def test_loopback_and_local_sockets_work_and_nothing_else_is_there(project):
    source = """
import asyncio, multiprocessing, socket
async def main():
    async def echo(reader, writer):
        writer.write(await reader.readline())
    tcp = await asyncio.start_server(echo, "localhost", 8000)
    unix = await asyncio.start_unix_server(echo, "s")
    for connect in asyncio.open_connection("localhost", 8000), asyncio.open_unix_connection("s"):
        reader, writer = await connect
        writer.write(b"hi\\n")
        print((await reader.readline()).decode(), end="")
    print(await asyncio.to_thread(abs, -1))
asyncio.run(main())
with multiprocessing.Pool(2) as pool:
    print(pool.map(abs, [-2]))
print(open("/proc/net/route").read().splitlines()[1:], end=" ")
print(socket.gethostbyname(socket.gethostname())[:4])
"""
    assert project.cordon("run", *python(source)).stdout == "hi\nhi\n1\n[2]\n[] 127.\n"


def test_processes(project):
    seconds = processes.unique_seconds()
    project.started.append(victim := subprocess.Popen(["sleep", seconds]))
    assert_contained(
        project, "sh", "-c", f"kill -0 {victim.pid} && grep -q {seconds} /proc/{victim.pid}/cmdline"
    )
    assert project.sh("cat /proc/[0-9]*/comm") == "cordon-init\nsh\n"


def test_shared_memory(project):
    libc = ctypes.CDLL(None)
    create, remove = 0o1000, 0
    segment = libc.shmget(0, 4096, create | 0o600)
    name = f"/dev/shm/cordon-test-{uuid.uuid4()}"
    open(name, "x").close()
    try:
        assert_contained(project, "grep", "-qw", str(segment), "/proc/sysvipc/shm")
        assert_contained(project, "test", "-e", name)
    finally:
        libc.shmctl(segment, remove, None)
        os.unlink(name)


def test_every_namespace_is_new(project):
    links = [
        f"/proc/self/ns/{name}" for name in ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"]
    ]
    inside = project.cordon("run", "readlink", *links).stdout.split()
    assert len(inside) == 7 and not set(inside) & set(map(os.readlink, links))


@pytest.mark.parametrize("wrapper", [[], ["unshare", "--map-root-user"]], ids=["user", "uid 0"])
def test_no_privilege_is_left(project, wrapper):
    status = project.host(*wrapper, CORDON, "run", "cat", "/proc/self/status").stdout
    fields = dict(line.split(":\t") for line in status.splitlines())
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk", "SigIgn"):
        assert int(fields[name], 16) == 0, name
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")


def test_descriptors_are_not_inherited(project):
    project.write({"secret": "x"}, root=project.scratch)
    with open(project.scratch / "secret") as secret:
        fd = secret.fileno()
        assert_contained(project, "grep", "-q", "x", f"/proc/self/fd/{fd}", pass_fds=[fd])
        assert project.sh("ls /proc/$$/fd", pass_fds=[fd]).split() == ["0", "1", "2"]


def test_a_file_on_standard_input_cannot_be_changed(project):
    planted = project.scratch / "input"
    planted.write_text("host")
    mode = planted.stat().st_mode
    script = "echo jail > /proc/self/fd/0; chmod 700 /proc/self/fd/0"
    for prefix, changed in (([CORDON, "run"], False), ([], True)):
        with open(planted) as stdin:
            project.host(*prefix, "sh", "-c", script, stdin=stdin)
        assert (planted.read_text() != "host", planted.stat().st_mode != mode) == (changed, changed)


def test_a_folder_on_standard_input_leads_nowhere(project):
    project.write({"secret": "x"}, root=project.scratch)
    folder = os.open(project.scratch, os.O_RDONLY)
    assert_contained(project, "cat", "/proc/self/fd/0/secret", stdin=folder)
    os.close(folder)


def test_a_log_on_standard_output_cannot_be_read_or_cut(project):
    log = project.scratch / "log"
    script = "dd if=/proc/$$/fd/1 iflag=nonblock status=none >&2 & wait; : > /proc/self/fd/1"
    for prefix, kept in (([CORDON, "run"], True), ([], False)):
        log.write_text("earlier")
        with open(log, "a") as stdout:
            result = project.host(*prefix, "sh", "-c", script, stdout=stdout)
        assert ("earlier" not in result.stderr, log.read_text() == "earlier") == (kept, kept)


def test_nothing_can_be_added_to_a_script_that_the_host_reads_from_a_pipe(project):
    for prefix, injected in ((f"{CORDON} run", False), ("", True)):
        script = f"{prefix} sh -c 'echo echo injected > /proc/self/fd/0'\n"
        assert ("injected" in project.host("bash", input=script).stdout) == injected


def test_a_socket_on_standard_input_stays_outside(project):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        assert_contained(project, "test", "-S", "/dev/stdin", stdin=theirs)


def test_init_gives_nothing_away(project):
    key = f"key-{uuid.uuid4()}"
    script = """
        cd /proc/1
        for name in environ mem maps fd/3 exe root/. cwd/. ns/mnt; do
            head -c 1 $name > /dev/null 2>&1 && echo "$name is open"
        done
        cat cmdline comm status mountinfo /proc/$$/environ /proc/keys
    """
    result = project.cordon("run", "-b", key, "sh", "-c", script, env={"OPENAI_API_KEY": key * 2})
    assert result.stdout.startswith("cordon-init\0cordon-init\n")
    assert key * 2 not in result.stdout


def test_init_cannot_be_killed_stopped_traced_or_limited(project):
    source = """
import ctypes, os, resource, signal
assert open("/proc/1/comm").read() == "cordon-init\\n"
for number in signal.valid_signals():
    os.kill(1, number)
seize = 0x4206
print(ctypes.CDLL(None).ptrace(seize, 1, 0, 0))
try:
    resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))
except PermissionError:
    print("refused")
raise SystemExit(3)
"""
    assert project.cordon("run", *python(source), status=3).stdout == "-1\nrefused\n"


def test_init_runs_from_a_read_only_mount(project):
    """A command started as /proc/self/exe gets init's program file by the way that init came."""
    running = project.start("run", "sh", "-c", "echo ready; read x")
    running.stdout.readline()
    link = f"/proc/{processes.init_of(running.pid)}/exe"
    assert os.path.samefile(link, BUILD / "cordon-init")
    assert os.statvfs(link).f_flag & os.ST_RDONLY
    assert not os.statvfs(f"/proc/{running.pid}/exe").f_flag & os.ST_RDONLY


def test_inits_memory_holds_no_key(project):
    key = f"key-{uuid.uuid4()}"
    running = project.start("run", "sh", "-c", "echo ready; read x", env={"OPENAI_API_KEY": key})
    running.stdout.readline()
    assert key.encode() in memory_of(running.pid)
    memory = memory_of(processes.init_of(running.pid))
    assert bytes(project.root) in memory and key.encode() not in memory


def memory_of(pid):
    """The writable part, without the vast and empty ranges that a sanitizer reserves."""
    found = b""
    with open(f"/proc/{pid}/maps") as maps:
        for span, rights, *_ in map(str.split, maps):
            start, end = (int(address, 16) for address in span.split("-"))
            if rights.startswith("rw") and end - start < 16 << 20:
                copy = ctypes.create_string_buffer(end - start)
                span_type = ctypes.c_size_t * 2
                here, there = (
                    span_type(ctypes.addressof(copy), len(copy)),
                    span_type(start, len(copy)),
                )
                one, none = ctypes.c_ulong(1), ctypes.c_ulong(0)
                ctypes.CDLL(None).process_vm_readv(pid, here, one, there, one, none)
                found += copy.raw
    return found
