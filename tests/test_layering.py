"""The source's modules, and which may use which. docs/architecture.md draws the same."""

import re
from functools import cache
from graphlib import TopologicalSorter

import pytest
from support.project import SOURCE

SRC = SOURCE / "src"
MAX_LINES = 5000

# A module may use common/base, those listed, and whatever they may use. A cycle fails the tests.
MAY_USE = {
    "common/base": "",
    "common/digest": "",
    "common/git": "",
    "common/netrules": "",
    "common/pattern": "",
    "common/wire": "",
    "host/policy": "common/netrules",
    "host/secrets": "host/policy common/git",
    "host/workspace": "common/git",
    "host/box/layers": "common/git",
    "host/box/replica": "host/box/layers common/wire",
    "host/box": "host/box/replica host/workspace",
    "host/image": "host/box host/policy",
    "host/plan": "host/secrets common/wire",
    "host/jail/diagnose": "common/wire",
    "host/jail/seccomp": "common/wire",
    "host/jail/limits": "host/policy common/wire",
    "host/jail/io": "common/wire",
    "host/jail/ns": "host/jail/diagnose host/jail/io host/jail/limits host/jail/seccomp",
    "host/egress/config": "host/secrets common/wire",
    "host/egress/guests": "host/egress/config",
    "host/egress/mirrors": "host/egress/config",
    "host/egress": "host/egress/guests host/egress/mirrors",
    "host/saves": "host/box host/plan",
    "host/tier": "host/box host/plan host/jail/ns",
    "host/sandbox": "host/image host/saves host/tier host/egress",
    "host/options": "host/sandbox",
    "cli": "host/options",
    "review/changes": "host/sandbox",
    "review/show": "review/changes",
    "review/commits": "review/changes",
    "review/apply": "review/commits",
    "review": "review/apply review/show host/options",
    "review/transfer": "review",
    "agent/llm/transport": "common/netrules",
    "agent/llm/calls": "",
    "agent/llm/formats": "agent/llm/calls",
    "agent/llm": "agent/llm/formats agent/llm/transport",
    "agent/events": "",
    "agent/retrieval": "host/sandbox",
    "agent/tools": "agent/retrieval common/pattern",
    "agent/checks": "agent/tools",
    "agent/verify": "agent/checks agent/events",
    "agent/prompts": "",
    "agent/guided": "agent/llm agent/prompts agent/tools agent/events",
    "agent/loop": "agent/guided agent/verify",
    "agent/serve": "agent/verify",
    "agent/engine": "agent/loop",
    "agent/terminal": "agent/engine",
    "agent/acp": "agent/engine agent/serve",
    "agent/batch": "agent/verify",
    "agent": "agent/terminal agent/acp agent/batch host/options",
    "image/fetch": "host/policy common/digest",
    "image": "image/fetch host/options",
    "unpack": "common/digest common/wire",
    "proxy": "common/netrules common/wire",
    "init/landlock": "common/wire",
    "init": "init/landlock",
    "watch": "common/wire",
    "tool/detach": "common/wire",
    "tool/files": "common/git common/wire",
    "tool/index": "tool/files",
    "tool/lsp": "tool/index",
    "tool/mcp": "tool/files",
    "tool/report": "common/pattern common/wire",
    "tool/services": "tool/files",
    "tool": "tool/detach tool/mcp tool/lsp tool/report tool/services",
}
PROGRAMS_MAY_USE = {
    "common": "",
    "host": "common",
    "cli": "common host",
    "review": "common host",
    "agent": "common host",
    "image": "common host",
    "unpack": "common",
    "proxy": "common",
    "init": "common",
    "watch": "common",
    "tool": "common",
}


def sources(module):
    return sorted((SRC / module).glob("*.[ch]"))


def top(module):
    return module.split("/")[0]


@cache
def allowed(module):
    return {module, "common/base"}.union(*map(allowed, MAY_USE[module].split()))


def test_every_module_is_in_the_table():
    assert {str(path.parent.relative_to(SRC)) for path in SRC.glob("**/*.[ch]")} == set(MAY_USE)


def test_the_table_has_no_cycle_and_no_edge_into_another_program():
    TopologicalSorter({module: used.split() for module, used in MAY_USE.items()}).prepare()
    for module, used in MAY_USE.items():
        assert set(map(top, used.split())) <= {top(module), *PROGRAMS_MAY_USE[top(module)].split()}


@pytest.mark.parametrize("module", MAY_USE)
def test_a_module_includes_only_what_it_may_use(module):
    wrong = [
        f"{path.name} includes {used}"
        for path in sources(module)
        for used in re.findall(r'^#\s*include "([^"]+)/[^/"]+"', path.read_text(), re.M)
        if used not in allowed(module)
    ]
    assert not wrong


def test_no_module_is_too_large():
    sizes = {m: sum(path.read_bytes().count(b"\n") for path in sources(m)) for m in MAY_USE}
    assert not {module: size for module, size in sizes.items() if size > MAX_LINES}
