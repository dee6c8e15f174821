"""Ranking by meaning, with a real model on Ollama and with a server that records and misbehaves."""

import json
import socket
import subprocess
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.agent import DONE, run_agent
from support.project import wait_for
from support.retrieval import INSTALLED, Tools
from support.tool import grammars

# No word of a query below stands in the file that it should find.
PROJECT = {
    "a.py": "def render_chart(points):\n    return draw_axes(points)\n",
    "b.py": "def convert_currency(amount, rate):\n    return amount * rate\n",
    "c.py": "def authenticate(user, password):\n    return check_credentials(user, password)\n",
    "d.go": "package d\n\n// Compress shrinks a file with gzip.\nfunc Compress(path string) {}\n",
}


@pytest.fixture(autouse=True)
def parsers():
    grammars()


def ranked(project, *args, **options):
    result = project.cordon("map", "--json", *args, **options)
    return [file["path"] for file in json.loads(result.stdout)["files"]], result.stderr


@pytest.fixture
def ollama(folder):
    program = INSTALLED / "ollama/bin/ollama"
    if not program.exists():
        pytest.skip("Ollama is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    env = {
        "HOME": folder.scratch,
        "OLLAMA_HOST": f"127.0.0.1:{address[1]}",
        "OLLAMA_MODELS": INSTALLED / "models",
        "OLLAMA_NOPRUNE": "1",
        "OLLAMA_NO_CLOUD": "1",
    }

    def listens():
        with socket.socket() as client:
            return client.connect_ex(address) == 0

    with subprocess.Popen([program, "serve"], env=env, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(listens, "Ollama")
            yield f"--embed-url=http://{env['OLLAMA_HOST']}"
        finally:
            process.terminate()


@pytest.mark.heavy
def test_a_real_model_finds_code_that_shares_no_word_with_the_query(project, ollama):
    project.write(PROJECT)
    flags = (ollama, "--embed-model=all-minilm", "--embed-time=2m")
    for query, best in (
        ("people cannot log in", "c.py"),
        ("euros to dollars", "b.py"),
        ("zip archives are too big", "d.go"),
    ):
        assert ranked(project, query)[0][0] != best
        assert ranked(project, query, *flags)[0][0] == best
    order, remarks = ranked(project, "euros", ollama, "--embed-model=absent")
    assert order == ranked(project, "euros")[0] and "absent" in remarks


class Embedder(ThreadingHTTPServer):
    """To it, "coins" and "currency" mean the same, and all other texts are unrelated."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.salt, self.tamper = [], "", lambda rows: rows
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.flags = (f"--embed-url={self.url}", "--embed-model=m")

    def vector(self, text):
        topic = "coins" if "coins" in text or "currency" in text else text
        bits = zlib.crc32(zlib.compress((self.salt + topic).encode()))
        return [(bits >> i & 1) - 0.5 for i in range(30)]

    def take_code(self):
        texts = [text for request in self.requests for text in request["input"]]
        self.requests.clear()
        return [text for text in texts if "(" in text and "parse_date" not in text]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"path": self.path, "headers": dict(self.headers)})
        rows = [
            {"index": index, "embedding": self.server.vector(text)}
            for index, text in enumerate(request["input"])
        ]
        body = json.dumps({"data": self.server.tamper(rows[::-1])}).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(project):
    project.write(PROJECT)
    with Embedder() as started:
        threading.Thread(target=started.serve_forever, args=(0.01,)).start()
        yield started
        started.shutdown()


def test_only_changed_code_is_embedded_again(project, server):
    assert ranked(project, "coins", *server.flags)[0][0] == "b.py"
    assert len(server.take_code()) == 4
    project.sh("mv b.py moved.py; echo 'def added(): pass' >>a.py")
    assert ranked(project, "coins", *server.flags)[0][0] == "moved.py"
    assert server.take_code() == ["def added(): pass "]

    [cache] = project.state.glob("**/cache/vectors-*/*")
    cache.write_bytes(cache.read_bytes()[:-5])
    for expected in (["def added(): pass "], []):
        assert ranked(project, "coins", *server.flags)[0][0] == "moved.py"
        assert server.take_code() == expected


def test_hidden_code_and_other_keys_are_not_sent(project, server):
    env = {"OPENAI_API_KEY": "other", "OPENAI_BASE_URL": server.url, "OLLAMA_HOST": server.url}
    assert "--embed-url" in project.cordon("map", "x", "--embed-model=m", env=env, status=2).stderr
    ranked(project, "coins", env=env)
    assert server.requests == []
    ranked(project, "coins", "--hide=c.py", *server.flags, env=env)
    assert "Authorization" not in server.requests[0]["headers"]
    assert "password" not in str(server.take_code())
    ranked(project, "coins", *server.flags, env={"CORDON_EMBED_API_KEY": "own"})
    assert server.requests[0]["headers"]["Authorization"] == "Bearer own"
    assert "password" in str(server.take_code())


@pytest.mark.parametrize("base", ["", "/v1", "/v1/", "/v1/embeddings"])
def test_the_url_may_be_the_server_or_the_endpoint(project, server, base):
    ranked(project, "coins", f"--embed-url={server.url}{base}")
    assert {request["path"] for request in server.requests} == {"/v1/embeddings"}


def shorten(rows):
    return [row | {"embedding": row["embedding"][:20]} for row in rows]


@pytest.mark.parametrize(
    "change, words",
    [
        ({"salt": "another"}, "has changed"),
        ({"tamper": shorten}, "has changed"),
        ({"tamper": lambda rows: rows if len(rows) > 1 else shorten(rows)}, "dimension 20"),
        ({"tamper": lambda rows: shorten(rows[:1]) + rows[1:]}, "one vector of one dimension"),
        ({"tamper": lambda rows: rows[1:]}, "one vector of one dimension"),
        ({"flags": ("--embed-url=http://127.0.0.1:{closed}",)}, "127.0.0.1"),
    ],
)
def test_a_failure_is_one_remark_and_the_plain_ranking(project, server, change, words):
    ranked(project, "coins", *server.flags)
    project.write({"e.py": "def added(): pass\n"})
    vars(server).update(change)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        flags = [flag.format(closed=closed.getsockname()[1]) for flag in server.flags]
        order, remarks = ranked(project, "coins", *flags)
    assert order == ranked(project, "coins")[0]
    assert remarks.count("\n") == 1 and words in remarks
    if words == "has changed":
        assert ranked(project, "coins", *flags)[0][0] == "b.py"


def test_the_best_come_first_and_count_when_time_runs_out(project, server):
    project.write(
        {f"m{i}.py": "".join(f"def f{i}_{j}(): 1\n" for j in range(60)) for i in range(40)}
    )
    released = threading.Event()
    server.tamper = lambda rows: rows if len(server.requests) < 3 or not released.wait() else []
    try:
        args = ("--explain", "amount of coins", "--embed-time=8s", *server.flags)
        result = project.cordon("map", *args)
    finally:
        released.set()
    best = json.loads(result.stdout)["files"][0]
    assert (best["path"], best["signals"]["meaning"]) == ("b.py", 1)
    assert "ran out" in result.stderr

    server.tamper = lambda rows: rows
    server.take_code()
    ranked(project, "--embed-all", *server.flags)
    assert len(server.take_code()) == 2404 - 4
    ranked(project, "f7_7", *server.flags)
    assert server.take_code() == []


def test_the_settings_reach_the_first_prompt_and_the_tools(project, server):
    settings = {"agent": {"embed_url": server.url, "embed_model": "m"}}
    project.write({".config/cordon/config.json": json.dumps(settings)}, root=project.home)
    prompt = run_agent(project, [DONE] * 3, task="coins").requests[0].last
    assert prompt.index("b.py") < prompt.index("a.py")
    with Tools(project) as tools:
        assert tools("repo_map", query="coins").startswith("b.py")
        server.tamper = lambda rows: []
        for _ in range(2):
            assert tools("repo_map", query="coins").startswith("a.py")
    assert tools.remarks.count("without embeddings") == 1


def test_a_command_cannot_write_the_caches_and_a_box_has_no_say_in_them(project, server):
    project.write({f"m{i}.py": f"def host_{i}(): pass\n" for i in range(60)})
    with Tools(project, *server.flags) as tools:
        tools("write_file", path="m0.py", content="def boxed(): pass\n")
        assert tools("repo_map", query="boxed").startswith("m0.py\n1 def boxed()")
        script = "cd $CORDON_ROOT/run/cordon; for f in cache/* vectors/*; do : | tee -a $f; done"
        said = tools("run_command", command=script)
        assert said.count("Read-only file system") + said.count("Permission denied") == 2
    [records] = project.state.glob("**/cache/records-*/index")
    assert b"host_0" in records.read_bytes() and b"boxed" not in records.read_bytes()
