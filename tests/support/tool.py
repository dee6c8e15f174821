"""Runs cordon-tool, which needs no jail."""

import json

from support.project import BUILD, CORDON

TOOL = BUILD / "cordon-tool"
if not TOOL.exists():
    TOOL = CORDON.parent.parent / "libexec/cordon/cordon-tool"


def call(project, name, *flags, status=0, run=None, **arguments):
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
