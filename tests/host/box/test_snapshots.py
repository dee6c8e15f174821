"""Snapshots, rollback and forks, on idle boxes and busy ones."""

import json
import signal

import pytest
from support.project import CORDON, PATIENCE, wait_for

LISTING = """
find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort
find . -path ./.git -prune -o -type f -print | sort | xargs cat"""


def snapshots(project, *flags):
    return project.json("log", *flags)["snapshots"]


def changes(project, *flags):
    return {c["path"]: c["kind"] for c in project.json("status", *flags)["changes"]}


def busy(project, script):
    """Starts a command that runs the script and then answers each line with its output."""
    loop = f'{script}; echo ready; while read -r line; do eval "$line"; echo ready; done'
    process = project.start("run", "--", "sh", "-c", loop)
    assert process.stdout.readline() == "ready\n"

    def send(line):
        process.stdin.write(line + "\n")
        process.stdin.flush()
        assert process.stdout.readline() == "ready\n"

    return process, send


def finish(process):
    process.stdin.close()
    assert process.wait() == 0


def test_only_commands_that_change_something_make_snapshots(repo):
    repo.sh("cat README; : >>README; touch src/scratch; rm src/scratch; git status --short")
    repo.sh("true")
    before = len(snapshots(repo))
    repo.sh(": >>README; touch src/scratch; rm src/scratch")
    assert len(snapshots(repo)) == before
    repo.sh("echo more >>README; echo new >new; rm src/main.c")
    last = snapshots(repo)[-1]
    assert (last["added"], last["modified"], last["deleted"]) == (1, 1, 1)
    assert last["paths"] == ["README", "new", "src/main.c"]
    assert "[+1 ~1 -1: README, new, src/main.c]" in repo.cordon("log").stdout


def test_rollback_is_exact_and_can_be_undone(repo):
    steps = [
        "mkdir -p a/b; echo 1 >a/b/f; ln -s a/b link; chmod 700 a; echo x >~/note",
        "rm -r src a/b; mkdir src; echo 2 >src/other; chmod 555 .",
        "chmod 755 .; mv a z; rm link; mkdir link; mkfifo pipe; echo y >~/note",
    ]
    look = f"{LISTING}; cat ~/note 2>/dev/null || true"
    seen = [repo.sh(look)]
    for step in steps:
        repo.sh(step)
        seen.append(repo.sh(look))
    assert len(set(seen)) == len(seen)
    for expected in reversed(seen[:-1]):
        repo.cordon("rollback")
        assert repo.sh(look) == expected
    assert "nothing to undo" in repo.cordon("rollback", status=1).stderr
    assert repo.json("rollback", "3") == {"from": 0, "to": 3}
    assert repo.sh(look) == seen[-1]


def test_names_and_the_tree(project):
    project.sh("echo 1 >f")
    assert project.cordon("snapshot", "first").stdout == "1\n"
    project.sh("echo 2 >f")
    assert "already names snapshot 1" in project.cordon("snapshot", "first", status=1).stderr
    project.cordon("rollback", "first")
    project.sh("echo 3 >f")
    tree = [(s["id"], s["parent"], s["names"]) for s in snapshots(project)]
    assert tree == [(1, 0, ["first"]), (2, 1, []), (3, 1, [])]
    starts = [
        line.split("  just")[0][:12].rstrip() for line in project.cordon("log").stdout.splitlines()
    ]
    assert starts[0] == "  base" and starts[2].startswith("  +- 2") and starts[3].startswith("* 3")


@pytest.mark.parametrize("name", ["base", "12", "a/b", "..", "", "a b", 'x","head":1'])
def test_bad_snapshot_names_are_refused(project, name):
    project.sh("echo 1 >f")
    assert "name" in project.cordon("snapshot", "--", name, status=2).stderr
    assert snapshots(project)[0]["names"] == []


def test_unknown_snapshots_and_boxes_are_named(project):
    assert "has no box 'default'" in project.cordon("rollback", status=1).stderr
    project.sh("echo 1 >f")
    for name in ("7", "nope", "99999999999999999999"):
        assert f"no snapshot '{name}'" in project.cordon("rollback", name, status=1).stderr
    assert "name of a box" in project.cordon("log", "-b", "../x", status=2).stderr
    assert project.sh("cat f") == "1\n"


def test_a_fork_shares_layers_and_goes_its_own_way(project):
    project.sh("head -c 3000000 /dev/urandom >big; echo 1 >f")
    project.cordon("fork", "other")
    assert "already a box" in project.cordon("fork", "other", status=1).stderr
    project.sh("echo 2 >f", "-b", "other")
    assert project.sh("cat f") == "1\n"
    assert project.sh("cat f", env={"CORDON_BOX": "other"}) == "2\n"
    for box in project.json("list")["boxes"]:
        assert box["bytes"] > 3000000 and box["own_bytes"] < 500000


def test_deep_histories_keep_every_state(project):
    project.write({"keep/host": "host\n", "gone/a": "a\n", "gone/b": "b\n", "edited": "0\n"})
    project.sh(
        "rm gone/a; mkdir made; echo x >made/x; ln made/x made/y; mkdir locked; chmod 0 locked"
    )
    project.sh("rm made/x; rm -r keep; mkdir keep; touch -d @1000000 made/y")
    for step in range(3, 80):
        project.sh(f"echo {step} >edited; echo {step} >n{step}; rm -f n{step - 2}")
    look = "cat edited; ls -d n*; ls gone keep made; stat -c %Y made/y; stat -c %a locked"
    expected = "{0}\nn{1}\nn{0}\ngone:\nb\n\nkeep:\n\nmade:\ny\n1000000\n0\n"
    assert project.sh(look) == expected.format(79, 78)
    (journal,) = project.state.glob("workspaces/*/boxes/default/journal")
    assert len(json.loads(journal.read_text().splitlines()[-1])["stacks"]["w"]) <= 32
    assert "-0\n+79\n" in project.cordon("diff", "edited").stdout
    assert changes(project)["keep/host"] == changes(project)["gone/a"] == "deleted"
    project.cordon("rollback", "40")
    assert project.sh(look) == expected.format(40, 39)


@pytest.mark.heavy
def test_more_snapshots_than_an_overlay_has_layers(project):
    loop = 'for i in $(seq 600); do "$0" run -- sh -c "echo $i >count; : >f$i"; done'

    project.host("sh", "-ec", loop, CORDON, timeout=PATIENCE * 3)
    assert len(snapshots(project)) == 600
    for number in (600, 1, 377):
        project.cordon("rollback", str(number))
        assert project.sh("cat count; ls | wc -l") == f"{number}\n{number + 1}\n"


def test_a_busy_box_can_be_read_copied_and_forked(project):
    project.write({"f": "host\n"})
    process, send = busy(project, "echo 1 >f; mkdir d; echo new >d/new")
    assert changes(project) == {"f": "modified", "d/new": "added"}
    assert project.json("list")["boxes"][0]["state"] == "busy"
    assert project.cordon("snapshot", "early").stdout == "1\n"
    assert project.cordon("snapshot").stdout == "1\n"
    send("echo 2 >>f; rm d/new")
    project.cordon("fork", "copy")
    assert project.sh("cat f; ls d", "--rm") == "1\n2\n"
    for refused, status in (
        (["run", "--stats", "true"], 125),
        (["restore", "f"], 1),
        (["discard"], 1),
    ):
        said = project.cordon(*refused, status=status).stderr
        assert f"is busy: process {process.pid}" in said and "cordon fork" in said
    send("echo 3 >>f")
    finish(process)
    assert project.sh("cat f") == "1\n2\n3\n"
    assert project.sh("cat f", "-b", "copy") == "1\n2\n"
    assert [s["live"] for s in snapshots(project)] == [True, True, False]
    project.cordon("rollback")
    assert project.sh("cat f") == "host\n"
    project.cordon("rollback", "early")
    assert project.sh("cat f d/new") == "1\nnew\n"
    assert "-host\n+1\n" in project.cordon("diff").stdout


def test_work_that_is_taken_back_after_a_live_snapshot_stays_gone(project):
    process, send = busy(project, "echo 1 >f")
    project.cordon("snapshot")
    send("rm f")
    finish(process)
    assert project.sh("ls") == ""


def test_the_work_of_a_killed_cordon_is_kept(project):
    project.write({"f": "host\n"})
    process, _ = busy(project, "echo box >f")
    process.send_signal(signal.SIGKILL)
    process.wait()
    assert changes(project) == {"f": "modified"}
    assert snapshots(project)[0]["label"].startswith("interrupted: ")
    project.cordon("apply")
    assert project.read("f") == "box\n"


def test_a_host_edit_just_before_a_command_is_no_conflict(project):
    for round_ in range(15):
        project.write({"f": f"host {round_}\n"})
        project.sh("echo box >>f")
        project.cordon("apply")
        assert project.read("f") == f"host {round_}\nbox\n"


def test_a_live_snapshot_sees_two_folders_swap_names(project):
    make = "mkdir a b; echo A >a/f; echo B >b/f; touch -r a/f b/f; sleep 0.05"
    process, send = busy(project, make)
    project.cordon("snapshot")
    send("mv a t; mv b a; mv t b")
    project.cordon("fork", "copy")
    finish(process)
    assert project.sh("cat a/f b/f", "-b", "copy") == "B\nA\n"


def test_throwaway_runs_leave_nothing(project):
    project.sh("echo 1 >f")
    before = sorted(project.state.glob("workspaces/*/*/*"))
    assert project.sh("cat f; echo 2 >f; mkdir -p a/b; chmod 0 a/b a", "--rm") == "1\n"
    assert sorted(project.state.glob("workspaces/*/*/*")) == before
    assert project.sh("cat f") == "1\n"
    process = project.start("run", "--rm", "sh", "-c", "echo 2 >f; echo ready; read -r _")
    process.stdout.readline()
    project.cordon("gc")
    assert len(list(project.state.glob("workspaces/*/boxes/.rm-*"))) == 1
    process.kill()
    process.wait()

    def swept():
        project.cordon("gc")
        return sorted(project.state.glob("workspaces/*/*/*")) == before

    wait_for(swept, "gc to remove the killed run's box")
