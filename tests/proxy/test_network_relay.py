"""The credential relay: the key goes to its provider, and nowhere else."""

import json
import subprocess
import threading

import pytest
from support.net_lab import OTHER_PUBLIC, PRIVATE, PUBLIC, join, read_head
from support.project import PATIENCE, need

pytest_plugins = ["support.net_lab"]

KEY = "sk-real-key-0123456789"
HOST = "api.openai.com"
GUEST = ("--policy", "guest")


@pytest.fixture
def user(user, lab):
    user.env["OPENAI_API_KEY"] = KEY
    return user


def test_the_key_is_added_outside_the_jail(lab, user):
    provider = lab.site(HOST, {"*": lambda request: request.send(request.body)}, tls=True)
    script = """
        echo $OPENAI_API_KEY $OPENAI_BASE_URL
        curl -s $OPENAI_BASE_URL/chat/completions?beta=true -d '{"a":1}' \
            -H "Authorization: Bearer mine" \
            -H 'X-Api-Key: mine' -H 'OpenAI-Beta: on' -H 'Host: other.test'"""
    assert user.sh(script, *GUEST) == 'cordon-placeholder http://127.0.0.1:61081/v1\n{"a":1}'
    (seen,) = provider.requests
    assert (seen.method, seen.path, seen.headers["Host"]) == (
        "POST",
        "/v1/chat/completions?beta=true",
        HOST,
    )
    assert seen.headers.get_all("Authorization") == [f"Bearer {KEY}"]
    assert seen.headers["OpenAI-Beta"] == "on" and "X-Api-Key" not in seen.headers


def test_the_key_is_nowhere_in_the_jail_or_the_state(user):
    assert user.find_in_jail([KEY], "--env", "OPENAI_API_KEY")
    assert not user.find_in_jail([KEY], *GUEST, "--env", "OPENAI_API_KEY")
    assert KEY not in user.cordon("policy", "show", *GUEST).stdout
    assert user.host("grep", "-rqs", KEY, user.state, status=None).returncode != 0


def test_each_key_goes_to_its_own_provider(lab, user):
    openai = lab.site(HOST, tls=True)
    anthropic = lab.site("api.anthropic.com", tls=True, address=OTHER_PUBLIC)
    script = "curl -s $OPENAI_BASE_URL/models $ANTHROPIC_BASE_URL/v1/models"
    script += "; echo ${GEMINI_API_KEY-unset}"
    output = user.sh(script, *GUEST, env={"ANTHROPIC_API_KEY": "sk-ant-other\n"})
    assert output == "hello\nhello\nunset\n"
    assert "sk-ant" not in str(openai.requests[0].headers)
    assert KEY not in str(anthropic.requests[0].headers)
    assert anthropic.requests[0].headers["x-api-key"] == "sk-ant-other"


def test_no_request_can_choose_another_server_or_path(lab, user):
    provider = lab.site(HOST, tls=True)
    other = lab.site("other.example.test", address=OTHER_PUBLIC)
    targets = [
        "http://other.example.test/v1/a",
        "@other.example.test/v1/a",
        "//other.example.test/v1/a",
        "/v1/../admin",
        "/v1/%2e%2E/admin",
        "/v1/%252e%252e%2fadmin",
        "/v1/..;/admin",
        "/v1beta",
    ]
    ask = "curl -s -o /dev/null -w '%{http_code} ' $OPENAI_BASE_URL/models/a"
    script = "".join(f"{ask} --request-target '{target}'\n" for target in targets)
    output = user.sh(f"{script}{ask} -X TRACE; {ask} -X CONNECT; {ask}", *GUEST)
    assert output.split() == ["403"] * (len(targets) + 2) + ["200"]
    assert len(provider.requests) == 1 and not other.requests


INFERENCE = [
    "POST /v1/messages?beta=true",
    "POST /v1/messages/count_tokens",
    "POST /api/v1/chat/completions",
    "POST /openai/deployments/mine/chat/completions?api-version=1",
    "POST /v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse",
    "POST /v1beta/models/gemini-2.5-pro%3AgenerateContent",
    "GET /v1/models",
]
ACCOUNT = [
    "GET /v1/files/ID/content",
    "POST /v1/files",
    "GET /v1/chat/completions",
    "GET /v1/responses/ID",
    "POST /v1/messages/batches",
    "POST /v1/threads/ID/messages",
    "DELETE /v1/models/mine",
    "GET /api/v1/keys",
    "GET /api/oauth/profile",
    "GET /v1/files?/models",
    "GET /v1/models/%2e%2e/files",
    "POST /v1beta/models/a:batchGenerateContent%3F:generateContent",
    "POST /v1beta/models/a:batchGenerateContent;:generateContent",
]


def test_it_serves_inference_and_nothing_else_of_the_account(lab, user):
    provider = lab.site("api.anthropic.com", tls=True)
    ask = "-so /dev/null -w '%{{http_code}} ' -X {} $ANTHROPIC_BASE_URL'{}'"
    script = "curl " + " --next ".join(ask.format(*each.split()) for each in INFERENCE + ACCOUNT)
    result = user.cordon("run", *GUEST, "sh", "-c", script, env={"ANTHROPIC_API_KEY": KEY})
    assert result.stdout.split() == ["200"] * len(INFERENCE) + ["403"] * len(ACCOUNT)
    assert [f"{seen.method} {seen.path}" for seen in provider.requests] == INFERENCE
    assert "GET /v1/files/ID/content is not inference" in result.stderr


def test_the_provider_is_not_open_to_the_jail_itself(lab, user):
    provider = lab.site(HOST, tls=True)
    result = user.cordon("run", *GUEST, "--", "curl", "-s", f"https://{HOST}/", status=56)
    assert f"refused {HOST}:443" in result.stderr and not provider.requests


def test_a_redirect_is_handed_back_and_followed_without_the_key(lab, user):
    elsewhere = "https://other.example.test/a"
    lab.site(HOST, {"*": lambda request: request.send("", 307, Location=elsewhere)}, tls=True)
    other = lab.site("other.example.test", tls=True, address=OTHER_PUBLIC)
    assert user.sh("curl -s -w '%{redirect_url}' $OPENAI_BASE_URL/models/a", *GUEST) == elsewhere
    assert not other.requests
    assert (
        user.sh("curl -sL $OPENAI_BASE_URL/models/a", *GUEST, "--allow", "*.example.test")
        == "hello\n"
    )
    assert KEY not in str(other.requests[0].headers)


def start_stream(request):
    request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
    return lambda text: request.wfile.write(b"%x\r\n%s\r\n" % (len(text), text.encode()))


def test_a_key_that_the_provider_echoes_is_replaced(lab, user):
    def split(request):
        send = start_stream(request)
        for piece in [*f"<{KEY}> sk-real", ""]:
            send(piece)

    pages = {
        "/v1/models/a": lambda request: request.send(f"bad {KEY}\n", 401, X_Key=KEY),
        "/v1/models/b": split,
    }
    lab.site(HOST, pages, tls=True)
    output = user.sh("curl -si $OPENAI_BASE_URL/models/a $OPENAI_BASE_URL/models/b", *GUEST)
    assert KEY not in output and "401" in output
    assert "X-Key: cordon-placeholder" in output and "bad cordon-placeholder\n" in output
    assert output.endswith("<cordon-placeholder> sk-real")


def test_events_pass_one_by_one_and_the_provider_sees_the_client_leave(lab, user):
    received, left = threading.Semaphore(0), threading.Event()

    def stream(request):
        send = start_stream(request)
        for number in range(3):
            send(f"data: {number}\n")
            received.acquire(timeout=PATIENCE)
        request.rfile.read(1)
        left.set()

    lab.site(HOST, {"*": stream}, tls=True)
    script = "curl -sN $OPENAI_BASE_URL/models/a & read x; kill $!; read x"
    process = user.start("run", *GUEST, "--", "sh", "-c", script)
    for number in range(3):
        assert process.stdout.readline() == f"data: {number}\n"
        received.release()
    process.stdin.write("\n")
    process.stdin.flush()
    assert left.wait(PATIENCE) and process.poll() is None


def test_a_reply_that_breaks_off_does_not_look_whole(lab, user):
    def broken(request):
        start_stream(request)("half")
        request.close_connection = True

    lab.site(HOST, {"*": broken}, tls=True)
    assert user.sh("curl -s $OPENAI_BASE_URL/models/a", *GUEST, status=18) == "half"


def test_bodies_of_each_kind_share_one_connection(lab, user):
    provider = lab.site(
        HOST, {"*": lambda request: request.send(f"{len(request.body)} ")}, tls=True
    )
    user.write({"large": "x" * (3 << 20)})
    ways = [
        "-X POST",
        "-d @large",
        "-d @large -H Transfer-Encoding:chunked",
        "-d ''",
        "-0 -d ''",
    ]
    script = "curl " + " --next ".join(f"-s {way} $OPENAI_BASE_URL/responses" for way in ways)
    script = script.replace("--next", "--next -sIo /dev/null $OPENAI_BASE_URL --next", 1)
    assert user.sh(script, *GUEST).split() == ["0", "3145728", "3145728", "0", "0"]
    assert len({seen.connection for seen in provider.requests}) == 1


H2_SERVER = """
const read = require("fs").readFileSync, [cert, key] = process.argv.slice(1).map(path => read(path))
require("http2").createSecureServer({cert, key}, (request, reply) => {
    let size = 0
    request.on("data", data => size += data.length).on("end", () => {
        reply.write(`${request.httpVersion} ${request.headers.authorization.length} `)
        reply.end(`${request.method} ${size}\\n`)
    })
}).listen(8443, "0.0.0.0", () => console.log("up"))
process.stdin.on("end", process.exit).resume()
"""


@pytest.mark.heavy
def test_a_provider_may_speak_http2(lab, user):
    need("node")
    lab.names[HOST] = [PUBLIC]
    user.write({"large": "x" * (3 << 20)})
    files = [lab.certificate, lab.certificate.with_suffix(".key")]
    command = user.inside_lab("node", "-e", H2_SERVER, *files)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"up\n"
        ways = ["-X POST", "-d @large", "-d @large -H Transfer-Encoding:chunked"]
        script = "curl " + " --next ".join(f"-s {way} $OPENAI_BASE_URL/responses" for way in ways)
        output = user.sh(script, *GUEST, env={"OPENAI_BASE_URL": f"https://{HOST}:8443"})
    start = f"2.0 {len('Bearer ' + KEY)}"
    assert output.splitlines() == [f"{start} POST 0", *[f"{start} POST {3 << 20}"] * 2]


def test_the_key_goes_to_no_server_with_a_bad_certificate(lab, user):
    provider = lab.site(HOST, tls=True)
    output = user.sh("curl -s $OPENAI_BASE_URL/models/a", *GUEST, env={"SSL_CERT_FILE": None})
    assert f"cannot reach https://{HOST}: SSL" in output and not provider.requests
    env = {"SSL_CERT_FILE": None, "NODE_EXTRA_CA_CERTS": str(lab.ca)}
    assert user.sh("curl -s $OPENAI_BASE_URL/models/a", *GUEST, env=env) == "hello\n"


def test_it_uses_the_users_proxy(lab, user):
    heads = []

    def serve(client):
        heads.append(read_head(client))
        client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        join(client, lab.connect(PUBLIC, 443))

    lab.listen(serve, port=3128, address=PRIVATE)
    lab.site(None, tls=True)
    env = {"HTTPS_PROXY": f"http://{PRIVATE}:3128"}
    assert user.sh("curl -s $OPENAI_BASE_URL/models/a", *GUEST, env=env) == "hello\n"
    assert heads[0].startswith(f"CONNECT {HOST}:443") and KEY not in heads[0]


def test_a_server_of_the_users_own_needs_no_key(lab, user):
    local = lab.site(None, port=11434, address="127.0.0.1")
    env = {"OPENAI_API_KEY": None, "OPENAI_BASE_URL": "http://localhost:11434/v1/"}
    assert user.sh("curl -s $OPENAI_BASE_URL/models/a", *GUEST, env=env) == "hello\n"
    assert (
        local.requests[0].path == "/v1/models/a"
        and "Authorization" not in local.requests[0].headers
    )


def test_without_any_key_it_says_which_it_looked_for(user):
    result = user.cordon("run", *GUEST, "--", "true", env={"OPENAI_API_KEY": None})
    assert "found no key to relay" in result.stderr and "OPENAI_API_KEY" in result.stderr


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"OPENAI_BASE_URL": "api.test/v1"}, "$OPENAI_BASE_URL is not a base URL"),
        ({"OPENAI_API_KEY": "a\r\nHost: b"}, "$OPENAI_API_KEY holds a character that no key has"),
    ],
)
def test_bad_settings_stop_the_run(user, env, message):
    assert message in user.cordon("run", *GUEST, "--", "true", env=env, status=125).stderr


def custom_policy(user, **changes):
    key = {"from": ["~/tokens.toml#forge"], "header": "Private-Token: {key}", "variable": "TOKEN"}
    relay = {"url": ["https://forge.example.test/api"], "keys": [key], "env": {"FORGE": "{url}"}}
    for name, value in changes.items():
        (key if name in key else relay)[name] = value
    user.write({"p.json": json.dumps({"relay": {"forge": relay}})}, user.home)
    return user.home / "p.json"


def test_a_policy_can_define_a_relay(lab, user):
    forge = lab.site("forge.example.test", tls=True)
    user.write({"tokens.toml": "other = 'a'\nforge = \"glpat-secret\" # mine\n"}, user.home)
    script = 'curl -s -H "Private-Token: $TOKEN" $FORGE/models'
    assert user.sh(script, "--policy", custom_policy(user)) == "hello\n"
    assert forge.requests[0].headers.get_all("Private-Token") == ["glpat-secret"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"from": ["pasted-secret"]}, "forge: keys: from: expected $VARIABLE or FILE#SETTING"),
        ({"header": "Private-Token"}, "expected a header such as"),
        ({"url": "https://a.test"}, "url: expected a list"),
        ({"url": None}, "url: it is missing"),
        ({"host": "a.test"}, 'unknown key "host"'),
    ],
)
def test_a_bad_relay_is_explained(user, changes, message):
    result = user.cordon(
        "run", "--policy", custom_policy(user, **changes), "--", "true", status=125
    )
    assert message in result.stderr and "pasted-secret" not in result.stderr
