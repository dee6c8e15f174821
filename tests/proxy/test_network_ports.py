"""--forward and --publish, and the life of the process that serves them."""

import os
import re
import signal
from pathlib import Path

import pytest
from support.model_server import ModelServer, call
from support.net_lab import PUBLIC
from support.project import CORDON, SANITIZED, need, wait_for

pytest_plugins = ["support.net_lab"]

SERVER = """
import socket, sys
listener = socket.create_server((sys.argv[1], 8000), family=10 if ":" in sys.argv[1] else 2)
print("listening", flush=True)
peer = listener.accept()[0]
peer.sendall(peer.makefile("rb").read().upper())
"""


def descendants(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in map(int, (task / "children").read_text().split()):
            yield child
            yield from descendants(child)


def servers_of(process):
    names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in descendants(process.pid)}
    return [pid for pid, name in names.items() if name == "cordon-net\n"]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def start_waiting(user, *flags, then="", **options):
    process = user.start("run", *flags, "--", "sh", "-c", f"echo up; read x; {then}", **options)
    assert process.stdout.readline() == "up\n"
    return process


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
def test_forward_opens_one_port_of_the_hosts_loopback(lab, user, address):
    lab.site(None, port=5432, address=address)
    neighbour = lab.site(None, port=5433, address=address)
    script = "curl -s 127.0.0.1:5432 localhost:5432 '[::1]:5432' localhost:5433 || true"
    assert user.sh(script) == ""
    assert user.sh(script, "--forward", "5432") == "hello\n" * 3
    assert not neighbour.requests
    assert {(each["via"], each["address"]) for each in user.decisions()} == {("forward", address)}


def test_forward_can_renumber_and_sets_no_proxy(lab, user):
    lab.site(None, port=5432, address="127.0.0.1")
    assert user.sh("curl -s localhost; echo $http_proxy", "--forward", "80:5432") == "hello\n\n"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_an_allowed_loopback_port_is_reached_though_programs_skip_the_proxy(lab, user, host):
    lab.site(None, port=4873, address="127.0.0.1")
    lab.site(None, port=4874, address="127.0.0.1")
    script = f"curl -s {host}:4873 {host}:4874; curl -s --noproxy '' {host}:4873 {host}:4874"
    lines = user.sh(script.replace(";", " || true;"), "--allow", f"{host}:4873").splitlines()
    assert lines[:2] == ["hello"] * 2 and lines[2].startswith(f"cordon: refused {host}:4874")


def test_a_wildcard_adds_no_port_to_an_allowed_loopback_address(lab, user):
    lab.site(None, address="127.0.0.1")
    script = "curl -s 127.0.0.1 || true"
    assert user.sh(script, "--allow", "*", "--allow", "127.0.0.1:4873") == ""
    assert user.sh(script, "--allow", "127.0.0.1") == "hello\n"


@pytest.mark.parametrize(("address", "flag"), [("127.0.0.1", "8000"), ("::1", "9000:8000")])
def test_publish_shows_a_server_on_the_hosts_loopback_alone(lab, user, address, flag):
    process = user.start("run", "--publish", flag, "--", "python3", "-ISc", SERVER, address)
    port = int(flag[:4])
    assert process.stdout.readline() == "listening\n"
    with pytest.raises(ConnectionRefusedError):
        lab.connect(PUBLIC, port)
    with lab.connect("127.0.0.1", port) as peer:
        peer.sendall(b"quiet")
        peer.shutdown(1)
        assert peer.makefile().read() == "QUIET"
    assert process.wait() == 0
    with pytest.raises(ConnectionRefusedError):
        lab.connect("127.0.0.1", port)


def test_a_port_that_is_taken_stops_the_run(lab, user):
    lab.site(None, port=8000, address="127.0.0.1")
    result = user.cordon("run", "--publish", "8000", "--", "echo", "ran", status=125)
    assert result.stdout == ""
    assert "cannot publish port 8000: Address already in use" in result.stderr
    assert "--publish PORT:8000" in result.stderr


def test_a_port_cannot_be_forwarded_and_published_in_a_circle(user):
    flags = ["--forward", "7000:8000", "--publish", "8000:7000"]
    assert "in a circle" in user.cordon("run", *flags, "--", "true", status=125).stderr


def test_no_process_is_started_without_rules(user):
    assert not servers_of(start_waiting(user))


def test_it_is_confined_and_holds_only_what_it_needs(user):
    """unit_confine.c shows what the confinement refuses."""
    with (user.scratch / "errors").open("w") as errors:
        env = {"OPENAI_API_KEY": "private", "no_proxy": "a.test"}
        process = start_waiting(
            user, "--allow", "a.test", env=env, stderr=errors, pass_fds=[errors.fileno()]
        )
    own = Path("/proc/self/status").read_text()
    filters = int(re.search(r"Seccomp_filters:\t(\d+)", own)[1]) + 1
    server, inside = (Path(f"/proc/{pid}") for pid in servers_of(process))
    for status in [*server.glob("task/*/status"), inside / "status"]:
        assert f"Seccomp_filters:\t{filters}\n" in status.read_text()
    names = set(re.findall(r"([^=\0]+)=[^\0]*", (server / "environ").read_text()))
    assert names - {"ASAN_OPTIONS", "UBSAN_OPTIONS"} == {"no_proxy"}
    files = [fd.resolve() for fd in server.glob("fd/*") if not (SANITIZED and fd.name == "2")]
    assert {file.name for file in files if file.is_file()} == {"log.jsonl", "log.jsonl.1"}


def test_a_full_log_is_set_aside(user):
    user.sh("true", "--allow", "a.test")
    (log,) = user.state.glob("**/log.jsonl")
    log.write_text("old\n" * (2 << 20))
    user.sh("getent hosts b.test || true", "--allow", "a.test")
    assert log.with_suffix(".jsonl.1").read_text() == "old\n" * (2 << 20)
    assert "b.test" in log.read_text() and "old" not in log.read_text()


def test_it_ends_when_cordon_is_killed(user):
    process = start_waiting(user, "--allow", "a.test", "--publish", "8000")
    servers = servers_of(process)
    assert servers
    process.kill()
    wait_for(lambda: not any(map(is_running, servers)), "cordon-net to end")


def test_it_outlasts_a_signal_to_cordons_process_group(lab, user):
    lab.site("a.test")
    script = "trap 'curl -s a.test; exit' INT; echo up; while :; do sleep 0.01; done"
    process = user.start(
        "run", "--allow", "a.test", "--", "sh", "-c", script, start_new_session=True
    )
    assert process.stdout.readline() == "up\n"
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "hello\n"


def test_its_death_closes_the_network_and_is_reported(lab, user):
    site = lab.site("a.test")
    process = start_waiting(user, "--allow", "a.test", then="curl -s a.test")
    server = servers_of(process)[0]
    os.kill(server, signal.SIGKILL)
    wait_for(lambda: not is_running(server))
    assert "the jail has lost its network" in process.communicate("\n")[1]
    assert process.returncode != 0 and not site.requests


def test_the_agent_is_told_what_was_refused(project):
    need("curl")
    with ModelServer([call("run_command", command="curl -sf http://b.test:81/"), "Done."]) as model:
        project.cordon("agent", "fetch it", "--allow", "a.test", env=model.env, status=None)
    assert "b.test:81" in model.requests[1].last


def test_it_says_what_it_is_when_run_by_hand(folder):
    program = CORDON.with_name("cordon-net")
    if not program.exists():
        program = CORDON.parents[1] / "libexec/cordon/cordon-net"
    assert "started by cordon itself" in folder.host(program, status=2).stderr


@pytest.mark.parametrize("flags", [[], ["--allow", "example.test"]])
def test_localhost_has_both_families_for_a_client_that_asks_what_is_configured(user, flags):
    source = """
from socket import *
for family in AF_INET, AF_INET6, AF_UNSPEC:
    found = getaddrinfo("localhost", 80, family, flags=AI_ADDRCONFIG)
    print(*sorted({each[4][0] for each in found}))
"""
    said = user.cordon("run", *flags, "--", "python3", "-Sc", source).stdout
    assert said == "127.0.0.1\n::1\n127.0.0.1 ::1\n"


def test_a_server_in_the_jail_is_reached_under_each_of_its_names_despite_the_proxy(user):
    source = """
import http.server, socket, threading, urllib.request
server = http.server.HTTPServer(("0.0.0.0", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for host in "localhost", "0.0.0.0", socket.gethostname(), "app.localhost":
    print(urllib.request.urlopen(f"http://{host}:8000/").status)
"""
    result = user.cordon("run", "--allow", "example.test", "--", "python3", "-Sc", source)
    assert result.stdout == "200\n" * 4 and "refused" not in result.stderr
