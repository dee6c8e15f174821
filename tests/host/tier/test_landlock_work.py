"""Under the Landlock tier, work is done in a copy at another path, and comes out as anywhere."""

import json
import os
import socket
import sys

import pytest
from support import syscalls
from support.agent import CALC, DONE, FIX, TESTS, UNITTEST, sh
from support.model_server import ModelServer
from support.project import CORDON, need, tree, wait_for
from support.review import kinds, numbered

DOCKER = [sys.executable, syscalls.__file__, "docker", "--"]


def test_a_box_goes_from_one_tier_to_the_other_and_back(repo, namespaces):
    repo.write({"gone/a": "a", "swap/b": "b", "file": "f"})
    repo.commit("More")
    steps = [
        "rm -r gone; echo 1 >>README; ln -s README link; chmod +x src/main.c",
        "rm -r swap file; mkdir file gone; echo 2 >swap; echo 2 >gone/new",
        "mv src lib; git add -A; git commit -qm moved; echo 3 >file/c",
    ]
    listing = "find . -name .git -prune -o -printf '%p %y %m\\n' -type f -exec cksum {} + | sort"
    for step, tier in zip(steps, ("landlock", "namespaces", "landlock"), strict=True):
        made = repo.sh(f"{step}; {listing}", "--tier", tier)
        assert repo.sh(listing, "--tier", "namespaces") == repo.sh(listing) == made
    repo.cordon("apply")
    assert repo.host("sh", "-c", listing).stdout == made
    assert repo.git("log", "-1", "--format=%s") == "moved\n"


def test_a_later_start_copies_only_what_differs(repo):
    repo.write({"same": "1", "edited": "1", "removed": "1"})
    inodes = "stat -c '%i %z' same"
    repo.sh("true")
    before = repo.sh(inodes)
    repo.sh("echo leftover >other; echo 3 >README; touch ~/x $TMPDIR/x", "--rm")
    # The same size and time, which only its ctime gives away.
    times = (repo.root / "edited").stat()
    repo.write({"edited": "2", "new": "2"})
    os.utime(repo.root / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))
    (repo.root / "removed").unlink()
    shown = repo.sh(f"{inodes}; ls; ls -A $TMPDIR; ls ~; cat edited README")
    assert shown == before + "README\nedited\nnew\nsame\nsrc\nproject\n2hello\n"
    assert (repo.root / "same").stat().st_nlink == 1
    assert repo.json("status")["changes"] == []


def test_a_change_that_keeps_size_and_time_is_captured(repo):
    repo.sh("cp -p README $TMPDIR/old; echo HELLO >README; touch -r $TMPDIR/old README")
    assert "+HELLO" in repo.cordon("diff").stdout
    assert repo.sh("cat README", "-b", "other") == "hello\n"


def test_a_secret_that_one_jail_was_shown_is_gone_for_the_next(repo):
    repo.write({".env": "TOKEN=abc\n"})
    assert repo.sh("cat .env", "--show", ".env") == "TOKEN=abc\n"
    assert repo.sh("grep -rs TOKEN=abc $CORDON_ROOT || echo none") == "none\n"


def test_links_in_place_of_folders_lead_cordon_nowhere(repo):
    outside = repo.scratch / "outside"
    repo.write({"main.c": "private"}, outside)
    before = tree(outside)
    repo.sh(f"rm -r src; ln -s {outside} src; cd ..; mv project moved; ln -s {outside} project")
    assert "private" not in repo.cordon("diff").stdout
    repo.cordon("rollback", "base")
    assert repo.sh("ls; cat src/main.c") == "README\nsrc\n" + repo.read("src/main.c")
    assert tree(outside) == before


def test_closed_modes_do_not_stop_a_capture(repo):
    repo.sh("mkdir -p a/b; echo x >a/b/c; chmod 0 a/b/c a/b; chmod 555 a")
    assert repo.sh("stat -c %a a a/b a/b/c; cat a/b/c") == "555\n500\n400\nx\n"
    repo.cordon("rollback")
    assert repo.sh("ls") == "README\nsrc\n"


def test_gc_and_discard_remove_the_copies(repo):
    for command in ("gc", "discard"):
        repo.sh("echo 1 >new")
        assert list(repo.state.glob("workspaces/*/copies/*"))
        repo.cordon(command)
        assert not list(repo.state.glob("workspaces/*/copies/*"))


SERVERS = """
import asyncio, concurrent.futures, ctypes, multiprocessing, os, pty, socket, sys, tempfile

async def echo(start, connect):
    async def serve(reader, writer):
        writer.write(await reader.readline())
    async with await start(serve):
        reader, writer = await connect()
        writer.write(b"ok\\n")
        print((await reader.readline()).decode(), end="")

port, path = int(sys.argv[1]), tempfile.mktemp()
for host in ("127.0.0.1", "0.0.0.0"):
    asyncio.run(echo(lambda serve: asyncio.start_server(serve, host, port),
                     lambda: asyncio.open_connection("localhost", port)))
for name in (path, "\\0abstract"):
    asyncio.run(echo(lambda serve: asyncio.start_unix_server(serve, name),
                     lambda: asyncio.open_unix_connection(name)))
with socket.create_server(("", 80)) as low:
    print(low.getsockname(), socket.create_connection(("localhost", 80)).send(b"x"))
    try:
        socket.create_server(("127.0.0.1", 80))
    except OSError as error:
        print(error.errno)
    for _ in range(1200):
        socket.socket().close()
    print(socket.create_connection(("localhost", 80)).send(b"x"), socket.if_nameindex()[0][1])
with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("forkserver")) as pool:
    print(sum(pool.map(abs, [-1, -2])), flush=True)
master, slave = pty.openpty()
os.write(os.open(os.ttyname(slave), os.O_RDWR | os.O_NOCTTY), b"pty")
print(os.read(master, 3).decode())
print(bool(ctypes.CDLL(None).tmpfile()))
"""


@pytest.mark.parametrize("launcher", [[], DOCKER], ids=["plain", "docker"])
def test_servers_pools_and_ptys_work_on_a_port_that_the_host_uses(project, launcher):
    with socket.create_server(("127.0.0.1", 0)) as hosts:
        argv = [CORDON, "run", "--", "python3", "-c", SERVERS, str(hosts.getsockname()[1])]
        lines = project.host(*launcher, *argv).stdout.splitlines()
    assert lines == ["ok"] * 4 + ["('0.0.0.0', 80) 1", "98", "1 lo", "3", "pty", "True"]


def test_one_command_can_signal_anothers_processes(project):
    server = project.start("run", "--", "sh", "-c", "trap 'echo got' USR1; echo $$; read x; read x")
    pid = server.stdout.readline().strip()
    assert int(pid) in [process["pid"] for process in project.json("ps")["processes"]]
    assert os.getpid() not in [process["pid"] for process in project.json("ps")["processes"]]
    project.sh(f"kill -USR1 {pid}")
    assert server.communicate("\n\n")[0] == "got\n"


def test_a_path_that_has_moved_is_explained(repo):
    for script, hint in ((f"cat {repo.root}/README", "$CORDON_ROOT"), ("ls /tmp", "use $TMPDIR")):
        assert hint in repo.cordon("run", "--", "sh", "-c", script, status=None).stderr
    assert repo.cordon("run", "--", "cat", repo.root / "README").stdout == "hello\n"
    assert "hint" not in repo.cordon("run", "sh", "-c", "echo $TMPDIR; false", status=1).stderr


def test_where_namespaces_fail_the_error_gives_both_ways_out(repo, namespaces):
    unchosen = {"env": {"CORDON_TIER": None}}
    result = repo.host(*DOCKER, CORDON, "run", "--", "echo", "ran", status=125, **unchosen)
    assert not result.stdout
    report = repo.host(*DOCKER, CORDON, "doctor", status=1, **unchosen).stdout
    for text in (result.stderr, report):
        assert "--security-opt seccomp=unconfined" in text and "export CORDON_TIER=landlock" in text
    report = json.loads(repo.host(*DOCKER, CORDON, "doctor", "--json").stdout)
    assert (report["tier"], report["ok"]) == ("landlock", True)


def test_auto_takes_the_strongest_that_works_and_says_which(repo, namespaces):
    argv = [CORDON, "run", "--tier", "auto", "--", "sh", "-c", "echo ${CORDON_ROOT:+copy}"]
    for launcher, name, output in (([], "namespaces", "\n"), (DOCKER, "landlock", "copy\n")):
        result = repo.host(*launcher, *argv)
        assert (result.stdout, result.stderr) == (output, f"cordon: using the {name} tier\n")


def test_without_landlock_the_run_is_refused(repo):
    launcher = [*DOCKER[:2], "refuse", "landlock_create_ruleset", "--"]
    result = repo.host(*launcher, CORDON, "run", "--", "echo", "ran", status=125)
    assert "Landlock is not in this kernel" in result.stderr and not result.stdout


def test_only_the_user_chooses_the_tier(repo):
    assert "is not namespaces" in repo.cordon("run", "--tier", "vm", "true", status=125).stderr
    repo.write({".cordon.json": '{"tier": "landlock"}'})
    result = repo.cordon("run", "--policy", ".cordon.json", "true", status=125)
    assert "cannot set it" in result.stderr
    repo.write({".config/cordon/config.json": '{"tier": "landlock"}'}, repo.home)
    (repo.root / ".cordon.json").unlink()
    assert repo.sh("echo $CORDON_ROOT", env={"CORDON_TIER": None}).strip()


def test_the_ci_recipe_as_user_0_of_a_container_whose_root_is_an_overlay(repo, namespaces):
    """Such a root refuses whiteouts."""
    repo.write({"calc.py": CALC, "test_calc.py": TESTS})
    repo.commit("Add calc")
    recipe = f"""cordon doctor; cordon agent --verify '{UNITTEST}' --output ../out 'Fix it.'
        cordon export ../out/box.tar.gz; cordon apply --branch=cordon/1 -m Resolve"""
    container = """mkdir lower upper work root
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work none root
        ! mknod root/whiteout c 0 0
        export CORDON_STATE_DIR=$PWD/root/state; cd "$0"; exec "$@" """
    unshare = ["unshare", "--map-root-user", "--mount", "sh", "-ec", container, repo.root]
    with ModelServer([sh("rm -r src"), FIX, DONE]) as model:
        env = model.env | {"PATH": f"{CORDON.parent}:{repo.env['PATH']}"}
        repo.host(*unshare, *DOCKER, "sh", "-ec", recipe, cwd=repo.scratch, env=env)
    changes = repo.git("show", "--format=", "--name-status", "cordon/1")
    assert changes == "M\tcalc.py\nD\tsrc/main.c\n"
    assert "- Tier: `landlock`" in (repo.home / "out/report.md").read_text()


def verify(repo, check, **options):
    result = repo.cordon("verify", "--json", "--verify", check, **options)
    return json.loads(result.stdout.splitlines()[-1])


@pytest.mark.parametrize("place", ["project/.venv", "elsewhere"])
def test_an_editable_install_leads_to_the_patched_code(repo, place):
    repo.write({"src/answer.py": "value = 1\n", ".gitignore": ".venv\n__pycache__\n"})
    repo.commit("Add the answer")
    venv = repo.home / place
    repo.host("python3", "-m", "venv", "--without-pip", venv)
    (next(venv.glob("lib/*/site-packages")) / "answer.pth").write_text(f"{repo.root}/src\n")
    script = f"#!{venv}/bin/python\nimport answer\nraise SystemExit(answer.value != 22)\n"
    repo.write({"bin/check": script}, venv)
    (venv / "bin/check").chmod(0o755)
    repo.env |= {"VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:{repo.env['PATH']}"}
    repo.sh("! check; echo 'value = 22' >src/answer.py; check")
    result = verify(repo, "check")
    assert (result["outcome"], result["tier"]) == ("verified", "landlock")
    assert [change["path"] for change in repo.json("status")["changes"]] == ["src/answer.py"]


@pytest.mark.heavy
@pytest.mark.parametrize("built", ["on the host", "in the box"])
def test_an_old_build_folder_builds_the_patched_code(repo, built):
    need("cmake", "make", "cc")
    lists = "cmake_minimum_required(VERSION 3.10)\nproject(p C)\nadd_executable(p src/main.c)\n"
    repo.write({"CMakeLists.txt": lists, ".gitignore": "build\n"})
    repo.commit("Build with CMake")
    first = "cmake -S . -B build >/dev/null; make -s -C build; build/p"
    repo.host("sh", "-ec", first) if built == "on the host" else repo.sh(first)
    # While one jail holds the first copy, the next gets another path.
    holder = repo.start("run", "-b", "other", "--", "sh", "-c", "echo; read line")
    holder.stdout.readline()
    patch = "sed -i s/0/7/ src/main.c; make -s -C build >/dev/null; build/p || echo $?"
    assert repo.sh(patch) == "7\n"
    repo.cordon("apply", "--ignored")
    assert f"={repo.root}\n" in repo.read("build/CMakeCache.txt")
    assert "/copies/" not in repo.read("build/CMakeCache.txt")


def test_a_linked_worktree_commits_to_its_copy_of_the_repository(repo):
    other = repo.home / "other"
    repo.git("worktree", "add", "-q", other)
    repo.sh("echo 2 >README; git commit -qam second", cwd=other)
    assert repo.git("log", "--format=%s", "other") == "Start\n"
    repo.cordon("apply", cwd=other)
    assert repo.git("log", "--format=%s", "other") == "second\nStart\n"
    assert repo.git("status", "--short", cwd=other) == ""


def test_a_program_finds_its_library_under_either_tier_and_on_the_host(repo, namespaces):
    need("cc")
    repo.write({"f.c": "int f(void) { return 7; }", "m.c": "int f(); int main() { return f(); }"})
    repo.sh('cc -shared -o libf.so f.c; cc -o m m.c -L. -lf -Wl,-rpath,"$PWD"')
    holder = repo.start("run", "-b", "other", "--", "sh", "-c", "echo; read line")
    holder.stdout.readline()
    for tier in ("namespaces", "landlock"):
        repo.cordon("run", "--tier", tier, "./m", status=7)
    repo.cordon("apply")
    repo.host("./m", status=7)
    assert b"/copies/" not in (repo.root / "m").read_bytes()


def test_saves_reach_a_copy_that_was_written_to_at_once_and_name_that_copy(repo):
    repo.write({"f": numbered()})
    repo.cordon("run", "--detach", "sh", "-c", "echo box >>f; exec sleep 600")
    try:
        wait_for(lambda: "box" in repo.sh("cat f"))
        repo.write({"f": numbered(line2="host"), "env/lib/p.pth": f"{repo.root}/src\n"})
        (repo.root / "link").symlink_to(repo.root / "README")
        shown = repo.sh("cat f link; ls $(cat env/lib/p.pth)")
        assert shown == numbered(line2="host") + "box\nhello\nmain.c\n"
        repo.write({"env/lib/p.pth": f"{repo.root}/README\n"})
        assert repo.sh("cat $(cat env/lib/p.pth)") == "hello\n"
        assert kinds(repo) == {"f": "modified"}
    finally:
        repo.cordon("stop")
