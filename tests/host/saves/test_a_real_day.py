"""Vite's dev server, Vitest's watcher, Claude Code and an editor on the host, all in one box. The
model behind Claude Code is scripted."""

import json
import os
import re
import struct
from pathlib import Path

import pytest
from support.live import save
from support.model_server import KEY, ModelServer, call
from support.project import need, wait_for
from support.review import conflicts, kinds

pytest_plugins = ["support.net_lab"]
pytestmark = pytest.mark.heavy

TOOLS = Path(os.environ.get("CORDON_TEST_TOOLS", "/opt/cordon-ci"))
PORT = 5173
TEST = """import { expect, test } from "vitest";
import { add } from "./calc.js";
test("adds", () => expect(add(2, 3)).toBe(5));
"""


def calc(title="Sums", operator="-"):
    return (
        f'export const title = "{title}";\n\n// One\n// Two\n// Three\n\n'
        f"export const add = (a, b) => a {operator} b;\n"
    )


class Browser:
    """It fetches modules, and listens to Vite's socket for hot reloading."""

    def __init__(self, user):
        self.user = user
        self.socket = user.lab.connect("127.0.0.1", PORT).makefile("rwb", buffering=0)
        self.socket.write(
            b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Protocol: vite-hmr\r\n"
            b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        )
        assert b" 101 " in self.socket.readline()
        while self.socket.readline().strip():
            continue

    def fetch(self, path):
        return self.user.host("curl", "-sf", f"http://127.0.0.1:{PORT}/{path}").stdout

    def wait_for_update(self, path, text):
        """Vite serves a module from its cache until it has heard of a change."""
        while True:
            _, size = self.socket.read(2)
            size = struct.unpack(">H", self.socket.read(2))[0] if size == 126 else size
            if json.loads(self.socket.read(size))["type"] == "update" and text in self.fetch(path):
                return


def last_run(log):
    runs = re.findall(r"Tests +(\d+ \w+)", log.read_text())
    return runs[-1] if runs else None


def ask_claude(user, *calls):
    def step(request):
        done = sum(message["role"] == "tool" for message in request.messages)
        return calls[done] if request.tools and done < len(calls) else "Done."

    with ModelServer(step, strict=False) as model:
        user.lab.front("api.anthropic.com", model.port)
        assert "Done." in user.cordon("claude", "-p", "Mend it.").stdout
    user.lab.reset()


def work(user):
    def detach(*command):
        return Path(user.cordon("run", "--detach", *command).stdout.strip())

    flags = ["--policy", "claude", "--publish", str(PORT)]
    server = detach(*flags, "--", "node", "node_modules/vite/bin/vite.js", "--host", "127.0.0.1")
    tests = detach("--join", "--", "node", "node_modules/vitest/vitest.mjs", "--watch")
    wait_for(lambda: "ready in" in server.read_text() and last_run(tests) == "1 failed")
    browser = Browser(user)
    assert "calc.js" in browser.fetch("src/main.js") and "a - b" in browser.fetch("src/calc.js")

    path = str(user.root / "src/calc.js")
    edit = call("Edit", file_path=path, old_string="a - b", new_string="a + b")
    ask_claude(user, call("Read", file_path=path), edit)
    browser.wait_for_update("src/calc.js", "a + b")
    wait_for(lambda: last_run(tests) == "1 passed")

    save(user, "src/calc.js", calc("Totals"))
    browser.wait_for_update("src/calc.js", calc("Totals", "+"))
    assert kinds(user) == {"src/calc.js": "modified"} and not conflicts(user)
    user.cordon("apply")
    assert user.read("src/calc.js") == calc("Totals", "+") and kinds(user) == {}

    user.write({"src/more/calc.test.js": TEST.replace("./calc", "../calc")})
    wait_for(lambda: "more/calc.test.js" in tests.read_text())
    user.commit("Mend the sum")
    log = ["git", "log", "--format=%s"]
    assert user.cordon("run", "--join", *log).stdout == "Mend the sum\nStart\n"

    commit = "sed -i s/Totals/Amounts/ src/calc.js; git commit -qam Rename"
    ask_claude(user, call("Bash", command=commit))
    browser.wait_for_update("src/calc.js", "Amounts")
    user.write({"src/main.js": user.read("src/main.js") + "console.log(title);\n"})
    browser.wait_for_update("src/main.js", "console.log")
    user.cordon("apply")
    assert user.host(*log).stdout == "Rename\nMend the sum\nStart\n"
    short = ["git", "status", "--short"]
    assert user.host(*short).stdout == user.cordon("run", "--join", *short).stdout
    assert user.host(*short).stdout == " M src/main.js\n"

    save(user, "src/calc.js", calc("Amounts", "*"))
    wait_for(lambda: "failed" in last_run(tests))
    assert user.json("ps")["publish"] == [str(PORT)]


def test_a_server_a_test_watcher_a_guest_and_an_editor_share_a_box(user):
    user.env |= {"PATH": f"{TOOLS}/guests/bin:{user.env['PATH']}", "ANTHROPIC_API_KEY": KEY}
    need("node", "claude", TOOLS / "runners/node_modules/.bin/vite", path=user.env["PATH"])
    user.write(
        {
            ".gitignore": "node_modules\n",
            "package.json": '{"type": "module"}\n',
            "index.html": '<script type="module" src="/src/main.js"></script>\n',
            "src/main.js": 'import { title } from "./calc.js";\nimport.meta.hot.accept();\n',
            "src/calc.js": calc(),
            "src/calc.test.js": TEST,
        }
    )
    (user.root / "node_modules").mkdir()
    for name in ("vite", "vitest"):
        (user.root / "node_modules" / name).symlink_to(TOOLS / "runners/node_modules" / name)
    user.git("init", "-q")
    user.commit("Start")
    try:
        work(user)
    finally:
        user.cordon("stop")
    assert kinds(user) == {}
