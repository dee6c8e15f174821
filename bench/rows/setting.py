"""What the rows share: a scratch home, generated repositories, and commands that run in them."""

import argparse
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from timing import Command

SOURCE = Path(__file__).resolve().parents[2]
LARGE = 50_000
FILES_PER_FOLDER = 50
# More files than this are hard links, which are quicker to make and to delete.
MAX_DISTINCT_FILES = 50_000
IDENTITY = "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n"


class Missing(Exception):
    """Something that a row needs is not here."""


def need(program: str) -> str:
    path = shutil.which(program)
    if not path:
        raise Missing(f"{program} is not on PATH")
    return path


def file_name(number: int) -> str:
    folder, file = divmod(number, FILES_PER_FOLDER)
    return f"part{folder // 30}/module{folder % 30}/file{file}.c"


@dataclass
class Bench:
    """Every row has its own `folder`, and in it a home, so no settings or boxes carry over."""

    options: argparse.Namespace
    folder: Path
    trees: Path

    def __post_init__(self) -> None:
        self.home = self.make("home")
        (self.home / ".gitconfig").write_text(IDENTITY)
        self.env = {"HOME": str(self.home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}

    def make(self, name: str) -> Path:
        (self.folder / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        return self.folder / name

    def command(self, cwd: Path, *argv: str | Path, **env: str) -> Command:
        return Command(argv, cwd, self.env | env)

    def shell(self, cwd: Path, script: str) -> Command:
        return self.command(cwd, "sh", "-ec", script)

    def cordon(self, cwd: Path, *arguments: str | Path, **env: str) -> Command:
        return self.command(cwd, self.options.cordon, *arguments, **env)

    def tree(self, files: int = LARGE) -> Path:
        """A clean repository. Rows leave it so."""
        tree = self.trees / str(files)
        if tree.is_dir():
            return tree
        draft = self.trees / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        for number in range(files):
            path = draft / file_name(number)
            if number % FILES_PER_FOLDER == 0:
                path.parent.mkdir(parents=True)
            if files > MAX_DISTINCT_FILES and number >= FILES_PER_FOLDER:
                os.link(draft / file_name(number % FILES_PER_FOLDER), path)
            else:
                path.write_text(f"int value = {number % 997};\n" * 20)
        # Git rereads files that are as new as the index.
        commit = "sleep 1; git init -q; git add -A; git commit -qm start; git repack -adq"
        self.shell(draft, commit).output()
        os.sync()
        return draft.rename(tree)
