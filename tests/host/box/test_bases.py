"""A base is what the jail saw, whatever the host does while the command runs."""

import pytest
from support.review import conflicts, finish_busy, host_tree, kinds, start_unwatched

FILES = {"a": "a\n", "gone": "gone\n", "d/x": "x\n", "d/e/y": "y\n", "d2/x": "2\n", "d2/e/y": "2\n"}


@pytest.fixture(params=["git", "plain"])
def site(project, request):
    project.write(FILES)
    if request.param == "git":
        project.git("init", "-q", "-b", "main")
        project.commit("Start")
    return project


def during(project, in_box, on_host):
    process = start_unwatched(project, in_box)
    project.host("sh", "-ec", on_host)
    finish_busy(process)


@pytest.mark.parametrize(
    ("in_box", "on_host", "path"),
    [
        ("echo box >>d/x", "echo host >d/x", "d/x"),
        ("echo box >>d/x", "rm -r d; mv d2 d; touch d/new; git add -A || :", "d/x"),
        ("rm d/e/y", "mv d old; mv d2 d; touch d/new d/e/new", "d/e/y"),
        ("echo box >>d/e/y", "mv d f", "d/e/y"),
        ("sed -i s/x/box/ d/x", "rm -r d", "d/x"),
        ("sed -i s/a/box/ a", "mv a b; git add -A || :", "a"),
    ],
)
def test_a_path_that_moved_beneath_the_jail_is_a_conflict(site, in_box, on_host, path):
    during(site, in_box, on_host)
    before = host_tree(site)
    assert conflicts(site) == {path: "changed_during"}
    site.cordon("apply", status=1)
    assert host_tree(site) == before


def test_saving_other_files_is_no_conflict(site):
    during(
        site,
        "echo box | tee -a d/x d/e/y new d/new >&2; rm gone; mkdir made; mv d2/x made/x",
        "touch mine d/mine d/e/mine; git add -A || :",
    )
    site.cordon("apply")
    assert site.read("d/e/y") == "y\nbox\n" and site.read("made/x") == "2\n"


@pytest.mark.parametrize(("in_box", "away"), [("rm gone", "gone"), ("rm -r d2; mkdir d2", "d2")])
def test_a_deletion_is_not_dropped_while_the_host_lacks_the_path(site, in_box, away):
    during(site, in_box, f"mv {away} ..")
    site.host("mv", f"../{away}", ".")
    assert any(path.startswith(away) for path in conflicts(site))


def test_bases_come_from_the_folder_that_was_mounted(site):
    process = start_unwatched(site, "rm gone; echo box >>a")
    moved = site.root.rename(site.home / "moved")
    site.write({"a": "another copy\n"})
    finish_busy(process)
    site.root.rename(site.home / "other")
    moved.rename(site.root)
    assert kinds(site) == {"a": "modified", "gone": "deleted"}
    site.cordon("apply")
    assert site.read("a") == "a\nbox\n"


def test_a_copy_swapped_in_during_the_command_keeps_its_edits(repo):
    script = "cp -a project older; echo mine >>older/README"
    repo.host("sh", "-ec", script, cwd=repo.home)
    during(repo, "echo box >README", "cd ..; mv project newer; mv older project")
    repo.cordon("apply", status=1)
    assert repo.read("README") == "hello\nmine\n"


def test_saving_other_files_is_no_conflict_after_a_detached_command_either(repo):
    repo.cordon("run", "--detach", "sleep", "600")
    try:
        repo.sh("echo box >>src/main.c")
        repo.write({"mine": "1", "src/mine": "2"})
        repo.commit("Mine")
    finally:
        repo.cordon("stop")
    repo.cordon("apply")
    assert repo.read("src/main.c").endswith("box\n")
