"""What the user saves on the host arrives in a running jail, and is never the box's change."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support.live import Shell, Watcher, save, stop_watching
from support.project import CORDON, wait_for
from support.review import conflicts, host_tree, jail_tree, kinds, numbered, start_busy

KEY = "-----BEGIN PRIVATE KEY-----\n" + "MIIEvQ" * 20
CHANGES = """
echo more >>edited; echo new >swap; mv swap replaced; rm gone; mv from to; chmod +x edited
mkdir -p made/deep; echo x >made/deep/x; ln -s edited link; rm -r folder; mv old new
rm becomes-folder; mkdir becomes-folder; echo x >becomes-folder/x
rm -r becomes-file; echo x >becomes-file
"""
NAMES = "edited replaced gone from folder/a/x old/a/x becomes-folder becomes-file/x"


def stored_files(project):
    return [p.name for p in project.state.glob("workspaces/*/layers/*/w/**/*") if p.is_file()]


def test_every_kind_of_change_shows_to_the_next_command_and_leaves_nothing_in_the_box(project):
    project.write(dict.fromkeys(NAMES.split(), "old\n"))
    shell = Shell(project)
    assert jail_tree(project) == host_tree(project)
    shell("cat to made link new/a/x")
    project.host("sh", "-ec", CHANGES)
    assert jail_tree(project) == host_tree(project)
    assert kinds(project) == {}
    project.host("sh", "-ec", "rm -r made/deep new; mv to from; mkdir folder; echo y >made/y")
    assert jail_tree(project) == host_tree(project)
    assert project.cordon("snapshot").stdout == "0\n"
    shell.close()
    assert project.json("log")["snapshots"] == [] and stored_files(project) == []


def test_saves_wake_a_watcher_also_in_a_new_folder(project):
    project.write({"src/a": "1", "src/b": "1", "src/c": "1"})
    watcher = Watcher(project)
    project.sh("cat src/a src/b")
    project.write({"src/a": "2"})
    watcher.hear("saved src/a")
    save(project, "src/b", "2")
    watcher.hear("saved src/b")
    (project.root / "src/c").unlink()
    watcher.hear("gone src/c")
    project.write({"src/new/d": "1"})
    watcher.hear("found src/new/d", "saved src/new/d")
    project.write({"src/new/e": "1"})
    watcher.hear("saved src/new/e")


@pytest.mark.parametrize("is_sealed", [False, True])
def test_a_file_that_both_have_changed_is_merged_again_and_again(project, is_sealed):
    project.write({"f": numbered()})
    if is_sealed:
        project.sh("sed -i s/^2$/box/ f")
    shell = Shell(project)
    project.sh("sed -i s/^2$/box/ f")
    for word in ("host", "again"):
        save(project, "f", numbered(line20=word))
        shell.wait_for("cat f", numbered(line2="box", line20=word))
        patch = project.cordon("diff", "--from", "base").stdout
        assert [line for line in patch.splitlines()[4:] if line[0] in "+-"] == ["-2", "+box"]
    shell.close()
    save(project, "f", numbered(line20="third"))
    project.cordon("apply")
    assert project.read("f") == numbered(line2="box", line20="third")


def test_a_rollback_keeps_the_saves_that_were_merged_since(project):
    project.write({"f": numbered()})
    project.cordon("run", "--detach", "sleep", "600")
    try:
        project.sh("echo box >>f")
        project.cordon("snapshot", "s")
        save(project, "f", numbered(line2="host"))
        assert project.sh("cat f; echo more >>f") == numbered(line2="host") + "box\n"
        project.cordon("rollback", "--stop", "s")
    finally:
        project.cordon("stop")
    assert project.sh("cat f") == numbered(line2="host") + "box\n"


@pytest.mark.parametrize("flags", [[], ["--rm"]])
def test_a_save_while_no_jail_ran_is_merged_before_the_next_command(project, flags):
    project.write({"f": numbered(), "g": "old\n"})
    project.sh("echo box >>f; echo box >g")
    project.write({"f": numbered(line2="host"), "g": "host\n"})
    done = project.cordon("run", *flags, "cat", "f", "g")
    assert done.stdout == numbered(line2="host") + "box\nbox\n"
    assert "your save of g conflicts" in done.stderr
    assert "+host" not in project.cordon("diff", "f").stdout


def test_a_conflict_keeps_both_and_is_told_once(project):
    project.write({"f": numbered(), "deleted": "1\n", "edited": "1\n"})
    shell = Shell(project)
    project.sh("sed -i s/^2$/box/ f; rm deleted; echo 2 >edited; echo box >added")
    project.write({"f": numbered(line2="host"), "deleted": "2\n", "added": "host\n"})
    (project.root / "edited").unlink()
    done = project.cordon("run", "--", "sh", "-c", "cat f edited added; ls deleted 2>&-", status=2)
    assert done.stdout == numbered(line2="box") + "2\nbox\n"
    assert done.stderr.count("conflicts with the box's change") == 4
    assert project.cordon("run", "true").stderr == ""
    assert conflicts(project) == {
        "f": "both_changed",
        "deleted": "host_changed",
        "edited": "host_deleted",
        "added": "both_added",
    }
    project.write({"f": numbered(line9="host")})
    shell.wait_for("cat f", numbered(line2="box", line9="host"))
    project.cordon("apply", "--keep-host")
    assert jail_tree(project) == host_tree(project) and kinds(project) == {}


def test_a_file_that_the_jail_is_writing_waits_until_it_is_closed(project):
    project.write({"f": numbered()})
    script = "exec 3>>f; echo one >&3; echo ready; read _; echo two >&3"
    shell, writer = Shell(project), project.start("run", "sh", "-c", script)
    assert writer.stdout.readline() == "ready\n"
    project.sh("true")
    save(project, "f", numbered(line2="host"))
    assert project.sh("cat f") == numbered() + "one\n"
    writer.communicate("\n")
    shell.wait_for("cat f", numbered(line2="host") + "one\ntwo\n")


def test_what_the_box_does_to_a_saved_file_is_its_own_change(project):
    shell = Shell(project)
    project.sh("true")
    project.write({"new/edited": "1\n", "new/deleted": "1\n", "new/kept": "1\n", "top": "1\n"})
    project.sh("echo 2 >>new/edited; rm new/deleted top")
    project.write({"new/.env": "TOKEN=hunter2\n"})
    expected = {"new/edited": "modified", "new/deleted": "deleted", "top": "deleted"}
    project.cordon("fork", "copy")
    assert kinds(project) == kinds(project, "-b", "copy") == expected
    shell.close()
    project.write({"new/kept": "2\n", "new/later": "3\n"})
    for box in ("default", "copy"):
        assert project.sh("cat new/*", "-b", box) == "1\n2\n2\n3\n"
        assert kinds(project, "-b", box) == expected and not conflicts(project, "-b", box)


def test_a_secret_that_is_saved_later_does_not_arrive(project):
    project.write({"notes": "plain\n"})
    shell = Shell(project)
    project.write({"notes": "plain too\n"})
    assert project.sh("cat notes") == "plain too\n"
    project.write({"notes": KEY, "new/deploy.pem": KEY, "new/readme": "seen\n", ".env": "A=b\n"})
    assert project.sh("cat new/* .env 2>&- || true; grep -r PRIVATE . || true") == "seen\n"
    assert not any(
        path.is_file() and b"PRIVATE" in path.read_bytes()
        for path in project.state.glob("workspaces/*/layers/**/*")
    )
    shell.close()


def test_dependencies_and_large_files_show_without_being_copied(project):
    project.write({"node_modules/a/index.js": "1\n", "large": "1\n"})
    shell = Shell(project)
    project.sh("cat node_modules/a/index.js large; test ! -e node_modules/b")
    save(project, "node_modules/a/index.js", "2\n")
    save(project, "large", "2\n" * (5 << 20))
    project.write({"node_modules/b/index.js": "3\n"})
    assert project.sh("cat node_modules/*/index.js; wc -l <large") == f"2\n3\n{5 << 20}\n"
    assert stored_files(project) == []
    shell.close()


def test_a_dependency_that_the_jail_holds_open_is_replaced_too(project):
    project.write({"node_modules/a.js": "1\n"})
    reader = project.start("run", "sh", "-c", "exec 3<node_modules/a.js; echo ready; read _")
    assert reader.stdout.readline() == "ready\n"
    project.sh("true")
    save(project, "node_modules/a.js", "2\n")
    assert project.sh("cat node_modules/a.js") == "2\n" and kinds(project) == {}


def test_a_file_that_is_saved_all_day_does_not_fill_the_disk(project):
    Shell(project)
    for count in range(20):
        project.write({"data": f"{count:07}\n" * (1 << 17)})
        assert project.sh("tail -n 1 data") == f"{count:07}\n"
    assert sum(path.lstat().st_blocks for path in project.state.rglob("*")) * 512 < 5 << 20


def test_a_log_that_stays_open_shows_as_it_grows_and_is_not_copied(project):
    project.write({"log": ""})
    Shell(project)
    project.sh("true")
    with open(project.root / "log", "a", buffering=1) as log:
        for line in ("one\n", "two\n"):
            log.write(line)
            assert project.sh("tail -n 1 log") == line and stored_files(project) == []


def test_a_new_mode_of_a_folder_arrives(project):
    project.write({"src/a": "1\n"})
    Shell(project)
    project.sh("echo 2 >src/a")
    (project.root / "src").chmod(0o700)
    assert project.sh("stat -c %a src") == "700\n" and kinds(project) == {"src/a": "modified"}


def test_an_overflow_loses_no_save(project):
    project.write({"f": numbered(), "gone": "1\n", "a": "", "b": ""})
    shell = Shell(project)
    project.sh("sed -i s/^2$/box/ f; cat gone")
    watch = stop_watching(project, shell.process)
    try:
        for count in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 1):
            os.utime(project.root / "ab"[count % 2])
        project.write({"f": numbered(line20="host"), "new/x": "x\n"})
        (project.root / "gone").unlink()
    finally:
        os.kill(watch, signal.SIGCONT)
    assert project.sh("cat f new/x; test ! -e gone") == numbered(line2="box", line20="host") + "x\n"


def test_without_watches_it_scans(project, namespaces):
    """The limit is one of a user namespace of the test's own."""
    project.write({"a/f": numbered(), "b/gone": "1\n", "c/x": ""})
    script = (
        "echo 2 >/proc/sys/user/max_inotify_watches; "
        f'exec unshare --map-user={os.getuid()} --map-group={os.getgid()} "$@"'
    )
    limited = ["unshare", "--map-root-user", "sh", "-ec", script, "sh", CORDON]
    project.host(*limited, "run", "--detach", "sleep", "900")
    try:
        shell = Shell(project)
        project.sh("sed -i s/^2$/box/ a/f; cat b/gone")
        project.write({"a/f": numbered(line20="host"), "d/new": "new\n"})
        (project.root / "b/gone").unlink()
        shell.wait_for("cat a/f d/new; ls b", numbered(line2="box", line20="host") + "new\n")
        shutil.rmtree(project.root / "d")
        shell.wait_for("ls", "a\nb\nc\n")
        assert kinds(project) == {"a/f": "modified"}
    finally:
        project.cordon("stop")


LOOK = "git branch --show-current; git log --format=%s; git status --short"


@pytest.fixture(params=["clone", "worktree"])
def site(repo, request):
    if request.param == "worktree":
        repo.git("switch", "-qc", "other")
        repo.git("worktree", "add", "-q", "../linked", "main")
        repo.root = repo.home / "linked"
    return repo


def test_a_box_without_commits_follows_a_commit_and_a_checkout(site):
    site.write({"f": numbered()})
    site.commit("Numbers")
    shell = Shell(site)
    site.sh("sed -i s/^2$/box/ f; echo staged >staged; git add staged")
    site.git("switch", "-qc", "topic")
    site.write({"f": numbered(line20="host"), "src/new": "new\n"})
    site.commit("Topic")
    shell.wait_for(LOOK, "topic\nTopic\nNumbers\nStart\n M f\nA  staged\n")
    assert site.sh("cat f src/new") == numbered(line2="box", line20="host") + "new\n"
    site.git("switch", "-q", "main")
    assert site.sh(LOOK) == "main\nNumbers\nStart\n M f\nA  staged\n"
    assert site.sh("cat f; ls src") == numbered(line2="box") + "main.c\n"
    assert kinds(site) == {"f": "modified", "staged": "added"} and not conflicts(site)
    shell.close()
    assert site.sh(LOOK) == "main\nNumbers\nStart\n M f\nA  staged\n"


def test_a_box_with_commits_puts_them_on_top_of_a_pull(site):
    site.git("switch", "-qc", "pulled")
    site.write({"README": "pulled\n", "added": "added\n"})
    site.commit("Pulled")
    site.git("switch", "-q", "main")
    shell = Shell(site)
    site.sh("echo box >mine; git add mine; git commit -qm Box; cat README")
    site.git("merge", "-q", "pulled")
    assert site.sh(f"{LOOK}; cat README") == "main\nBox\nPulled\nStart\npulled\n"
    assert kinds(site) == {"mine": "added"}
    site.cordon("apply")
    assert site.host("sh", "-c", LOOK).stdout == site.sh(LOOK) == "main\nBox\nPulled\nStart\n"
    assert jail_tree(site).keys() - {".git"} == host_tree(site).keys()
    site.sh("echo more >>mine; git commit -qam More")
    site.cordon("apply")
    shell.close()
    assert site.host("sh", "-c", LOOK).stdout == site.sh(LOOK) == "main\nMore\nBox\nPulled\nStart\n"
    assert kinds(site) == {}


def test_committing_saves_leaves_them_in_a_box_that_has_commits(site):
    shell = Shell(site)
    site.sh("git commit -q --allow-empty -m Box")
    site.write({"README": "saved\n", "new": "new\n"})
    assert site.sh("cat README new") == "saved\nnew\n"
    site.commit("Host")
    assert site.sh(f"{LOOK}; cat README new") == "main\nBox\nHost\nStart\nsaved\nnew\n"
    site.write({"README": "later\n"})
    assert site.sh("cat README") == "later\n"
    assert kinds(site) == {}
    shell.close()


def test_saves_wait_while_the_commits_conflict_and_arrive_once_that_is_settled(site):
    shell = Shell(site)
    site.sh("echo box >README; git commit -qam Box")
    site.write({"README": "host\n", "new": "new\n"})
    site.commit("Host")
    done = site.cordon("run", "sh", "-c", f"{LOOK}; cat README; ls")
    assert done.stdout == "main\nBox\nStart\nbox\nREADME\nsrc\n"
    assert "has moved on" in done.stderr
    site.write({"new": "later\n"})
    assert site.sh("ls") == "README\nsrc\n"
    said = site.cordon("status").stderr
    assert "lacks your version of" in said and "git rebase --autostash host/main" in said
    site.sh("git rebase -q -X theirs host/main")
    assert "lacks your version of" not in site.cordon("status").stderr
    site.write({"new": "last\n"})
    assert site.sh("cat README new") == "box\nlast\n"
    assert kinds(site) == {"README": "modified"}
    shell.close()


def test_the_hosts_objects_show_in_folders_that_the_box_has_made(repo):
    shell = Shell(repo)
    repo.sh("cd .git/objects; for n in $(seq 0 255); do mkdir -p $(printf %02x $n); done")
    repo.write({"README": "more\n"})
    repo.commit("More")
    wait_for(lambda: shell(f"git fsck; {LOOK}") == "main\nMore\nStart\n")


def test_the_hosts_objects_arrive_in_folders_that_a_gc_has_removed(site):
    site.write({f"many/{n}": f"{n}\n" for n in range(100)})
    site.commit("Many")
    shell = Shell(site)
    assert shell("git gc -q") == ""
    site.write({f"many/{n}": f"host {n}\n" for n in range(100)})
    site.commit("Host")
    shell.wait_for(LOOK, "main\nHost\nMany\nStart\n")
    assert shell("git fsck --no-dangling; git gc -q") == ""


def test_no_reflog_names_a_commit_that_is_yet_to_arrive(repo):
    shell = Shell(repo)
    repo.sh("cd .git/objects; for n in $(seq 0 255); do mkdir -p $(printf %02x $n); done")
    watcher = stop_watching(repo, shell.process)
    repo.write({"README": "more\n"})
    repo.commit("More")
    assert shell("git fsck --no-dangling; git log -g --format=%s HEAD main") == "Start\nStart\n"
    os.kill(watcher, signal.SIGCONT)
    shell.wait_for("git log -g --format=%s main", "More\nStart\n")


def test_git_in_the_jail_never_meets_the_lock_of_a_step(repo):
    loop = "until [ -e done ]; do git add README; sleep 0.01; done"
    process = start_busy(repo, "", loop)
    print(file=process.stdin, flush=True)
    for n in range(3):
        repo.write({f"many/{n}/{m}": f"{n} {m}\n" for m in range(50)})
        repo.commit(f"Host {n}")
        repo.sh("true")
    repo.write({"done": ""})
    assert process.communicate()[1] == "" and process.returncode == 0
    assert repo.sh("git log -1 --format=%s") == "Host 2\n"


def test_a_branch_may_be_named_like_a_folder_of_gits(repo):
    shell = Shell(repo)
    for name in ("objects/a", "lfs/a", "logs/a"):
        repo.git("branch", name)
        shell.wait_for(f"git branch --list {name}", f"  {name}\n")
    assert "no changes" in repo.cordon("status").stderr
    shell.close()
    assert repo.sh("git branch") == repo.git("branch")
