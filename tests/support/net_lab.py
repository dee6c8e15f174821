"""A small internet for cordon to run in: user, mount and network namespaces with no way out.

Every address in it belongs to its loopback device, and its resolver is a thread of the test. So a
guard that failed would reach nothing but the test's own servers.

Tests load it through `pytest_plugins`, for its fixtures. PYTEST_DONT_REWRITE
"""

import contextlib
import json
import os
import select
import socket
import ssl
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from . import syscalls
from .project import CORDON, PATIENCE, Project, need

PUBLIC, OTHER_PUBLIC, OWN = "203.0.113.10", "203.0.113.11", "203.0.113.1"
PRIVATE, LINK_LOCAL = "10.9.8.7", "169.254.77.7"
NAMES = ["*.example.test", "api.anthropic.com", "api.openai.com", "api.deepseek.com"]
NAMES += ["chatgpt.com", "opencode.ai"]
DOCKER = [
    f"{name}={os.environ[name]}" for name in ["CORDON_TEST_DOCKER_PROFILE"] if name in os.environ
]
DOCKER += [sys.executable, "-IS", syscalls.__file__, "docker", "--"]


def background(function, *arguments):
    def run():
        with contextlib.suppress(OSError):
            function(*arguments)

    threading.Thread(target=run, daemon=True).start()


def join(one, other):
    """Carries bytes both ways until the second side has ended."""

    def carry(source, sink):
        while data := source.recv(65536):
            sink.sendall(data)
        socket.socket.shutdown(sink, socket.SHUT_WR)

    with other:
        background(carry, one, other)
        carry(other, one)


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head.decode()


class Handler(BaseHTTPRequestHandler):
    """What a page's function is given. It has `body`, and answers with send() or on `wfile`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send(self, body, status=200, **headers):
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content_Type": "application/json", **headers}
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def read_chunks(self):
        while size := int(self.rfile.readline() or b"0", 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def do_GET(self):
        site = self.server
        if self.headers["Transfer-Encoding"]:
            self.body = b"".join(self.read_chunks())
        else:
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        site.requests.append(Seen(self))
        page = site.pages.get(self.path.partition("?")[0], site.pages.get("*"))
        if site.login and self.headers["Authorization"] != site.login:
            self.send("who are you?", 401, WWW_Authenticate='Basic realm="mirror"')
        elif callable(page):
            page(self)
        else:
            self.send("no such page" if page is None else page, 404 if page is None else 200)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_TRACE = do_GET


class Seen:
    def __init__(self, handler):
        self.method, self.path = handler.command, handler.path
        self.headers, self.body = handler.headers, handler.body
        self.connection = handler.client_address


class Site:
    """`pages` maps a path, or "*", to a body or a function. `login` is an Authorization."""

    def __init__(self, pages, login):
        self.pages, self.login, self.requests = pages, login, []


class Lab:
    def __init__(self, folder):
        self.ca, self.certificate = folder / "ca.pem", folder / "server.pem"
        self.make_certificates(folder)
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\noptions ndots:1\nsearch .\n")
        (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
        self.channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        unshare = ["unshare", "--map-current-user", "--keep-caps", "--mount", "--net"]
        holder = [sys.executable, "-I", Path(__file__).with_name("net_holder.py"), folder]
        with theirs:
            self.holder = subprocess.Popen(
                [*unshare, *holder, OWN, "10.9.8.1", "169.254.77.1"], stdin=theirs
            )
        self.enter = f"nsenter -t {self.holder.pid} -U -m -n --preserve-credentials".split()
        self.lock = threading.Lock()
        self.names, self.lookups, self.listeners = {}, [], []
        self.resolver = self.socket(socket.SOCK_DGRAM)
        self.resolver.bind(("127.0.0.1", 53))
        background(self.resolve)

    def make_certificates(self, folder):
        def make(name, *options):
            request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec"]
            request += ["-pkeyopt", "ec_paramgen_curve:P-256"]
            files = ["-keyout", f"{name}.key", "-out", f"{name}.pem", "-subj", f"/CN=test {name}"]
            subprocess.run(
                [*request, *files, *options], cwd=folder, check=True, capture_output=True
            )

        make("ca", "-addext", "keyUsage=keyCertSign")
        names = ",".join([*(f"DNS:{name}" for name in NAMES), f"IP:{PRIVATE}"])
        extensions = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        make("server", "-CA", "ca.pem", "-CAkey", "ca.key", *extensions)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, folder / "server.key")

    def socket(self, kind=socket.SOCK_STREAM, family=socket.AF_INET):
        with self.lock:
            self.channel.send(struct.pack("ii", family, kind))
            return socket.socket(fileno=socket.recv_fds(self.channel, 1, 1)[1][0])

    def connect(self, address, port):
        connection = self.socket()
        connection.settimeout(PATIENCE)
        try:
            connection.connect((address, port))
        except OSError:
            connection.close()
            raise
        return connection

    def resolve(self):
        """A name's entry is a list of addresses, or a function that gives one for each lookup."""
        while True:
            packet, peer = self.resolver.recvfrom(512)
            labels, at = [], 12
            while length := packet[at]:
                labels.append(packet[at + 1 : at + 1 + length].decode())
                at += length + 1
            name, wants_ipv4 = ".".join(labels), packet[at + 2] == 1
            self.lookups.append(name)
            found = self.names.get(name, []) if wants_ipv4 else []
            found = found() if callable(found) else found
            flags = 0x8180 if name in self.names else 0x8183
            answer = (
                packet[:2] + struct.pack(">5H", flags, 1, len(found), 0, 0) + packet[12 : at + 5]
            )
            for address in found:
                answer += struct.pack(">3HIH4s", 0xC00C, 1, 1, 0, 4, socket.inet_aton(address))
            self.resolver.sendto(answer, peer)

    def listen(self, serve, name=None, port=80, address=PUBLIC, tls=False):
        """Calls serve(connection) in a thread for each client."""
        listener = self.socket(family=socket.AF_INET6 if ":" in address else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((address, port))
        listener.listen(1024)
        self.listeners.append(listener)
        if name:
            self.names[name] = [address]

        def handle(plain):
            with plain, self.tls.wrap_socket(plain, True) if tls else plain as connection:
                serve(connection)

        def accept():
            while True:
                background(handle, listener.accept()[0])

        background(accept)

    def site(self, name, pages=None, *, tls=False, port=None, address=PUBLIC, login=None):
        site = Site({"*": "hello\n"} if pages is None else pages, login)
        port = port or (443 if tls else 80)
        self.listen(lambda peer: Handler(peer, peer.getpeername(), site), name, port, address, tls)
        return site

    def front(self, name, port, address=PUBLIC):
        """Shows a server on the test's own loopback in the lab, behind TLS."""

        def serve(client):
            # One thread, since a TLS socket cannot be read and written by two.
            with socket.create_connection(("127.0.0.1", port)) as server:
                other = {client: server, server: client}
                while True:
                    for ready in [client] if client.pending() else select.select(other, [], [])[0]:
                        if not (data := ready.recv(65536)):
                            return
                        other[ready].sendall(data)

        self.listen(serve, name, 443, address, tls=True)

    def reset(self):
        for listener in self.listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        self.names, self.lookups, self.listeners = {}, [], []

    def close(self):
        self.channel.close()
        self.holder.wait()


class LabProject(Project):
    """A project whose programs run in a lab, and whose user trusts the lab's certificates."""

    def __init__(self, scratch, lab, tier):
        super().__init__(scratch, tier)
        self.lab = lab
        self.env["SSL_CERT_FILE"] = str(lab.ca)
        # The lab is made of namespaces, but what runs in it under Landlock gets none.
        self.locked_down = DOCKER if tier == "landlock" else []

    def inside_lab(self, *argv, cwd=None):
        return [*self.lab.enter, "env", "-C", cwd or self.root, *self.locked_down, *argv]

    def host(self, *argv, cwd=None, **options):
        return super().host(*self.inside_lab(*argv, cwd=cwd), **options)

    def start(self, *args, env=None, **options):
        options.setdefault("stdin", subprocess.PIPE)
        process = subprocess.Popen(self.inside_lab(CORDON, *args), **self._options(env, options))
        self.started.append(process)
        return process

    def python(self, code, *flags, **options):
        return self.cordon("run", *flags, "--", "python3", "-ISc", code, **options)

    def decisions(self):
        return self.json("log", "--network")["decisions"]

    def find_in_jail(self, secrets, *flags, first="", **options):
        """Runs `first`, then names each place in that jail, system folders aside, with a secret."""
        # They come on standard input, or the search would find its own arguments.
        script = f"""
            secrets=$(cat)
            {first}
            for file in /proc/[0-9]*/environ /proc/[0-9]*/cmdline $(ls -A / | sed 's,^,/,'); do
                case $file in /usr|/bin|/sbin|/lib*|/opt|/sys|/proc|/dev|/etc) continue; esac
                echo "$secrets" | grep -rlsaF -D skip -f - "$file" || true
            done"""
        return self.sh(script, *flags, input="\n".join(secrets), **options).split()


@pytest.fixture(scope="module")
def shared_lab(namespaces, tmp_path_factory):
    need("openssl", "nsenter", "curl")
    made = Lab(tmp_path_factory.mktemp("lab"))
    yield made
    made.close()


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.reset()


@pytest.fixture
def user(lab, tmp_path, tier):
    project = LabProject(tmp_path, lab, tier)
    yield project
    project.close()
