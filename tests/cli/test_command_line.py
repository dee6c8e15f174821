"""Usage errors, and that --help, the manual and the completions agree on the options."""

import re

import pytest
from support.project import CORDON, SOURCE, need

COMMANDS = sorted(path.stem[len("cordon-") :] for path in (SOURCE / "man").glob("cordon-*.1"))

# Each prints what the shell offers for the last of the words in $LINE.
SHELLS = {
    "bash": """
        . "$FILES/bash/cordon"
        read -ra COMP_WORDS <<<"$LINE"; [[ $LINE == *' ' ]] && COMP_WORDS+=('')
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _cordon; printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "zsh": """
        _describe() { print -l -- ${${(P)2}%%:*} }
        complete() { source $FILES/zsh/_cordon }
        words=("${(@s: :)LINE}"); CURRENT=$#words; PREFIX=$words[-1]; complete
    """,
    "fish": 'source $FILES/fish/cordon.fish; complete -C "$LINE" | cut -f1',
}


def offered(folder, shell, line):
    env = {"FILES": str(SOURCE / "data/completions"), "LINE": f"cordon {line}"}
    env["PATH"] = f"{CORDON.parent}:{folder.env['PATH']}"
    return set(folder.host(shell, "-c", SHELLS[shell], env=env).stdout.split())


def options_in_help(folder, command):
    text = folder.cordon(command, "--help").stdout
    return set(re.findall(r"^  (?:-., | {4})(--[a-z-]+)", text, re.M))


def options_in_page(name, lines=r"^\.It Fl .*"):
    items = re.findall(lines, (SOURCE / "man" / f"{name}.1").read_text(), re.M)
    return {f"-{name}" for item in items for name in re.findall(r" (-[a-z][a-z-]*)", item)}


def test_every_command_has_a_page(folder):
    listed = re.findall(r"^  ([a-z]+)  ", folder.cordon("--help").stdout, re.M)
    assert sorted(listed) == COMMANDS
    overview = (SOURCE / "man/cordon.1").read_text()
    assert [name for name in COMMANDS if f"Xr cordon-{name} 1" not in overview] == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_the_real_options(folder, command):
    real, own = options_in_help(folder, command), options_in_page(f"cordon-{command}")
    borrowed = {"acp": "cordon-agent", "batch": "cordon-agent", "mcp": "cordon-verify"}.get(
        command, "cordon"
    )
    shared = options_in_page("cordon") | options_in_page(borrowed)
    assert real - options_in_page(f"cordon-{command}", r"^\.(?:Op |It )?Fl .*") - shared == set()
    assert own - real == set()


@pytest.mark.parametrize("shell", SHELLS)
def test_completions_offer_the_real_commands_and_options(folder, shell):
    need(shell)
    assert offered(folder, shell, "") == set(COMMANDS)
    for command in COMMANDS:
        assert offered(folder, shell, f"{command} --") == options_in_help(folder, command)


@pytest.mark.parametrize("shell", SHELLS)
def test_completions_offer_boxes_and_snapshots(project, shell):
    need(shell)
    project.sh("echo 1 >f")
    project.cordon("snapshot", "first")
    project.cordon("snapshot", "also")
    project.cordon("fork", "other")
    assert offered(project, shell, "log -b ") == {"default", "other"}
    assert offered(project, shell, "rollback ") == {"base", "first", "also"}


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([], 2, "usage: cordon"),
        (["stats"], 2, "did you mean 'cordon status'"),
        (["-C", ".", "log"], 2, "options follow the command"),
        (["log", "--jsn"], 2, "did you mean --json"),
        (["log", "--json=1"], 2, "takes no value"),
        (["log", "-b"], 2, "needs a value"),
        (["log", "extra"], 2, "unexpected argument 'extra'"),
        (["fork"], 2, "fork needs NEW"),
        (["run", "--nope", "true"], 125, "unknown option --nope"),
        (["run"], 125, "run needs"),
        (["agent", "--nope"], 2, "unknown option --nope"),
        (["log", "--\x1b[2J"], 2, "--\\x1b[2J"),
    ],
)
def test_wrong_usage(folder, arguments, status, said):
    result = folder.cordon(*arguments, status=status)
    assert said in result.stderr and result.stdout == ""


def test_a_full_standard_output_is_a_failure(folder):
    with open("/dev/full", "w") as full:
        assert "standard output" in folder.cordon("list", "--json", stdout=full, status=1).stderr
