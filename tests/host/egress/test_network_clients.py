"""Real package tools install from mirrors, with no set-up in the jail and no login there."""

import base64
import hashlib
import os
from pathlib import Path

import pytest
from support.net_lab import OTHER_PUBLIC, PRIVATE
from support.net_mirrors import cargo_pages, go_pages, npm_pages, pip_pages
from support.project import need

pytest_plugins = ["support.net_lab"]

TOOLCHAINS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"), "toolchains")
HOST, FILES = "mirror.example.test", "files.example.test"
ORIGIN = f"https://{HOST}"
PASSWORD = "pass-w0rd-of-mine"
BASIC = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
SECRETS = [PASSWORD, BASIC]
PIP = "pip install -q --retries 0 --disable-pip-version-check --no-cache-dir -t ~/site greet"
PIP += " && PYTHONPATH=~/site python3 -m greet"
NPM = "npm --silent --fetch-retries 0 --no-audit --cache ~/npm"


def uses(user, *programs):
    folders = [TOOLCHAINS / "rust/bin", TOOLCHAINS / "go/root/bin"]
    user.env["PATH"] = ":".join([*map(str, folders), "/usr/bin:/bin"])
    need(*programs, path=user.env["PATH"])


def fails_without_allow(user, site, script):
    assert user.cordon("run", "--rm", "--", "sh", "-ec", script, status=None).returncode != 0
    assert not site.requests


def stand_in(user, name, output):
    """A tool that only reports its settings, and notes where it was asked."""
    script = f"#!/bin/sh\necho \"$PWD $PATH\" >> ~/asked\ncat <<'END'\n{output}\nEND\n"
    user.write({f"tools/{name}": script}, user.scratch)
    (user.scratch / "tools" / name).chmod(0o755)
    user.env["PATH"] = f"{user.scratch}/tools:{user.env['PATH']}"


def test_git_clones(lab, user):
    user.write({"greet/README": "hello from git\n"}, user.scratch)
    script = "git init -q; git add .; git commit -qm one; git update-server-info"
    user.host("sh", "-ec", script, cwd=user.scratch / "greet")
    store = user.scratch / "greet/.git"
    files = [path for path in store.rglob("*") if path.is_file()]
    pages = {f"/greet/{path.relative_to(store)}": path.read_bytes() for path in files}
    site = lab.site(HOST, pages, tls=True)
    user.env["GIT_SSL_CAINFO"] = str(lab.ca)
    script = f"git clone -q {ORIGIN}/greet; cat greet/README"
    fails_without_allow(user, site, script)
    assert user.sh(script, "--allow", HOST) == "hello from git\n"


@pytest.mark.heavy
def test_pip_installs_from_an_index_with_files_elsewhere(lab, user):
    uses(user, "pip")
    pages = pip_pages(f"https://{FILES}")
    site = lab.site(HOST, pages, tls=True)
    files = lab.site(FILES, pages, tls=True, address=OTHER_PUBLIC)
    settings = f"[global]\nindex-url = {ORIGIN}/simple\ncert = {lab.ca}\n"
    user.write({".config/pip/pip.conf": settings}, user.home)
    fails_without_allow(user, site, PIP)
    assert user.sh(PIP, "--allow", "@pip") == "hello from pip\n"
    assert len(files.requests) == 1


@pytest.mark.heavy
def test_pip_installs_with_a_login_that_the_jail_never_sees(lab, user):
    uses(user, "pip")
    lab.site(HOST, pip_pages(ORIGIN), tls=True, address=PRIVATE, login=f"Basic {BASIC}")
    user.write(
        {".pip/pip.conf": f"[global]\nindex-url = https://me:{PASSWORD}@{HOST}/simple\n"}, user.home
    )
    assert user.find_in_jail(SECRETS, "--allow", "@pip", first=f"{PIP} >/dev/null") == []


@pytest.mark.heavy
def test_each_tool_names_its_own_default_index(lab, user):
    """The lab knows none of their names, so each is allowed and then not found."""
    uses(user, "pip", "cargo", "go")
    script = (
        "curl -s $PIP_INDEX_URL ${GOPROXY%,*}/a/@v/list; CARGO_NET_RETRY=0 cargo search x; true"
    )
    user.sh(f"set +e; {script}", "--allow", "@pip", "--allow", "@cargo", "--allow", "@go")
    last = {each["host"]: each["decision"] for each in user.decisions()}
    assert list(last.values()) == ["failed"] * 3


@pytest.mark.heavy
def test_npm_installs_with_a_token_and_locks_the_real_url(lab, user):
    uses(user, "npm")
    site = lab.site(HOST, npm_pages(ORIGIN), tls=True, login=f"Bearer {PASSWORD}")
    user.write({".npmrc": f"registry={ORIGIN}/npm/\n//{HOST}/:_authToken=${{TOKEN}}\n"}, user.home)
    user.write({"package.json": "{}"})
    user.env["TOKEN"] = PASSWORD
    script = f"{NPM} install greet; node node_modules/greet >said"
    fails_without_allow(user, site, script)
    assert user.find_in_jail(SECRETS, "--allow", "@npm", first=script) == []
    assert user.sh("cat said") == "hello from npm\n"
    assert f'"resolved": "{ORIGIN}/npm/greet' in user.sh("cat package-lock.json")


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["greet", "npm", "@corp/greet"])
def test_downloads_are_found_where_old_and_new_npm_ask_for_them(lab, user, name):
    uses(user, "npm")
    lab.site(HOST, npm_pages(ORIGIN, name), tls=True, login=f"Bearer {PASSWORD}")
    user.write({".npmrc": f"registry={ORIGIN}/npm/\n//{HOST}/:_authToken={PASSWORD}\n"}, user.home)
    fetch = f'curl -fsS "$npm_config_registry$extra"{name}/-/greet-1.0.0.tgz | tar -tz'
    listed = user.sh(f'for extra in "" npm/; do {fetch}; done', "--allow", "@npm")
    assert listed.count("package/index.js") == 2


@pytest.mark.heavy
def test_npm_installs_from_an_open_registry_and_a_closed_scope(lab, user):
    uses(user, "npm")
    lab.site(HOST, npm_pages(ORIGIN), tls=True)
    pages = npm_pages(f"https://{FILES}", "@corp/greet")
    lab.site(FILES, pages, tls=True, address=OTHER_PUBLIC, login=f"Basic {BASIC}")
    settings = f"""registry = {ORIGIN}/npm/\ncafile={lab.ca}\n@corp:registry=https://{FILES}/npm
        //{FILES}/npm/:username=me
        //{FILES}/npm/:_password="{base64.b64encode(PASSWORD.encode()).decode()}"\n"""
    user.write({".npmrc": settings}, user.home)
    user.write({"package.json": "{}"})
    script = f"{NPM} install greet @corp/greet; cat node_modules/greet/*.js node_modules/@*/*/*.js"
    assert user.sh(script, "--allow", "@npm").count("hello from npm") == 2


@pytest.mark.heavy
def test_nodes_fetch_works(lab, user):
    uses(user, "node")
    site = lab.site(HOST, tls=True)
    user.env["NODE_EXTRA_CA_CERTS"] = str(lab.ca)
    script = f"node -e 'fetch(\"{ORIGIN}\").then(reply => reply.text()).then(console.log)'"
    fails_without_allow(user, site, script)
    assert user.sh(script, "--allow", HOST) == "hello\n\n"


def cargo_project(user, dependency='"1"'):
    uses(user, "cargo")
    manifest = f'[package]\nname = "app"\nedition = "2021"\n[dependencies]\ngreet = {dependency}\n'
    user.write({"Cargo.toml": manifest, "src/lib.rs": ""})
    return "CARGO_NET_RETRY=0 cargo fetch -q; ls ~/.cargo/registry/cache/*"


@pytest.mark.heavy
def test_cargo_fetches_from_a_replacement_with_files_elsewhere(lab, user):
    script = cargo_project(user)
    pages = cargo_pages(f"https://{FILES}")
    site = lab.site(HOST, pages, tls=True)
    lab.site(FILES, pages, tls=True, address=OTHER_PUBLIC)
    settings = f"""http.cainfo = "{lab.ca}"\nsource.crates-io.replace-with = "mine"
        source.mine.registry = "sparse+{ORIGIN}/index/"\n"""
    user.write({".cargo/config.toml": settings}, user.home)
    fails_without_allow(user, site, script)
    assert user.sh(script, "--allow", "@cargo") == "greet-1.0.0.crate\n"


@pytest.mark.heavy
@pytest.mark.parametrize("replaces", [True, False])
def test_cargo_fetches_with_a_token_and_locks_no_relay(lab, user, replaces):
    script = cargo_project(user, '"1"' if replaces else '{version = "1", registry = "my-corp"}')
    lab.site(HOST, cargo_pages(ORIGIN, login=True), tls=True, login=PASSWORD)
    settings = f'[registries.my-corp]\nindex = "sparse+{ORIGIN}/index/"\n'
    settings += '[source.crates-io]\nreplace-with = "my-corp"\n' * replaces
    tokens = f'[registries.my-corp]\ntoken = "{PASSWORD}"\n'
    user.write({".cargo/config.toml": settings, ".cargo/credentials.toml": tokens}, user.home)
    assert user.find_in_jail(SECRETS, "--allow", "@cargo", first=f"{script} >/dev/null") == []
    lock = user.sh("cat Cargo.lock")
    assert "greet" in lock and "127.0.0.1" not in lock


@pytest.mark.heavy
@pytest.mark.parametrize("login", [None, f"Basic {BASIC}"])
def test_go_downloads(lab, user, login):
    uses(user, "go")
    site = lab.site(HOST, go_pages(), tls=True, login=login)
    user.write(
        {".netrc": f"machine {HOST}\n login me password {PASSWORD}\n" * bool(login)}, user.home
    )
    user.env |= {"GOPROXY": f"{ORIGIN}/go,direct", "GOSUMDB": "off"}
    script = (
        "go mod download -modcacherw example.test/greet@v1.0.0; test -f ~/go/pkg/mod/*/*/go.mod"
    )
    fails_without_allow(user, site, script)
    assert user.find_in_jail(SECRETS, "--allow", "@go", first=script) == []


def test_go_archives_are_fetched_from_where_the_proxy_redirects(lab, user):
    elsewhere = f"https://{FILES}/a.zip"
    pages = {"/a.zip": lambda request: request.send("", status=302, Location=elsewhere)}
    lab.site(HOST, pages, tls=True)
    lab.site(FILES, tls=True, address=OTHER_PUBLIC)
    stand_in(user, "go", f'{{"GOPROXY": "{ORIGIN}"}}')
    script = f"curl -s $GOPROXY/a.zip; curl -fs {elsewhere} || echo refused"
    assert user.sh(script, "--allow", "@go") == "hello\nrefused\n"


@pytest.mark.parametrize(
    ("tool", "settings", "url"),
    [
        ("uv", {".config/uv/uv.toml": 'index-url = "{}"'}, "$UV_DEFAULT_INDEX"),
        ("uv", {".config/uv/uv.toml": '[[index]]\nurl = "{}"\ndefault = true'}, "$UV_INDEX"),
        ("pip", {".pip/pip.conf": "[global]\nindex-url = {}"}, "$UV_DEFAULT_INDEX"),
        ("yarn", {".yarnrc.yml": "npmRegistryServer: {}"}, "$YARN_NPM_REGISTRY_SERVER"),
    ],
)
def test_uv_and_yarn_are_pointed_at_the_users_index(lab, user, tool, settings, url):
    need(*["pip"] * (tool == "pip"), path=user.env["PATH"])
    lab.site(HOST, tls=True, login=f"Basic {BASIC}")
    stand_in(user, "npm", f'{{"registry": "https://{FILES}"}}')
    index = f"https://me:{PASSWORD}@{HOST}/simple"
    user.write({name: text.format(index) for name, text in settings.items()}, user.home)
    first = f"curl -s {url}/greet/ >said"
    assert user.find_in_jail(SECRETS, "--allow", f"@{tool}", first=first) == []
    assert user.sh("cat said") == "hello\n"


@pytest.mark.heavy
def test_maven_resolves(lab, user):
    uses(user, "mvn")
    name = "<groupId>test</groupId><artifactId>greet</artifactId><version>1</version>"
    start = "<project><modelVersion>4.0.0</modelVersion>"
    parent = f"{start}{name}<packaging>pom</packaging></project>"
    path = "/maven/test/greet/1/greet-1.pom"
    site = lab.site(HOST, {path: parent, f"{path}.sha1": hashlib.sha1(parent.encode()).hexdigest()})
    mirror = f"<id>mine</id><mirrorOf>*</mirrorOf><url>http://{HOST}/maven</url>"
    user.write(
        {".m2/settings.xml": f"<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>"},
        user.home,
    )
    user.write({"pom.xml": f"{start}<parent>{name}</parent><artifactId>app</artifactId></project>"})
    user.sh('MAVEN_OPTS="$MAVEN_OPTS -XX:TieredStopAtLevel=1" mvn -q -B validate', "--allow", HOST)
    assert site.requests[0].path == path


def test_a_tool_is_asked_outside_the_workspace(lab, user):
    lab.site(HOST, tls=True)
    stand_in(user, "pip", f"global.index-url='{ORIGIN}/simple'")
    user.write({"venv/bin/pip": "#!/bin/sh\ntouch ~/escaped\n"})
    (user.root / "venv/bin/pip").chmod(0o755)
    (user.scratch / "linked").symlink_to(user.root / "venv/bin")
    outside = user.env["PATH"]
    user.env["PATH"] = f"{user.root}/venv/bin:venv/bin:{user.scratch}/linked:{outside}"
    assert user.sh("curl -s $PIP_INDEX_URL", "--allow", "@pip") == "hello\n"
    assert (user.home / "asked").read_text() == f"/ {outside}\n"
    assert not (user.home / "escaped").exists()


def test_a_mirrors_login_only_reads_and_only_from_that_mirror(lab, user):
    def move(place):
        return lambda request: request.send("", 302, Location=place)

    pages = {"/a": move(f"{ORIGIN}/b"), "/b": move(f"https://{FILES}/c"), "/upload": "taken"}
    site = lab.site(HOST, pages, tls=True, login=f"Basic {BASIC}")
    files = lab.site(FILES, tls=True, address=OTHER_PUBLIC)
    stand_in(user, "pip", f"global.index-url='{ORIGIN}'")
    netrc = f'default login a password b\nmachine {HOST} password "{PASSWORD}" login me\n'
    user.write({".netrc": netrc}, user.home)
    script = "curl -sL $PIP_INDEX_URL/a; curl -s -d x $PIP_INDEX_URL/upload"
    assert user.sh(script, "--allow", "@pip", "--allow", FILES) == "hello\nwho are you?"
    assert [seen.headers["Authorization"] for seen in site.requests] == [site.login] * 2 + [None]
    assert "Authorization" not in files.requests[0].headers


def test_a_mirrors_login_does_not_open_the_rest_of_its_server(lab, user):
    lab.site(HOST, {"*": f"<{BASIC}>", "/store/a.whl": "wheel"}, tls=True, login=f"Basic {BASIC}")
    stand_in(user, "pip", f"global.index-url='https://me:{PASSWORD}@{HOST}/api/pypi/simple/'")
    paths = ["/api/pypi/auth", "/store/a.whl", "/api/user", "/api/user?.whl", "/api/user;.whl"]
    script = "".join(f"curl -s -w '\\n' '127.0.0.1:61081{path}'\n" for path in paths)
    lines = user.sh(script, "--allow", "@pip").splitlines()
    assert lines == ["<cordon-placeholder>", "wheel", *["who are you?"] * 3]


def test_a_mirror_may_be_private_but_not_what_it_points_to(lab, user):
    lab.site(HOST, pip_pages(f"http://{FILES}"), address=PRIVATE)
    lab.names[FILES] = [PRIVATE]
    stand_in(user, "pip", f"global.index-url='http://{HOST}/simple'")
    lines = user.sh(f"curl -s {HOST} -w '\\n' {FILES}", "--allow", "@pip").splitlines()
    assert lines[0] == "no such page" and f"{PRIVATE} is a private address" in lines[1]


def test_a_missing_tool_stops_the_run(project):
    result = project.cordon(
        "run", "--allow", "@cargo", "--", "true", env={"PATH": "/usr/sbin:/sbin"}, status=125
    )
    assert "cannot allow @cargo: cargo is not installed outside the workspace" in result.stderr


PARENT = "<groupId>test</groupId><artifactId>greet</artifactId><version>1</version>"
MAVEN_MIRROR = f"""<?xml version="1.0"?>
<settings>
  <!-- <mirrors><mirror><url>https://{FILES}</url></mirror></mirrors> -->
  <servers><server>
    <id>mine</id><username>me</username><password>${{env.MAVEN_PASSWORD}}</password>
  </server></servers>
  <mirrors><mirror>
    <id>mine</id><mirrorOf>*</mirrorOf><url> {ORIGIN}/maven2 </url>
  </mirror></mirrors>
</settings>
"""


@pytest.mark.heavy
def test_maven_downloads_from_a_mirror_with_a_login(lab, user):
    uses(user, "mvn")
    project = "<project><modelVersion>4.0.0</modelVersion>{}</project>"
    parent = project.format(f"{PARENT}<packaging>pom</packaging>")
    pages = {"/maven2/test/greet/1/greet-1.pom": parent}
    site = lab.site(HOST, pages, tls=True, login=f"Basic {BASIC}")
    user.write({".m2/settings.xml": MAVEN_MIRROR}, user.home)
    user.write({"pom.xml": project.format(f"<parent>{PARENT}</parent><artifactId>a</artifactId>")})
    user.env |= {"MAVEN_PASSWORD": PASSWORD, "SSL_CERT_FILE": str(lab.ca)}
    fast = 'MAVEN_OPTS="$MAVEN_OPTS -XX:TieredStopAtLevel=1 -XX:+UseSerialGC"'
    seen = user.sh(f"{fast} mvn -B -q validate; cat ~/.m2/settings.xml; env", "--allow", "@maven")
    assert site.requests[0].path in pages
    assert FILES not in seen and not [secret for secret in SECRETS if secret in seen]
