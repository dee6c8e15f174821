import os
import signal
import subprocess

import pytest
from support import syscalls, tiers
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


@pytest.fixture(scope="session")
def landlock():
    if syscalls.landlock_abi() < 2:
        pytest.skip("no Landlock of ABI 2 or later")


@pytest.fixture
def tier(request):
    """See support/tiers.py."""
    return getattr(request, "param", tiers.CHOSEN)


@pytest.fixture
def folder(tmp_path, tier):
    """An empty workspace that is no repository, for tests that start no jail."""
    project = Project(tmp_path, tier)
    yield project
    project.close()


@pytest.fixture
def project(request, tier, folder):
    """An empty workspace that is no repository."""
    request.getfixturevalue(tier or "namespaces")
    return folder


@pytest.fixture
def repo(project):
    """A workspace with one commit on main."""
    project.write({"README": "hello\n", "src/main.c": "int main(void) { return 0; }\n"})
    project.git("init", "-q", "-b", "main")
    project.commit("Start")
    return project


def pytest_generate_tests(metafunc):
    if "tier" in metafunc.fixturenames and tiers.runs_under_both(metafunc.definition.nodeid):
        metafunc.parametrize("tier", [None, "landlock"], ids=["", "landlock"], indirect=True)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def tier_of(item):
        return item.callspec.params.get("tier") if hasattr(item, "callspec") else None

    for item in items:
        if "namespaces" in item.fixturenames:
            item.add_marker("namespaces")
    left_out = [item for item in items if tiers.is_excepted(item.nodeid, tier_of(item))]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """With CORDON_TEST_NO_SKIP set, as in CI, a skip is a failure."""
    report = (yield).get_result()
    if report.skipped and os.environ.get("CORDON_TEST_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"skipped, but CORDON_TEST_NO_SKIP is set: {report.longrepr}"
