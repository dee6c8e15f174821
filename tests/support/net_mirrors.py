"""The pages of package mirrors that each hold one package, `greet`, for Lab.site()."""

import base64
import hashlib
import io
import json
import tarfile
import zipfile


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return out.getvalue()


def tarred(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return out.getvalue()


def html(text):
    return lambda request: request.send(text, Content_Type="text/html")


def pip_pages(files_origin):
    wheel = zipped(
        {
            "greet.py": "print('hello from pip')",
            "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
            "greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            "greet-1.0.dist-info/RECORD": "",
        }
    )
    path = "/files/greet-1.0-py3-none-any.whl"
    link = f"{files_origin}{path}#sha256={hashlib.sha256(wheel).hexdigest()}"
    return {
        "/simple/greet/": html(f'<!DOCTYPE html><a href="{link}">greet</a>'),
        "/simple/pip/": html(f'<!DOCTYPE html><a href="{files_origin}/files/pip-1.0.zip">pip</a>'),
        path: wheel,
    }


def npm_pages(origin, name="greet"):
    manifest = {"name": name, "version": "1.0.0"}
    archive = tarred(
        {
            "package/package.json": json.dumps(manifest),
            "package/index.js": "console.log('hello from npm')",
        }
    )
    path = f"/npm/{name}/-/greet-1.0.0.tgz"
    integrity = "sha512-" + base64.b64encode(hashlib.sha512(archive).digest()).decode()
    version = {**manifest, "dist": {"tarball": origin + path, "integrity": integrity}}
    page = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    return {"/npm/" + name.replace("/", "%2f"): page, path: archive}


def cargo_pages(files_origin, login=False):
    manifest = '[package]\nname = "greet"\nversion = "1.0.0"\n'
    crate = tarred({"greet-1.0.0/Cargo.toml": manifest, "greet-1.0.0/src/lib.rs": ""})
    checksum = hashlib.sha256(crate).hexdigest()
    entry = {"name": "greet", "vers": "1.0.0", "deps": [], "cksum": checksum, "features": {}}
    return {
        "/index/config.json": json.dumps({"dl": f"{files_origin}/crates", "auth-required": login}),
        "/index/gr/ee/greet": json.dumps(entry),
        "/crates/greet/1.0.0/download": crate,
    }


def go_pages():
    module, base = "module example.test/greet\n", "/go/example.test/greet/@v/v1.0.0"
    files = {"go.mod": module, "greet.go": "package greet\n"}
    return {
        f"{base}.info": {"Version": "v1.0.0"},
        f"{base}.mod": module,
        f"{base}.zip": zipped({f"example.test/greet@v1.0.0/{k}": v for k, v in files.items()}),
    }
