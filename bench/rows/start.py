"""Starting and leaving a jail."""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from timing import Command, Failure, Timed, compare, duration, interleave, print_ratio, print_row

from .setting import Bench, Missing, need

ROUNDS = 101
# People do not start jails back to back, and idle CPUs and cooled caches are slower.
PAUSE_SECONDS = 0.2
PR_SET_CHILD_SUBREAPER = 36
RUN = ("run", "--", "true")
RUN_RM = ("run", "--rm", "--", "true")
TOOLCHAINS = (".cargo", ".rustup", ".nvm", ".pyenv", ".m2", "go/pkg")
USR_LINKS = [name for name in ("bin", "sbin", "lib", "lib64") if os.path.islink(f"/{name}")]


def bubblewrap(bench: Bench, workspace: Path, *more_overlays: Path) -> Command:
    argv: list[str | Path] = [need("bwrap"), "--unshare-all", "--die-with-parent", "--new-session"]
    if "--overlay-src" not in bench.command(workspace, argv[0], "--help").output():
        raise Missing("this bubblewrap has no overlays")
    argv += ["--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc"]
    for name in USR_LINKS:
        argv += ["--symlink", os.readlink(f"/{name}"), f"/{name}"]
    argv += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", bench.home]
    for number, lower in enumerate([workspace, *more_overlays]):
        upper, work = bench.make(f"upper{number}"), bench.make(f"work{number}")
        argv += ["--overlay-src", lower, "--overlay", upper, work, lower]
    return bench.command(workspace, *argv, "--chdir", workspace, "true")


def after_pause(way: Command) -> Timed:
    def paused() -> float:
        time.sleep(PAUSE_SECONDS)
        return way.time()

    return paused


def start(bench: Bench) -> None:
    tree = bench.tree()
    ways = [bench.cordon(tree, *RUN), bench.cordon(tree, *RUN_RM), bubblewrap(bench, tree)]
    kept, thrown, peer = interleave(ROUNDS, *map(after_pause, ways))
    print_ratio("`run -- true`", kept, "bubblewrap, one overlay", peer, 1.6)
    print_ratio("`run --rm -- true`", thrown, "the same", peer, None)


def toolchains(bench: Bench) -> None:
    tree = bench.tree()
    folders = [bench.make(f"home/{name}") for name in TOOLCHAINS]
    for folder in folders:
        (folder / "present").touch()
    bench.cordon(tree, "run", "--rm", "--", "rm", *(each / "present" for each in folders)).output()
    ours, theirs = map(after_pause, [bench.cordon(tree, *RUN), bubblewrap(bench, tree, *folders)])
    compare(
        "`run -- true`, six toolchains", ours, "bubblewrap, seven overlays", theirs, 1.6, ROUNDS
    )


@contextlib.contextmanager
def podman_engine(bench: Bench, tree: Path) -> Iterator[Command]:
    # Its clean-up refuses a run folder of over 50 characters, and each run then waits 20 s.
    runtime = Path(tempfile.mkdtemp(dir="/tmp"))
    base = bench.command(
        tree,
        *(need("podman"), "--cgroup-manager=cgroupfs", "--events-backend=none"),
        PATH="/usr/bin:/bin:/usr/sbin",
        XDG_RUNTIME_DIR=str(runtime),
    )
    try:
        yield base
    finally:
        # Some of what it made belongs to subordinate ids, and it leaves a process waiting.
        with contextlib.suppress(Failure):
            base.plus(
                "unshare",
                "rm",
                "-rf",
                bench.folder / "rootfs",
                bench.home / ".local/share/containers",
            ).output()
        for record in runtime.glob("libpod/tmp/pause.pid"):
            os.kill(int(record.read_text()), signal.SIGKILL)
        shutil.rmtree(runtime, ignore_errors=True)


@contextlib.contextmanager
def podman(bench: Bench, tree: Path) -> Iterator[Command]:
    """The host's /usr stands in for an image, so nothing is pulled or unpacked."""
    root = bench.make("rootfs")
    for name in USR_LINKS:
        (root / name).symlink_to(os.readlink(f"/{name}"))
    mounts = ["-v", "/usr:/usr:ro", "-v", f"{tree}:/workspace", "-w", "/workspace"]
    with podman_engine(bench, tree) as engine:
        yield engine.plus("run", "--rm", "--network=none", *mounts, "--rootfs", root, "true")


def node_env(bench: Bench) -> dict[str, str]:
    return {"PATH": f"{bench.env['PATH']}:{Path(need('node')).parent}"}


@contextlib.contextmanager
def codex(bench: Bench, tree: Path) -> Iterator[Command]:
    settings = 'sandbox_mode = "workspace-write"\n[analytics]\nenabled = false\n'
    (bench.make("home/.codex") / "config.toml").write_text(settings)
    yield bench.command(tree, need("codex"), "sandbox", "--", "true", **node_env(bench))


@contextlib.contextmanager
def sandbox_runtime(bench: Bench, tree: Path) -> Iterator[Command]:
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }
    (bench.home / ".srt-settings.json").write_text(json.dumps(settings))
    yield bench.command(tree, need("srt"), "true", **node_env(bench))


PEERS: dict[str, Callable[[Bench, Path], contextlib.AbstractContextManager[Command]]] = {
    "rootless podman": podman,
    "`codex sandbox`": codex,
    "sandbox-runtime": sandbox_runtime,
}


def peers(bench: Bench) -> None:
    tree, work = bench.tree(), "`run --rm -- true`"
    for name, prepare in PEERS.items():
        try:
            with prepare(bench, tree) as peer:
                peer.output()
                compare(work, bench.cordon(tree, *RUN_RM).time, name, peer.time, 0.1, 9)
        except (Missing, Failure) as why:
            print_row(work, "", name, f"not measured: {why}")


def unwritten_bytes() -> int:
    fields = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return (int(fields["Dirty:"]) + int(fields["Writeback:"])) << 10


def dirty(bench: Bench) -> None:
    ours = bench.cordon(bench.tree(), *RUN).time
    os.sync()
    [before] = interleave(ROUNDS // 4, ours)
    with (bench.folder / "ballast").open("wb", buffering=0) as ballast:
        for _ in range(1024):
            ballast.write(b"x" * (1 << 20))
        [during] = interleave(ROUNDS // 4, ours, warm_up=False)
        left = unwritten_bytes()
        ballast.truncate(0)
    work = f"`run -- true`, 1 GiB unwritten ({left / (1 << 30):.1f} still so at the end)"
    print_ratio(work, during, "itself, quiet disk", before, 2)


def scale(bench: Bench) -> None:
    small = bench.tree(500)
    for number in range(1000):
        bench.cordon(small, "run", "-b", "deep", "--", "touch", f"new{number}").time()
    ways = {
        "500,000 files": bench.cordon(bench.tree(500_000), *RUN),
        "1,000 snapshots": bench.cordon(small, "run", "-b", "deep", "--", "true"),
    }
    os.sync()
    plain = bench.cordon(small, *RUN).time
    for name, way in ways.items():
        compare(f"`run -- true`, {name}", way.time, "itself, 500 files", plain, 1.5, ROUNDS)


def adopt_orphans() -> None:
    """So that any process that a jail leaves, even a dead one, becomes a child of this one."""
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise Failure("cannot become a subreaper")


def holdings(bench: Bench) -> dict[str, int]:
    """Descriptors and a jail's own mounts cannot outlast its processes."""
    return {
        "processes": len(Path("/proc/thread-self/children").read_text().split()),
        "mounts": len(Path("/proc/self/mountinfo").read_text().splitlines()),
        "KiB": int(bench.shell(bench.home, "chmod -R u+rX .; du -sk").output().split()[0]),
    }


def all_at_once(command: Command, count: int) -> None:
    """Each jail says that it has started, and ends only when all have."""
    (release_read, release), (started, started_write) = os.pipe(), os.pipe()
    waiting = command.plus("sh", "-c", "echo; exec cat >/dev/null")
    pids = [waiting.spawn(release_read, started_write) for _ in range(count)]
    os.close(release_read)
    os.close(started_write)
    os.set_blocking(started, False)
    running, deadline = 0, time.monotonic() + 120
    while running < count and time.monotonic() < deadline:
        time.sleep(0.02)
        with contextlib.suppress(BlockingIOError):
            running += len(os.read(started, count))
    os.close(release)
    failed = sum(os.waitpid(pid, 0)[1] != 0 for pid in pids)
    os.close(started)
    if failed or running < count:
        raise Failure(f"of {count} jails, {running} ran at once and {failed} failed")


def crowd(bench: Bench) -> None:
    run = bench.cordon(bench.tree(), "run", "--rm", "--")

    def together() -> float:
        begun = time.perf_counter()
        all_at_once(run, 200)
        return time.perf_counter() - begun

    def in_a_row() -> float:
        return sum(run.plus("true").time() for _ in range(10_000))

    adopt_orphans()
    run.plus("true").output()
    for name, way in {"200 jails at once": together, "10,000 in a row": in_a_row}.items():
        before, cost, after = holdings(bench), way(), holdings(bench)
        left = ", ".join(f"{after[kind] - before[kind]} {kind}" for kind in after)
        print_row(f"{name}, all successful", duration(cost), "left behind", left)
