"""Pulling from Debian's registry on the loopback, and the store."""

import base64
import json
import os
import shutil
import signal
import tempfile
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from support.images import (
    BASIC,
    PASSWORD,
    USER,
    Registry,
    busybox,
    entry,
    make_certificate,
    make_image,
    manifest,
    serve,
    sign_token,
    skopeo,
    stored,
    tool,
)
from support.project import PATIENCE


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images") / "layout"
    for tag in ("one", "two"):
        top = [entry("which", f"{tag}\n"), entry("noise", os.urandom(600_000))]
        make_image(folder, busybox(), top, tag=tag)
    make_image(folder, [entry("which", "foreign")], tag="mips", config=["--architecture", "mips"])
    return f"oci:{folder}"


@pytest.fixture(scope="module")
def registry(tmp_path_factory, layout):
    with Registry(tmp_path_factory.mktemp("open") / "registry") as started:
        for tag in ("one", "two", "mips"):
            started.push(f"{layout}:{tag}", f"app:{tag}")
        yield started


def which(project, image, *flags, **options):
    return project.sh("cat /which", "--image", image, *flags, **options).strip()


def failure(project, image, **options):
    return project.cordon("image", "pull", image, status=1, **options).stderr


def images(project):
    return project.json("image", "list")["images"]


def test_layers_are_pulled_once_and_shared(project, registry):
    first = project.cordon("run", "--rm", "--image", f"{registry.host}/app:one", "cat", "/which")
    assert first.stdout == "one\n" and "layer 2 of 2: downloading" in first.stderr
    second = project.cordon("image", "pull", f"{registry.host}/app:two")
    assert "layer 1 of 2: already stored" in second.stderr and len(stored(project, "layers")) == 3
    config = manifest(f"docker://{registry.host}/app:two")["config"]["digest"]
    assert second.stdout == f"{config}\n"
    again = project.cordon("run", "--rm", "--image", f"{registry.host}/app:one", "cat", "/which")
    assert again.stderr == ""
    assert which(project, config[7:19], "--rm") == "two"


def test_dockers_manifests_digests_and_indexes(project, registry, layout):
    assert (
        which(project, registry.push(f"{layout}:one", "docker", "--format=v2s2"), "--rm") == "one"
    )
    kind = "application/vnd.oci.image.manifest.v1+json"
    own = json.loads(skopeo("inspect", f"{layout}:two"))["Architecture"]

    def put_index(name, **architectures):
        entries = []
        for tag, architecture in architectures.items():
            _, headers, body = registry.ask("GET", f"/v2/app/manifests/{tag}", {"Accept": kind})
            platform = {"os": "linux", "architecture": architecture}
            digest = headers["Docker-Content-Digest"]
            entries += [
                {"mediaType": kind, "digest": digest, "size": len(body), "platform": platform}
            ]
        index = {"schemaVersion": 2, "mediaType": kind.replace("manifest", "index")}
        text, sent = (
            json.dumps(index | {"manifests": entries}),
            {"Content-Type": index["mediaType"]},
        )
        return registry.ask("PUT", f"/v2/app/manifests/{name}", sent, text)[1][
            "Docker-Content-Digest"
        ]

    digest = put_index("both", mips="mips", two=own)
    put_index("foreign", mips="mips")
    assert which(project, f"{registry.host}/app:both", "--rm") == "two"
    assert which(project, f"{registry.host}/app:one@{digest}", "--rm") == "two"
    assert "for the architecture linux/mips" in failure(project, f"{registry.host}/app:foreign")
    assert "does not have it (status 404" in failure(project, f"{registry.host}/app:none")


def test_a_blob_that_the_registry_has_damaged(project, registry):
    image = registry.push(
        make_image(project.scratch / "layout", [entry("a", os.urandom(99))]), "bad"
    )
    blob = registry.blob(manifest(f"docker://{image}")["layers"][0]["digest"])
    blob.write_bytes(blob.read_bytes()[::-1])
    said = failure(project, image)
    assert "layer 1 of 1: it is damaged" in said and "unpacking" not in said
    assert stored(project, "layers") == stored(project, "images") == []


def test_a_login_over_tls_stays_on_the_host(project, layout):
    key, certificate = make_certificate(project.scratch)
    passwords = project.scratch / "htpasswd"
    tool("htpasswd", "-Bbc", "-C4", passwords, USER, PASSWORD)
    settings = {
        "auth": {"htpasswd": {"realm": "test", "path": str(passwords)}},
        "http": {"tls": {"certificate": str(certificate), "key": str(key)}},
    }
    with Registry(project.scratch / "registry", **settings) as private:
        image = private.push(f"{layout}:one", "team/app")
        assert "SSL_CERT_FILE" in failure(project, image)
        project.env["SSL_CERT_FILE"] = str(certificate)
        assert f"docker login {private.host}" in failure(project, image)

        wrong = {"auths": {private.host: {"auth": base64.b64encode(b"ann:no").decode()}}}
        project.write({".docker/config.json": "\ufeff" + json.dumps(wrong)}, project.home)
        assert "the login that is in" in failure(project, image)

        answer = json.dumps({"Username": USER, "Secret": PASSWORD})
        helper = f"#!/bin/sh\ngrep -qx {private.host} && echo '{answer}'\n"
        files = {
            ".docker/config.json": '{"credsStore": "safe"}',
            "bin/docker-credential-safe": helper,
        }
        project.write(files, project.home)
        (project.home / "bin/docker-credential-safe").chmod(0o755)
        project.cordon("image", "pull", image, env={"PATH": f"{project.home}/bin:/usr/bin:/bin"})

        saved = project.home / ".config/containers/auth.json"
        login = ["--tls-verify=false", "--authfile", saved, "-u", USER, "-p", PASSWORD]
        skopeo("login", *login, private.host)
        project.cordon("image", "pull", image)
    assert BASIC in saved.read_text()
    seen = project.sh(f"env; cat /which {saved} || :", "--image", image, "--ro", "~/.config")
    assert "one\n" in seen and BASIC not in seen


def test_a_token_login(project, layout):
    key, certificate = make_certificate(project.scratch)
    token = sign_token(key, certificate, "team/app")
    asked = []

    def issue(request):
        form = request.rfile.read(int(request.headers.get("Content-Length", 0))).decode()
        asked.append(parse_qs(form or urlsplit(request.path).query))
        if asked[-1].get("refresh_token") == ["a+b"]:
            return 200, {}, json.dumps({"access_token": token}).encode()
        known = request.headers["Authorization"] == f"Basic {BASIC}"
        return 200 if known else 401, {}, json.dumps({"token": token} if known else {}).encode()

    with serve(issue) as issuer:
        auth = {"realm": f"http://{issuer}/token", "service": "registry", "issuer": "test"}
        auth["rootcertbundle"] = str(certificate)
        with Registry(project.scratch / "registry", auth={"token": auth}) as private:
            image = private.push(f"{layout}:one", "team/app")
            assert "refuses it (status 401" in failure(project, image)
            for login in ({"auth": BASIC}, {"identitytoken": "a+b"}):
                settings = {
                    "auths": {f"https://{private.host}/v1/": login, "other": {"auth": "eDp5"}}
                }
                project.write({".docker/config.json": json.dumps(settings)}, project.home)
                asked.clear()
                project.cordon("image", "pull", image)
                assert [form["scope"] for form in asked] == [["repository:team/app:pull"]]
    assert which(project, image) == "one"


def relay(registry, request):
    passed = {name: request.headers[name] for name in ("Accept", "Range") if request.headers[name]}
    return registry.ask("GET", request.path, passed)


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_redirects_retries_and_a_broken_download(project, registry, takes_ranges):
    at_storage, busy = [], [(429, {}, b"slow down")]

    def storage(request):
        at_storage.append(request.headers)
        if not takes_ranges:
            del request.headers["Range"]
        status, headers, body = relay(registry, request)
        return status, headers, body[:400_000] if len(at_storage) == 2 else body

    def front(request):
        if request.headers["Authorization"] != f"Basic {BASIC}":
            return 401, {"WWW-Authenticate": 'Basic realm="front"'}, b""
        if "/blobs/" in request.path:
            return 307, {"Location": f"http://{elsewhere}{request.path}"}, b""
        return busy.pop() if busy else relay(registry, request)

    with serve(storage) as elsewhere, serve(front) as host:
        settings = {"auths": {host: {"auth": BASIC}}}
        project.write({".docker/config.json": json.dumps(settings)}, project.home)
        said = project.cordon("image", "pull", f"{host}/app:one").stderr
    assert said.count("trying again") == 2 and "status 429" in said
    assert not any(headers["Authorization"] for headers in at_storage)
    assert not takes_ranges or at_storage[2]["Range"] == "bytes=400000-"
    assert which(project, f"{host}/app:one") == "one"


def test_a_manifest_that_is_not_the_one_asked_for(project, registry):
    def swap(request):
        request.path = "/v2/app/manifests/two"
        return relay(registry, request)

    with serve(swap) as host:
        assert "its manifest: it is damaged" in failure(project, f"{host}/app@sha256:{'0' * 64}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_pull_leaves_nothing_half_made(project, registry, number):
    last = manifest(f"docker://{registry.host}/app:one")["layers"][1]["digest"]
    reached, release = threading.Event(), threading.Event()

    def stall(request):
        if request.path.endswith(last):
            reached.set()
            release.wait(PATIENCE)
        return relay(registry, request)

    with serve(stall) as host:
        pull = project.start("image", "pull", f"{host}/app:one")
        assert reached.wait(PATIENCE)
        pull.send_signal(number)
        assert pull.wait(PATIENCE) != 0
        release.set()
        assert images(project) == [] and len(stored(project, "layers")) == 1
        assert bool(list(project.state.glob("pulling/*"))) == (number == signal.SIGKILL)
        assert "1 of 2: already stored" in project.cordon("image", "pull", f"{host}/app:one").stderr
    assert not list(project.state.glob("pulling/*")) and not stored(project, "pulling")


def test_a_layer_that_a_power_cut_may_have_torn_is_pulled_again(project, layout):
    assert which(project, f"{layout}:one") == "one"
    [file] = project.state.glob("images/layers/*/tree/which")
    file.write_text("")
    assert which(project, f"{layout}:one") == ""
    (project.state / f"images/unflushed/earlier-boot.{file.parents[1].name}").touch()
    assert which(project, f"{layout}:one") == "one"


def test_shards_share_a_store_on_another_file_system(project, registry):
    asked = []

    def count(request):
        asked.append(request.path)
        return relay(registry, request)

    shared = Path(tempfile.mkdtemp(dir="/dev/shm"))
    try:
        with serve(count) as host:
            argv = ["run", "--image", f"{host}/app:one", "cat", "/which"]
            places = [{"CORDON_STATE_DIR": str(project.scratch / f"node{n}")} for n in range(3)]
            nodes = [
                project.start(*argv, env=env | {"CORDON_IMAGE_DIR": str(shared)}) for env in places
            ]
            for node in nodes:
                output, said = node.communicate(timeout=PATIENCE)
                assert output == "one\n", said
        for layer in manifest(f"docker://{registry.host}/app:one")["layers"]:
            assert sum(path.endswith(layer["digest"]) for path in asked) == 1
    finally:
        shutil.rmtree(shared)


def test_an_image_that_is_used_stays(project, layout, registry):
    one, two = f"{layout}:one", f"{layout}:two"
    project.cordon("image", "pull", two, f"{registry.host}/app:two")
    which(project, one, "-b", "mine")
    listed = {image["names"][0] if image["boxes"] else "": image for image in images(project)}
    assert listed[one]["boxes"] == [{"workspace": str(project.root), "box": "mine"}]
    assert len(listed[""]["names"]) == 2 and listed[""]["bytes"] > 600_000
    assert listed[one]["id"][:12] in project.cordon("image", "list").stdout
    assert "box 'mine'" in project.cordon("image", "rm", one, status=1).stderr

    project.cordon("image", "rm", two)
    running = project.start(
        "run", "--rm", "--image", f"{registry.host}/app:two", "sh", "-c", "echo; cat"
    )
    running.stdout.readline()
    assert "a jail is running" in project.cordon("image", "rm", listed[""]["id"], status=1).stderr
    running.communicate(timeout=PATIENCE)
    project.cordon("image", "rm", listed[""]["id"])
    assert len(stored(project, "layers")) == 2 and project.sh("cat /which", "-b", "mine") == "one\n"

    project.cordon("discard", "-b", "mine")
    project.cordon("image", "rm", one)
    assert stored(project, "layers") == stored(project, "names") == images(project) == []
    assert "has no image" in project.cordon("image", "rm", one, status=1).stderr
