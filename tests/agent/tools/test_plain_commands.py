"""run_command starts a command with no shell syntax directly, and no answer shows that it did."""

from support.agent import DONE, run_agent, sh

COMMANDS = [
    "ls  -d /usr  /etc",
    "ls absent",
    "false",
    "no-such-program --flag",
    "echo --help",
    "pwd --version",
    "type cd",
    "NAME=value printenv NAME",
    "./script",
    "ls ~ -d",
    "ls co* #",
]


def answers(project, commands, *flags):
    return run_agent(project, [*map(sh, commands), DONE], *flags).answers[: len(commands)]


def test_the_answers_are_those_of_bash(project):
    project.write({"code": "", "script": "[[ -n $BASH ]] && echo read by bash\n"})
    (project.root / "script").chmod(0o755)
    through_bash = answers(project, [f" {command}" for command in COMMANDS])
    assert "read by bash" in through_bash[COMMANDS.index("./script")]
    assert answers(project, COMMANDS) == through_bash


def test_only_plain_commands_do_without_the_shell(project):
    project.write({"code": "", "start": "env() { echo from the start-up file; }\n"})
    plain, other = answers(project, ["env", "env;"])
    assert "SHLVL=" not in plain and "SHLVL=" in other
    [configured] = answers(project, ["env"], "--env", f"BASH_ENV={project.root}/start")
    assert configured.startswith("from the start-up file")
