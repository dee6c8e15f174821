"""`cordon run` and `cordon shell` without a terminal: statuses, streams, signals and endings."""

import fcntl
import os
import random
import shutil
import signal
import subprocess

import pytest
from support import processes
from support.project import CORDON, PATIENCE, SOURCE, need, tree, wait_for

READY = "echo ready; "


def start_script(project, script, *flags, **options):
    running = project.start("run", *flags, "--", "sh", "-c", script, **options)
    assert running.stdout.readline() == "ready\n", running.stderr.read()
    return running


def test_wiping_everything_leaves_the_host_alone_and_can_be_undone(repo):
    repo.write({"notes": "mine\n"}, root=repo.home)
    listing = "find . -type f | sort | xargs sha256sum; git log --oneline"
    inside, host = repo.sh(listing), tree(repo.home, skip={".local"})
    repo.cordon("run", "--", "sh", "-c", "rm -rf ./* .git ~", status=None)
    assert repo.sh("ls -A") == ""
    assert tree(repo.home, skip={".local"}) == host
    repo.cordon("rollback", "base")
    assert repo.sh(listing) == inside


@pytest.mark.parametrize(
    ("argv", "status", "message"),
    [
        (["sh", "-c", "exit 42"], 42, ""),
        (["sh", "-c", "kill -TERM $$"], 143, ""),
        (["no-such-program"], 127, "no-such-program: command not found"),
        (["./missing"], 127, "no such file"),
        (["./orphan"], 127, "its interpreter is not in the jail"),
        (["./plain"], 126, "Permission denied"),
        (["/usr"], 126, "Is a directory"),
        (["./bare"], 7, ""),
        ([""], 127, "not found"),
    ],
)
def test_exit_status(project, argv, status, message):
    project.write({"plain": "true\n", "orphan": "#!/no/where\n", "bare": "exit 7\n"})
    for name in ("orphan", "bare"):
        (project.root / name).chmod(0o755)
    result = project.cordon("run", "-q", "--", *argv, status=status)
    assert message in result.stderr if message else result.stderr == ""


@pytest.mark.parametrize(
    "args",
    [
        ["run"],
        ["run", "--bogus", "true"],
        ["run", "--snapshot-every", "soon", "true"],
        ["run", "--snapshot-every", "1s", "--rm", "true"],
        ["shell", "extra"],
    ],
)
def test_wrong_usage_is_cordons_own_failure(folder, args):
    assert folder.cordon(*args, status=125).stderr.startswith("cordon: ")
    assert not folder.state.exists()


def test_a_command_keeps_its_arguments_folder_user_and_umask(repo):
    words = ["", "two words", "--rm", "\udcff\n", "x" * 100_000]
    script = 'printf "%s|" "$@"; pwd; id -u; id -g; umask'
    result = repo.cordon("run", "sh", "-c", script, "sh", *words, cwd=repo.root / "src", umask=0o27)
    assert (
        result.stdout == f"{'|'.join(words)}|{repo.root}/src\n{os.getuid()}\n{os.getgid()}\n0027\n"
    )


def test_a_folder_that_the_box_deleted_is_named(repo):
    repo.sh("rm -r src")
    result = repo.cordon("run", "true", cwd=repo.root / "src", status=125)
    assert f"cannot enter {repo.root}/src" in result.stderr


def test_streams_are_separate_and_binary_clean(project):
    data = random.Random(1).randbytes(1_500_000)
    result = project.cordon("run", "sh", "-c", "tee /dev/stderr | tr a b", input=data, text=False)
    assert (result.stdout, result.stderr) == (data.replace(b"a", b"b"), data)


def test_streams_that_share_a_file_keep_their_order(project):
    script = "for i in $(seq 200); do echo $i; echo e$i >&2; done"
    with open(project.scratch / "log", "w") as log:
        project.cordon("run", "sh", "-c", script, stdout=log, stderr=log)
    assert (project.scratch / "log").read_text() == "".join(f"{i}\ne{i}\n" for i in range(1, 201))


@pytest.mark.parametrize("source", ["cat ../lines | {0}", "{0} < ../lines"])
def test_input_that_the_command_does_not_read_is_left(project, source):
    project.write({"lines": "one\ntwo\nthree\n"}, root=project.home)
    steps = '{ "$0" run true; "$0" run sh -c \'read x; echo "got $x"\'; cat; }'
    assert project.host("sh", "-c", source.format(steps), CORDON).stdout == "got one\ntwo\nthree\n"


def test_a_reader_that_leaves_gives_sigpipe(project):
    script = '{ "$0" run yes; echo $? >&2; } | head -n 1'
    result = project.host("sh", "-c", script, CORDON)
    assert (result.stdout, result.stderr) == ("y\n", "141\n")


def test_output_that_cannot_be_written_is_a_failure(project):
    with open("/dev/full", "w") as full:
        result = project.cordon("run", "echo", "lost", stdout=full, status=125)
    assert "No space left on device" in result.stderr


def test_closed_streams_are_harmless(project):
    project.host("sh", "-c", "\"$0\" run sh -c 'cat; echo x; touch made' <&- >&- 2>&-", CORDON)
    assert project.sh("ls") == "made\n"


def test_a_reader_that_stalls_does_not_hold_off_the_timeout(project):
    running = project.start("run", "--timeout", "200ms", "yes")
    assert running.wait(PATIENCE) == 124


def test_a_reader_that_stalls_does_not_hold_off_a_signal(project):
    running = start_script(project, f"{READY} timeout 0.1 yes; echo full >&2; exec sleep 900")
    assert running.stderr.readline() == "full\n"
    running.terminate()
    assert running.wait(PATIENCE) == 143


def test_a_timeout_ends_every_descendant_and_keeps_the_work(project):
    seconds = processes.unique_seconds()
    script = f"touch made; trap '' TERM; (setsid sleep {seconds} &); {READY} sleep {seconds}"
    running = start_script(project, script, "--timeout", "1s")
    assert running.wait(PATIENCE) == 124
    assert running.stderr.read() == "cordon: timed out after 1s\n"
    assert not processes.sleepers(seconds)
    assert project.sh("ls") == "made\n"


def test_children_left_behind_neither_hold_up_nor_outlive_the_run(project):
    seconds = processes.unique_seconds()
    assert (
        project.sh(f"sleep {seconds} & yes >&2 & echo done", stderr=subprocess.DEVNULL) == "done\n"
    )
    assert not processes.sleepers(seconds)


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1"])
def test_signals_reach_the_command(project, name):
    def untouched():
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_DFL)

    script = f"trap 'echo caught; exit 9' {name}; sleep 900 & {READY} wait"
    running = start_script(project, script, preexec_fn=untouched)
    running.send_signal(signal.Signals[f"SIG{name}"])
    assert (running.stdout.read(), running.wait(PATIENCE)) == ("caught\n", 9)


def test_a_signal_that_cordon_ignores_is_not_passed_on(project):
    def nohup():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)

    running = start_script(project, READY + "exec sleep 900", preexec_fn=nohup)
    running.send_signal(signal.SIGHUP)
    running.terminate()
    assert running.wait(PATIENCE) == 143


def test_a_command_that_stops_itself_does_not_stop_cordon(project):
    project.cordon("run", "--timeout", "300ms", "sh", "-c", "kill -STOP $$", status=124)


def box_is_locked(project):
    with open(next(project.state.glob("**/boxes/default/lock"))) as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def test_sigkill_leaves_nothing_and_the_box_is_busy_until_then(project):
    seconds = processes.unique_seconds()
    script = f"touch made; setsid sleep {seconds} & {READY} sleep {seconds}"
    running = start_script(project, script)
    wait_for(lambda: len(processes.sleepers(seconds)) == 2)
    init = processes.init_of(running.pid)
    os.kill(init, signal.SIGSTOP)
    try:
        running.kill()
        running.wait()
        assert box_is_locked(project)
    finally:
        os.kill(init, signal.SIGCONT)
    wait_for(lambda: not box_is_locked(project), "the lock to go")
    assert not processes.sleepers(seconds)
    wait_for(lambda: processes.state(init) in "XZ", "init to end")
    assert str(project.scratch) not in project.host("cat", "/proc/self/mountinfo").stdout
    assert project.sh("ls") == "made\n"


def test_a_killed_init_is_reported_and_the_work_kept(project):
    running = start_script(project, f"touch made; {READY} sleep 900")
    os.kill(processes.init_of(running.pid), signal.SIGKILL)
    assert running.wait(PATIENCE) == 125
    assert "the jail ended unexpectedly" in running.stderr.read()
    assert project.sh("ls") == "made\n"


def test_rm_sees_a_busy_box_and_leaves_nothing_in_it(project):
    running = start_script(project, f"echo live > file; {READY} read x")
    assert "--rm" in project.cordon("run", "--stats", "true", status=125).stderr
    assert project.sh("cat file; echo gone > file; touch other", "--rm") == "live\n"
    running.communicate("\n")
    assert project.sh("ls; cat file") == "file\nlive\n"


def test_snapshot_every_gives_restore_points_and_one_step_to_undo(project):
    script = f"echo early > file; {READY} read x; echo late > file"
    running = start_script(project, script, "--snapshot-every", "20ms")
    wait_for(lambda: "command" in project.cordon("log").stdout, "a snapshot")
    running.communicate("\n")
    assert project.sh("cat file") == "late\n"
    project.cordon("rollback")
    assert project.sh("ls") == ""
    project.cordon("rollback", "1")
    assert project.sh("ls") == "file\n"


def test_stats_go_to_standard_error(project):
    result = project.cordon("run", "--stats", "echo", "out")
    assert result.stdout == "out\n"
    assert all(word in result.stderr.lower() for word in ("time", "cpu", "memory"))


@pytest.mark.parametrize(
    ("shell", "name"), [("/bin/dash", "dash"), ("/gone/dash", "dash"), ("/gone/odd", "bash")]
)
def test_shell_is_the_users_or_the_nearest_in_the_jail(project, shell, name):
    need("dash", "bash")
    script = "cat /proc/$$/comm; exit 5"
    assert (
        project.cordon("shell", input=script, env={"SHELL": shell}, status=5).stdout == f"{name}\n"
    )


@pytest.mark.heavy
def test_cordon_builds_itself_in_its_jail(project):
    need("autoreconf", "make", "cc", "pkg-config")
    made = shutil.ignore_patterns(
        ".git", "build", "*.o", "*.a", ".deps", "config.status", "autom4te*"
    )
    shutil.copytree(SOURCE, project.root, symlinks=True, ignore=made, dirs_exist_ok=True)
    before = tree(project.root)
    script = """
        autoreconf -i; mkdir inside; cd inside
        ../configure -q --disable-dependency-tracking CFLAGS=-O0
        make -s -j"$(nproc)" cordon cordon-init cordon-watch; ./cordon --version
    """
    assert project.sh(script, timeout=5 * PATIENCE).splitlines()[-1].startswith("cordon ")
    assert tree(project.root) == before


@pytest.mark.parametrize("on_terminal", [False, True])
def test_a_signal_ends_a_start_whose_mounts_hang(project, on_terminal):
    need("strace")
    log = project.scratch / "log"
    hold = ["strace", "-f", "-o", log, "-e", "trace=pivot_root"]
    hold += ["-e", "inject=pivot_root:signal=STOP"]
    env = project.env | {"ASAN_OPTIONS": "detect_leaks=0"}
    argv = [*hold, "sh", "-c", 'echo $$; exec "$@"', "sh", CORDON, "run", "touch", "ran"]
    screen, terminal = os.openpty()
    stdin = terminal if on_terminal else subprocess.DEVNULL
    streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    tracer = subprocess.Popen(argv, cwd=project.root, env=env, **streams)
    project.started.append(tracer)
    cordon = int(tracer.stdout.readline())
    wait_for(lambda: "stopped by SIGSTOP" in log.read_text())
    os.kill(cordon, signal.SIGTERM)
    assert tracer.wait(PATIENCE) in (128 + signal.SIGTERM, -signal.SIGTERM)
    assert project.sh("ls") == ""
    os.close(screen)
    os.close(terminal)


def test_children_are_waited_for_although_sigchld_came_ignored(repo):
    def ignore():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)

    repo.cordon("run", "sh", "-c", "touch new; exit 7", status=7, preexec_fn=ignore)
    repo.cordon("apply", "--branch=work", preexec_fn=ignore)


def test_the_network_works_after_recovering_a_closed_folder(project):
    running = start_script(project, f"mkdir -p a/b; chmod 0 a; {READY} sleep 900")
    running.kill()
    running.wait()
    assert project.sh("ls", "--allow", "example.invalid") == "a\n"
