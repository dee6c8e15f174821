"""Where boxes are kept, their format, reclaiming space, and what a power cut leaves."""

import json
import os
import re
import shutil
import stat

import pytest
from support.project import CORDON, need, tree
from support.review import conflicts

BIG = "head -c 3000000 /dev/urandom >big"


def store(project):
    (folder,) = project.state.glob("workspaces/*")
    return folder


def size(project):
    return int(project.host("du", "-sb", project.state, status=None).stdout.split()[0])


def pretend_reboot(project):
    journal = store(project) / "boxes/default/journal"
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    compact = [json.dumps({**line, "boot": "earlier"}, separators=(",", ":")) for line in lines]
    journal.write_text("\n".join(compact) + "\n")
    return store(project) / "layers" / lines[-1]["stacks"]["w"][-1]


def test_the_state_folder_is_private_and_can_be_moved(project):
    project.sh("echo 1 >f")
    assert stat.S_IMODE(project.state.stat().st_mode) == 0o700
    for env, place in (
        ({"CORDON_STATE_DIR": str(project.scratch / "a, b:c")}, "a, b:c"),
        ({"XDG_STATE_HOME": str(project.scratch / "xdg")}, "xdg/cordon"),
    ):
        assert project.sh("ls; echo 2 >g", env=env) == ""
        assert project.sh("cat g", env=env) == "2\n"
        assert (project.scratch / place / "format").read_text() == "1\n"


def test_an_unknown_format_is_refused_untouched(project):
    project.sh("echo 1 >f")
    (project.state / "format").write_text("2\n")
    before = tree(project.state)
    for command in ("status", "log", "list", "gc", "discard", "apply", "snapshot", "rollback"):
        assert "format '2'" in project.cordon(command, status=1).stderr
    assert "format '2'" in project.cordon("run", "true", status=125).stderr
    assert tree(project.state) == before


def test_unfit_places_are_refused(project):
    inside = {"CORDON_STATE_DIR": "state"}
    assert "overlaps the workspace" in project.cordon("run", "true", env=inside, status=125).stderr
    assert not list(project.root.iterdir())
    for folder in (project.home, "/", project.scratch):
        assert (
            "cannot be a workspace"
            in project.cordon("run", "-C", folder, "true", status=125).stderr
        )
    assert "No such file" in project.cordon("status", "-C", "missing", status=1).stderr


def test_the_workspace_is_the_enclosing_work_tree(repo):
    assert repo.sh("pwd; echo x >../top", cwd=repo.root / "src") == f"{repo.root}/src\n"
    assert repo.json("status")["changes"][0]["path"] == "top"


def test_a_repository_of_dotfiles_does_not_make_the_home_a_workspace(project):
    project.git("init", "-q", project.home)
    project.write({"secret": "key\n"}, project.home)
    assert project.sh("test -e ~/secret || echo hidden") == "hidden\n"


def test_discard_frees_only_what_no_fork_uses(project):
    project.sh(BIG + "; mkdir -p a/b; chmod 0 a/b a")
    checksum = project.sh("cksum big")
    project.cordon("fork", "other")
    project.sh(BIG)
    project.cordon("discard")
    project.cordon("gc")
    assert 3000000 < size(project) < 4000000
    assert project.sh("cksum big", "-b", "other") == checksum
    project.cordon("discard", "-b", "other")
    assert not list(store(project).glob("*/*"))
    assert "no box" in project.cordon("discard").stderr


def test_a_very_deep_tree_can_be_sealed_and_discarded(project):
    dig = "import os\nfor _ in range(1500): os.mkdir('deeper-still'); os.chdir('deeper-still')"
    project.cordon("run", "--", "/usr/bin/python3", "-c", dig)
    assert project.sh("ls") == "deeper-still\n"
    project.cordon("discard")
    assert not list(store(project).glob("layers/*"))


def test_gc_forgets_old_snapshots_only_when_asked(project):
    for name in ("", "kept", "", ""):
        project.sh(BIG)
        if name:
            project.cordon("snapshot", name)
            checksum = project.sh("cksum big")
        project.cordon("rollback", "base")
    project.sh("echo 1 >f")
    assert project.json("gc")["forgotten_snapshots"] == 0
    assert project.json("gc", "--older-than", "1h")["forgotten_snapshots"] == 0
    report = project.json("gc", "--older-than", "0")
    assert report["forgotten_snapshots"] == 3 and report["freed_bytes"] > 9000000
    assert project.sh("cat f; echo 2 >f") == "1\n"
    assert [s["id"] for s in project.json("log")["snapshots"]] == [2, 5, 6]
    project.cordon("rollback", "kept")
    assert project.sh("cksum big") == checksum


def test_a_bare_rollback_does_not_reach_past_forgotten_steps(project):
    project.sh("echo 1 >one")
    project.sh("echo 2 >two")
    project.cordon("gc", "--older-than", "0s")
    assert "forgotten" in project.cordon("rollback", status=1).stderr
    assert project.sh("ls") == "one\ntwo\n"


def test_gc_keeps_the_work_of_every_apply_that_can_be_undone(project):
    for name in ("one", "two"):
        project.sh(f"echo {name} >{name}")
        project.cordon("apply")
    project.cordon("gc", "--older-than", "0s")
    project.cordon("apply", "--undo")
    project.cordon("apply", "--undo")
    assert tree(project.root) == {}
    assert project.sh("cat one two") == "one\ntwo\n"


def test_boxes_of_a_vanished_workspace_go_only_when_asked(project):
    project.sh(BIG)
    shutil.rmtree(project.root)
    away = {"cwd": project.scratch}
    assert "--gone" in project.cordon("gc", "--all", **away).stderr
    assert project.json("list", "--all", **away)["boxes"][0]["workspace"] == str(project.root)
    assert project.json("gc", "--gone", **away)["freed_bytes"] > 3000000
    assert project.json("list", "--all", **away)["boxes"] == []


def test_a_clean_reboot_tears_nothing(project):
    project.sh("echo 1 >f")
    pretend_reboot(project)
    assert project.cordon("run", "cat", "f").stderr == ""
    assert project.json("list")["boxes"][0]["state"] == "idle"


@pytest.mark.parametrize("lost", ["w/f", "w.index", "w.bases"])
def test_a_torn_layer_is_reported_and_overwrites_nothing_unasked(project, lost):
    project.write({"f": "host\n"})
    project.sh("echo fine >g")
    project.sh("echo box >f")
    os.truncate(pretend_reboot(project) / lost, 0)
    assert "machine went down" in project.cordon("log").stderr
    assert project.json("list")["boxes"][0]["state"] == "torn"
    project.cordon("apply", status=1)
    assert project.read("f") == "host\n"
    project.cordon("rollback")
    assert project.json("list")["boxes"][0]["state"] == "idle"
    project.cordon("apply")
    assert project.read("g") == "fine\n"


@pytest.mark.parametrize("damage", ["emptied", "zeroed", "lost"])
def test_a_torn_file_is_never_applied(repo, damage):
    repo.sh("mkdir d; echo content >d/new; echo more >>README")
    path = pretend_reboot(repo) / "w/d/new"
    if damage == "lost":
        shutil.rmtree(path.parent)
    else:
        path.write_bytes(b"" if damage == "emptied" else bytes(8))
    assert conflicts(repo) == {"d/new": "torn"}
    for flags in ([], ["--take-box"], ["--markers"], ["--branch"]):
        assert "d/new" in repo.cordon("apply", *flags, status=1).stderr
    repo.cordon("apply", "README")
    assert conflicts(repo) == {"d/new": "torn"}
    repo.sh("echo again >d/new")
    repo.cordon("apply")
    assert repo.read("d/new") == "again\n" and repo.read("README") == "hello\nmore\n"


def test_a_file_that_was_damaged_with_no_restart_is_not_applied(project):
    project.sh("echo content >new")
    (path,) = store(project).glob("layers/*/w/new")
    path.write_text("CONTENT\n")
    assert "new is damaged" in project.cordon("apply", status=1).stderr


def flushes(project, *args):
    """The paths that a command flushes. It must not flush a whole file system."""
    need("strace")
    log = project.scratch / "flushes"
    trace = ["strace", "-qqy", "-o", log, "-e", "trace=fsync,fdatasync,sync,syncfs"]
    project.host(*trace, CORDON, *args, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert not re.search(r"^sync", log.read_text(), re.M)
    return re.findall(r"<(.*)>", log.read_text())


@pytest.mark.parametrize("command", [["snapshot", "name"], ["fork", "other"]])
def test_what_is_reported_as_kept_is_flushed_once(project, command):
    project.sh("mkdir d; echo 1 >d/f")
    flushed = flushes(project, *command)
    for ending in ("/w/d/f", "/w/d", "/w.index", "/layers", "/journal", "/boxes"):
        assert any(path.endswith(ending) for path in flushed), ending
    assert not any("/w/" in path for path in flushes(project, "snapshot"))


def test_a_large_apply_flushes_its_own_files(project):
    project.sh("for i in $(seq 210); do echo $i >f$i; done")
    assert len([path for path in flushes(project, "apply") if ".cordon-" in path]) == 210


@pytest.mark.parametrize("refusal", [[], ["-e", "inject=io_setup:error=EPERM"]])
def test_every_one_of_many_files_is_flushed_with_or_without_aio(project, refusal):
    need("strace")
    project.sh("seq 600 | split -l1 -a3 - part-")
    log = project.scratch / "flushes"
    trace = ["strace", "-qqy", "-s999", "-o", log, "-e", "trace=fsync,io_setup,io_submit"]
    project.host(*trace, *refusal, CORDON, "snapshot", env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert len(set(re.findall(r"/w/part-(\w+)>", log.read_text()))) == 600


@pytest.mark.parametrize("cut", [1, 40])
def test_work_whose_journal_line_was_torn_is_sealed_again(project, cut):
    project.sh("echo 1 >f")
    project.sh("echo 2 >g")
    pretend_reboot(project)
    journal = store(project) / "boxes/default/journal"
    os.truncate(journal, journal.stat().st_size - cut)
    assert project.sh("cat f g") == "1\n2\n"
    assert [s["id"] for s in project.json("log")["snapshots"]] == [1, 2]
    assert project.json("list")["boxes"][0]["state"] == "torn"
    assert conflicts(project) == {"g": "unchecked"}
    project.cordon("apply", "--take-box")
    assert project.read("g") == "2\n"
