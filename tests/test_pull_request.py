"""From an issue to a pull request: a web application with migrations and Debian's PostgreSQL, set
up by nothing but its .cordon.json."""

import json
import subprocess
from pathlib import Path

import pytest
from support.agent import changed, run_agent, sh, write
from support.model_server import call
from support.project import Project, need
from support.registry import registry

pytestmark = pytest.mark.heavy

SERVER = """const { execFileSync } = require("child_process");
const query = (sql) => execFileSync("psql", ["-XAtc", sql], { encoding: "utf8" }).trim();
const routes = {
  "/posts": () => query("select title from posts"),
};
require("http").createServer((req, res) => res.end(routes[req.url]?.() ?? "no")).listen(8080);
"""
TEST = """require("node:test")("{name}", async () => {{
  const reply = await fetch("http://localhost:8080/{name}");
  require("assert").equal(await reply.text(), "{text}");
}});
"""
FIRST = "create table posts (title text); insert into posts values ('First');\n"
SECOND = "alter table posts add column slug text default 'first';\n"
ROUTE = '  "/slugs": () => (require("greet"), query("select slug from posts")),\n};'
FEATURE = [
    call("install", packages=["greet"]),
    write("migrations/2.sql", SECOND),
    call("edit_file", path="server.js", old_str="};", new_str=ROUTE),
    write("test/slugs.test.js", TEST.format(name="slugs", text="first")),
]
MIGRATE = "cat migrations/*.sql | psql -Xq -v ON_ERROR_STOP=1"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An empty one, which is ten times quicker to copy than to make."""
    programs = [*Path("/usr/lib/postgresql").glob("*/bin/initdb")] or pytest.skip("no PostgreSQL")
    folder = tmp_path_factory.mktemp("cluster")
    subprocess.run([programs[0], "-N", "--no-locale", "--wal-segsize=1", folder], check=True)
    return folder, programs[0].parent


@pytest.fixture
def app(project, cluster, tier):
    need("npm", "psql", path=project.env["PATH"])
    empty, programs = cluster
    database = f"cp -r {empty} /tmp/db && pg_ctl -D /tmp/db -o -F -W start"
    env = ["PGDATABASE=postgres", f"PATH={programs}:{project.env['PATH']}"]
    if tier == "landlock":
        database = f"cp -r {empty} $TMPDIR/db && pg_ctl -D $TMPDIR/db -o '-F -k \"\"' -W start"
        env.append("PGHOST=localhost")
    settings = {
        "ro": str(empty),
        "env": env,
        "agent": {
            "setup": "npm ci",
            "setup_allow": "@npm",
            "service": [database, "node server.js"],
            "ready": ["pg_isready", "echo >/dev/tcp/localhost/8080"],
            "verify": f"{MIGRATE} && node --test",
        },
    }
    lock = {"name": "blog", "lockfileVersion": 3, "packages": {"": {"name": "blog"}}}
    files = {".cordon.json": settings, "package.json": {"name": "blog"}, "package-lock.json": lock}
    project.write({name: json.dumps(value, indent=2) + "\n" for name, value in files.items()})
    project.write({"server.js": SERVER, "migrations/1.sql": FIRST, ".gitignore": "node_modules\n"})
    project.write({"test/posts.test.js": TEST.format(name="posts", text="First")})
    project.git("init", "-q", "-b", "main")
    project.commit("A blog")
    project.cordon("trust")
    project.reviewer = Project(project.scratch / "reviewer", tier)
    with registry(project, project.reviewer):
        yield project


def test_a_task_is_verified_and_then_applied_by_another_user(app):
    out = app.scratch / "out"
    run = run_agent(app, [*FEATURE, "Give posts a slug"], "--output", out, task="Add slugs.")
    assert run.outcome == "verified", run.result["reason"]
    files = {"package.json", "package-lock.json", "server.js"}
    assert changed(app) == files | {"migrations/2.sql", "test/slugs.test.js"}
    assert "slugs" in run.result["tests"]["fixed"][0]
    assert "migrations/2.sql" in (out / "report.md").read_text()
    app.cordon("export", out / "box.tar.gz")

    reviewer = app.reviewer
    reviewer.git("clone", "-q", app.root, ".")
    reviewer.cordon("import", out / "box.tar.gz")
    assert "cordon trust" in reviewer.cordon("verify", status=2).stderr
    verdict = reviewer.cordon("verify", "--policy", ".cordon.json").stdout
    assert "verified: " in verdict and "imported" not in verdict
    assert "still holds" in reviewer.cordon("apply").stderr
    assert reviewer.read("migrations/2.sql") == SECOND
    assert "node_modules/greet" in json.loads(reviewer.read("package-lock.json"))["packages"]


def test_a_migration_that_was_broken_after_it_had_run_is_not_verified(app):
    script = [write("migrations/2.sql", SECOND), sh(f"{MIGRATE} && psql -XAtc 'table posts'")]
    script += [write("migrations/2.sql", SECOND.replace("table", "tabel")), "Done."]
    run = run_agent(app, script, "--max-steps=4")
    assert run.answers[1].startswith("First|first")
    assert run.outcome == "failed" and "syntax error" in run.of("check")[-1]["output"]
    assert changed(app) == {"migrations/2.sql"}
