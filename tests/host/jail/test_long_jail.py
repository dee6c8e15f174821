"""One jail that serves many commands, as the agent's does."""

import json
import os
import subprocess
from pathlib import Path

from support import processes
from support.project import BUILD

DRIVER = BUILD / "jail-driver"
NAMES = "cat /proc/[0-9]*/comm | grep -v '^sh$\\|^cat$\\|^grep$\\|^sort$' | sort"


def drive(project, *steps):
    words = [word for step in steps for word in ([step] if isinstance(step, str) else step)]
    return [json.loads(line) for line in project.host(DRIVER, *words).stdout.splitlines()]


def start_driver(project, *words):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([DRIVER, *words], cwd=project.root, env=project.env, **pipes)


def test_captured_streams(project):
    fed, ignored, empty = drive(
        project,
        ("feed", "1000000", "wc -c; echo e >&2; exit 3"),
        ("feed", "1000000", "true"),
        ("run", "cat; tty; echo > /dev/tty"),
    )
    assert fed == {"end": "exited", "status": 3, "output": "1000000\n", "errors": "e\n"}
    assert ignored["status"] == 0
    assert empty["output"] == "not a tty\n" and "/dev/tty" in empty["errors"]


def test_a_kill_takes_every_descendant_and_no_other_commands_process(project):
    escapes = "(setsid tail -f /dev/null &); (env -i setsid sh -c '(tail -f /dev/null &)' &)"
    _, timed, cancelled, names, count, ended, after = drive(
        project,
        ("run", "sleep 900 &"),
        ("timeout", "200", f"{escapes}; tail -f /dev/null"),
        ("cancel", f"{escapes}; echo now; tail -f /dev/null"),
        ("run", f"while grep -qs tail /proc/[0-9]*/comm; do :; done; {NAMES}"),
        "count",
        "end",
        "count",
    )
    assert (timed["end"], timed["status"], cancelled["end"]) == ("timed out", 124, "cancelled")
    assert names["output"] == "cordon-init\nsleep\n"
    assert [step["number"] for step in (count, ended, after)] == [1, 1, 0]


def test_a_process_that_keeps_changing_its_number_is_killed_too(project):
    project.write({"hop": '[ "$1" -lt 20000 ] && { echo $1 > /tmp/hops; sh hop $(($1 + 1)) & }'})
    *_, settled = drive(
        project,
        ("run", "sleep 900 &"),
        ("cancel", "sh hop 0; until [ -s /tmp/hops ]; do :; done; echo now; exec sleep 900"),
        ("run", "sleep 0.05; rm /tmp/hops; sleep 0.1; ls /tmp"),
    )
    assert settled["output"] == ""


def test_a_process_left_running_can_go_on_printing(project):
    server = "(until [ -e /tmp/go ]; do sleep 0.01; done; seq 100000 && touch /tmp/done) &"
    _, waited = drive(
        project,
        ("run", server),
        ("timeout", "60000", "touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.01; done"),
    )
    assert waited["end"] == "exited"


def test_restacking_keeps_tmp_and_the_network_and_shows_no_more_of_the_host(project):
    view = "readlink /proc/self/ns/net; ls /; cut -d' ' -f5,6 /proc/self/mountinfo | sort"
    before, *_, after, kept = drive(
        project,
        ("run", f"echo t | tee /tmp/t /dev/shm/t > one; {view}"),
        "snapshot",
        ("run", "touch two; sleep 900 &"),
        ("rollback", "1"),
        ("run", view),
        ("run", "ls; cat /tmp/t /dev/shm/t"),
    )
    assert after["output"] == before["output"]
    assert kept["output"] == "one\nt\nt\n"


def test_a_link_put_in_the_way_in_a_kept_folder_is_not_followed(project):
    """The scratch home lies in /var/tmp or /tmp, where a command can rename its parents."""
    top = "/".join(str(project.home).split("/")[:4])
    moved, _, after = drive(
        project,
        ("run", f"touch made; cd /; mv {top} {top}-aside && ln -s /etc {top}"),
        "snapshot",
        ("run", f"ls; test ! -h {top}"),
    )
    assert moved["status"] == 0 or not top.startswith(("/tmp/", "/var/tmp/"))
    assert (after["output"], after["status"]) == ("made\n", 0)


def test_restacking_shows_what_the_host_has_changed(project):
    project.write({"file": "old\n"})
    steps = ["run", "cat file; touch made", "wait", "snapshot", "run", "cat file"]
    with start_driver(project, *steps) as driver:
        assert json.loads(driver.stdout.readline())["output"] == "old\n"
        project.write({"next": "new\n"})
        (project.root / "next").replace(project.root / "file")
        assert json.loads(driver.communicate("\n")[0].splitlines()[-1])["output"] == "new\n"


def test_commands_and_restacks_leave_no_descriptors(project):
    round_ = ["run", "mkdir -p d; mv d d$$; true &", "end", "snapshot", "run", "true", "count"]
    with start_driver(project, *round_, "wait", *round_ * 25, "wait") as driver:
        counts = []
        for lines in (5, 126):
            assert not any('"error"' in driver.stdout.readline() for _ in range(lines))
            counts.append(len(os.listdir(f"/proc/{driver.pid}/fd")))
            # Init's own list is closed to everyone, but the size of its table is not.
            status = Path(f"/proc/{processes.init_of(driver.pid)}/status").read_text()
            assert "FDSize:\t64\n" in status
            print(file=driver.stdin, flush=True)
    # A few are closed only at the next wait for init. One lost in each round would make 25.
    assert counts[1] < counts[0] + 12
