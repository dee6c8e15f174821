"""How the jail's tree is put together."""

import sys

import pytest
from support import processes
from support.project import CORDON, SOURCE, tree, wait_for

REFUSE = (sys.executable, SOURCE / "tests/support/syscalls.py", "refuse")


def with_mount(project, point, *argv, **options):
    """Runs a program where a tmpfs is mounted on `point`, in namespaces of the test's own."""
    point.mkdir(parents=True)
    script = 'mount -t tmpfs none "$0"; echo host > "$0/file"; exec "$@"'
    return project.host("unshare", "-rm", "sh", "-ec", script, point, *argv, **options)


@pytest.mark.parametrize(
    "name", ["a b,c:d\\e", "new\nline", "\udcff=é", "x" * 200 + "/" + "y" * 200]
)
def test_any_bytes_in_the_paths(project, name):
    root = project.home / name
    project.write({"file": "host\n"}, root=root)
    options = {"cwd": root, "env": {"CORDON_STATE_DIR": str(project.scratch / name)}}
    project.sh("echo jail >> file", **options)
    assert project.sh("pwd; cat file", **options) == f"{root}\nhost\njail\n"


def test_mount_points_and_hidden_files_are_no_change(repo):
    repo.write({".env": "KEY=1\n"})
    repo.write({"deep/tool/file": ""}, root=repo.home)
    before = tree(repo.root)
    listed = repo.sh("ls -A . ~/deep/tool", "--ro", repo.home / "deep/tool", "--hide", "absent")
    assert listed.split()[1:4] == [".git", "README", "src"]
    assert repo.json("status")["changes"] == []
    assert "command" not in repo.cordon("log").stdout
    assert "deep" not in repo.sh("ls ~")
    assert tree(repo.root) == before


@pytest.mark.parametrize(
    "obstacle", ["ln -s /etc ~/deep", "touch ~/deep", "mkdir ~/deep; ln -s /etc ~/deep/tool"]
)
def test_what_the_box_put_in_a_mounts_way_is_set_aside_and_not_followed(project, obstacle):
    project.write({"deep/tool/file": "host\n"}, root=project.home)
    project.sh(obstacle)
    state = project.sh("ls -lR ~/deep")
    assert (
        project.sh("cat ~/deep/tool/file; test ! -e /etc/file", "--ro", project.home / "deep/tool")
        == "host\n"
    )
    assert project.sh("ls -lR ~/deep") == state


def test_folders_above_a_hidden_file_keep_their_mode_and_time(project):
    project.write({"a/b/secret": ""})
    project.host("sh", "-c", "chmod 2750 a; chmod 711 a/b; touch -d @1000000000 a a/b")
    script = "stat -c '%a %Y' a a/b"
    assert (
        project.sh(f"{script}; ls a/b", "--hide", "a/b/secret")
        == project.host("sh", "-c", script).stdout
    )


def test_the_workspace_is_one_file_system(repo):
    repo.write({".env": ""})
    repo.sh("touch sealed")
    assert len(set(repo.sh("touch new; stat -c %d . src README sealed new").split())) == 1


def test_a_mount_inside_the_workspace_is_named(project):
    point = project.root / "sub folder/data"
    result = with_mount(project, point, CORDON, "run", "true", status=125)
    assert f"mounted inside, on {point}\nhint: unmount it" in result.stderr


@pytest.mark.parametrize("wrapper", [(), (*REFUSE, "mount_setattr", "--")], ids=["5.12", "5.11"])
def test_mounts_below_a_read_only_folder_are_read_only_too(project, wrapper):
    shown = project.scratch / "shown"
    script = f"cd {shown}; cat */file; ! touch */file && ! touch new && ! touch /new"
    argv = (*wrapper, CORDON, "run", "--ro", shown, "sh", "-c", script)
    result = with_mount(project, shown / "sub folder", *argv)
    assert (result.stdout, result.stderr.count("Read-only file system")) == ("host\n", 3)


def test_an_outer_filter_that_refuses_sethostname_is_no_obstacle(project):
    assert project.sh("uname -n") == "cordon\n"
    result = project.host(*REFUSE, "sethostname", "--", CORDON, "run", "uname", "-n")
    assert result.stdout == project.host("uname", "-n").stdout


def test_a_mount_that_is_made_while_cordon_starts_is_seen(project):
    """As an automounter makes one when cordon first looks at a path."""
    shown = project.scratch / "shown"
    shown.mkdir()
    script = f"""mount --make-rshared /; mkfifo ../policy.json
        "$0" run --policy ../policy.json --ro {shown} cat {shown}/file &
        exec 3>../policy.json; sleep 0.1
        mount -t tmpfs none {shown}; echo mounted >{shown}/file
        echo '{{}}' >&3; exec 3>&-; wait $!"""
    assert project.host("unshare", "-rm", "sh", "-ec", script, CORDON).stdout == "mounted\n"


def test_the_state_folder_can_be_removed_even_after_a_kill(project):
    running = project.start("run", "sh", "-c", "touch new; echo ready; exec sleep 900")
    running.stdout.readline()
    init = processes.init_of(running.pid)
    running.kill()
    running.wait()
    wait_for(lambda: processes.state(init) in "XZ", "init to end")
    project.host("du", "-s", project.state)
    project.host("rm", "-rf", project.state)
