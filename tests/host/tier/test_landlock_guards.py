"""What no command can reach under the Landlock tier. Each attempt succeeds outside the jail."""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import uuid
from pathlib import Path

import pytest
from support.processes import init_of, sleepers, unique_seconds
from support.project import PATIENCE, SOURCE, wait_for

ATTEMPTS = (SOURCE / "tests/programs/attempts.py").read_text()


def inside(project, group, targets, *flags):
    argv = ["python3", "-", group, json.dumps(targets)]
    return json.loads(project.cordon("run", *flags, "--", *argv, input=ATTEMPTS).stdout)


def outside(project, group, targets):
    folder = project.scratch / "outside"
    folder.mkdir()
    argv = ["python3", "-", group, json.dumps(targets)]
    return json.loads(project.host(*argv, input=ATTEMPTS, cwd=folder).stdout)


def succeeded(outcomes):
    return [name for name, outcome in outcomes.items() if outcome == "ok"]


def assert_all_succeed(outcomes):
    assert outcomes == dict.fromkeys(outcomes, "ok")


def is_ready(server):
    return bool(select.select([server], [], [], 0)[0])


def test_the_rest_of_the_home_and_the_original_cannot_be_read(project):
    project.write({"notes/diary": "dear diary"}, project.home)
    project.write({"a": "a"})
    targets = {
        "secret": str(project.home / "notes/diary"),
        "folder": str(project.home / "notes"),
        "original": str(project.root / "a"),
    }
    assert succeeded(inside(project, "reading", targets)) == []
    assert_all_succeed(outside(project, "reading", targets))


def test_a_folder_that_is_shown_keeps_its_holes(project):
    project.write({"open": "open\n", "keys/id": "secret\n", "deep/key": "secret\n"}, project.home)
    project.write({"a": "original\n"})
    home = project.home
    script = f"""cat {home}/open ~/open
        for path in {home}/keys/id {home}/deep/key {project.root}/a {project.state}/format; do
            cat $path 2>/dev/null || echo denied
        done
        ls {home}/keys 2>/dev/null || echo denied"""
    flags = ["--ro", project.scratch, "--ro", home, "--hide", home / "keys", "--hide", "~/deep/key"]
    assert project.sh(script, *flags).split() == ["open"] * 2 + ["denied"] * 5
    assert "denied" not in project.host("sh", "-c", script).stdout


def test_no_file_of_the_hosts_can_be_changed_in_any_way(project):
    project.write({"shown/file": "content"}, project.home)
    path = project.home / "shown/file"
    os.setxattr(path, "user.kept", b"1")
    before = path.stat()
    assert succeeded(inside(project, "changing", {"path": str(path)}, "--ro", path.parent)) == []
    assert (path.stat().st_ctime_ns, path.read_text()) == (before.st_ctime_ns, "content")
    assert os.listdir(path.parent) == ["file"]
    assert_all_succeed(outside(project, "changing", {"path": str(path)}))


def test_the_same_changes_work_on_the_jails_own_files(project):
    project.write({"own/file": "content"})
    prepare = "import os; os.setxattr('own/file', 'user.kept', b'1')"
    script = (
        f'python3 -c "{prepare}"; exec python3 - changing "{{\\"path\\": \\"$PWD/own/file\\"}}"'
    )
    outcomes = json.loads(project.sh(script, input=ATTEMPTS))
    assert set(outcomes) - set(succeeded(outcomes)) == {
        "open to truncate",
        "openat2",
        "inode flags",
    }


@pytest.fixture
def servers(project):
    """Listening on the host, at a path short enough for an address."""
    with contextlib.ExitStack() as stack:
        folder = project.scratch.parents[1] / uuid.uuid4().hex[:6]
        folder.mkdir()
        name = f"cordon-test-{uuid.uuid4().hex}"
        kinds = {
            "port": (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
            "udp_port": (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
            "stream": (socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "stream")),
            "datagram": (socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "datagram")),
            "abstract": (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{name}"),
        }
        sockets, targets = {}, {"place": str(folder / "new")}
        for key, (family, kind, address) in kinds.items():
            server = sockets[key] = stack.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            targets[key] = server.getsockname()[1] if family == socket.AF_INET else address
        yield sockets, {**targets, "abstract": name}, folder


def test_no_socket_of_the_hosts_can_be_reached(project, servers):
    sockets, targets, folder = servers
    assert succeeded(inside(project, "connecting", targets, "--ro", folder)) == []
    inside(project, "pair", {"datagram": targets["datagram"]})
    assert [key for key, server in sockets.items() if is_ready(server)] == []
    outside(project, "pair", {"datagram": targets["datagram"]})
    assert sockets["datagram"].recv(16) == b"pair"
    (project.scratch / "outside").rmdir()
    assert_all_succeed(outside(project, "connecting", targets))


LISTENER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
client = socket.create_connection(server.getsockname())
print(client.getpeername()[1], flush=True)
for end in (server.accept()[0], client):
    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1, 0, 0, 0, 0, 0, 0, 0]))
    end.close()
input()
{give_up}
print(flush=True)
input()
print(*(socket.socket().connect_ex(("127.0.0.1", int(port))) for port in (sys.argv[1], input())))
"""


@pytest.mark.parametrize("give_up", ["server.close()", "server.shutdown(socket.SHUT_RDWR)"])
def test_a_port_that_the_jail_gave_up_does_not_lead_to_its_next_owner(project, servers, give_up):
    """The jail binds the number of a server of the host's, and takes nothing from it."""
    sockets, targets, _ = servers
    code = LISTENER.format(give_up=give_up)
    jail = project.start("run", "--", "python3", "-c", code, str(targets["port"]))
    real = int(jail.stdout.readline())
    assert real != targets["port"] and not is_ready(sockets["port"])
    print(file=jail.stdin, flush=True)
    jail.stdout.readline()
    with socket.create_server(("127.0.0.1", real)) as heir:
        assert jail.communicate(f"\n{real}\n")[0].split() == ["111", "111"]
        assert not is_ready(heir)
        socket.create_connection(("127.0.0.1", real)).close()
        assert is_ready(heir)


def test_cordon_nets_real_ports_serve_nobody_but_the_jail(project, servers):
    sockets, targets, _ = servers
    code = f"""import socket
client = socket.create_connection(("127.0.0.1", {targets["port"]}))
print(client.getpeername()[1], flush=True)
input()"""
    jail = project.start("run", "--forward", str(targets["port"]), "--", "python3", "-c", code)
    real = int(jail.stdout.readline())
    with sockets["port"].accept()[0], socket.create_connection(("127.0.0.1", real)) as stranger:
        assert stranger.recv(1) == b""
        assert not is_ready(sockets["port"])


@pytest.fixture
def bystander():
    """A process of the host's, which prints each SIGIO that it gets."""
    code = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
print(flush=True)
while True:
    input()
    print(bool(signal.sigtimedwait([signal.SIGIO], 0)), flush=True)"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["python3", "-c", code], start_new_session=True, **pipes) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_no_process_of_the_hosts_can_be_touched(project, bystander):
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 4096, 0o600)
    try:
        targets = {"pid": bystander.pid, "segment": segment}
        assert succeeded(inside(project, "meddling", targets)) == []
        assert_all_succeed(outside(project, "meddling", targets))
    finally:
        libc.shmctl(segment, 0, None)


SEGMENTS = """import ctypes, os, sys
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.POINTER(ctypes.c_char)
key = int(sys.argv[1])
print(libc.shmget(key, 0, 0), libc.shmget(0, 65 << 20, 0o600))
made = libc.shmget(key, 4096, 0o3600)
if not os.fork():
    libc.shmat(libc.shmget(key, 0, 0), None, 0)[0] = b"x"
    os._exit(0)
os.wait()
print(libc.shmat(made, None, 0)[0].decode(), libc.shmget(key, 4096, 0o3600), made)
"""


def test_the_jails_memory_segments_have_keys_of_their_own_and_end_with_it(project):
    libc, key = ctypes.CDLL(None), uuid.uuid4().int % (1 << 30) + 1
    hosts = libc.shmget(key, 4096, 0o3600)
    try:
        said = project.cordon("run", "python3", "-c", SEGMENTS, str(key)).stdout.split()
        assert said[:4] == ["-1", "-1", "x", "-1"] and libc.shmget(key, 0, 0) == hosts >= 0
        wait_for(lambda: libc.shmctl(int(said[4]), 2, ctypes.create_string_buffer(512)) < 0)
    finally:
        libc.shmctl(hosts, 0, None)


def test_nor_be_made_the_owner_of_a_descriptor(project, bystander):
    for run, expected in ((inside, "False\n"), (outside, "True\n")):
        run(project, "owning", {"pid": bystander.pid})
        print(file=bystander.stdin, flush=True)
        assert bystander.stdout.readline() == expected


def test_other_terminals_and_shared_memory_are_out_of_reach(project):
    master, slave = os.openpty()
    memory = Path(f"/dev/shm/cordon-test-{uuid.uuid4().hex}")
    memory.write_text("x")
    try:
        targets = {"terminal": os.ttyname(slave), "memory": str(memory)}
        assert succeeded(inside(project, "sharing", targets)) == []
        assert_all_succeed(outside(project, "sharing", targets))
    finally:
        memory.unlink(missing_ok=True)
        os.close(master)
        os.close(slave)


def test_a_command_cannot_end_init(project):
    script = "kill -KILL $PPID || echo refused; kill -KILL -$PPID || echo refused; echo alive"
    assert project.sh(script).split() == ["refused", "refused", "alive"]
    project.host("sh", "-c", "sh -c 'kill -KILL $PPID'; :", status=-signal.SIGKILL)


@pytest.mark.parametrize("killed", ["nothing", "cordon", "init", "both"])
def test_no_process_outlives_the_jail(project, killed):
    seconds = unique_seconds()
    script = f"echo kept >file; (setsid sleep {seconds} >/dev/null 2>&1 &); echo $TMPDIR; read line"
    jail = project.start("run", "--", "sh", "-c", script)
    tmp = Path(jail.stdout.readline().strip())
    wait_for(lambda: sleepers(seconds), "the daemon")
    init = init_of(jail.pid)
    if killed == "both":
        # A stopped init would be continued by the kernel as soon as its parent is gone.
        os.kill(jail.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, jail.pid, os.WSTOPPED)
    if killed in ("init", "both"):
        os.kill(init, signal.SIGKILL)
    if killed in ("cordon", "both"):
        jail.kill()
    jail.communicate("\n")
    if killed == "both":
        assert sleepers(seconds), "nobody is left to end it, until the next command"
    else:
        wait_for(lambda: not sleepers(seconds), "the daemon's end")
    wait_for(lambda: project.cordon("run", "--", "cat", "file", status=None).stdout == "kept\n")
    assert not sleepers(seconds) and not tmp.exists()


def test_a_credential_that_appears_in_a_shown_folder_ends_the_jail(project):
    project.write({".m2/repository/jar": ""}, project.home)
    jail = project.start("run", "--", "sh", "-c", "echo started; read line")
    assert jail.stdout.readline() == "started\n"
    project.write({".m2/settings-security.xml": "<master/>\n"}, project.home)
    assert jail.wait(PATIENCE) == 125
    assert "settings-security.xml now holds a credential" in jail.stderr.read()
    script = f"ls -A ~/.m2; cat {project.home}/.m2/settings-security.xml || echo denied"
    assert project.sh(script).split() == ["repository", "denied"]


@pytest.mark.parametrize(
    "flags",
    [["--gpu"], ["--device", "/dev/zero"], ["--tmp", "1M"], ["--as-root"], ["--image", "x"]],
)
def test_what_cannot_be_enforced_is_refused_by_name(project, flags):
    result = project.cordon("run", *flags, "--", "echo", "ran", status=125)
    assert f"the Landlock tier cannot enforce {flags[0]}:" in result.stderr
    assert not result.stdout
