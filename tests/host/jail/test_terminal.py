"""`cordon run` and `cordon shell` on a real pty."""

import os
import signal
import subprocess
import sys

import pytest
from support import processes
from support.project import CORDON, need, wait_for
from support.terminal import Terminal

RAW = "stty raw -echo; echo ready; "


@pytest.fixture
def terminal(project):
    opened = []

    def start(*argv, **options):
        opened.append(Terminal(project, *argv, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


@pytest.fixture
def script(terminal):
    return lambda text, *flags, **options: terminal(
        CORDON, "run", *flags, "sh", "-c", text, **options
    )


@pytest.fixture
def login(terminal):
    """The user's shell, with job control. Unlike bash, dash never mends the terminal."""
    need("dash")
    shell = terminal("dash", "-i", env={"PS1": "host> "})
    shell.expect("host> ")
    return shell


def test_the_pty_is_private_and_has_the_terminals_size_and_modes(script):
    term = script("tty; ls /dev/pts; stty size; stty -g; echo own > /dev/tty")
    assert term.wait() == 0
    modes = subprocess.run(["stty", "-g"], stdin=term.slave, capture_output=True, check=True).stdout
    assert term.screen == b"/dev/pts/0\r\n0  ptmx\r\n24 80\r\n" + modes.strip() + b"\r\nown\r\n"


@pytest.mark.parametrize("modes", ["", RAW], ids=["lines", "raw"])
def test_resizing(script, modes):
    term = script(f"trap 'stty size; exit 0' WINCH; {modes} echo go; sleep 900 & wait")
    term.expect("go")
    term.resize(50, 132)
    term.expect("50 132")
    assert term.wait() == 0


def test_lines_are_echoed_once_and_ctrl_d_ends_the_input(script):
    term = script("echo go; tr a-z A-Z")
    term.expect("go\r\n")
    term.type("one\n")
    assert term.expect("ONE\r\n") == "one\r\n"
    assert not term.is_raw()
    term.type("two\x04\x04")
    assert term.wait() == 0
    assert term.screen.endswith(b"ONE\r\ntwoTWO")


def test_a_password_is_not_echoed(script):
    term = script('stty -echo; printf "word: "; read x; echo "${#x} letters"')
    term.expect("word: ")
    term.type("hunter\r")
    term.expect("6 letters")
    assert b"hunter" not in term.screen


@pytest.mark.parametrize("controlling", [True, False])
@pytest.mark.parametrize("modes", ["", "stty -echo; "], ids=["lines", "raw"])
def test_ctrl_c(script, modes, controlling):
    term = script(f"{modes} echo go; exec sleep 900", controlling=controlling)
    term.expect("go")
    term.type("\x03")
    assert term.wait() == 130
    assert term.modes() == term.initial


@pytest.mark.parametrize("modes", ["", "stty -echo; "], ids=["lines", "raw"])
@pytest.mark.parametrize("wrapper", ["{}", 'sh -c "{}; true"'], ids=["alone", "in a script"])
def test_ctrl_z_and_fg(login, project, modes, wrapper):
    seconds = processes.unique_seconds()
    project.write({"job": f"setsid sleep {seconds} & {modes} echo go; read x; echo got $x"})
    login.type(wrapper.format("$CORDON run sh job") + "\n")
    login.expect("go\r\n")
    (sleeper,) = wait_for(lambda: processes.sleepers(seconds))
    cordon = int(
        processes.stat_fields(processes.stat_fields(processes.stat_fields(sleeper)[1])[1])[1]
    )
    login.type("\x1a")
    login.expect("host> ")
    wait_for(lambda: processes.state(sleeper) == processes.state(cordon) == "T", "all to stop")
    assert login.modes() == login.initial
    login.type("fg\n")
    wait_for(lambda: processes.state(sleeper) != "T", "the jail to go on")
    assert login.is_raw() == bool(modes)
    login.type("back\n")
    login.expect("got back")
    login.expect("host> ")
    assert login.modes() == login.initial


def test_in_the_background_it_leaves_the_terminal_to_the_shell(login, project):
    project.write({"job": RAW + "echo got $(head -c 1)"})
    login.type("$CORDON run sh job &\n")
    login.expect("ready")
    login.type("echo $((6 * 7))\n")
    login.expect("42\r\n")
    assert login.modes() == login.initial
    login.type("fg\n")
    wait_for(login.is_raw)
    login.type("k")
    login.expect("got k")


def test_the_shell_has_job_control(terminal):
    need("dash")
    term = terminal(CORDON, "shell", "--env", "PS1=jail> ", env={"SHELL": "dash"})
    term.expect("jail> ")
    term.type("sh -c 'echo $((1 + 1))go; read x; echo got $x; exec sleep 900'\r")
    term.expect("2go")
    term.type("\x1a")
    assert "Stopped" in term.expect("jail> ")
    term.type("fg\rback\r")
    term.expect("got back")
    term.type("\x03")
    term.expect("jail> ")
    term.type("exit 4\r")
    assert term.wait() == 4
    assert term.modes() == term.initial


def test_vim_edits_suspends_and_comes_back(login, project):
    need("vim")
    project.write({"file": "first line\n"})
    login.type("$CORDON run vim -u NONE -N -n file\n")
    login.expect("first line")
    login.type("\x1a")
    login.expect("host> ")
    assert login.modes() == login.initial
    login.type("fg\n")
    login.expect("first line")
    login.type("Aand more\x1b:wq\r")
    login.expect("host> ")
    assert project.sh("cat file") == "first lineand more\n"
    assert project.read("file") == "first line\n"


@pytest.mark.parametrize(
    "line",
    ["seq 500 | $CORDON run less", "$CORDON run sh -c 'seq 500; sleep 1' | less"],
    ids=["inside", "outside"],
)
def test_a_pager_gets_the_keys(login, line):
    need("less")
    login.type(line + "\n")
    login.expect("23\r\n")
    login.type(" ")
    login.expect("46\r\n")
    login.type("q")
    login.expect("host> ")
    assert login.modes() == login.initial


def test_a_prompt_on_dev_tty_works_while_input_is_a_pipe(login):
    login.type("echo 'echo $((2 + 2))go; read x < /dev/tty; echo got $x' | $CORDON run sh\n")
    login.expect("4go")
    login.type("yes\n")
    login.expect("got yes")


def test_redirected_streams_stay_off_the_pty(script):
    term = script(
        r"printf 'a\nb\r\n\0'; test -t 0 -a -t 2 -a ! -t 1 && echo e >&2", stdout=subprocess.PIPE
    )
    assert term.wait() == 0
    assert (term.process.stdout.read(), term.screen) == (b"a\nb\r\n\0", b"e\r\n")


def test_no_output_is_lost_at_the_end(script):
    term = script("seq 30000")
    assert term.wait() == 0
    assert term.screen.split() == [b"%d" % number for number in range(1, 30001)]


@pytest.mark.parametrize(
    "ending", ["exit", "timeout", "SIGTERM", "SIGHUP", "SIGKILL", "init killed"]
)
def test_the_terminal_is_restored(script, ending):
    flags = ["--timeout", "1s"] if ending == "timeout" else []
    term = script(rf"printf '\033[?1049h\033[?25l'; {RAW} exec head -c 1", *flags)
    term.expect("ready")
    assert term.is_raw()
    if ending == "exit":
        term.type("x")
    elif ending == "init killed":
        os.kill(processes.init_of(term.process.pid), signal.SIGKILL)
    elif ending != "timeout":
        term.process.send_signal(signal.Signals[ending])
    term.wait()
    wait_for(lambda: term.modes() == term.initial, "the modes to be restored")
    assert (b"\033[?1049l\033[?25h" in term.screen) == (ending not in ("exit", "SIGKILL"))


def test_nothing_can_type_into_the_terminal(terminal):
    source = """
import fcntl, os, termios
for fd in 0, 1, 2, os.open("/dev/tty", os.O_RDWR):
    assert os.fstat(fd).st_dev != int(os.environ["HOST_DEVICE"])
    try:
        for key in b"typed\\n":
            fcntl.ioctl(fd, termios.TIOCSTI, bytes([key]))
    except OSError:
        print("refused")
"""
    device = f"HOST_DEVICE={os.stat('/dev/pts').st_dev}"
    term = terminal(CORDON, "run", "--env", device, sys.executable, "-Sc", source)
    assert term.wait() == 0
    assert term.screen == b"refused\r\n" * 4
    outside = terminal(sys.executable, "-Sc", source, env={"HOST_DEVICE": "-1"})
    assert outside.wait() == 0
    try:
        with open("/proc/sys/dev/tty/legacy_tiocsti") as setting:
            kernel_allows = setting.read() == "1\n"
    except FileNotFoundError:
        kernel_allows = True
    assert (b"typed" in outside.screen) == kernel_allows


def test_no_sequence_reaches_the_clipboard(project, script):
    project.write({"out": b"\033[1ma\033]52;c;aGk=\007b\xc2\x9d52;c;?\xc2\x9cc\033]0;title\007"})
    other, second = os.openpty()
    term = script("cat out; cat out >&2", stderr=second)
    assert term.wait() == 0
    assert term.screen == os.read(other, 100) == b"\033[1mabc\033]0;title\007"
    assert (
        project.cordon("run", "cat", "out", text=False).stdout
        == (project.root / "out").read_bytes()
    )
    os.close(other)
    os.close(second)
