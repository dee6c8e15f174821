"""Files that the host would run without being asked reach it only with --held."""

import json
import shlex

import pytest
from support.project import need, tree
from support.review import host_tree, kinds


def create(project, *paths):
    quoted = " ".join(map(shlex.quote, paths))
    project.sh(f'for p in {quoted}; do mkdir -p "$(dirname "$p")"; echo box >"$p"; done')


def held(project):
    return set(kinds(project, key="held"))


def files(project):
    return {path for path, entry in host_tree(project).items() if entry[0] != "folder"}


def test_new_files_in_any_case_and_at_any_depth(project):
    risky = {
        ".envrc",
        "deep/er/.EnvRC",
        ".husky/pre-commit",
        ".VSCode/Tasks.JSON",
        "app.code-workspace",
        ".claude/settings.json",
        ".cursor/mcp.json",
        "web/.mcp.json",
        ".GIT/config",
    }
    plain = {"envrc", ".vscode/extensions.json", "src/tasks.json"}
    create(project, *risky, *plain)
    assert held(project) == risky
    assert "held back" in project.cordon("status").stdout
    patch = project.cordon("diff").stdout
    assert "# held back, see --held: .envrc\n" in patch and "b/.envrc" not in patch
    assert "b/.envrc" in project.cordon("diff", "--held").stdout

    project.cordon("apply", ".envrc")
    project.cordon("apply")
    assert files(project) == plain and not (project.root / ".husky").exists()
    project.cordon("apply", "--held")
    assert files(project) == plain | risky


def test_changing_or_deleting_one_is_held_too(project):
    project.write({".envrc": "1", "d/.envrc": "1", "d/plain": "1"})
    project.sh("echo 2 >.envrc; rm -r d; echo file >d")
    project.cordon("apply")
    assert files(project) == {".envrc", "d/.envrc"} and project.read(".envrc") == "1"
    assert held(project) == {".envrc", "d", "d/.envrc"}


def test_ci_workflows_are_applied_and_pointed_out(project):
    create(project, ".github/workflows/ci.yml", "plain")
    assert [c.get("noted") for c in project.json("status")["changes"]] == [True, None]
    assert "ci.yml  (note: CI" in project.cordon("apply").stdout
    assert files(project) == {".github/workflows/ci.yml", "plain"}


@pytest.mark.parametrize("then, word", [("true", "deleted"), ("git init -q", "replaced")])
def test_status_says_that_the_box_removed_the_git_folder(repo, then, word):
    before = tree(repo.root)
    repo.sh(f"rm -rf .git; {then}")
    assert f"the box {word} .git" in repo.cordon("status").stderr
    repo.cordon("apply", "--held", "--ignored")
    assert tree(repo.root) == before


def test_the_workspaces_own_git_folder_is_never_applied(repo):
    repo.write({".git/modules/lib/config": ""})
    before = tree(repo.root / ".git")
    create(repo, ".git/hooks/pre-commit", ".git/modules/lib/config", ".git/modules/lib/hooks/x")
    repo.sh("git config alias.st '!false'")
    assert "never reach the host" in repo.cordon("status").stderr
    assert kinds(repo, "--held", "--ignored") == {}
    repo.cordon("apply", "--held", "--ignored")
    assert tree(repo.root / ".git") == before


def test_nested_repositories_pointers_and_git_folders_by_content(repo):
    repo.write({"half/objects/x": "", "half/refs/x": "", "sub/.git": "gitdir: ../.git/modules/s\n"})
    repo.sh(
        "git init -q --template= nested; echo 1 >nested/file; echo 'gitdir: ../x' >sub/.git;"
        "git init -q --template= --bare docs/innocent; echo 'ref: refs/heads/x' >half/HEAD;"
        "mkdir tree; touch tree/HEAD tree/commondir; mkdir other; touch other/HEAD other/config"
    )
    expected = {"nested/.git/config", "docs/innocent/config", "sub/.git", "half/HEAD", "tree/HEAD"}
    assert expected <= held(repo)
    assert set(kinds(repo)) == {"nested/file", "other/HEAD", "other/config"}
    repo.cordon("apply", "--held")
    assert repo.git("-C", "docs/innocent", "rev-parse", "--is-bare-repository") == "true\n"


def test_the_workspace_cannot_be_made_a_bare_repository(project):
    create(project, "HEAD", "config", "objects/x", "refs/x", "plain")
    assert set(kinds(project)) == {"plain"}


def test_where_the_hosts_git_takes_hooks_and_settings_from(repo):
    paths = {"tools/hooks/pre-push", "scripts/check", "team.conf"}
    create(repo, *paths, "tools/plain")
    assert held(repo) == set()
    repo.write({".git/hooks/.keep": ""})
    (repo.root / ".git/hooks/pre-commit").symlink_to("../../scripts/check")
    repo.git("config", "core.hooksPath", "tools/Hooks/")
    repo.git("config", "include.path", "../team.conf")
    assert held(repo) == paths


def test_links_do_not_get_round_the_list(project):
    project.write({"scripts/env.sh": "1"})
    (project.root / ".envrc").symlink_to("scripts/env.sh")
    project.sh("echo 2 >scripts/env.sh; mkdir d; touch d/tasks.json; ln -s d .vscode; ln -s d e")
    assert held(project) == {".vscode", "scripts/env.sh"}

    (project.root / "settings").mkdir()
    (project.root / ".github").symlink_to("settings")
    create(project, "settings/hooks/start.json", "settings/plain")
    assert held(project) == {".vscode", "scripts/env.sh", "settings/hooks/start.json"}


def test_the_user_can_extend_the_list_and_the_project_cannot_shorten_it(project):
    create(project, "deploy/run.sh", "a/Justfile", ".envrc")
    project.write({name: '{"held": []}' for name in ("cordon.json", ".cordon/config.json")})
    assert held(project) == {".envrc"}
    settings = json.dumps({"held": ["deploy/", "justfile"]})
    project.write({".config/cordon/config.json": settings}, root=project.home)
    assert held(project) == {".envrc", "deploy/run.sh", "a/Justfile"}


def test_the_host_runs_nothing_that_the_box_configured(repo):
    witness = repo.home / "witness"
    repo.write({".gitignore": "*.o\n"})
    configure = (
        f"git config core.fsmonitor 'touch {witness}; false';"
        f"git config filter.x.clean 'touch {witness}; cat'; "
        f"git config diff.external 'touch {witness}';"
        "echo '* filter=x' >.gitattributes; echo more >>README; touch a.o; echo '*.a' >>.gitignore"
    )
    repo.sh(configure)
    for command in (["status"], ["diff"], ["apply", "--held"], ["apply", "--undo"]):
        repo.cordon(*command)
    assert not witness.exists()
    repo.host("sh", "-ec", f"{configure}; git status")
    assert witness.exists()


def test_a_worktrees_pointers_can_be_rewritten_to_no_effect(repo):
    other = repo.home / "other"
    repo.git("init", "-q", other)
    linked = repo.home / "linked"
    repo.git("worktree", "add", "-q", linked)
    before = tree(repo.root / ".git"), tree(linked)
    repo.sh(
        f"echo {other}/.git >$(git rev-parse --git-dir)/commondir; echo gitdir: {other}/.git >.git",
        cwd=linked,
    )
    look = ["run", "--", "cat", other / ".git/HEAD"]
    repo.cordon(*look, cwd=linked, status=1)
    repo.cordon("apply", "--held", "--ignored", cwd=linked)
    assert (tree(repo.root / ".git"), tree(linked)) == before
    assert repo.cordon(*look, cwd=other).stdout.startswith("ref: ")


def test_a_new_repository_is_not_passed_over_in_silence(project):
    need("git")
    project.sh("git init -q; touch a")
    assert "its .git cannot" in project.cordon("apply", "--held").stderr
    assert files(project) == {"a"} and not (project.root / ".git").exists()


def test_scripts_that_the_host_starts_unasked_are_held(repo):
    hook = (
        '#!/bin/sh\n# sh docs/example.sh\n"$(git rev-parse --show-toplevel)/tools/lint" README\n'
        "python3 -m checks.style\nnpm run lint:staged\nsh 'my tools/a b.sh'\nmake check\n"
    )
    settings = {
        "permissions": {"allow": ["Bash(python src/app.py)"]},
        "hooks": {"Stop": [{"command": "node", "args": ["$CLAUDE_PROJECT_DIR/tools/stop.js"]}]},
    }
    scripts = {
        "tools/lint": '. "$(dirname "$0")/common.sh"\n',
        "Makefile": "serve:\n\tpython src/app.py\ncheck: gen\ngen:\n\t@sh tools/gen.sh\n",
        "checks/style.py": "import rules\n",
        **dict.fromkeys(
            ["tools/common.sh", "checks/rules.py", "tools/clean.py", "tools/gen.sh"], ""
        ),
        **dict.fromkeys(["tools/stop.js", "tools/staged.js", "my tools/a b.sh", "env/dev.sh"], ""),
    }
    plain = dict.fromkeys(["README", "docs/example.sh", "src/app.py", "tools/other.sh"], "")
    package = {"scripts": {"lint:staged": "node tools/staged.js", "start": "node src/app.py"}}
    repo.write(scripts | plain | {"package.json": json.dumps(package)})
    repo.write({".git/hooks/pre-push": hook, ".envrc": "source env/dev.sh\n"})
    repo.write({".claude/settings.json": json.dumps(settings, indent=2)})
    repo.write({".vscode/tasks.json": '{"tasks": [{"command": "python src/app.py"}]}'})
    repo.write({"mise.toml": '[tasks.serve]\nrun = "python src/app.py"\n'})
    (repo.root / "tools/lint").chmod(0o755)
    repo.git("config", "filter.strip.clean", "python3 -u tools/clean.py %f")
    repo.git("config", "diff.x.textconv", "./tools/to-come")
    edit = 'for f; do echo >>"$f"; done; echo >tools/to-come; chmod +x tools/to-come'
    repo.cordon("run", "sh", "-ec", edit, "-", *scripts, *plain, "package.json")
    assert set(kinds(repo, key="held")) == {*scripts, "tools/to-come"}
    assert set(kinds(repo)) == {*plain, "package.json"}
    repo.sh("sed -i 's/node tools/evil; &/' package.json")
    assert "package.json" in kinds(repo, key="held")


def test_scripts_that_a_hook_runs_by_a_glob_or_a_folder_are_held(repo):
    hook = """#!/bin/sh
for f in tools/hooks.d/*; do sh $f; done
top="$(git rev-parse --show-toplevel)"
dir=$top/checks
for check in "${dir}"/[0-9]*.sh
do
    [ -x "$check" ] && "$check" "$@"
done
run-parts --exit-on-error parts
find found -name '*.sh' -exec sh {} \\;
ls piped/* | sort | while read -r name; do . "./$name"; done
. sourced/*.sh
for source in src/*.py; do python3 -m flake8 "$source"; done
find docs -name '*.md' -exec spell {} +
eslint web/*.js
"""
    repo.write({".git/hooks/pre-commit": hook, "tools/hooks.d/a": "sh lib/common\n"})
    run = ["tools/hooks.d/b", "lib/common", "checks/1.sh", "parts/a", "found/x/a.sh", "piped/a"]
    run += ["sourced/a.sh"]
    plain = ["checks/notes", "src/a.py", "docs/a.md", "web/a.js", "top"]
    create(repo, *run, *plain)
    assert set(kinds(repo, key="held")) == set(run) and set(kinds(repo)) == set(plain)
