"""The only copy of someone's work goes neither by an apply nor by a discard without a question."""

import os
import shutil

import pytest
from support.review import add_submodule, conflicts, host_tree, kinds, numbered, on_terminal


def test_losing_uncommitted_work_is_a_conflict(repo):
    repo.write(dict.fromkeys(["long", "beside", "partly"], numbered()) | {"deleted": "2\n"})
    repo.commit("More")
    mine = numbered(line2="mine")
    repo.write({"README": "mine\n", "long": mine, "beside": mine, "d/untracked": "mine\n"})
    repo.write({"partly": numbered(line2="mine", line20="mine too")})
    repo.git("add", "README")
    (repo.root / "deleted").unlink()
    before = host_tree(repo)
    repo.sh("git stash -qu; sed -i 20s/.*/box/ long partly; sed -i 3s/.*/box/ beside; touch new")
    lost = ["README", "beside", "d/untracked", "deleted", "long", "partly"]
    assert conflicts(repo) == dict.fromkeys(lost, "uncommitted")
    assert repo.json("apply", status=1)["undoes_uncommitted"] == lost
    assert host_tree(repo) == before

    repo.cordon("apply", "--take-box")
    assert repo.read("README") == "hello\n"
    repo.cordon("apply", "--undo")
    repo.cordon("apply", "--keep-host")
    assert host_tree(repo).keys() - before.keys() == {"new"}
    assert before.items() <= host_tree(repo).items()


@pytest.mark.parametrize(
    "deed", ["rm notes", ": >notes", "echo other >notes", "rm notes; mkdir notes"]
)
def test_an_untracked_file_is_not_destroyed_without_git_either(repo, deed):
    repo.write({"notes": "one\ntwo\nthree\n"})
    repo.sh(deed)
    assert conflicts(repo) == {"notes": "uncommitted"}


def test_a_single_line_that_gives_way_to_an_unrelated_one_is_lost(repo):
    repo.write({"README": "hello\nmy own line\n", "notes": "call the bank\n", "level": "debug\n"})
    repo.sh("git stash -q; echo the box adds this >>README; git commit -qam New")
    repo.sh("echo other words >notes; echo warning >level")
    assert conflicts(repo) == {"README": "uncommitted", "notes": "uncommitted"}


def test_cleaning_out_ignored_files_counts_unless_a_build_makes_them(repo):
    repo.write({".gitignore": "*.db\n*.o\n"})
    repo.commit("Ignore")
    repo.write({"local.db": "rows\n", "main.o": "code\n"})
    repo.sh("git clean -qxf")
    assert conflicts(repo, "--ignored") == {"local.db": "uncommitted"}


def test_uncommitted_work_in_a_submodule_counts(repo):
    repo.write({"README": "mine\n"}, root=add_submodule(repo))
    repo.sh("echo hello >lib/README")
    assert conflicts(repo) == {"lib/README": "uncommitted"}


def test_ordinary_work_on_uncommitted_files_goes_on(repo):
    repo.write({"long": numbered()})
    repo.commit("More")
    repo.write(
        {"long": numbered(line2="tpyo"), "draft": numbered(), "moved": "m\n", "ugly": "a\nb\nc\n"}
    )
    repo.sh(
        "sed -i 's/tpyo/typo/;20d' long draft; mv moved there; sed -i 's/^/  /' ugly; rm README"
    )
    view = kinds(repo)
    assert len(repo.json("apply")["changes"]) == len(view) == 6


@pytest.mark.parametrize("paths", [[], ["survey.csv"]])
def test_a_move_into_an_ignored_folder_is_applied_whole(repo, paths):
    repo.write({".gitignore": "data/\n", "survey.csv": "1,2\n"})
    repo.sh("mkdir data; mv survey.csv data; echo 3 >data/other")
    assert "rename to data/survey.csv" in repo.cordon("diff", *paths).stdout
    repo.cordon("apply", *paths)
    assert os.listdir(repo.root / "data") == ["survey.csv"]
    assert not (repo.root / "survey.csv").exists()


def test_a_move_to_a_held_path_is_held_whole(project):
    project.write({"setup.sh": "export A=1\n"})
    project.sh("mv setup.sh .envrc")
    assert kinds(project, key="held") == {"setup.sh": "deleted", ".envrc": "added"}
    project.cordon("apply")
    assert os.listdir(project.root) == ["setup.sh"]


def discard(project, answer, *args, status):
    return on_terminal(project, answer, "discard", *args, status=status)


@pytest.mark.parametrize(("answer", "status"), [(b"n\n", 1), (b"\n", 1), (b"y\n", 0)])
def test_discard_asks_on_a_terminal(project, answer, status):
    project.sh("echo 1 >f")
    assert "Delete it?" in discard(project, answer, status=status)
    assert project.sh("ls") == ("f\n" if status else "")


def test_discard_asks_about_ignored_files_but_not_about_build_outputs(repo):
    repo.write({".gitignore": "results/\nnode_modules/\n*.o\n"})
    repo.sh("mkdir -p node_modules/x ~/.cache; touch node_modules/x/a.csv src/main.o ~/.cache/x")
    assert "Delete it?" not in discard(repo, b"n\n", status=0)
    repo.sh("mkdir results; echo 1 >results/run.csv; echo 2 >f")
    repo.cordon("apply")
    assert "1 ignored file (results/run.csv)" in discard(repo, b"n\n", status=1)


def test_files_written_beside_the_project_are_named(repo):
    repo.sh("mkdir ../handbook; echo new >../handbook/page.md")
    page = str(repo.home / "handbook/page.md")
    status = repo.cordon("status")
    assert page in status.stdout and "no changes" not in status.stderr
    assert repo.json("status")["outside"] == [page]
    assert page in discard(repo, b"n\n", status=1)


def test_discard_asks_about_a_named_snapshot_that_was_left(project):
    project.sh("echo 1 >f")
    project.cordon("snapshot", "good")
    project.cordon("rollback", "base")
    assert "named snapshot" in discard(project, b"n\n", status=1)


def test_the_boxes_that_hold_work_are_listed_and_discarded_together(project):
    for name in ("one", "two", "three"):
        project.sh(f"echo 1 >{name}", "-b", name)
    project.cordon("apply", "-b", "three")
    assert "other boxes hold changes: one, two;" in project.cordon("status").stderr
    unapplied = {box["name"]: box["unapplied"] for box in project.json("list")["boxes"]}
    assert unapplied == {"one": "1 change (one)", "two": "1 change (two)", "three": None}
    project.cordon("discard", "one", "tow", status=1)
    discard(project, b"n\ny\n", "one", "two", "three", status=1)
    assert [box["name"] for box in project.json("list")["boxes"]] == ["one"]


def test_a_file_that_is_gutted_or_changes_its_kind_is_lost_but_not_one_made_again(repo):
    rows = "id,v\n" + "".join(f"{n},42\n" for n in range(200))
    picture = b"\0picture" * 400
    lost = {"junked.png": picture, "cut.png": picture, "gutted.csv": rows, "linked": "only\n"}
    split = "import os\n" + "".join(f"step({n})\n" for n in range(50))
    repo.write(lost | {"again.png": picture, "again.csv": rows, "split.py": split})
    repo.sh(
        "seq 900 >junked.png; truncate -s 9 cut.png; echo id,v >gutted.csv; ln -sf README linked;"
        "head -c 2000 /dev/zero >again.png; sed -i s/,42/,7/ again.csv;"
        "tail -n +2 split.py >steps.py; sed -i '2,$d' split.py"
    )
    assert conflicts(repo) == dict.fromkeys(lost, "uncommitted")


def test_documents_among_the_outputs_of_programs_are_work(repo):
    repo.write({".gitignore": "build/\ndist/\ntarget/\n*.o\n"})
    repo.commit("Ignore")
    repo.sh(
        "mkdir -p build/logs dist target/classes/a ~/.tool/src/lib;"
        "touch build/CMakeCache.txt build/app build/logs/log.txt dist/a.js dist/robots.txt src/a.o"
        " target/classes/a/table.csv ~/.tool/state ~/.tool/src/lib/README.md; git status"
    )
    assert repo.json("status")["unapplied"] is None
    assert "(build/, dist/, src/a.o, target/)" in repo.cordon("status").stdout
    repo.sh("mkdir ~/.notes; touch build/notes.md dist/hand.txt target/data.csv ~/.notes/todo.md")
    work = repo.json("status")["unapplied"]
    assert "3 ignored files" in work and "1 file outside the project" in work


def test_work_in_git_that_no_ref_has_is_named_even_after_the_host_commits(repo):
    repo.sh(
        "git commit -q --allow-empty -m Draft; git commit -q --allow-empty --amend -m Final;"
        "git reset -q HEAD~; git config user.name Guest"
    )
    assert repo.json("status")["unapplied"] is None
    repo.sh("git switch -q --detach; git commit -q --allow-empty -m Precious; git switch -q main")
    repo.git("commit", "-q", "--allow-empty", "-m", "Host")
    repo.sh(
        "echo w >w; git add w; rm w; echo p >.git/my.patch; echo true >.git/hooks/pre-push;"
        "git remote add mine ../mine"
    )
    listed = repo.cordon("status").stdout
    for word in ("Precious", "version of w", ".git/my.patch", "hooks/pre-push", "remote mine"):
        assert word in listed
    assert "Draft" not in listed and "work in git" in discard(repo, b"n\n", status=1)


def test_gc_keeps_a_recent_undo_record_that_has_an_only_copy(repo):
    repo.write({"notes": "mine\n"})
    for flags, status in (([], 0), (["--older-than", "0"], 1)):
        repo.sh("rm -f notes")
        repo.cordon("apply", "--take-box")
        repo.cordon("discard")
        repo.cordon("gc", *flags)
        repo.cordon("apply", "--undo", status=status)
        assert (repo.root / "notes").exists() == (not status)


def test_gc_asks_about_the_work_of_a_project_that_is_gone(project):
    project.sh("echo 1 >draft")
    shutil.rmtree(project.root)
    project.root = project.scratch
    for answer, left in ((b"n\n", 1), (b"y\n", 0)):
        assert "not applied: draft" in on_terminal(project, answer, "gc", "--gone", status=0)
        assert len(project.json("list", "--all")["boxes"]) == left
