"""Images made by umoci and skopeo, and Debian's registry on the loopback."""

import base64
import contextlib
import http.client
import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from .project import need, wait_for

USER, PASSWORD = "ann", "pass:word"
BASIC = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
APPLETS = ["sh", "cat", "ls", "id", "env", "mkdir", "rm", "chown", "stat", "grep", "echo", "sleep"]


def tool(*argv, **options):
    need(argv[0])
    done = subprocess.run(argv, capture_output=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def skopeo(*arguments):
    return tool("skopeo", "--insecure-policy", *arguments)


def debian():
    layout = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "images")
    if not layout.is_dir():
        pytest.skip("the Debian image has not been made")
    return layout


def entry(name, content=b"", **fields):
    """A folder's name ends in a slash."""
    info = tarfile.TarInfo(name)
    info.mode, info.mtime = 0o755, 1_000_000_000 + len(name)
    info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
    content = content.encode() if isinstance(content, str) else content
    info.size = len(content)
    for field, value in fields.items():
        setattr(info, field, value)
    return info, content


def link(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=target)


def hard_link(name, target):
    return entry(name, type=tarfile.LNKTYPE, linkname=target)


def busybox():
    """A system with no C library of the host's kind."""
    need("busybox")
    return [
        entry("bin/"),
        entry("bin/busybox", Path(shutil.which("busybox")).read_bytes()),
        *(link(f"bin/{name}", "busybox") for name in APPLETS),
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\nmail:x:8:8::/:/bin/false\n"),
        entry("etc/os-release", "ID=box\n"),
    ]


def make_image(layout, *layers, tag="latest", config=()):
    """Returns the reference. A layer is a list of entries."""
    if not layout.exists():
        tool("umoci", "init", "--layout", layout)
    image = f"{layout}:{tag}"
    tool("umoci", "new", "--image", image)
    for layer in layers:
        with tarfile.open(layout / "layer.tar", "w") as archive:
            for info, content in layer:
                archive.addfile(info, io.BytesIO(content))
        tool("umoci", "raw", "add-layer", "--image", image, layout / "layer.tar")
    if config:
        tool("umoci", "config", "--image", image, *config)
    return f"oci:{image}"


def manifest(reference):
    return json.loads(skopeo("inspect", "--raw", "--tls-verify=false", reference))


def stored(project, kind):
    return sorted(path.name for path in (project.state / "images" / kind).glob("*"))


class Registry:
    def __init__(self, folder, **settings):
        need("docker-registry")
        folder.mkdir()
        self.folder, self.log = folder, folder / "log"
        settings |= {"version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder)}}}
        settings["http"] = {"addr": "127.0.0.1:0", **settings.get("http", {})}
        (folder / "config").write_text(json.dumps(settings))
        with self.log.open("w") as log:
            argv = ["docker-registry", "serve", folder / "config"]
            self.process = subprocess.Popen(argv, stdout=log, stderr=log, env={"PATH": "/usr/bin"})
        self.host = wait_for(self._address, "the registry")

    def _address(self):
        assert self.process.poll() is None, self.log.read_text()
        found = re.search(r"listening on ([\d.:]+)", self.log.read_text())
        return found and found[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def push(self, source, name, *options):
        login = f"--dest-creds={USER}:{PASSWORD}"
        target = f"docker://{self.host}/{name}"
        skopeo("copy", "-q", "--dest-tls-verify=false", login, *options, source, target)
        return f"{self.host}/{name}"

    def blob(self, digest):
        name = digest.removeprefix("sha256:")
        return self.folder / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"

    def ask(self, method, path, headers=(), body=None):
        with contextlib.closing(http.client.HTTPConnection(self.host)) as connection:
            connection.request(method, path, body, dict(headers))
            reply = connection.getresponse()
            return reply.status, dict(reply.headers), reply.read()


@contextlib.contextmanager
def serve(answer, address="127.0.0.1"):
    """Yields HOST:PORT. `answer` gets the request, and gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def handle(self):
            # A greeting in TLS need not hold the line end that would be waited for.
            if self.rfile.peek(1)[:1] == b"\x16":
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            else:
                super().handle()

        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((address, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{address}:{server.server_port}"
        server.shutdown()


def make_certificate(folder):
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    tool("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)
    return key, certificate


def sign_token(key, certificate, repository):
    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    chain = ["".join(certificate.read_text().splitlines()[1:-1])]
    access = [{"type": "repository", "name": repository, "actions": ["pull", "push"]}]
    claims = {"iss": "test", "aud": "registry", "exp": int(time.time()) + 9999, "access": access}
    parts = [{"typ": "JWT", "alg": "RS256", "x5c": chain}, claims]
    signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
    signature = tool("openssl", "dgst", "-sha256", "-sign", key, input=signed)
    return (signed + b"." + encode(signature)).decode()
