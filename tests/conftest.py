import os
import signal
import subprocess

import pytest
from support.project import PATIENCE, Project


@pytest.fixture(autouse=True)
def deadline():
    """A test that hangs fails, instead of holding up the rest."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("the test hangs"))
    signal.alarm(int(PATIENCE * 4))
    yield
    signal.alarm(0)


@pytest.fixture(scope="session")
def namespaces():
    probe = ["unshare", "--user", "--map-root-user", "--mount", "--net", "true"]
    result = subprocess.run(probe, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        pytest.skip(f"no unprivileged user namespaces: {result.stderr.strip()}")


@pytest.fixture
def folder(tmp_path):
    """An empty workspace that is no repository, for tests that start no jail."""
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def project(namespaces, folder):
    """An empty workspace that is no repository."""
    return folder


@pytest.fixture
def repo(project):
    """A workspace with one commit on main."""
    project.write({"README": "hello\n", "src/main.c": "int main(void) { return 0; }\n"})
    project.git("init", "-q", "-b", "main")
    project.commit("Start")
    return project


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """With CORDON_TEST_NO_SKIP set, as in CI, a skip is a failure."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CORDON_TEST_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but CORDON_TEST_NO_SKIP is set: {report.longrepr}"
