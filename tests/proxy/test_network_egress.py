"""--allow: what gets through the proxy and the resolver, and what does not."""

import hashlib
import os
import re
import threading

import pytest
from support.net_lab import LINK_LOCAL, OTHER_PUBLIC, OWN, PRIVATE, PUBLIC, join, read_head
from support.project import CORDON, wait_for

pytest_plugins = ["support.net_lab"]

WWW = "www.example.test"
CURL = "curl -sS"
DIRECT = "curl -sS --noproxy '*'"
# For programs in the jail that speak to the proxy themselves.
CLIENT = """
import os, socket
PROXY = ("127.0.0.1", int(os.environ["http_proxy"].split(":")[2]))
def send(data):
    peer = socket.create_connection(PROXY)
    peer.sendall(data)
    return peer
def ask(data):
    return send(data).makefile("rb").read()
"""


def allow(*rules):
    return [word for rule in rules for word in ("--allow", rule)]


def run(user, script, *rules, **options):
    return user.cordon("run", *allow(*rules), "--", "sh", "-c", script, **options)


def test_the_network_is_off_by_default(lab, user):
    site = lab.site(WWW)
    script = f"env | grep -i proxy; {CURL} http://{WWW}/; {CURL} http://{PUBLIC}/"
    assert run(user, script, status=7).stdout == ""
    assert not site.requests and not lab.lookups
    assert not list(user.state.glob("**/network"))
    assert run(user, f"{CURL} http://{WWW}/", WWW).stdout == "hello\n"


def test_a_command_that_fails_for_want_of_a_network_is_told_of_allow(lab, user):
    lab.site(WWW)
    hint = "open a host with --allow HOST"
    assert hint in run(user, f"{CURL} http://{WWW}/", status=6).stderr
    assert hint in run(user, f"{CURL} http://{PUBLIC}/", status=7).stderr
    assert hint in run(user, f"git clone http://{WWW}/repo", status=128).stderr
    assert hint not in run(user, f"{CURL} http://{WWW}/ || true").stderr
    assert hint not in run(user, f"{CURL} http://localhost:1/", status=7).stderr
    assert hint not in run(user, f"{DIRECT} http://{WWW}/", "other.test", status=6).stderr


@pytest.mark.parametrize("client", [CURL, DIRECT])
@pytest.mark.parametrize("url", [f"http://{WWW}", f"https://{WWW}", f"https://{WWW}:8443"])
def test_an_allowed_host_is_reached_with_or_without_the_proxy(lab, user, client, url):
    port = 8443 if url.endswith("8443") else None
    site = lab.site(WWW, tls=url.startswith("https"), port=port)
    result = run(user, f"{client} {url}/a?b=c", WWW, f"{WWW}:8443")
    assert (result.stdout, result.stderr) == ("hello\n", "")
    assert [seen.path for seen in site.requests] == ["/a?b=c"]


def test_patterns_and_ports(lab, user):
    lab.site(None)
    lab.site(None, port=8080)
    expected = {
        "a.wild.test": 200,
        "a.b.wild.test": 200,
        "A.Wild.Test.": 200,
        "wild.test": 403,
        "notwild.test": 403,
        "a.wild.test.other.test": 403,
        "a.wild.test:8080": 403,
        "one.test:8080": 200,
        "one.test": 403,
        "sub.one.test:8080": 403,
        "any.test:8080": 200,
        PUBLIC: 403,
    }
    lab.names.update({host.lower().split(":")[0].rstrip("."): [PUBLIC] for host in expected})
    urls = " ".join(f"-o /dev/null http://{host}/" for host in expected)
    result = run(
        user, f"{CURL} -w '%{{http_code}} ' {urls}", "*.wild.test", "one.test:8080", "any.test:*"
    )
    assert dict(zip(expected, map(int, result.stdout.split()), strict=True)) == expected


def test_a_refused_name_is_never_looked_up(lab, user):
    lab.site(WWW)
    script = f"""
        {CURL} http://data1.example.test/; {CURL} https://data2.example.test/
        {DIRECT} http://data3.example.test/; getent hosts data4.example.test
        {CURL} http://{WWW}/"""
    assert run(user, script, WWW).stdout.endswith("hello\n")
    assert set(lab.lookups) == {WWW}


def test_a_lookup_in_the_jail_goes_no_further(lab, user):
    result = run(user, "getent ahostsv4 data.example.test", "*.example.test")
    assert result.stdout.startswith("127.")
    assert not lab.lookups


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        ("127.0.0.1", "a loopback address"),
        (PRIVATE, "a private address"),
        (LINK_LOCAL, "a link-local or metadata address"),
        (OWN, "an address of this machine"),
    ],
)
def test_a_name_with_a_local_address_needs_that_address_allowed(lab, user, address, kind):
    site = lab.site(WWW, address=address, port=8080)
    script = f"{CURL} http://{WWW}:8080/; {CURL} -p http://{WWW}:8080/; {DIRECT} http://{WWW}:8080/"
    refused = run(user, script, f"{WWW}:8080", "*:*", f"{address}:1", status=None)
    assert not site.requests
    assert f"({address} is {kind}); to allow it: --allow {address}:8080" in refused.stderr
    assert run(user, script, f"{WWW}:8080", f"{address}:8080").stdout == "hello\n" * 3


def test_the_address_that_was_checked_is_the_one_dialled(lab, user):
    lab.site(None, {"/": "public\n"})
    private = lab.site(None, address=PRIVATE)
    answers = iter([[PUBLIC], [PRIVATE], [PRIVATE, PUBLIC]])
    lab.names[WWW] = lambda: next(answers)
    lines = run(user, f"{CURL} http://{WWW}/ http://{WWW}/ http://{WWW}/", WWW).stdout.splitlines()
    assert lines[0] == lines[2] == "public" and "is a private address" in lines[1]
    assert not private.requests


def test_a_dead_address_gives_way_to_the_next(lab, user):
    lab.site(None)
    lab.names[WWW] = [OTHER_PUBLIC, "198.51.100.1", PUBLIC]
    assert run(user, f"{CURL} http://{WWW}/", WWW).stdout == "hello\n"


def test_an_allowed_address_or_range_is_reached(lab, user):
    lab.site(None, address=PRIVATE, tls=True)
    both = f"{CURL} https://{PRIVATE}/; {DIRECT} https://{PRIVATE}/"
    assert run(user, both, PRIVATE).stdout == "hello\n" * 2
    assert run(user, f"{CURL} https://{PRIVATE}/", "10.9.0.0/16").stdout == "hello\n"
    assert "403" in run(user, f"{CURL} https://{PRIVATE}/", "10.8.0.0/16", status=None).stderr


@pytest.mark.parametrize("client", [CURL, DIRECT])
def test_a_tls_server_name_must_be_the_host(lab, user, client):
    site = lab.site(WWW, tls=True)
    fronted = f"--connect-to other.example.test:443:{WWW}:443 https://other.example.test/"
    assert user.host("sh", "-c", f"{CURL} {fronted}").stdout == "hello\n"
    result = run(user, f"{client} {fronted}", WWW, status=35)
    assert f"refused {WWW}:443 (the TLS server name is other.example.test)\n" in result.stderr
    assert len(site.requests) == 1


def test_a_hello_in_pieces_is_checked_before_any_of_it_is_sent(lab, user):
    received = []
    lab.listen(lambda peer: received.append(peer.makefile("rb").read()), WWW, 443)
    code = f"""{CLIENT}
import ssl
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
for name in "other.example.test", "{WWW}":
    out = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), out, False, name).do_handshake()
    except ssl.SSLWantReadError:
        hello = out.read()[5:]
    peer = send(b"CONNECT {WWW}:443 HTTP/1.1\\r\\n\\r\\n")
    for byte in hello:
        peer.sendall(bytes([22, 3, 1, 0, 1, byte]))
    peer.shutdown(socket.SHUT_WR)
    peer.makefile("rb").read()
print(len(hello) * 6)
"""
    size = int(user.python(code, *allow(WWW)).stdout)
    wait_for(lambda: len(received) == 2)
    assert sorted(map(len, received)) == [0, size]


def test_a_server_may_speak_first_and_either_side_may_half_close(lab, user):
    def serve(peer):
        peer.sendall(b"SSH-2.0-test\n")
        peer.sendall(peer.makefile("rb").read().upper())

    lab.listen(serve, WWW, 22)
    code = f"""
import socket
peer = socket.create_connection(("{WWW}", 22))
lines = peer.makefile()
print(lines.readline(), end="")
peer.sendall(b"hi")
peer.shutdown(socket.SHUT_WR)
print(lines.read())"""
    assert user.python(code, *allow(f"{WWW}:22")).stdout == "SSH-2.0-test\nHI\n"


def test_large_bodies_arrive_intact_both_ways(lab, user):
    data = os.urandom(6 << 20)
    user.write({"data": data})
    lab.site(WWW, {"/": lambda request: request.send(request.body)})
    ways = ["", "-H 'Transfer-Encoding: chunked'", "-p", "--noproxy '*'"]
    script = "\n".join(
        f"{CURL} {way} --data-binary @data http://{WWW}/ | sha256sum" for way in ways
    )
    assert run(user, script, WWW).stdout == f"{hashlib.sha256(data).hexdigest()}  -\n" * len(ways)


def test_a_plain_request_cannot_name_another_host_or_carry_a_second(lab, user):
    site = lab.site(WWW)
    code = f"""{CLIENT}
print(ask(b"POST http://{WWW}/first HTTP/1.1\\r\\nHost: other.test\\r\\nContent-Length: 2\\r\\n"
    b"Proxy-Authorization: x\\r\\nConnection: keep-alive, Content-Length\\r\\n\\r\\nhi"
    b"GET http://other.test/second HTTP/1.1\\r\\nHost: other.test\\r\\n\\r\\n").decode())"""
    reply = user.python(code, *allow(WWW)).stdout
    assert reply.count("HTTP/1.1 200") == 1 and "Connection: close" in reply
    (seen,) = site.requests
    assert (seen.path, seen.headers.get_all("Host"), seen.body) == ("/first", [WWW], b"hi")
    assert "Proxy-Authorization" not in seen.headers


def test_a_websocket_passes(lab, user):
    def serve(peer):
        assert "Upgrade: websocket" in read_head(peer)
        peer.sendall(b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n")
        peer.sendall(peer.recv(4).upper())

    lab.listen(serve, WWW)
    code = f"""{CLIENT}
print(ask(b"GET http://{WWW}/ HTTP/1.1\\r\\n"
    b"Upgrade: websocket\\r\\nConnection: Upgrade\\r\\n\\r\\nping"))"""
    assert user.python(code, *allow(WWW)).stdout.endswith("Upgrade: websocket\\r\\n\\r\\nPING'\n")


def test_malformed_and_huge_requests_get_an_answer_and_reach_nothing(lab, user):
    site = lab.site(WWW)
    get = f"GET http://{WWW}/ HTTP/1.1\r\n"
    expected = {
        "nonsense\r\n\r\n": 400,
        "\x16\x03\x01\x00\x05hello": 400,
        "GET / HTTP/1.1\r\n\r\n": 400,
        f"GET ftp://{WWW}/ HTTP/1.1\r\n\r\n": 400,
        f"GET http://{WWW}@other.test/ HTTP/1.1\r\n\r\n": 403,
        f"CONNECT {WWW} HTTP/1.1\r\n\r\n": 400,
        f"CONNECT {WWW}:65616 HTTP/1.1\r\n\r\n": 400,
        f"CONNECT {WWW}\0.other.test:80 HTTP/1.1\r\n\r\n": 400,
        "CONNECT 0xcb.0.113.10:80 HTTP/1.1\r\n\r\n": 400,
        get + "A: b\rC: d\r\n\r\n": 400,
        get + "A: b\r\n folded\r\n\r\n": 400,
        get + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n": 400,
        get + "Content-Length: -1\r\n\r\n": 400,
        get + "A: b\r\n" * 300 + "\r\n": 431,
        get + "A: " + "b" * 70000: 431,
    }
    code = CLIENT + "for line in open(0): print(ask(eval(line).encode()).split()[1].decode())"
    result = user.python(code, *allow(WWW), input="\n".join(map(repr, expected)))
    assert list(map(int, result.stdout.split())) == list(expected.values())
    assert not site.requests


def test_stalled_clients_and_servers_hold_up_no_other(lab, user):
    """There are more silent clients than cordon-net has room for under this limit."""
    release = threading.Event()
    lab.site(WWW, {"/": "hello\n", "/slow": lambda request: release.wait()})
    code = f"""{CLIENT}
slow = send(b"GET http://{WWW}/slow HTTP/1.1\\r\\n\\r\\n")
hello = send(b"CONNECT {WWW}:80 HTTP/1.1\\r\\n\\r\\n\\x16\\x03")
silent = [send(b"GET http://") for _ in range(200)]
print(ask(b"GET http://{WWW}/ HTTP/1.1\\r\\n\\r\\n").decode().split()[-1])"""
    command = [CORDON, "run", *allow(WWW), "--", "python3", "-ISc", code]
    assert user.host("prlimit", "--nofile=256", *command).stdout == "hello\n"
    release.set()


def test_many_connections_at_once(lab, user):
    count = 500
    arrived = threading.Barrier(count)

    def serve(peer):
        number = peer.recv(16)
        arrived.wait(120)
        peer.sendall(number)

    lab.listen(serve, WWW, 7)
    code = f"""{CLIENT}
peers = [send(b"CONNECT {WWW}:7 HTTP/1.1\\r\\n\\r\\n%d" % n) for n in range({count})]
print(sum(peer.makefile("rb").read().endswith(b"\\n%d" % n) for n, peer in enumerate(peers)))"""
    assert user.python(code, *allow(f"{WWW}:7")).stdout == f"{count}\n"


def test_failures_are_explained_and_are_no_refusals(lab, user):
    lab.names[WWW] = [PUBLIC]
    lab.listen(lambda peer: read_head(peer) and peer.sendall(b"what?\r\n\r\n"), port=81)
    script = f"{CURL} http://{WWW}/ http://gone.example.test/ http://{WWW}:81/"
    result = run(user, script, "*.example.test:*")
    assert result.stdout.splitlines() == [
        f"cordon: cannot reach {WWW}:80: Connection refused",
        "cordon: cannot reach gone.example.test:80: Name or service not known",
        "cordon: bad reply from the server: the first line is not HTTP/1",
    ]
    assert result.stderr == ""


def test_decisions_are_logged_and_refusals_come_with_their_remedy(lab, user):
    lab.site(WWW)
    lab.site("b.test", port=8080)
    script = f"""{CURL} http://{WWW}/ http://b.test:8080/ http://b.test:8080/ https://c.test/
        getent ahostsv4 d.test; exit 3"""
    result = run(user, script, WWW, status=3)
    assert "the user can allow it with --allow b.test:8080" in result.stdout
    assert re.findall("^cordon: (.*)", result.stderr, re.M) == [
        "refused b.test:8080; to allow it: --allow b.test:8080",
        "refused c.test:443; to allow it: --allow c.test",
        "refused d.test; to allow it: --allow d.test",
        "`cordon policy allow HOST` remembers one for this workspace",
    ]
    assert [(each["decision"], each["via"], each["host"]) for each in user.decisions()] == [
        ("allowed", "http", WWW),
        ("refused", "http", "b.test"),
        ("refused", "http", "b.test"),
        ("refused", "connect", "c.test"),
        ("refused", "dns", "d.test"),
    ]
    assert user.decisions()[0]["address"] == PUBLIC
    assert f"allowed  http     {WWW}:80  {PUBLIC}\n" in user.cordon("log", "--network").stdout
    user.cordon("policy", "allow", "b.test:8080")
    assert user.sh(f"{CURL} http://b.test:8080/") == "hello\n"


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("https://a.test/x", "leave out the scheme"),
        ("a.test:0", "from 1 to 65535"),
        ("a.test,b.test", "one at a time"),
        ("bücher.test", "xn--"),
        ("@gem", "@pip, @npm"),
    ],
)
def test_a_bad_rule_is_explained(folder, rule, advice):
    assert advice in folder.cordon("run", "--allow", rule, "--", "true", status=125).stderr


class Corporate:
    """The user's own proxy. It alone knows where the names lead."""

    def __init__(self, lab, tls=False):
        self.lab, self.heads = lab, []
        lab.listen(self.serve, "proxy.example.test", 3128, PRIVATE, tls)

    def serve(self, client):
        self.heads.append(head := read_head(client))
        method, target, _ = head.split(maxsplit=2)
        if "Proxy-Authorization: Basic bWU6cEBzcw==" not in head:
            client.sendall(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            join(client, self.lab.connect(PUBLIC, int(target.split(":")[1])))
        else:
            client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 8\r\n\r\nproxied\n")


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_it_chains_to_the_users_proxy(lab, user, scheme):
    corporate = Corporate(lab, tls=scheme == "https")
    large = "x" * (1 << 20)
    lab.site(None, {"/": large}, tls=True)
    url = f"{scheme}://me:p%40ss@proxy.example.test:3128"
    script = f"""{CURL} https://{WWW}/; {DIRECT} https://{WWW}/; {CURL} http://{WWW}/a
        {CURL} https://other.test/; env | grep -c 40ss"""
    result = run(user, script, WWW, env={"HTTPS_PROXY": url, "http_proxy": url}, status=1)
    assert result.stdout.replace(large, "L") == "LLproxied\n0\n"
    assert [head.split("\r")[0] for head in corporate.heads] == [
        f"CONNECT {WWW}:443 HTTP/1.1",
        f"CONNECT {WWW}:443 HTTP/1.1",
        f"GET http://{WWW}/a HTTP/1.1",
    ]


def test_it_chains_to_a_socks_proxy(lab, user):
    def serve(client):
        client.recv(16)
        client.sendall(b"\5\0")
        assert WWW.encode() in client.recv(512)
        client.sendall(b"\5\0\0\1" + bytes(6))
        join(client, lab.connect(PUBLIC, 80))

    lab.listen(serve, port=1080, address="127.0.0.1")
    lab.site(None)
    env = {"ALL_PROXY": "socks5h://127.0.0.1"}
    assert run(user, f"{CURL} http://{WWW}/", WWW, env=env).stdout == "hello\n"


def test_no_proxy_and_the_address_guard_hold_behind_a_proxy(lab, user):
    corporate = Corporate(lab)
    lab.site(WWW, tls=True)
    lab.names["inner.test"] = [PRIVATE]
    env = {"HTTPS_PROXY": "proxy.example.test:3128", "NO_PROXY": "a.test, .example.test"}
    script = f"{CURL} https://{WWW}/ https://inner.test/"
    result = run(user, script, WWW, "inner.test", env=env, status=None)
    assert result.stdout == "hello\n" and "is a private address" in result.stderr
    assert not corporate.heads
    run(user, f"{CURL} https://{WWW}/", WWW, env={**env, "NO_PROXY": None}, status=56)
    assert user.decisions()[-1]["reason"] == "the proxy proxy.example.test answered 407"


def test_a_bad_proxy_setting_stops_the_run_without_showing_it(user):
    result = run(user, "touch ran", WWW, env={"HTTPS_PROXY": "http://me:secret@a b"}, status=125)
    assert "HTTPS_PROXY is not the URL of a proxy" in result.stderr
    assert "secret" not in result.stderr


def test_the_users_certificates_come_along_without_private_keys(lab, user):
    lab.site(WWW, tls=True)
    key = lab.ca.with_suffix(".key").read_text()
    name = user.host("openssl", "x509", "-hash", "-noout", "-in", lab.ca).stdout.strip()
    user.write(
        {"ca.pem": key + lab.ca.read_text(), f"certs/{name}.0": lab.ca.read_text()}, user.home
    )
    fetch = f"{CURL} https://{WWW}/"
    run(user, fetch, WWW, env={"SSL_CERT_FILE": None}, status=60)
    for setting in (
        {"CURL_CA_BUNDLE": f"{user.home}/ca.pem"},
        {"SSL_CERT_DIR": f"{user.home}/certs"},
    ):
        env = {"SSL_CERT_FILE": None, **setting}
        assert run(user, fetch, WWW, env=env).stdout == "hello\n"
        assert not user.find_in_jail([key.splitlines()[1]], *allow(WWW), env=env)
