"""Reviewing and applying a box while its jail goes on running."""

import pytest
from support import processes
from support.agent import QUICK
from support.live import Shell, save
from support.project import CORDON, need, wait_for
from support.review import conflicts, host_tree, jail_tree, kinds, numbered


def layer_files(project):
    return sum(path.is_file() for path in project.state.glob("workspaces/*/layers/*/w/**/*"))


@pytest.mark.parametrize("is_sealed", [False, True])
def test_apply_again_and_again(project, is_sealed):
    project.write({"f": numbered(), "gone": "1\n", "folder/x": "x\n"})
    first = "sed -i s/^2$/one/ f; rm -r gone folder; mkdir new; echo 1 >new/a; echo 1 >new/b"
    if is_sealed:
        project.sh(first)
    shell = Shell(project)
    steps = [
        "true" if is_sealed else first,
        "sed -i s/^one$/two/ f; rm new/a; echo back >gone; chmod +x new/b",
        "sed -i s/^two$/2/ f; mv new moved; mkdir folder; ln -s ../f folder/x",
    ]
    for number, step in enumerate(steps):
        assert shell(step) == ""
        assert kinds(project) and not conflicts(project)
        project.cordon("apply")
        assert kinds(project) == {} and jail_tree(project) == host_tree(project)
        save(project, "f", project.read("f") + f"host {number}\n")
        assert jail_tree(project) == host_tree(project) and kinds(project) == {}
    shell.close()
    project.write({"f": "later\n", "moved/b": "later\n", "moved/c": "later\n"})
    (project.root / "gone").unlink()
    assert kinds(project) == {} and jail_tree(project) == host_tree(project)


def test_the_box_may_take_back_what_it_has_applied_but_not_what_the_user_has_written(repo):
    repo.write({"f": numbered()})
    repo.commit("Numbers")
    Shell(repo)
    repo.sh("sed -i 's/^2$/a first thought/' f; echo scaffolding | tee new other")
    repo.cordon("apply")
    save(repo, "f", numbered(line2="a first thought", line20="the user's own"))
    save(repo, "other", "scaffolding\nand the user's own\n")
    for old, new in (("a first thought", "something else"), ("something else", "2")):
        repo.sh(f"sed -i 's/^{old}$/{new}/' f; rm -f new")
        repo.cordon("apply")
    repo.sh("git checkout -q f; rm other")
    assert conflicts(repo) == {"f": "uncommitted", "other": "uncommitted"}


def test_what_is_written_while_apply_asks_stays_in_the_box(project):
    project.write({"f": numbered()})
    shell = Shell(project)
    shell("sed -i 's/^2$/a/; s/^20$/b/' f; echo 1 >g")
    apply = project.start("apply", "--patch")
    while "@@" not in apply.stdout.readline():
        assert apply.poll() is None, apply.communicate()
    shell("echo 2 >g")
    apply.communicate("y\nn\ny\n")
    assert apply.returncode == 0
    assert (project.read("f"), project.read("g")) == (numbered(line2="a"), "1\n")
    assert kinds(project) == {"f": "modified", "g": "modified"} and not conflicts(project)
    project.cordon("apply")
    assert (project.read("f"), project.read("g")) == (numbered(line2="a", line20="b"), "2\n")


@pytest.mark.parametrize("rename", range(1, 5))
def test_an_apply_that_is_killed_is_finished_or_reverted_beside_the_jail(project, rename):
    need("strace")
    project.write({"f": numbered(), "gone": "1\n"})
    shell = Shell(project)
    shell("sed -i s/^2$/one/ f; rm gone")
    kill = f"inject=renameat,renameat2:signal=KILL:when={rename}"
    project.host("strace", "-o", "/dev/null", "-e", kill, CORDON, "apply", status=None)
    shell("sed -i s/^one$/two/ f")
    project.sh("true")
    assert not conflicts(project)
    project.cordon("apply")
    assert project.read("f") == numbered(line2="two") and jail_tree(project) == host_tree(project)


def test_an_apply_can_be_undone_once_the_jail_has_ended(project):
    project.write({"f": "host\n"})
    shell = Shell(project)
    shell("echo box >f; echo new >new")
    project.cordon("apply")
    assert "is busy" in project.cordon("apply", "--undo", status=1).stderr
    shell.close()
    assert project.sh("cat f") == "box\n"
    project.cordon("apply", "--undo")
    assert project.read("f") == "host\n"
    assert kinds(project) == {"f": "modified", "new": "added"} and not conflicts(project)


def test_a_snapshot_holds_only_what_changed_since_the_last(project):
    shell = Shell(project)
    shell("mkdir a b; for n in $(seq 50); do echo $n >a/$n; done; echo x >b/x")
    project.cordon("snapshot", "first")
    before = layer_files(project)
    shell("echo more >>a/1; rm -r a/2 b")
    project.cordon("snapshot", "second")
    deleted, copied = 2, 1
    assert layer_files(project) == before - deleted + copied
    last = project.json("log")["snapshots"][-1]
    assert (last["added"], last["modified"], last["deleted"]) == (0, 1, 2)
    second = jail_tree(project)
    shell("rm -r a")
    shell.close()
    project.cordon("rollback", "second")
    assert jail_tree(project) == second


def test_two_snapshots_do_not_differ_by_a_save(project):
    project.write({"f": numbered()})
    shell = Shell(project)
    shell("sed -i s/^2$/box/ f")
    project.cordon("apply")
    project.cordon("snapshot", "before")
    save(project, "f", numbered(line2="box", line20="host"))
    project.sh("echo 1 >g")
    assert project.cordon("diff", "--from", "before", "--name-only").stdout == "g\n"


def test_verify_judges_the_present_of_a_busy_box(project):
    project.write({"answer": "wrong\n"})
    shell = Shell(project)
    for word, status in (("right", 0), ("other", 1), ("right", 0)):
        shell(f"echo {word} >answer")
        project.cordon("verify", "--verify", QUICK, status=status)
    assert project.json("apply")["verdict"]["outcome"] == "verified"


def test_rollback_says_that_it_undoes_all_who_shared_the_jail(project):
    project.sh("touch earlier")
    project.cordon("run", "--detach", "sleep", "600")
    try:
        project.sh("touch one")
        project.cordon("snapshot")
        project.sh("mkdir d; touch d/two")
        said = project.cordon("rollback", "--stop").stderr
        assert "in its jail changed 2 files: d/two, one\n" in said
        assert project.sh("ls") == "earlier\n"
    finally:
        project.cordon("stop")


def test_rollback_names_what_is_in_its_way_and_can_end_it(project):
    seconds = processes.unique_seconds()
    project.sh("echo 1 >f")
    project.cordon("run", "--detach", "sh", "-c", f"echo 2 >f; exec sleep {seconds}")
    try:
        wait_for(lambda: processes.sleepers(seconds))
        said = project.cordon("rollback", status=1).stderr
        assert f"sleep {seconds}" in said and "--stop" in said
        project.cordon("rollback", "--stop", "mistyped", status=1)
        assert processes.sleepers(seconds)
        project.cordon("rollback", "--stop")
        assert not processes.sleepers(seconds) and project.sh("cat f") == "1\n"
    finally:
        project.cordon("stop")
