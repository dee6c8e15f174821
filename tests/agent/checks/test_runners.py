"""Each real runner names its tests, behind make or a package script, with no file changed."""

import json
import os
import shutil
from pathlib import Path

import pytest
from support.agent import verify
from support.project import need

TOOLS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"))
pytestmark = pytest.mark.heavy

# In each project `old` always fails, `keeps` passes, and the patch adds `adds` and makes it pass.
CASES = {"old": "0 == 1", "keeps": "1 == 1", "adds": "ANSWER == 42"}


def cases(form, with_new):
    names = list(CASES)[: 3 if with_new else 2]
    return "".join(form.replace("NAME", name).replace("TRUTH", CASES[name]) for name in names)


def judge(project, files, source, tests, *flags):
    """`source` is a path and its text with VALUE; `tests` a path, and its head, case and foot."""
    path, head, case, foot = tests

    def version(new):
        code = source[1].replace("VALUE", "42" if new else "41")
        return {source[0]: code, path: head + cases(case, new) + foot}

    project.write({**files, **version(False)})
    run = verify(project, version(True), *flags)
    assert run.outcome == "old_failures", run.result
    tally = run.result["tests"]
    assert (tally["passed"], tally["broken"], tally["missing"], tally["flaky"]) == (2, [], [], [])
    return tally["fixed"] + tally["still_failing"]


def test_pytest_twice_behind_make_and_told_to_stop_at_a_failure(project):
    files = {
        "Makefile": "test:\n\t-python3 -m pytest a\n\tpython3 -m pytest tests\n",
        "pytest.ini": "[pytest]\naddopts = -x\n",
        "a/test_skipped.py": "import pytest\n@pytest.mark.skip\ndef test_a(): pass\n",
    }
    head = "import pytest\nfrom calc import ANSWER\nclass TestIt:\n"
    case = "    @pytest.mark.parametrize('_', ['a b'])\n    def test_NAME(self, _): assert TRUTH\n"
    flags = ["--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    ids = judge(
        project, files, ("calc.py", "ANSWER = VALUE\n"), ("tests/test_a.py", head, case, ""), *flags
    )
    assert ids == [f"tests/test_a.py::TestIt::test_{name}[a b]" for name in ("adds", "old")]


@pytest.mark.parametrize(
    "script, head",
    [
        ("jest", ""),
        ("vitest --globals", ""),
        ("mocha --bail a.test.js", ""),
        ("node --test", "const { describe, it } = require('node:test');\n"),
    ],
)
def test_javascript(project, script, head):
    need("npm")
    (project.root / "node_modules").symlink_to(TOOLS / "runners/node_modules")
    head += "const assert = require('assert'), ANSWER = require('./calc.js');\n"
    head += "assert(!process.argv.some((word) => /--ci|no-bail/.test(word)));\n"
    ids = judge(
        project,
        {"package.json": json.dumps({"scripts": {"test": f"{script} && true"}})},
        ("calc.js", "module.exports = VALUE;\n"),
        (
            "a.test.js",
            head + "describe('it', () => {\n",
            "it('NAME', () => assert(TRUTH));\n",
            "})",
        ),
        *("--ro", TOOLS / "runners"),
    )
    joint = " " if script.startswith(("jest", "mocha")) else " > "
    assert ids == [f"a.test.js > it{joint}adds", f"a.test.js > it{joint}old"]


def test_go(project):
    project.env["PATH"] += f":{TOOLS}/toolchains/go/root/bin"
    shutil.copytree(TOOLS / "runners/go-cache", project.home / ".cache/go-build")
    ids = judge(
        project,
        {"go.mod": "module calc\n", "Makefile": "test:\n\tgo test -vet=off -failfast ./...\n"},
        ("calc.go", "package calc\nvar ANSWER = VALUE\n"),
        (
            "calc_test.go",
            'package calc\nimport "testing"\n',
            'func Test_NAME(t *testing.T) {\n\tprint("x")\n\tif !(TRUTH) { t.Fail() }\n}\n',
            "",
        ),
    )
    assert ids == ["calc.Test_adds", "calc.Test_old"]


def test_cargo_with_its_tests_inside_the_source(project):
    project.env["PATH"] = f"{TOOLS}/toolchains/rust/bin:{project.env['PATH']}"

    def library(new):
        tests = cases("    #[test]\n    fn NAME() { use super::*; assert!(TRUTH); }\n", new)
        code = f"pub const ANSWER: i32 = {41 + new};\n"
        return {"src/lib.rs": f"{code}#[cfg(test)]\nmod tests {{\n{tests}}}\n"}

    manifest = '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    project.write({"Cargo.toml": manifest, **library(False)})
    tally = verify(project, library(True)).result["tests"]
    assert (tally["fixed"], tally["still_failing"]) == (["calc tests::adds"], ["calc tests::old"])


SCRIPTS = {
    f"tests/{name}.sh": f'. "${{0%/*}}/../calc"; exit $((!({truth})))\n'
    for name, truth in CASES.items()
}


@pytest.mark.parametrize(
    "files, listing",
    [
        (
            {"Makefile": "test:\n\techo a demo\n"},
            (
                "CMakeLists.txt",
                "project(calc NONE)\nenable_testing()\n",
                "add_test(NAME sh ${CMAKE_SOURCE_DIR}/tests/NAME.sh)\n",
                "",
            ),
        ),
        (
            {},
            (
                "meson.build",
                "project('calc')\n",
                "test('NAME', find_program('sh'), args: files('tests/NAME.sh'))\n",
                "",
            ),
        ),
        (
            {
                "configure.ac": "AC_INIT([calc], [1])\nAM_INIT_AUTOMAKE([foreign])\n"
                "AC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n"
            },
            ("Makefile.am", "LOG_COMPILER = sh\nTESTS =", " tests/NAME.sh", "\n"),
        ),
    ],
    ids=["ctest", "meson", "automake"],
)
def test_a_build_system_whose_list_gains_a_test(project, files, listing):
    need("cmake", "meson", "autoreconf")
    path, head, case, foot = listing
    old = {name: text for name, text in SCRIPTS.items() if "adds" not in name}
    project.write({**files, **old, "calc": "ANSWER=41\n", path: head + cases(case, False) + foot})
    patch = {**SCRIPTS, "calc": "ANSWER=42\n", path: head + cases(case, True) + foot}
    run = verify(project, patch)
    (fixed,), (old,) = run.result["tests"]["fixed"], run.result["tests"]["still_failing"]
    assert (run.outcome, "adds" in fixed, "old" in old) == ("old_failures", True, True)


@pytest.mark.parametrize(
    "place, joint", [("a/target/surefire-reports", "#"), ("build/test-results/test", ".")]
)
def test_the_reports_that_maven_and_gradle_leave(project, place, joint):
    """A script writes them, since each start of the real programs takes seconds."""
    case = (
        'echo \'<testcase classname="a.SumTest" name="NAME">\'\n'
        "[ $((TRUTH)) = 1 ] || echo '<failure><![CDATA[no]]></failure>'\necho '</testcase>'\n"
    )
    head = f"export $(cat calc); exec >{place}/TEST-a.SumTest.xml; echo '<testsuite>'\n"
    stale = "<testsuite><testcase classname='Gone' name='a'/></testsuite>"
    ids = judge(
        project,
        {f"{place}/TEST-Gone.xml": stale},
        ("calc", "ANSWER=VALUE\n"),
        ("SumTest.sh", head, case, "echo '</testsuite>'; exit 1\n"),
        *("--verify", "sh SumTest.sh"),
    )
    assert ids == [f"a.SumTest{joint}adds", f"a.SumTest{joint}old"]
