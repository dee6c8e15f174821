"""Reading a box's changes and its jail's view, for the tests of status, diff and apply."""

import io
import os
import pty
import shutil
import stat
import tarfile
from pathlib import Path

from support.live import stop_watching
from support.project import tree, wait_for

# OverlayFS may move a folder's ctime at its first listing, which tar would take for a change.
PACK = "find . >/dev/null; tar -cf - --hard-dereference --exclude=./.git ."


def numbered(count=30, **edits):
    """Lines 1 to count, where line5="x" replaces the fifth."""
    return "".join(f"{edits.get(f'line{n}', n)}\n" for n in range(1, count + 1))


def kinds(project, *args, key="changes", **options):
    return {item["path"]: item["kind"] for item in project.json("status", *args, **options)[key]}


def conflicts(project, *args):
    changes = project.json("status", *args)["changes"]
    return {item["path"]: item["conflict"] for item in changes if "conflict" in item}


def on_terminal(project, answer, *args, status):
    """What cordon says when `answer` is typed."""
    controller, terminal = pty.openpty()
    os.write(controller, answer)
    try:
        return project.cordon(*args, stdin=terminal, status=status).stderr
    finally:
        os.close(controller)
        os.close(terminal)


def unpack(archive):
    """A tar archive in the form of support.project.tree()."""
    found = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as members:
        for member in members:
            path = member.name.removeprefix("./")
            if member.issym():
                found[path] = ("link", member.linkname)
            elif member.isreg():
                found[path] = ("file", member.mode, members.extractfile(member).read())
            elif path != ".":
                found[path] = ("folder" if member.isdir() else "other", member.mode)
    return found


def jail_tree(project, *flags):
    return unpack(project.cordon("run", *flags, "--", "sh", "-c", PACK, text=False).stdout)


def host_tree(project):
    return tree(project.root, skip={".git"})


def as_git_sees(entries):
    return {
        path: entry if entry[0] == "link" else (bool(entry[1] & stat.S_IXUSR), entry[2])
        for path, entry in entries.items()
        if entry[0] in ("file", "link")
    }


def remove(root):
    for folder, folders, _ in os.walk(root):
        for path in (os.path.join(folder, name) for name in folders):
            if not os.path.islink(path):
                os.chmod(path, 0o700)
    shutil.rmtree(root, ignore_errors=True)


def build(root, entries):
    """Makes root hold exactly the files, links and folders of a tree()."""
    remove(root)
    root.mkdir()
    for path, entry in sorted(entries.items()):
        if entry[0] == "folder":
            (root / path).mkdir()
        elif entry[0] == "link":
            (root / path).symlink_to(entry[1])
        else:
            (root / path).write_bytes(entry[2])
    for path, entry in sorted(entries.items(), reverse=True):
        if entry[0] != "link":
            (root / path).chmod(entry[1])


def patched(project, *flags):
    """What git makes of the host's files with `cordon diff`, in the form of as_git_sees()."""
    patch = project.cordon("diff", *flags, text=False).stdout
    copy = project.scratch / "patched"
    # Git knows no empty folder, and cannot replace a folder that holds one.
    entries = {k: v for k, v in host_tree(project).items() if v[0] != "folder"}
    folders = {str(parent) for path in entries for parent in Path(path).parents} - {"."}
    build(copy, entries | dict.fromkeys(folders, ("folder", 0o755)))
    project.host("git", "apply", "--allow-empty", input=patch, text=False, cwd=copy)
    return as_git_sees(tree(copy))


def add_submodule(repo):
    """Adds a clone of the repository as the submodule lib, and returns its folder."""
    library = repo.scratch / "library"
    repo.git("clone", "-q", ".", library)
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    return repo.root / "lib"


def start_busy(project, before, after=""):
    """Starts a command that runs one script, waits for a line on stdin, and runs another."""
    script = f"{before}\necho ready; read -r _\n{after}"
    process = project.start("run", "--", "sh", "-ec", script)
    assert process.stdout.readline() == "ready\n"
    return process


def start_unwatched(project, before, after=""):
    """The same, as if it were over before the host's saves and commits could arrive."""
    process = start_busy(project, "", f"{before}\necho ready; read -r _\n{after}")
    stop_watching(project, process)
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "ready\n"
    return process


def finish_busy(process):
    process.communicate("\n")
    assert process.returncode == 0


def wait_until_blocked_on_lock(process):
    def blocked():
        with open("/proc/locks") as locks:
            return any("->" in line and f" {process.pid} " in line for line in locks)

    wait_for(blocked, "a wait for the lock")
