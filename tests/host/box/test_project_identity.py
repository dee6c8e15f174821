"""A box belongs to its project, and not to a path."""

import shutil

import pytest
from support.review import host_tree, kinds


def start_another(project, with_git=True):
    project.write({"README": "another project\n"})
    if with_git:
        project.git("init", "-q")
        project.commit("Another start")


@pytest.mark.parametrize("fixture", ["repo", "project"])
def test_boxes_and_undos_follow_a_renamed_project(request, fixture):
    project = request.getfixturevalue(fixture)
    project.sh("echo 1 >applied; echo 2 >waiting")
    project.cordon("apply", "applied")
    project.root = project.root.rename(project.scratch / "elsewhere")
    assert "has moved" in project.cordon("status").stderr
    assert project.sh("cat waiting") == "2\n"
    project.cordon("apply", "--undo")
    assert kinds(project) == {"applied": "added", "waiting": "added"}
    assert [box["workspace"] for box in project.json("list", "--all")["boxes"]] == [
        str(project.root)
    ]


def test_boxes_follow_a_move_to_another_disk_but_no_copy_or_clone(repo):
    repo.sh("echo 1 >work")
    repo.host("cp", "-a", repo.root, repo.home / "copy")
    repo.git("clone", "-q", repo.root, repo.home / "clone")
    assert kinds(repo, cwd=repo.home / "copy") == {}
    shutil.rmtree(repo.root)
    assert kinds(repo, cwd=repo.home / "clone") == {}
    assert kinds(repo, cwd=repo.home / "copy") == {"work": "added"}


def test_gc_does_not_take_a_renamed_project_for_gone(repo):
    repo.sh("echo 1 >work")
    repo.root = repo.root.rename(repo.home / "renamed")
    repo.cordon("gc", "--gone", cwd=repo.scratch)
    assert kinds(repo) == {"work": "added"}


@pytest.mark.parametrize("how", ["new folder", "same folder", "no repository"])
def test_another_project_in_its_place_is_refused(repo, how):
    repo.sh("echo 1 >applied; echo 2 >work")
    repo.cordon("apply", "applied")
    shutil.rmtree(repo.root / ".git" if how == "same folder" else repo.root)
    start_another(repo, how != "no repository")
    before = host_tree(repo)
    for command in (["status"], ["apply"], ["apply", "--undo"], ["apply", "--branch"]):
        assert "another project" in repo.cordon(*command, status=1).stderr
    assert repo.sh("test -e work || echo fresh") == "fresh\n"
    repo.cordon("apply")
    assert host_tree(repo) == before


def test_boxes_that_were_set_aside_return_to_their_project(repo):
    repo.sh("echo 1 >work")
    first = repo.root.rename(repo.home / "first")
    start_another(repo)
    assert "set aside" in repo.cordon("run", "touch", "second").stderr
    assert kinds(repo, cwd=first) == {"work": "added"}
    assert kinds(repo) == {"second": "added"}


def test_a_look_from_a_copy_in_its_place_leaves_the_boxes_to_the_project(repo):
    repo.sh("echo 1 >work")
    moved = repo.root.rename(repo.home / "moved")
    repo.host("cp", "-a", moved, repo.root, cwd=repo.home)
    assert kinds(repo) == kinds(repo, cwd=moved) == {"work": "added"}
    assert kinds(repo) == {}


def test_a_new_clone_or_a_first_commit_is_the_same_project(project):
    project.write({"README": "1\n"})
    project.sh("echo 1 >work")
    project.git("init", "-q")
    project.commit("Start")
    assert kinds(project) == {"work": "added"}
    origin = project.root.rename(project.home / "origin")
    project.git("clone", "-q", "--no-local", origin, project.root, cwd=project.home)
    project.cordon("apply")
    assert project.read("work") == "1\n"
