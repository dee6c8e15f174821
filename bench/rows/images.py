"""Starting in an image, and unpacking one."""

import contextlib
import hashlib
import json
import os
import shutil
import tarfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from timing import Command, Failure, Timed, compare, print_row

from .setting import Bench, Missing, need
from .start import ROUNDS, RUN_RM, after_pause, podman_engine

LAYERS = 5
MEMORY_TARGET_MB = 50
COMPRESSORS = {"gzip": "gzip -1", "zstd": "zstd -q", "plain": "cat"}
# Otherwise a few large libraries would be most of the layer.
LARGEST_FILE = 16 << 20


def umoci(bench: Bench, *arguments: str | Path) -> None:
    bench.command(bench.folder, need("umoci"), *arguments).output()


def start(bench: Bench) -> None:
    tree, root, image = bench.tree(), bench.make("image"), f"{bench.folder}/layout:bench"
    (root / "bin").mkdir()
    shutil.copy(need("busybox"), root / "bin/true")
    umoci(bench, "init", "--layout", "layout")
    umoci(bench, "new", "--image", image)
    for number in range(LAYERS):
        (root / f"layer{number}").touch()
        bench.shell(root, "tar --owner=0 --group=0 -cf ../layer.tar *").output()
        umoci(bench, "raw", "add-layer", "--image", image, "layer.tar")
    ours = bench.cordon(tree, "run", "--rm", "--image", f"oci:{image}", "--", "true")
    ours.output()
    os.sync()
    work, plain = "`run --rm --image IMAGE -- true`", bench.cordon(tree, *RUN_RM)
    compare(work, after_pause(ours), "itself, no image", after_pause(plain), 1.5, ROUNDS)
    try:
        with podman_engine(bench, tree) as engine:
            pulled = engine.plus("pull", "-q", "oci:layout:bench")
            name = Command(pulled.argv, bench.folder, pulled.env).output().split()[-1]
            mounts = ["-v", f"{tree}:/workspace", "-w", "/workspace"]
            peer = engine.plus("run", "--rm", "--network=none", *mounts, name, "/bin/true")
            compare(work, ours.time, "rootless podman, the same image", peer.time, 0.1, 9)
    except (Missing, Failure) as why:
        print_row(work, "", "rootless podman", f"not measured: {why}")


def real_files() -> Iterator[tuple[str, Path]]:
    for copy in count():
        for top in ("/usr/share", "/usr/lib"):
            for folder, _, names in os.walk(top):
                for path in (Path(folder, name) for name in names):
                    if os.access(path, os.R_OK) and path.is_file() and not path.is_symlink():
                        yield f"copy{copy}{path}", path


def write_archive(path: Path, size: int) -> int:
    """Returns the number of files."""
    with tarfile.open(path, "w", dereference=True) as archive:
        files = real_files()
        while archive.offset < size:
            name, source = next(files)
            if source.stat().st_size <= LARGEST_FILE:
                archive.add(source, name)
        return len(archive.getmembers())


def describe(path: Path) -> dict[str, str | int]:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return {"digest": f"sha256:{digest}", "size": path.stat().st_size}


def write_layout(layout: Path, blob: Path, archive: Path) -> None:
    def store(path: Path) -> dict[str, str | int]:
        descriptor = describe(path)
        (layout / "blobs" / str(descriptor["digest"]).replace(":", "/")).symlink_to(path)
        return descriptor

    def document(name: str, value: object) -> dict[str, str | int]:
        (layout / name).write_text(json.dumps(value))
        return store(layout / name)

    (layout / "blobs/sha256").mkdir(parents=True)
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
    rootfs = {"type": "layers", "diff_ids": [describe(archive)["digest"]]}
    config = document("config", {"os": "linux", "architecture": machine, "rootfs": rootfs})
    manifest = document("manifest", {"schemaVersion": 2, "config": config, "layers": [store(blob)]})
    (layout / "index.json").write_text(json.dumps({"manifests": [manifest]}))


def from_nothing(command: Command, target: Path) -> Timed:
    def timed() -> float:
        Command(["rm", "-rf", target]).output()
        target.mkdir()
        os.sync()
        return command.time()

    return timed


def peak_memory(command: Command) -> float:
    """In MB: the largest sum of the peaks of processes that ran together."""

    def look(pid: str) -> int:
        with contextlib.suppress(OSError, KeyError):
            status = Path(f"/proc/{pid}/status").read_text().splitlines()
            own = int(dict(line.split(":", 1) for line in status)["VmHWM"].split()[0])
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            return own + sum(map(look, children))
        return 0

    pid, most = command.spawn(), 0
    while not os.waitpid(pid, os.WNOHANG)[0]:
        most = max(most, look(str(pid)))
        time.sleep(0.01)
    return most * 1024 / 1e6


def unpack(bench: Bench) -> None:
    archive, target = bench.folder / "layer.tar", bench.folder / "target"
    files = write_archive(archive, bench.options.layer_mib << 20)
    work = f"`image pull`, {bench.options.layer_mib} MiB in {files:,} files"
    for name, compressor in COMPRESSORS.items():
        blob, layout = bench.folder / f"blob.{name}", bench.folder / name
        need(compressor.split()[0])
        bench.shell(bench.folder, f"{compressor} <layer.tar >{blob.name}").output()
        write_layout(layout, blob, archive)
        ours = bench.cordon(
            bench.home, "image", "pull", f"oci:{layout}", CORDON_IMAGE_DIR=str(target)
        )
        theirs = bench.command(bench.home, "tar", "-xf", blob, "-C", target)
        compare(
            f"{work}, {name}",
            from_nothing(ours, target),
            "`tar -x`",
            from_nothing(theirs, target),
            1.3,
            3,
        )
        shutil.rmtree(target)
        memory = peak_memory(ours)
        verdict = f"{MEMORY_TARGET_MB} MB, {'met' if memory < MEMORY_TARGET_MB else '**missed**'}"
        print_row("its peak memory", f"{memory:.0f} MB", "", "", "", verdict)
        blob.unlink()
