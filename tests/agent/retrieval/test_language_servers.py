"""find_symbol and diagnostics through real language servers, and through one that misbehaves."""

import json
import re
import shutil

import pytest
from support.agent import DONE, changed, run_agent, write
from support.model_server import say
from support.project import SOURCE, need, wait_for
from support.retrieval import INSTALLED, Tools
from support.tool import TOOL

# In each, line 2 of `use` calls the first `pay` after text outside ASCII, and line 3 the second.
PYTHON = {
    "lib": "bänk.py",
    "use": "shop.py",
    "files": {
        "bänk.py": "class Card:\n    def pay(self, cents: int) -> int: return cents\n"
        "class Cash:\n    def pay(self, note: str) -> str: return note\n",
        "shop.py": "from bänk import Card, Cash\n"
        "a = ('😀😀😀😀😀😀é', Card().pay(1))\nb = Cash().pay('x')\nold = gone_before\n",
    },
    "more": ("more.py", "from bänk import Card\nc = Card().pay(2)\n"),
    "error": "fresh = never_defined\n",
}
CPP = {
    "lib": "bänk.hpp",
    "use": "shop.cpp",
    "files": {
        "bänk.hpp": "struct Card {\n  int pay(int cents) { return cents; } };\n"
        "struct Cash {\n  char pay(char note) { return note; } };\n",
        "shop.cpp": '#include "bänk.hpp"\nint a = sizeof("😀😀😀😀😀😀é") + Card().pay(1);\n'
        "char b = Cash().pay('x');\nint old = gone_before;\n",
    },
    "more": ("more.cpp", '#include "bänk.hpp"\nint c = Card().pay(2);\n'),
    "error": "int fresh = never_defined;\n",
}
TYPESCRIPT = {
    "lib": "bänk.ts",
    "use": "shop.ts",
    "files": {
        "tsconfig.json": '{"compilerOptions": {"lib": ["es5"], "types": []}}',
        "bänk.ts": "export class Card {\n  pay(cents: number) { return cents; } }\n"
        "export class Cash {\n  pay(note: string) { return note; } }\n",
        "shop.ts": "import { Card, Cash } from './bänk';\n"
        "const a = ['😀😀😀😀😀😀é', new Card().pay(1)];\n"
        "const b = new Cash().pay('x');\nconst old = gone_before;\n",
    },
    "more": ("more.ts", "import { Card } from './bänk';\nconst c = new Card().pay(2);\n"),
    "error": "const fresh = never_defined;\n",
}
SERVERS = {
    "clangd": CPP,
    "pylsp": PYTHON,
    "pyright": PYTHON,
    "typescript-language-server": TYPESCRIPT,
}


def places(answer):
    """The (path, line) of the definitions and of the uses."""
    found, path = [], None
    for part in re.sub(r"(?m)^(Definitions|Type).*\n", "", answer).split("Uses:\n"):
        found.append([])
        for line in part.splitlines():
            if number := re.match(r"(\d+):", line):
                found[-1].append((path, int(number[1])))
            else:
                path = line
    return found


def find(tools, **arguments):
    """Asks again for as long as the answer says that the server is not ready."""

    def finished():
        answer = tools("find_symbol", **arguments)
        return " is still " not in answer and answer

    return wait_for(finished, "the index")


def check_server(tools, server, language):
    lib, use, (more, more_text) = language["lib"], language["use"], language["more"]
    answer = find(tools, name="pay", path=use, line=2)
    assert answer.startswith(f"Definitions, by {server}:\n"), answer
    assert places(answer) == [[(lib, 2)], [(use, 2)]]
    assert re.search("^Type: .*cents", answer, re.M)
    assert places(find(tools, name="Cash.pay")) == [[(lib, 4)], [(use, 3)]]

    script = f"cat >{more} <<'.'\n{more_text}.\nsed -i 1G {lib}\n"
    tools("run_command", command=f"{script}sed -i '1a {language['error']}' {use}")
    answer = find(tools, name="pay", path=more, line=2)
    assert places(answer) == [[(lib, 3)], [(more, 2), (use, 3)]]
    report = tools("diagnostics")
    assert re.search(f"^{use}:2: error: .*never_defined", report, re.M), report
    assert "gone_before" not in report and f"{more}: {server} finds no new error" in report

    tools("rollback")
    assert places(find(tools, name="pay", path=use, line=2)) == [[(lib, 2)], [(use, 2)]]
    assert tools("diagnostics", path=use) == f"{use}: {server} finds no new error\n"


@pytest.mark.heavy
@pytest.mark.parametrize("server", SERVERS)
def test_a_real_server_tells_namesakes_apart_and_follows_the_box(project, server):
    path = project.env["PATH"] if server == "pylsp" else f"{INSTALLED}/bin:{project.env['PATH']}"
    if not shutil.which(server, path=path):
        pytest.skip(f"{server} is not installed")
    project.write(SERVERS[server]["files"])
    with Tools(project, env={"PATH": path}) as tools:
        check_server(tools, server, SERVERS[server])
    assert changed(project) == set()
    assert [box["name"] for box in project.json("list")["boxes"]] == ["default"]


def fake(project, fault=""):
    program = ".venv/bin/pyright-langserver"
    source = (SOURCE / "tests/programs/language_server.py").read_text()
    project.write({program: source, "fault": fault, "a.py": "def f(): wrong\nf()\n"})
    (project.root / program).chmod(0o755)


@pytest.mark.parametrize(
    "fault, reason",
    [
        ("crash", "ended"),
        ("garbage", "broke the protocol"),
        ("flood", "sent too much"),
    ],
)
def test_tree_sitter_takes_over_from_a_server_that_fails(project, fault, reason):
    fake(project, fault)
    with Tools(project) as tools:
        answer = tools("find_symbol", name="f", path="a.py")
        assert answer.startswith(f"[matched by name alone, since pyright {reason}]\n")
        assert "Uses:\na.py\n" in answer
        # A server that was started again would now work.
        tools("write_file", path="fault", content="")
        assert tools("diagnostics", path="a.py") == f"a.py: unknown, since pyright {reason}\n"


def ask_directly(project, tool, times, **arguments):
    """Both steps in one jail, with the given times. Afterwards it waits for the server to end."""
    call = json.dumps({"tool": tool, "arguments": arguments})
    request = json.loads(project.host(TOOL, "lsp-question", input=call).stdout) | times
    script = (
        f"{TOOL} lsp-answer; for p in $(cat started); do tail -s.05 --pid $p -f /dev/null; done"
    )
    shown = ("--ro", TOOL.parent, "--ro", SOURCE)
    return json.loads(project.sh(script, *shown, input=json.dumps(request)))["text"]


@pytest.mark.parametrize("fault", ["hang", "stale", "indexing"])
def test_without_a_report_in_time_the_errors_are_unknown(project, fault):
    fake(project, fault)
    times = {"timeout_ms": 1500, "idle_ms": 1}
    assert re.fullmatch(
        "a.py: unknown, since pyright (did not answer in time|is still at work)\n",
        ask_directly(project, "diagnostics", times, path="a.py"),
    )


def test_an_unfinished_index_is_named_and_an_idle_server_stops(project):
    fake(project, "indexing")
    times = {"timeout_ms": 21000, "idle_ms": 100}
    answer = ask_directly(project, "find_symbol", times, name="f", path="a.py")
    assert answer.startswith("[uses may be missing: pyright is still indexing]\nDefinitions")


def test_the_server_is_kept_until_the_set_up_changes(project):
    fake(project)
    project.write(dict.fromkeys(["go.mod", *map(str, range(1, 601))], ""))
    with Tools(project) as tools:

        def look(name):
            return tools("find_symbol", name=name, path="a.py")

        first = look("f")
        tools("run_command", command="mkdir -p x/y; echo 1 >x/y/z.py; head -c9 /dev/zero >x/o")
        assert look("f") == first
        project.write({"b.py": "def by_the_user(): pass\n"})
        wait_for(lambda: "by pyright" in tools("find_symbol", name="by_the_user", path="b.py"))
        tools("run_command", command="printf crash >fault; touch go.mod $(seq 600)")
        assert look("f") == first
        tools("run_command", command="mkdir node_modules")
        assert "pyright ended" in look("f")
    assert "started" not in changed(project)


def test_an_old_error_that_has_moved_is_not_new(project):
    fake(project)
    with Tools(project, "--diagnostics") as tools:
        assert tools("diagnostics") == "No source file has changed."
        assert "diagnostics" not in tools("write_file", path="notes.txt", content="wrong")
        answer = tools("write_file", path="a.py", content="\nx = wrong\ndef f(): wrong\n")
        assert answer.endswith("\n[diagnostics]\na.py:2: error: it is wrong\n")
        tools("run_command", command="git init -q; echo i.py >.gitignore; echo wrong >i.py")
        assert tools("diagnostics", path="i.py").startswith("unknown: i.py is ignored by git")
        tools("run_command", command="mv a.py b.py; echo 'class A; end' >c.rb")
        assert tools("diagnostics").splitlines() == [
            "b.py:2: error: it is wrong",
            "c.rb: unknown, since it has no language server",
            "[a.py is gone, and unchanged files were not checked; "
            "give the path of one that used it]",
        ]
        tools("run_command", command="rm b.py c.rb")
        assert tools("diagnostics").startswith("unknown: a.py is gone")
        answer = tools(
            "run_command", command="echo 'y = wrong; z = wrong' >a.py; echo wrong >>a.py"
        )
        assert "\n[diagnostics]\na.py:" in answer


def test_a_server_without_its_checker_calls_nothing_clean(project):
    fake(project)
    programs = project.root / ".venv/bin"
    (programs / "pyright-langserver").rename(programs / "pylsp")
    with Tools(project, env={"PATH": "/nowhere"}) as tools:
        assert "unknown, since pylsp finds no errors without" in tools("diagnostics", path="a.py")


@pytest.mark.heavy
def test_clangd_in_a_project_that_its_database_covers_in_part(repo):
    need("clangd", path=(path := f"{INSTALLED}/bin:{repo.env['PATH']}"))
    listed = [
        {"directory": ".", "file": f"./{n}.c", "command": f"cc -c {n}.c"} for n in ("a", "bad")
    ]
    files = {"a.c": '#include "made.h"\nint f(void) { return f(); }\n', "made.h": "int f(void);\n"}
    files |= {"b.c": '#include "made.h"\nint g(void) { return f(); }\n', ".gitignore": "made.h\n"}
    files["bad.c"] = "".join(f"int old{n} = gone{n};\n" for n in range(30))
    repo.write(
        files
        | {"compile_commands.json": json.dumps(listed).replace('"."', json.dumps(str(repo.root)))}
    )
    with Tools(repo, env={"PATH": path}) as tools:
        assert places(find(tools, name="f", path="a.c", line=2))[1] == [("a.c", 2), ("b.c", 2)]
        script = (
            "echo '#define B 2' >>made.h; echo 'int b = B;' >>a.c; echo 'int n = nope;' >>bad.c"
        )
        tools("run_command", command=script)
        assert tools("diagnostics").splitlines() == [
            "a.c: clangd finds no new error",
            'bad.c: unknown, since clangd says "Too many errors emitted"',
        ]


def test_a_missing_server_or_name_is_named(project):
    project.write({"a.go": "package a\nfunc F() {}\n", "b.go": "package a\nfunc F() {}\n"})
    with Tools(project, env={"PATH": "/nowhere"}) as tools:
        assert tools("diagnostics", path="a.go") == "unknown: gopls is not installed"
        answer = tools("find_symbol", name="F", path="b.go", line=2)
        assert answer.startswith("[matched by name alone, since gopls is not installed]\n")
        assert "a.go does not hold the name G" in tools("find_symbol", name="G", path="a.go")
        assert "there is no file c.go" in tools("find_symbol", name="F", path="c.go")


def test_the_agent_hears_of_errors_once_a_reply_and_they_decide_nothing(project):
    fake(project)
    script = [say(write("b.py", "wrong\n"), write("b.py", "\nwrong\n")), DONE]
    run = run_agent(project, script, "--diagnostics", "--verify", "test -f b.py")
    assert run.requests[1].last.endswith("[diagnostics]\nb.py:2: error: it is wrong\n")
    assert not any("diagnostics" in answer for answer in run.answers)
    assert run.outcome == "verified"


def test_doctor_says_which_servers_would_help(project):
    fake(project)
    report = project.json("doctor", env={"PATH": str(project.root / ".venv/bin")}, status=None)
    details = {check["name"]: check["detail"] for check in report["checks"]}
    assert details["lsp"].startswith("pyright; ") and "gopls (Go)" in details["lsp"]
    assert "pylsp" not in details["lsp"] and "--embed-url" in details["embeddings"]
