"""Layers become the tree that umoci makes of them, and a bad one is refused by name."""

import gzip
import hashlib
import json
import os
import tarfile

import pytest
from support.images import (
    busybox,
    debian,
    entry,
    hard_link,
    link,
    make_image,
    manifest,
    skopeo,
    stored,
    tool,
)

LOWER = [
    *busybox(),
    entry("t/"),
    *(entry(f"t/{name}/") for name in ("gone", "opaque", "opaque/deep", "to-file", "real", "kept")),
    *(
        entry(f"t/{name}", name)
        for name in ("gone/a", "opaque/old", "opaque/deep/old", "to-file/a")
    ),
    *(entry(f"t/{name}", name) for name in ("file", "to-folder", "shared", "again", "kept/a")),
    entry("t/private/", mode=0o700),
    entry("t/sticky/", mode=0o1777),
    link("t/through", "/t/real"),
    link("t/climbs", "../../../t/real"),
    link("t/to-real-folder", "real"),
]
UPPER = [
    entry("t/.wh.gone"),
    entry("t/.wh.file"),
    entry("t/.wh.never-there"),
    entry("t/opaque/early", "before the mark"),
    entry("t/opaque/.wh..wh..opq"),
    entry("t/opaque/deep/"),
    entry("t/opaque/late", "after the mark"),
    entry("t/again", "new"),
    entry("t/.wh.again"),
    entry("t/to-file", "now a file"),
    entry("t/to-folder/"),
    entry("t/to-real-folder/"),
    entry("./t/private/without-its-folder", "x"),
    entry("/t/through/absolute", "x"),
    entry("t/climbs/relative", "x"),
    entry("t/first", "one inode", mode=0o4755),
    hard_link("t/second", "t/first"),
    hard_link("t/from-below", "t/shared"),
    entry("t/read-only", "x", mode=0o444),
    entry("t/pipe", type=tarfile.FIFOTYPE),
    entry("t/device", type=tarfile.CHRTYPE, devmajor=1, devminor=3),
    entry("t/caf\u00e9 cafe\u0301 \u65e5\u672c", "names keep their bytes"),
    entry("t/" + "long" * 50, "x"),
]
LIST = (
    'find "$@" | sort | while read -r f; do [ ! -L "$f" -a -d "$f" ] &&'
    ' stat -c "%n %F %a %Y" "$f" ||'
    ' stat -c "%N %F %a %Y %s %h" "$f"; done; find "$@" -type f -exec sha256sum {} + | sort'
)


def umoci_tree(project, reference):
    root = project.scratch / "umoci"
    tool("umoci", "raw", "unpack", "--rootless", "--image", reference.removeprefix("oci:"), root)
    return root


def test_the_tree_is_umocis_in_every_format(project):
    image = make_image(project.scratch / "layout", LOWER, UPPER)
    root = umoci_tree(project, image)
    applets = 'for a in find sort stat sha256sum; do eval "$a() { busybox $a \\"\\$@\\"; }"; done; '
    script = applets + LIST.replace("-exec", "-exec busybox")
    expected = project.host("busybox", "sh", "-c", script, "sh", "t", cwd=root).stdout
    assert "t/opaque/early" in expected and "t/opaque/old" not in expected

    zstd, saved, packed = (project.scratch / name for name in ("zstd", "saved.tar", "oci.tar"))
    skopeo("copy", "--dest-compress-format=zstd", "--dest-compress", image, f"oci:{zstd}:a")
    skopeo("copy", image, f"docker-archive:{saved}:my/image:1")
    skopeo("copy", image, f"oci-archive:{packed}")
    assert manifest(f"oci:{zstd}")["layers"][0]["mediaType"].endswith("zstd")
    saved.with_suffix(".tgz").write_bytes(gzip.compress(saved.read_bytes(), 1))
    names = [f"oci:{zstd}", saved, f"docker-archive:{saved}:my/image:1", "../../saved.tgz", packed]
    for number, name in enumerate([image, *names]):
        env = {"CORDON_IMAGE_DIR": str(project.scratch / f"store{number}")}
        argv = ["run", "--rm", "--image", name, "sh", "-c", "cd /; " + script, "sh", "t"]
        assert project.cordon(*argv, env=env).stdout == expected, name


@pytest.mark.heavy
def test_debians_tree_is_umocis(project):
    image = f"oci:{debian()}:debian"
    root = umoci_tree(project, image)
    # The jail has its own of these.
    listing = (
        "export LC_ALL=C; set -- usr bin lib sbin root var/lib var/cache etc/apt etc/alternatives;"
        ' find "$@" -type d -printf "%p %m %T@\\n" -o -printf "%p %y %m %T@ %s %n %l\\n" | sort;'
        ' find "$@" -type f -print0 | sort -z | xargs -0 cksum'
    )
    expected = project.host("sh", "-c", listing, cwd=root).stdout.splitlines()
    assert len(expected) > 4000
    assert project.sh("cd /; " + listing, "--image", image).splitlines() == expected


def test_root_can_use_what_only_a_capability_would_open(project):
    closed = [entry("fixed/", mode=0o555), entry("fixed/shadow", "secret\n", mode=0)]
    image = make_image(project.scratch / "layout", busybox() + closed, [entry("fixed/more")])
    assert project.sh("echo >/fixed/new; cat /fixed/shadow", "--image", image) == "secret\n"


def refused(project, image, *flags):
    said = project.cordon("run", "--image", image, *flags, "true", status=125).stderr
    assert stored(project, "images") == stored(project, "pulling") == []
    assert not list((project.state / "pulling").glob("*"))
    return said


@pytest.mark.parametrize(
    "bad",
    [entry("../escaped"), entry("a/../../escaped"), hard_link("a", "../escaped"), entry(".wh...")],
    ids=["parent", "later", "hard link", "whiteout"],
)
def test_an_entry_that_leads_outside(project, bad):
    image = make_image(project.scratch / "layout", [entry("first")], [bad])
    assert f"layer 2 of 2: its entry '{bad[0].name}' leads outside" in refused(project, image)
    assert not list(project.scratch.rglob("escaped"))


def test_a_link_leads_into_the_image_and_not_to_the_host(project):
    victim = project.scratch / "victim"
    victim.mkdir()
    layer = [link("out", str(victim)), entry("out/planted", "x")]
    project.cordon("image", "pull", make_image(project.scratch / "layout", layer))
    assert not list(victim.iterdir())
    assert list(project.state.glob(f"images/layers/*/tree{victim}/planted"))


def blob_file(layout, descriptor):
    return layout / "blobs" / descriptor["digest"].replace(":", "/")


@pytest.mark.parametrize("damage", ["flipped", "cut", "config", "missing"])
def test_a_damaged_blob(project, damage):
    layout = project.scratch / "layout"
    image = make_image(layout, [entry("noise", os.urandom(100_000))])
    described = manifest(image)
    file = blob_file(layout, described["config"] if damage == "config" else described["layers"][0])
    whole = file.read_bytes()
    middle = len(whole) // 2
    rest = b"" if damage == "cut" else bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    file.write_bytes(whole[:middle] + rest)
    if damage == "missing":
        file.unlink()
    said = refused(project, image)
    assert file.name in said and ("No such file" if damage == "missing" else "is damaged") in said
    assert stored(project, "layers") == []
    file.write_bytes(whole)
    project.cordon("image", "pull", image)


def test_a_layer_that_is_not_the_one_in_the_configuration(project):
    """Or an image could put its own files in place of another's layer."""
    layout = project.scratch / "layout"
    other = manifest(make_image(layout, [entry("evil")], tag="other"))
    image = make_image(layout, [entry("good")])
    forged = json.dumps(manifest(image) | {"layers": other["layers"]}).encode()
    descriptor = {"digest": f"sha256:{hashlib.sha256(forged).hexdigest()}", "size": len(forged)}
    blob_file(layout, descriptor).write_bytes(forged)
    (layout / "index.json").write_text(json.dumps({"manifests": [descriptor]}))
    assert "is damaged" in refused(project, f"oci:{layout}")
    assert stored(project, "layers") == []


def test_another_architecture(project):
    image = make_image(project.scratch / "layout", [entry("a")], config=["--architecture", "mips"])
    assert "it is for the architecture linux/mips, and this machine is" in refused(project, image)


@pytest.mark.parametrize(
    "layer",
    [[entry("zeros", bytes(3 << 20))], [entry(f"empty{number}") for number in range(700)]],
    ids=["bytes", "entries"],
)
def test_an_image_past_the_size(project, layer):
    image = make_image(project.scratch / "layout", layer)
    said = refused(project, image, "--image-size", "2M")
    assert "larger than the limit of 2M" in said and "--image-size" in said
    project.cordon("image", "pull", "--image-size", "4M", image)


def test_prune_frees_the_layers_of_a_failed_pull(project):
    kept = make_image(project.scratch / "kept", [entry("kept")])
    large = make_image(
        project.scratch / "large", [entry("small")], [entry("zeros", bytes(3 << 20))]
    )
    said = project.cordon("image", "pull", "--image-size", "2M", kept, large, status=1).stderr
    assert "image prune" in said and len([*project.state.glob("images/layers/*")]) == 2
    project.cordon("image", "prune")
    assert [path.name for path in project.state.glob("images/layers/*/tree/*")] == ["kept"]


def test_names_that_are_wrong(project):
    layout = project.scratch / "layout"
    for tag in ("one", "two"):
        make_image(layout, [entry(tag)], tag=tag)
    project.write({"text.tar": "no archive\n" * 200})
    for name, why in {
        "Debian": "only lower-case",
        "debian@sha256:12": "64 hex digits",
        "oci:nowhere": "No such file",
        "oci:.": "neither index.json nor",
        f"oci:{layout}": "the tags are: one, two",
        f"oci:{layout}:three": "no tag 'three'",
        "text.tar": "not a tar archive",
        "0123456789ab": "no image with the id",
    }.items():
        assert why in refused(project, name)
