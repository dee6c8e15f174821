"""export and import: a box goes to another user's clone, and its file is a stranger's there."""

import gzip
import io
import json
import random
import tarfile

import pytest
from support.agent import DONE, run_agent, sh
from support.project import Project, tree

LINES = "".join(f"line {number}\n" for number in range(20))
CHECK = ["--verify", "grep -q changed README"]


@pytest.fixture
def origin(repo):
    repo.write({"notes": LINES, "old/a": "a\n", "old/deep/b": "b\n", ".gitignore": "*.log\n"})
    repo.commit("More")
    return repo


@pytest.fixture
def other(origin):
    """A fresh clone, with a home and a state folder of its own."""
    clone = Project(origin.scratch / "other")
    clone.git("clone", "-q", origin.root, ".")
    return clone


def export(project):
    file = project.scratch / "box.tar.gz"
    project.cordon("export", file)
    return file


def members(file):
    with tarfile.open(file) as archive:
        return [(m, archive.extractfile(m).read() if m.isfile() else b"") for m in archive]


def member(name, content=b"", **fields):
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    for key, value in fields.items():
        setattr(entry, key, value)
    return entry, content


def rewrite(file, *more, **manifest):
    (_, text), *rest = members(file)
    first = member("cordon.json", json.dumps({**json.loads(text), **manifest}).encode())
    with tarfile.open(file, "w:gz") as archive:
        for entry, content in [first, *rest, *more]:
            archive.addfile(entry, io.BytesIO(content))


def refused(project, file):
    before = tree(project.root)
    said = project.cordon("import", file, status=1).stderr
    assert tree(project.root) == before
    assert not [*project.state.glob("workspaces/*/boxes/*"), *project.state.glob("*/*/layers/*")]
    return said


def test_every_kind_of_change_arrives(origin, other):
    origin.write({"swap/x": "x\n", "leaf": "leaf\n"})
    origin.commit("Swaps")
    other.git("pull", "-q")
    origin.sh(
        "echo changed >README; chmod +x notes; rm -r old swap leaf; echo file >swap;"
        "mkdir -p leaf/in empty new/deep; echo x >leaf/in/x; ln -s ../README new/link;"
        "head -c 200000 /dev/urandom >new/deep/data; printf x >\"$(printf 'caf\\351\\nb')\";"
        f"echo long >{'n' * 200}"
    )
    patch, untouched = origin.cordon("diff").stdout, tree(other.root)
    other.cordon("import", export(origin))
    assert tree(other.root) == untouched
    assert other.cordon("diff").stdout == patch
    assert other.sh("cat swap; ls -d old 2>&1 | grep -c 'No such'") == "file\n1\n"
    origin.cordon("apply")
    other.cordon("apply")
    assert tree(other.root, {".git"}) == tree(origin.root, {".git"})


def test_tar_and_git_can_read_the_file(origin, other):
    origin.sh("echo changed >README; git commit -qam Change; git tag v1")
    unpacked = origin.scratch / "unpacked"
    unpacked.mkdir()
    other.host("tar", "-C", unpacked, "-xzf", export(origin))
    assert (unpacked / "before/README").read_text() == "hello\n"
    manifest = json.loads((unpacked / "cordon.json").read_text())
    assert manifest["base_commit"] == other.git("rev-parse", "HEAD").strip()
    other.git("pull", "-q", unpacked / "commits.bundle", "main")
    assert other.read("README") == (unpacked / "after/README").read_text() == "changed\n"


def test_hidden_and_ignored_files_stay_behind(origin):
    origin.write({".env": "TOKEN=hidden-value-1\n", "old/.env": "TOKEN=hidden-value-2\n"})
    origin.sh("echo mine >.env; rm -r old; echo log-text >run.log; echo home-text >~/file")
    content = gzip.decompress(export(origin).read_bytes())
    assert b"before/old/a" in content
    for absent in [b"hidden-value", b".env", b"log-text", b"home-text"]:
        assert absent not in content


def test_a_hidden_file_leaves_neither_in_a_commit_nor_in_the_transcript(origin):
    origin.write({".env": "TOKEN=hidden-value-1\n"})
    origin.sh("git add -A; git commit -qm All", "--show", ".env", "-b", "commits")
    said = origin.cordon("export", "-b", "commits", "../none", status=1).stderr
    assert "a commit on main holds .env" in said and not (origin.home / "none").exists()

    given = ["--env", "MY_TOKEN=given-value-2", "--verify", "echo $MY_TOKEN; grep changed README"]
    script = [sh("cat .env; echo $MY_TOKEN; echo changed >README"), DONE]
    run = run_agent(origin, script, "--show", ".env", *given)
    assert "hidden-value-1\ngiven-value-2" in run.requests[1].last
    assert "[key]" in origin.cordon("verify", "--json", *given).stdout
    stored = origin.state.glob("workspaces/*/boxes/default/agent/*/*.json*")
    assert "given-value" not in "".join(path.read_text() for path in stored)
    content = gzip.decompress(export(origin).read_bytes())
    assert b"cat .env" in content and b"-value-" not in content


def test_a_conflict_keeps_its_merge_base(origin, other):
    origin.sh("sed -i 's/line 3/theirs/' notes")
    other.write({"notes": LINES.replace("line 3", "mine").replace("line 15", "also mine")})
    assert "1 file is in conflict" in other.cordon("import", export(origin)).stderr
    other.cordon("apply", "--markers", status=None)
    assert other.read("notes").count("<<<<<<<") == 1 and "line 15" not in other.read("notes")


def test_a_file_that_is_hidden_at_the_importers_is_not_merged_into_the_box(origin, other):
    origin.write({"local": LINES})
    origin.sh("sed -i 's/line 0/first/' local")
    other.write({"local": LINES + "private\n"})
    other.cordon("import", "-b", "open", export(origin))
    assert "private" in other.sh("cat local", "-b", "open")
    other.write({".config/cordon/config.json": '{"hide": "local"}'}, other.home)
    assert "left out local" in other.cordon("import", export(origin)).stderr
    assert other.sh("cat local 2>/dev/null || :") == ""


@pytest.mark.parametrize("moved", [False, True])
def test_commits_go_on_top_of_the_importers(origin, other, moved):
    origin.sh(
        "git branch side; sed -i 's/line 1$/one/' notes; git commit -qam One; echo loose >loose"
    )
    if moved:
        other.write({"notes": LINES.replace("line 18", "eighteen"), "mine": "mine\n"})
        other.commit("Mine")
    other.cordon("import", export(origin))
    assert other.sh("git status --short") == "?? loose\n"
    other.cordon("apply")
    subjects = other.git("log", "--format=%s").split()
    assert subjects == ["One", *["Mine"] * moved, "More", "Start"]
    assert other.git("status", "--short") == "?? loose\n"
    assert "one\n" in other.read("notes") and ("eighteen" in other.read("notes")) == moved
    assert other.git("log", "-1", "--format=%s", "side") == "More\n"


def test_work_on_another_branch_arrives_as_that_branch(origin, other):
    origin.sh("git switch -qc feature; echo changed >README; git commit -qam Feature")
    other.cordon("import", export(origin))
    assert other.sh("git status -sb") == "## feature\n"
    other.cordon("apply")
    assert other.git("show", "feature:README") == "changed\n" and other.read("README") == "hello\n"


def test_the_importers_own_work_is_never_overwritten(origin, other):
    origin.sh("echo changed >README; rm -r notes old; git commit -qam Theirs")
    other.write({"README": "mine\n", "notes": "mine\n"})
    other.commit("Mine")
    other.write({"old/untracked": "mine\n"})
    assert "imported/default" in other.cordon("import", export(origin)).stderr
    other.cordon("apply", status=1)
    other.cordon("apply", "--keep-host")
    assert [other.read(name) for name in ["README", "notes", "old/untracked"]] == ["mine\n"] * 3
    assert not (other.root / "old/a").exists()


def test_a_verdict_counts_only_once_it_is_given_again(origin, other):
    origin.sh("echo changed >README")
    origin.cordon("verify", *CHECK)
    assert "grep -q changed README" in other.cordon("import", export(origin)).stderr
    verdict = other.json("status")["verdict"]
    assert (verdict["outcome"], verdict["holds"]) == ("imported", False)
    assert other.json("list")["boxes"][0]["outcome"] == "imported"
    assert "came with the imported file" in other.cordon("verify").stdout
    assert other.json("status")["verdict"]["holds"]
    assert "came with the imported file" in other.cordon("verify").stdout
    assert "imported" not in other.cordon("verify", *CHECK).stdout


def test_an_imported_set_up_gets_no_hosts(origin, other):
    origin.sh("echo changed >README")
    origin.cordon("verify", *CHECK, "--setup", "echo theirs")
    other.cordon("import", export(origin))
    hosts = ["--setup-allow", "index.test"]
    assert "--setup 'echo theirs'" in other.cordon("verify", *hosts, status=2).stderr
    other.cordon("verify", *hosts, "--setup", "echo theirs")


def test_a_box_in_use_and_another_repository_are_refused(origin, other):
    origin.sh("echo changed >README")
    stranger = Project(origin.scratch / "stranger")
    stranger.git("init", "-q")
    assert "git fetch" in refused(stranger, export(origin))
    other.sh("echo mine >mine")
    assert "-b NAME" in other.cordon("import", export(origin), status=1).stderr
    piped = origin.cordon("export", "-", text=False).stdout
    other.cordon("import", "-b", "second", "-", input=piped, text=False)
    assert other.cordon("diff", "--name-only").stdout == "mine\n"
    assert other.cordon("diff", "--name-only", "-b", "second").stdout == "README\n"


def test_a_full_disk_is_reported(origin):
    origin.sh("head -c 2000000 /dev/urandom >noise")
    assert "No space left" in origin.cordon("export", "/dev/full", status=1).stderr


def test_a_damaged_file_is_refused(origin, other):
    origin.write({"noise": random.Random(1).randbytes(100_000)}, origin.home)
    origin.sh("cp ~/noise .", "--ro", origin.home / "noise")
    file = export(origin)
    whole = file.read_bytes()
    flipped = whole[:50_000] + bytes([whole[50_000] ^ 1]) + whole[50_001:]
    for content in [b"", b"text\n", whole[:50_000], whole[:-4], flipped]:
        file.write_bytes(content)
        assert "cannot import" in refused(other, file)
    file.write_bytes(whole)
    other.cordon("import", file)


LINK = {"type": tarfile.SYMTYPE, "linkname": ".."}


@pytest.mark.parametrize(
    ("more", "manifest", "words"),
    [
        ([member("after/../../escape")], {}, "leads outside"),
        ([member("/after/escape")], {}, "leads outside"),
        ([member("after/z", **LINK), member("after/z/escape")], {}, "leads through z"),
        ([member("after/up/escape")], {}, "leads through up"),
        ([member("after/.GIT/config")], {}, "git's own folder"),
        ([member("after/z", type=tarfile.LNKTYPE, linkname="after/README")], {}, "is not a file"),
        ([member("after/z", type=tarfile.FIFOTYPE)], {}, "is not a file"),
        ([member("after/README")], {}, "repeated"),
        ([member("task/options.json")], {}, "no part of a box"),
        ([], {"format": 2}, "does not know"),
        ([], {"checks": {"allow": ["index.test"]}}, "allow"),
        ([], {"task": {"instructions": ["x"], "cwd": "../x"}}, "leads outside"),
        ([], {"refs": [{"name": "refs/replace/x", "new": "0" * 40}]}, "a branch or a tag"),
        ([], {"refs": [{"name": "refs/heads/x", "new": "1" * 40}]}, "commits are damaged"),
    ],
)
def test_a_file_that_asks_for_more_is_refused(origin, other, more, manifest, words):
    origin.sh("echo changed >README")
    (other.root / "up").symlink_to("..")
    file = export(origin)
    rewrite(file)
    other.cordon("import", file)
    other.cordon("discard", "--force")
    rewrite(file, *more, **manifest)
    assert words in refused(other, file)
    assert not list(origin.scratch.rglob("escape"))


def test_an_oversized_file_is_refused_by_its_header(origin, other):
    origin.sh("echo changed >README")
    file = export(origin)
    (first, text), *_ = members(file)
    huge = member("after/huge", size=3 << 30)[0]
    file.write_bytes(gzip.compress(first.tobuf() + text.ljust(512, b"\0") + huge.tobuf()))
    assert "over 2 GiB" in refused(other, file)
