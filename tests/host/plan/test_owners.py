"""Projects with paths of another group, which an overlay in a user namespace cannot copy up."""

import os
import shlex

import pytest
from support.project import CORDON


@pytest.fixture
def group():
    others = set(os.getgroups()) - {os.getgid()}
    if not others:
        pytest.skip("the user has no supplementary group")
    return str(min(others))


def test_a_project_of_a_supplementary_group_works(repo, group):
    repo.write({"src/old": "old\n"})
    repo.commit("More")
    repo.write({".env": "secret", "run": "#!/bin/sh\n"})
    (repo.root / "run").chmod(0o755)
    (repo.root / "link").symlink_to("README")
    repo.host("chgrp", "-hR", group, ".")
    repo.host("find", ".", "-type", "d", "-exec", "chmod", "g+ws", "{}", "+")
    listing = "stat -c '%n %a %Y' README run link src src/main.c"
    assert repo.sh(listing) == repo.host("sh", "-c", listing).stdout
    assert repo.json("status")["changes"] == []
    repo.sh("test ! -e .env; echo more >>README; echo x >src/new; mv link src/; rm src/old")
    repo.sh("git add README; git commit -qm inside")
    repo.write({"src/main.c": "host\n"})
    assert repo.sh("cat src/main.c") == "host\n"
    assert repo.cordon("run", "false", status=1).stderr == ""
    repo.cordon("apply")
    assert (repo.read("README"), repo.read("src/new")) == ("hello\nmore\n", "x\n")
    assert not (repo.root / "src/old").exists()


def test_a_stray_path_is_named_with_a_fix_that_works(repo, group):
    assert repo.cordon("run", "false", status=1).stderr == ""
    repo.write({"src/my data/file": ""})
    repo.host("chgrp", "-R", group, "src/my data")
    argv = ["run", "touch", "src/my data/new"]
    said = repo.cordon(*argv, status=1).stderr
    assert "src/my data belongs to " in said
    assert "src/my data belongs to " in repo.cordon("policy", "show").stderr
    repo.host("sh", "-c", said.split("on the host, run: ")[1].splitlines()[0])
    repo.cordon(*argv)


def test_a_project_too_large_to_copy_gets_the_message(repo, group):
    with open(repo.root / "large", "wb") as file:
        file.truncate(300 << 20)
    repo.host("chgrp", "-R", group, ".")
    said = repo.cordon("run", "touch", "src/new", status=1).stderr
    assert " belong to " in said and f"chgrp -hR {os.getgid()} {repo.root}" in said


def test_the_search_goes_far_only_when_the_output_has_the_error(repo, group):
    repo.write({f"many/{i}": "" for i in range(300)} | {"many/far/away/file": ""})
    repo.host("chgrp", "-R", group, "many/far/away")
    assert repo.cordon("run", "false", status=1).stderr == ""
    touch = ["run", "touch", "many/far/away/new"]
    assert "many/far/away belongs to " in repo.cordon(*touch, status=1).stderr
    on_terminal = repo.host("script", "-qc", shlex.join([str(CORDON), *touch]), "/dev/null")
    assert "many/far/away belongs to " in on_terminal.stdout


def test_a_replaced_file_keeps_its_group_though_the_box_holds_something_unreadable(project, group):
    project.write({"shared": "old\n"})
    project.sh("echo new >shared; mkdir dark; echo 1 >dark/file; chmod 0 dark/file dark")
    project.host("chgrp", group, "shared")
    for flags, content in (([], "new\n"), (["--undo"], "old\n")):
        project.cordon("apply", *flags)
        assert project.read("shared") == content
        assert (project.root / "shared").stat().st_gid == int(group)
