"""Runs cordon-tool, which needs no jail."""

import json
import os
from pathlib import Path

import pytest

from support.project import BUILD, CORDON

TOOL = BUILD / "cordon-tool"
if not TOOL.exists():
    TOOL = CORDON.parent.parent / "libexec/cordon/cordon-tool"


def call(project, name, /, *flags, status=0, run=None, **arguments):
    """Returns the answer, which must be valid UTF-8. `run` holds options for Project.host()."""
    result = project.host(
        TOOL,
        *flags,
        name,
        input=json.dumps(arguments).encode(),
        text=False,
        status=status,
        **(run or {}),
    )
    return result.stdout.decode()


def grammars():
    """The option that names a folder with every grammar."""
    tools = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"))
    if "#define HAVE_TREE_SITTER" not in (BUILD / "config.h").read_text():
        pytest.skip("cordon was built without libtree-sitter")
    for folder in (BUILD / "grammars", tools / "grammars"):
        if (folder / "libtree-sitter-java.so").exists():
            return f"--grammars={folder}"
    pytest.skip("the grammars are not built; run build-aux/build-grammars")
