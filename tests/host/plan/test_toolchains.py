"""A small project builds and runs with each toolchain, installed under the home, with no flags."""

import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from support.project import SOURCE, need, tree

pytestmark = pytest.mark.heavy

TOOLS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci")) / "toolchains"


def tool(name):
    if not (TOOLS / name).is_dir():
        pytest.skip(f"{TOOLS / name} is missing; .ci/setup.d/toolchains.sh makes it")
    return TOOLS / name


def add_to_path(project, *folders):
    project.env["PATH"] = ":".join([*map(str, folders), project.env["PATH"]])


def build(project, script):
    """Runs the script in the jail, and checks that nothing changed on the host."""
    (project.home / ".local").mkdir(exist_ok=True)
    before = tree(project.home, skip={".local"})
    output = project.sh(script)
    assert tree(project.home, skip={".local"}) == before
    return output


def test_gcc_make_and_gdb(project):
    need("gcc", "make", "gdb")
    code = "int twice(int n) { return 2 * n; }\nint main(void) { return twice(21) != 42; }\n"
    project.write({"a.c": code, "Makefile": "CFLAGS = -g\ncheck: a\n\t./a\n"})
    output = build(
        project, "make -j2 check; gdb -q -batch -ex 'break twice' -ex run -ex finish ./a"
    )
    assert "twice (n=21)" in output and "Value returned is $1 = 42" in output


def test_python_with_pyenv_and_venv(project):
    root = project.home / ".pyenv"
    shutil.copytree(tool("pyenv"), root, symlinks=True)
    version = "{}.{}".format(*sys.version_info)
    prefix = root / "versions" / version
    (prefix / "bin").mkdir(parents=True)
    (prefix / "lib").mkdir()
    shutil.copy(sys.executable, prefix / "bin/python")
    (prefix / f"lib/python{version}").symlink_to(Path(os.__file__).parent)
    add_to_path(project, root / "shims", root / "bin")
    project.host("pyenv", "rehash")
    with zipfile.ZipFile(project.root / "answer-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "VALUE = 42\n")
        wheel.writestr(
            "answer-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1\n"
        )
        wheel.writestr("answer-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("answer-1.dist-info/RECORD", "")
    script = f"""pyenv global {version}; pyenv rehash; python -m venv .venv
        .venv/bin/pip install -q --no-index --no-compile answer-1*.whl
        .venv/bin/python -c 'import answer, sys; print(answer.VALUE, sys.base_prefix)'"""
    assert build(project, script) == f"42 {prefix}\n"


def test_node_laid_out_by_nvm(project):
    need("node", "npm")
    prefix = project.home / ".nvm/versions/node/v0"
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("node"), prefix / "bin")
    npm = Path(shutil.which("npm")).resolve().parents[1]

    shutil.copytree(npm, prefix / "lib/node_modules/npm", ignore_dangling_symlinks=True)
    (prefix / "bin/npm").symlink_to("../lib/node_modules/npm/bin/npm-cli.js")
    project.env["NVM_DIR"] = str(project.home / ".nvm")
    add_to_path(project, prefix / "bin")
    package = (
        '{"name": "answer", "version": "1.0.0", "bin": "a.js", "scripts": {"test": "node a.js"}}'
    )
    project.write({"package.json": package, "a.js": "#!/usr/bin/env node\nconsole.log(6 * 7)\n"})
    script = "npm -s test; npm -s install -g --offline ./$(npm -s pack); answer; command -v answer"
    assert build(project, script) == f"42\n42\n{prefix}/bin/answer\n"


def test_rust_with_rustup(project):
    folder = project.home / ".cargo/bin"
    folder.mkdir(parents=True)
    shutil.copy(tool("rust") / "rustup", folder)
    for name in ("cargo", "rustc", "rustdoc"):
        (folder / name).symlink_to("rustup")
    add_to_path(project, folder)
    project.host("rustup", "toolchain", "link", "local", tool("rust"))
    project.write({"credentials.toml": '[registry]\ntoken = "secret"\n'}, folder.parent)
    manifest = '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n'
    code = 'fn main() { println!("{}", 6 * 7) }\n#[test] fn runs() { main() }\n'
    project.write({"Cargo.toml": manifest, "src/main.rs": code})
    script = """rustup default local; cargo test -q --offline; test ! -e ~/.cargo/credentials.toml
        cargo install -q --offline --debug --path .; answer"""
    output = build(project, script)
    assert "1 passed" in output and output.endswith("\n42\n")


def test_go(project):
    shutil.copytree(tool("go") / "cache", project.home / ".cache/go-build")
    add_to_path(project, project.home / "go/bin", (tool("go") / "root").resolve() / "bin")
    project.write({"go/pkg/mod/README": "", "go/bin/old": ""}, project.home)
    code = "package main\n\nfunc main() { println(6 * 7) }\n"
    project.write({"go.mod": "module example.org/answer\n\ngo 1.19\n", "main.go": code})
    assert build(project, "go install .; answer 2>&1; ls ~/go/bin") == "42\nanswer\nold\n"


def test_java_with_maven(project):
    need("mvn")
    shutil.copytree(tool("maven") / "repository", project.home / ".m2/repository")
    shutil.copytree(SOURCE / "tests/toolchains/maven", project.root, dirs_exist_ok=True)
    server = "<server><id>a</id><username>me</username><password>secret</password></server>"
    project.write(
        {".m2/settings.xml": f"<settings><servers>{server}</servers></settings>"}, project.home
    )
    output = build(
        project, "mvn -B -o install; cat ~/.m2/settings.xml; ls ~/.m2/repository/org/example/sum/1"
    )
    assert (
        "Tests run: 1, Failures: 0" in output and "sum-1.jar" in output and "secret" not in output
    )


def test_git(repo):
    script = """git switch -qc topic; echo more >>README; git commit -qam More
        git switch -q main; git merge -q --no-ff -m Merge topic; git gc -q; git fsck
        git log -1 --format='%an <%ae> %s'"""
    assert build(repo, script) == "Test <test@example.org> Merge\n"
