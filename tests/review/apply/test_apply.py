"""Apply and undo, against a host that does not hold still."""

import fcntl
import json
import os
import re
import signal
import stat
import subprocess

import pytest
from support.project import CORDON, need, tree, wait_for
from support.review import (
    conflicts,
    finish_busy,
    host_tree,
    jail_tree,
    kinds,
    numbered,
    remove,
    start_busy,
    start_unwatched,
    wait_until_blocked_on_lock,
)


def traced(project, *rules, args=("apply",), **options):
    need("strace")
    flags = [word for rule in rules for word in ("-e", f"inject={rule}")]
    command = ["strace", "-qq", "-o", "/dev/null", *flags, CORDON, *args]
    return project.host(*command, env={"ASAN_OPTIONS": "detect_leaks=0"}, **options)


def test_the_rest_stays_in_the_box_and_the_host_shows_through_again(project):
    project.write({"d/a": "1", "d/b": "1", "touched": "1"})
    project.sh("rm -r d; mkdir d; echo 2 >d/a; echo 2 >d/c; touch touched")
    before = host_tree(project)
    assert project.json("apply", "--dry-run")["applied"] is False
    assert host_tree(project) == before

    report = project.json("apply", "d/a")
    assert report["applied"] and [change["path"] for change in report["changes"]] == ["d/a"]
    assert kinds(project) == {"d/b": "deleted", "d/c": "added"}
    project.write({"d/a": "3", "d/new": "4", "touched": "5"})
    assert project.sh("ls d; cat d/a d/new touched") == "a\nc\nnew\n345"


def test_separate_hunks_and_modes_are_merged(project):
    project.write({"a": numbered(), "b": "1\n", "same": "1\n"})
    project.sh("sed -i 2s/.*/box/ a; chmod +x b; echo 2 >same")
    project.write({"a": numbered(line20="host"), "b": "host\n", "same": "2\n"})
    (project.root / "a").chmod(0o600)
    project.cordon("apply")
    assert host_tree(project)["a"] == ("file", 0o600, numbered(line2="box", line20="host").encode())
    assert project.read("b") == "host\n" and os.access(project.root / "b", os.X_OK)
    assert jail_tree(project) == host_tree(project)


@pytest.fixture
def clashing(project):
    project.write({"text": numbered(), "other": "1\n", "blob": b"\0"})
    project.sh("sed -i '2s/.*/box/;20s/.*/only-box/' text; echo 2 >other; echo box >>blob")
    project.write({"text": numbered(line2="host"), "blob": b"\0host"})
    return project


def test_a_conflict_stops_everything_and_names_the_ways_out(clashing):
    before = host_tree(clashing)
    for flags in ([], ["--dry-run"]):
        said = clashing.cordon("apply", *flags, status=1).stderr
        assert all(w in said for w in ("text:", "blob:", "--keep-host", "--take-box", "--markers"))
    assert clashing.json("apply", status=1)["applied"] is False
    assert "blob:" in clashing.cordon("apply", "--markers", status=1).stderr
    assert host_tree(clashing) == before
    clashing.cordon("apply", "other")
    assert clashing.read("other") == "2\n"


def test_each_way_out_can_be_undone(clashing):
    before = host_tree(clashing)
    clashing.cordon("apply", "--markers", "text")
    markers = "<<<<<<< host\nhost\n=======\nbox\n>>>>>>> box"
    assert clashing.read("text") == numbered(line2=markers, line20="only-box")
    clashing.cordon("apply", "--keep-host", "blob")
    assert clashing.sh("cat blob") == "\0host"
    clashing.cordon("apply", "--undo")
    clashing.cordon("apply", "--take-box", "blob")
    assert clashing.read("blob") == "\0box\n"
    for _ in range(2):
        clashing.cordon("apply", "--undo")
    assert host_tree(clashing) == before
    assert conflicts(clashing) == {"blob": "both_changed", "text": "both_changed"}
    clashing.cordon("apply", "--undo", status=1)


def test_a_host_edit_before_the_base_is_known_is_a_conflict(project):
    project.write({"a": numbered(), "b": "1\n"})
    process = start_unwatched(project, "sed -i 2s/.*/box/ a; echo 2 >b")
    project.write({"a": numbered(line20="host")})
    finish_busy(process)
    assert conflicts(project) == {"a": "changed_during"}
    project.cordon("apply", status=1)
    project.cordon("apply", "--markers")
    assert "host\n=======\n20\n" in project.read("a") and "\nbox\n" in project.read("a")


def test_an_edit_that_keeps_size_and_time_is_seen(project):
    project.write({"a": "one\n"})
    found = (project.root / "a").stat()
    project.sh("echo box >a")
    project.write({"a": "two\n"})
    os.utime(project.root / "a", ns=(found.st_atime_ns, found.st_mtime_ns))
    assert conflicts(project) == {"a": "both_changed"}


@pytest.mark.parametrize("then", ["", "mkdir d"])
def test_a_new_host_file_in_a_deleted_folder(project, then):
    project.write({"d/sub/old": "1"})
    project.sh(f"rm -r d; {then}")
    project.write({"d/sub/mine": "2"})
    assert conflicts(project) == {"d/sub/mine": "host_added"}
    assert "d/sub/mine" in project.cordon("apply", status=1).stderr
    project.cordon("apply", "--keep-host")
    assert set(host_tree(project)) == set(jail_tree(project)) == {"d", "d/sub", "d/sub/mine"}


def test_a_hidden_path_is_neither_overwritten_nor_deleted(project):
    project.write({".env": "secret", "conf/key": "secret", "conf/plain": "1"})
    project.sh("echo box >.env; rm -r conf", "--hide", "conf/key")
    assert conflicts(project) == {".env": "hidden", "conf/key": "hidden"}
    project.cordon("apply", status=1)
    project.cordon("apply", "--keep-host")
    assert project.read(".env") == project.read("conf/key") == "secret"
    assert not (project.root / "conf/plain").exists()


def test_a_folder_that_the_host_removed_comes_back_for_a_new_file(project):
    project.write({"d/e/old": "1", "idle/old": "1"})
    project.sh("echo 2 >d/e/new; touch idle/old")
    remove(project.root / "d")
    remove(project.root / "idle")
    project.cordon("apply")
    assert set(host_tree(project)) == {"d", "d/e", "d/e/new"}


def test_no_link_is_followed(project):
    outside = project.home / "outside"
    project.write({"file": "outside\n"}, root=outside)
    project.write({"d/file": "outside\n", "plain": "1\n"})
    project.sh(f"echo box >d/file; echo box >d/new; ln -s {outside}/file leak; echo 2 >plain")
    remove(project.root / "d")
    (project.root / "d").symlink_to(outside)
    (project.root / "plain").unlink()
    (project.root / "plain").symlink_to(outside / "file")
    before = tree(outside)
    assert "+outside" not in project.cordon("diff", "leak").stdout
    project.cordon("apply", status=1)
    project.cordon("apply", "--take-box")
    assert tree(outside) == before
    assert project.read("d/file") == "box\n" and (project.root / "leak").is_symlink()


def test_no_privilege_or_special_file_is_carried_over(project):
    project.write({"host-setuid": "1", "only-mode": "1"})
    (project.root / "host-setuid").chmod(0o4755)
    project.sh("touch new; chmod 6755 new; chmod u+s only-mode; echo 2 >host-setuid; mkfifo pipe")
    assert jail_tree(project)["new"][1] == 0o6755
    assert project.json("apply")["skipped"] == ["pipe"]
    after = host_tree(project)
    assert set(after) == {"host-setuid", "only-mode", "new"}
    assert not any(entry[1] & (stat.S_ISUID | stat.S_ISGID) for entry in after.values())


def test_a_replaced_file_keeps_the_hosts_attributes_and_gets_none_of_the_boxs(project):
    project.write({"a": "1"})
    os.setxattr(project.root / "a", "user.mine", b"1")
    os.link(project.root / "a", project.home / "twin")
    code = "import os; open('a', 'w').write('2'); os.setxattr('a', 'user.box', b'1')"
    project.cordon("run", "--", "/usr/bin/python3", "-c", code)
    project.cordon("apply")
    assert [n for n in os.listxattr(project.root / "a") if n.startswith("user.")] == ["user.mine"]
    (project.home / "twin").write_text("edited through the other name")
    project.cordon("apply", "--undo")
    assert project.read("a") == "1"


def test_modes_that_shut_out_the_owner(project):
    project.write({"shut/a": "1"})
    (project.root / "shut").chmod(0o555)
    before = host_tree(project)
    project.sh(
        "chmod u+w shut; echo 2 >shut/b; chmod u-w shut;"
        "mkdir -p dark/in; echo 3 >dark/in/c; chmod 0 dark/in/c dark/in dark"
    )
    assert "+3\n" in project.cordon("diff").stdout
    project.cordon("apply")
    assert (project.root / "shut").stat().st_mode & 0o777 == 0o555
    script = "stat -c %a dark dark/in dark/in/c; cat shut/b dark/in/c"
    assert project.host("unshare", "-r", "sh", "-ec", script).stdout == "0\n0\n0\n2\n3\n"
    assert kinds(project) == {}
    project.cordon("apply", "--undo")
    assert host_tree(project) == before


def test_paths_longer_than_the_kernel_takes_at_once(project):
    name = "n" * 250
    project.sh(f"for i in $(seq 20); do mkdir {name}; cd -P {name}; done; echo deep >{name}")
    project.cordon("apply")
    assert project.host("find", "-type", "f", "-execdir", "cat", "{}", ";").stdout == "deep\n"
    project.cordon("apply", "--undo")
    assert host_tree(project) == {}


def test_undo_keeps_newer_edits(project):
    project.write({"a": numbered(), "d/gone": "1"})
    project.sh("sed -i 2s/.*/box/ a; rm d/gone; mkdir new; echo 1 >new/x; echo 1 >edited")
    project.cordon("apply")
    project.write({"a": numbered(line2="box", line20="later"), "new/mine": "1", "edited": "2\n"})
    (project.root / "d").rmdir()
    before = host_tree(project)
    assert "edited:" in project.cordon("apply", "--undo", status=1).stderr
    project.cordon("apply", "--undo", "--keep-host", "--dry-run")
    assert host_tree(project) == before

    project.cordon("apply", "--undo", "--keep-host")
    assert project.read("a") == numbered(line20="later")
    assert set(host_tree(project)) == {"a", "d", "d/gone", "edited", "new", "new/mine"}
    assert set(kinds(project)) == {"a", "d/gone", "edited", "new/x"}


def test_undo_of_some_paths_and_of_a_discarded_box(project):
    project.sh("echo 1 >a; echo 1 >b", "-b", "first")
    project.cordon("apply", "-b", "first")
    project.cordon("apply", "--undo", "a")
    assert set(host_tree(project)) == {"b"} and kinds(project, "-b", "first") == {"a": "added"}
    project.cordon("discard", "-b", "first")
    project.sh("echo 1 >c", "-b", "first")
    assert "discarded" in project.cordon("apply", "--undo").stderr
    assert host_tree(project) == {} and kinds(project, "-b", "first") == {"c": "added"}
    assert kinds(project, "-b", "first-undone-1") == {"b": "added"}


def test_an_undo_after_a_discard_returns_the_work_to_a_new_box(project):
    project.write({"a": numbered(), "d/e/gone": "1", "swap/f": "1", "mode": "1"})
    before = host_tree(project)
    project.sh(
        "sed -i 2s/.*/box/ a; rm -r d swap; echo 2 >swap; chmod +x mode;"
        "mkdir -p new/empty; echo 1 >new/x; ln -s a link"
    )
    project.cordon("apply")
    project.cordon("discard")
    project.write({"a": numbered(line2="box", line20="later")})
    applied = host_tree(project)
    assert "now in box 'default'" in project.cordon("apply", "--undo").stderr
    assert host_tree(project) == before | {
        "a": (*before["a"][:2], numbered(line20="later").encode())
    }
    assert {"a", "swap", "new/x"} <= set(kinds(project)) and not conflicts(project)
    assert jail_tree(project) == applied
    project.cordon("apply")
    assert host_tree(project) == applied


def test_an_undo_brings_back_extended_attributes(project):
    project.write({"file": "1", "linked": "2", "d/inner": "3"})
    os.link(project.root / "linked", project.home / "twin")
    names = ["file", "linked", "d", "d/inner"]
    for name in names:
        os.setxattr(project.root / name, "user.tag", name.encode())
    project.sh("rm -r file linked d")
    project.cordon("apply")
    project.cordon("apply", "--undo")
    assert [os.getxattr(project.root / name, "user.tag").decode() for name in names] == names


def test_a_name_that_exists_is_no_glob(project):
    project.sh("mkdir -p 'app/[id]' app/i app/d; echo 1 | tee 'app/[id]/f' app/i/f app/d/f")
    project.cordon("apply", "app/[id]")
    assert set(kinds(project)) == {"app/i/f", "app/d/f"}
    project.cordon("apply", "app/[ix]")
    assert set(kinds(project)) == {"app/d/f"}


@pytest.mark.parametrize("command", ["status", "diff", "apply", "discard", "log", "gc", "snapshot"])
def test_a_mistyped_box_is_an_error(project, command):
    project.sh("echo 1 >f", "-b", "feature")
    assert "did you mean 'feature'" in project.cordon(command, "-b", "featrue", status=1).stderr
    project.cordon(command, "-b", "feature")


def test_undo_leaves_the_boxs_newer_work_alone(project):
    project.write({"a": "0\n", "b": "0\n"})
    project.sh("echo 1 >a; echo 1 >b")
    project.cordon("apply")
    project.sh("echo 2 >a")
    project.cordon("apply", "--undo")
    assert project.read("a") == project.read("b") == "0\n"
    assert project.sh("cat a b") == "2\n1\n"


@pytest.mark.parametrize("applies", [1, 2])
def test_work_that_builds_on_an_undone_apply_is_applied_whole(project, applies):
    project.write({"long": numbered(), "back": "old\n"})
    before = host_tree(project)
    project.sh("sed -i '2s/.*/first/' long; mkdir d; echo 1 >d/new; rm back")
    project.cordon("apply")
    project.sh("sed -i '9s/.*/second/' long; echo 2 >>d/new; echo again >back")
    view = jail_tree(project)
    if applies == 2:
        project.cordon("apply")
    for _ in range(applies):
        project.cordon("apply", "--undo")
    assert host_tree(project) == before
    assert jail_tree(project) == view
    project.cordon("apply")
    assert host_tree(project) == view


def test_an_undo_keeps_the_mode_that_the_box_gave_a_parent(project):
    project.write({"d/file": "0\n"})
    project.sh("chmod 700 d")
    project.sh("echo 1 >d/file")
    view = jail_tree(project)
    project.cordon("apply", "d/file")
    project.cordon("apply", "--undo")
    assert jail_tree(project) == view
    project.cordon("apply")
    assert host_tree(project) == view


def test_an_undo_returns_folders_in_which_the_box_has_worked_since(project):
    project.write({"d/file": "0\n", "was-file": "0\n"})
    project.sh("chmod 700 d; rm was-file; mkdir was-file; echo 1 >was-file/one")
    project.cordon("apply")
    project.sh("echo 2 >d/two; echo 2 >was-file/two")
    view = jail_tree(project)
    project.cordon("apply", "--undo")
    assert jail_tree(project) == view
    project.cordon("apply")
    assert host_tree(project) == view


@pytest.mark.parametrize("instead", ["true", "echo file >d"])
def test_undoing_the_apply_of_a_path_in_a_folder_that_the_box_removed(project, instead):
    project.write({"d/sub/one": "1\n", "d/two": "2\n"})
    project.sh(f"rm -r d; {instead}")
    view, changes = jail_tree(project), project.json("status")["changes"]
    project.cordon("apply", "d/sub")
    project.cordon("apply", "--undo")
    assert project.json("status")["changes"] == changes
    project.cordon("apply")
    assert host_tree(project) == view


def test_a_partial_apply_keeps_the_deletion_of_what_an_earlier_command_wrote(project):
    project.write({"d/old": "0\n", "d/kept": "0\n"})
    project.sh("echo 1 >d/old")
    project.sh("rm d/old; echo 2 >other")
    view = jail_tree(project)
    project.cordon("apply", "other")
    assert jail_tree(project) == view
    assert kinds(project) == {"d/old": "deleted"}


def test_an_apply_of_nothing_does_not_use_up_the_undo(project):
    project.sh("echo 1 >a")
    project.cordon("apply")
    project.sh("touch a")
    assert "no file to apply" in project.cordon("apply").stderr
    project.cordon("apply", "--undo")
    assert host_tree(project) == {}


def test_applies_to_one_workspace_take_turns(project):
    project.write({"a": numbered()})
    project.sh("sed -i 2s/.*/one/ a", "-b", "one")
    project.sh("sed -i 20s/.*/two/ a", "-b", "two")
    project.cordon("apply", "--dry-run", "-b", "one")
    (journal,) = project.state.glob("**/applies")
    lock = os.open(journal, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    processes = [project.start("apply", "-b", name) for name in ("one", "two")]
    for process in processes:
        wait_until_blocked_on_lock(process)
    os.close(lock)
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert project.read("a") == numbered(line2="one", line20="two")


@pytest.fixture
def two_files(project):
    project.write({"a": "old\n", "b": "old\n"})
    project.sh("echo box >a; echo box >b")
    return project


def test_an_edit_in_the_middle_of_an_apply_is_not_lost(two_files):
    need("strace")
    log = two_files.scratch / "trace"
    stop = ["strace", "-o", log, "-e", "inject=renameat2:signal=STOP:when=1"]
    process = subprocess.Popen(
        [*stop, CORDON, "apply"],
        cwd=two_files.root,
        env={**two_files.env, "ASAN_OPTIONS": "detect_leaks=0"},
        stderr=subprocess.PIPE,
        text=True,
    )
    two_files.started.append(process)
    wait_for(lambda: log.exists() and "stopped by SIGSTOP" in log.read_text())
    two_files.write({"b": "typed just now\n"})
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        os.kill(int(children.read()), signal.SIGCONT)
    assert "b changed on the host just now" in process.communicate()[1]
    assert {k: v[2] for k, v in host_tree(two_files).items()} == {
        "a": b"old\n",
        "b": b"typed just now\n",
    }


def test_an_edit_after_a_crash_is_not_lost(two_files):
    traced(two_files, "linkat:signal=KILL:when=1", status=-9)
    two_files.write({"a": "box\nand mine\n"})
    said = two_files.cordon("status").stderr
    aside = re.search(r"what it replaced is now (\S+)", said)[1]
    found = {k: v[2] for k, v in host_tree(two_files).items()}
    assert found == {"a": b"box\nand mine\n", aside: b"old\n", "b": b"old\n"}


def test_a_crash_during_the_recovery_is_recovered_from(two_files):
    before = host_tree(two_files)
    for number in range(1, 5):
        traced(two_files, "linkat:signal=KILL:when=1", status=-9)
        rule = f"renameat2:signal=KILL:when={number}"
        traced(two_files, rule, args=("apply", "--recover"), status=-9)
        assert "reverted" in two_files.cordon("status").stderr
        assert host_tree(two_files) == before


def test_a_request_to_end_leaves_nothing_behind(two_files):
    before = host_tree(two_files)
    traced(two_files, "pwrite64:signal=TERM:when=1", status=-signal.SIGTERM)
    assert host_tree(two_files) == before


@pytest.mark.parametrize("rule", ["renameat2:error=EINVAL", "renameat2:error=EXDEV:when=1"])
def test_file_systems_that_cannot_exchange_or_move_a_folder(project, rule):
    project.write({"a/sub/x": "1", "b": "1"})
    before = host_tree(project)
    project.sh("rm -r a; echo 2 >b; echo 3 >c")
    traced(project, rule, "linkat:error=EXDEV")
    assert host_tree(project) == jail_tree(project) != before
    traced(project, rule.replace("when=1", "when=9"), args=("apply", "--undo"))
    assert host_tree(project) == before


def test_a_workspace_on_a_disk_that_fills_up(project, namespaces):
    project.write({"a": "old\n"})
    project.sh("echo new >a; head -c 300000 /dev/urandom >big")
    script = """mount -t tmpfs -o size=128k none "$PWD"; cd "$PWD"; echo old >a
        "$0" apply && exit 1; ls -A; cat a; "$0" apply -q a; cat a"""
    result = project.host("unshare", "-rm", "sh", "-ec", script, CORDON)
    assert "big: No space left" in result.stderr and "nothing was changed" in result.stderr
    assert result.stdout == "a\nold\nmodified  a\nnew\n"


def test_a_record_of_an_unknown_format_is_refused_untouched(two_files):
    two_files.cordon("apply")
    (record,) = two_files.state.glob("**/applies/1/done")
    record.write_text(record.read_text().replace('"format":1', '"format":2'))
    before = tree(two_files.home)
    assert "format" in two_files.cordon("apply", "--undo", status=1).stderr
    assert tree(two_files.home) == before


def test_only_the_latest_applies_stay_on_record(project):
    for number in range(11):
        project.sh(f"echo {number} >a")
        project.cordon("apply")
    assert len(list(project.state.glob("**/applies/*"))) == 10


def test_a_deletion_too_large_to_record_still_sees_a_host_edit(project):
    project.write({"same": bytes(5 << 20), "edited": bytes(5 << 20)})
    project.sh("rm same edited")
    with open(project.root / "edited", "r+b") as edited:
        edited.write(b"x")
    assert conflicts(project) == {"edited": "host_changed"}
    project.cordon("apply", "--keep-host")
    assert os.listdir(project.root) == ["edited"]
    project.cordon("apply", "--undo")
    assert (project.root / "same").read_bytes() == bytes(5 << 20)


def test_a_box_that_a_power_cut_may_have_torn_is_warned_of(two_files):
    assert "power cut" not in two_files.cordon("status").stderr
    (journal,) = two_files.state.glob("**/boxes/default/journal")
    layer = json.loads(journal.read_text().splitlines()[-1])["stacks"]["w"][-1]
    journal.write_text(re.sub(r'"boot":"[^"]*"', '"boot":"earlier"', journal.read_text()))
    os.truncate(journal.parents[2] / "layers" / layer / "w/a", 0)
    assert two_files.json("status")["torn"]
    assert "power cut" in two_files.cordon("apply", "--dry-run", status=None).stderr


def test_discarding_mends_modes_and_follows_no_link(project):
    outside = project.home / "outside"
    project.write({"kept": "1"}, root=outside)
    before = tree(outside)
    process = start_busy(project, f"mkdir -p a/b; ln -s {outside} a/b/link; chmod 0 a/b a")
    process.kill()
    process.communicate()
    wait_for(lambda: project.json("list")["boxes"][0]["state"] != "busy")
    project.host("find", project.state, status=1)
    project.cordon("discard")
    assert not list(project.state.glob("workspaces/*/layers/*"))
    assert tree(outside) == before
