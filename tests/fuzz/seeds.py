"""Writes the first inputs of one fuzz target: seeds.py TARGET FOLDER."""

import io
import json
import re
import ssl
import struct
import sys
import tarfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def message(kind, *fields):
    body = b"".join(
        struct.pack("=Q", f) if isinstance(f, int) else struct.pack("=Q", len(f)) + f
        for f in fields
    )
    return struct.pack("=II", kind, len(body)) + body


def layer(*names):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name in names:
            path, arrow, target = (re.split("([-=]>)", name) + ["", ""])[:3]
            entry = tarfile.TarInfo(path)
            kinds = {"->": tarfile.SYMTYPE, "=>": tarfile.LNKTYPE, "/": tarfile.DIRTYPE}
            entry.type, entry.linkname = kinds.get(arrow or name[-1], tarfile.REGTYPE), target
            archive.addfile(entry)
    return packed.getvalue().rstrip(b"\0") + bytes(512)


def git_index(version, *names):
    header = struct.pack(">4sII", b"DIRC", version, len(names))
    return header + b"".join(bytes(62) + name for name in names)


def tls_hello():
    sent = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        client.wrap_bio(ssl.MemoryBIO(), sent, server_hostname="a.example").do_handshake()
    except ssl.SSLWantReadError:
        return sent.read()


def events(number, *items):
    form = "{}\n" if number == 4 else "data: {}\n\n"
    return str(number) + "".join(form.format(json.dumps(item)) for item in items)


def rpc(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def index(*records):
    return "".join(f"{line}\0" for line in (f"{len(records)} 0 ", *records))


CALL = {"name": "view", "arguments": {"path": "a", "line": "2", "all": True}}
FUNCTION = {"name": "view", "arguments": '{"path":"a"}'}
META = "io.modelcontextprotocol/"
FILE = "\fone\r\n\ttwo\nthree\n"

SEEDS = {
    "channel": [
        message(12, 3, 2, b"message", b"hint") + message(13, 0, 1, bytes(144)),
        message(6, 1, b"true", 1, b"A=b", b"/", 1, 0, 0, 0, 0, 0),
        message(1, b"upper", b"work", 1, b"lower", b"u", b"w", 0),
    ],
    "proxy": [
        "CONNECT a.example:443 HTTP/1.1\r\nHost: a.example\r\nConnection: a, close\r\n\r\n",
        "POST http://a.example/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        "2;x\r\nab\r\n0\r\nA: b\r\n\r\n",
        "PUT / HTTP/1.0\r\nContent-Length: 3\r\n\r\nabc",
        b"\0\1\1\0\0\1\0\0\0\0\0\0\1a\7example\0\0\1\0\1",
        tls_hello(),
    ],
    "relay": [
        "GET /v1/models/a?b HTTP/1.1\r\nAuthorization: mine\r\n\r\n"
        "GET /v1/files/a HTTP/1.1\r\n\r\n\f"
        "HTTP/1.1 401 No\r\nX-Key: sk-secret\r\nContent-Length: 9\r\n\r\nsk-secret",
        "POST /v1/chat/completions HTTP/1.1\r\nExpect: 100-continue\r\n"
        "Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n\fHTTP/1.1 100 Go\r\n\r\n"
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nsk-\r\n6\r\nsecret\r\n0\r\n\r\n",
    ],
    "stream": [
        events(
            0,
            {
                "choices": [
                    {"delta": {"content": "a", "reasoning_details": [{"index": 0, "text": "b"}]}}
                ]
            },
            {
                "choices": [
                    {"delta": {"tool_calls": [{"index": 0, "id": "c", "function": FUNCTION}]}}
                ]
            },
            {"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 1}},
        )
        + ": note\r\ndata: [DONE]\n\n",
        events(
            1,
            {"type": "response.output_text.delta", "delta": "a"},
            {
                "type": "response.output_item.done",
                "item": {"type": "function_call", "call_id": "c", **FUNCTION},
            },
            {"type": "response.completed", "response": {"usage": {"input_tokens": 1}}},
        ),
        events(
            2,
            {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking"}},
            {
                "type": "content_block_delta",
                "index": 0,
                "delta": {"type": "signature_delta", "signature": "s"},
            },
            {
                "type": "content_block_start",
                "index": 1,
                "content_block": {"type": "tool_use", "id": "c", "name": "view"},
            },
            {
                "type": "content_block_delta",
                "index": 1,
                "delta": {"type": "input_json_delta", "partial_json": "{}"},
            },
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
            {"type": "message_stop"},
        ),
        events(
            3,
            {"candidates": [{"content": {"parts": [{"text": "a", "thoughtSignature": "s"}]}}]},
            {
                "candidates": [
                    {
                        "content": {"parts": [{"functionCall": {"name": "view", "args": {}}}]},
                        "finishReason": "STOP",
                    }
                ]
            },
        ),
        events(
            4,
            {"message": {"content": "a", "thinking": "b", "tool_calls": [{"function": CALL}]}},
            {"done": True, "done_reason": "stop", "eval_count": 1},
        ),
        events(0, {"error": {"code": 429, "message": "Please retry in 1s", "details": []}}),
    ],
    "calls": [
        f"<think>a</think><tool_call>{json.dumps(CALL)}</tool_call>",
        f"```json\n{json.dumps(CALL)}\n```\n<|python_tag|>{json.dumps(CALL)};",
        "<function=view>\n<parameter=line>\n2\n</parameter>\n</function>\n</tool_call>",
        f'[TOOL_CALLS] [{json.dumps(CALL)}][TOOL_CALLS]view[ARGS]{{"path":"a"}}',
        '[view(path=\'a\\n\\u00e9\', line=-2.5, all=True), view(path=[None, {\'a\': """b"""}])]',
    ],
    "patch": [
        "--- a/f\n+++ b/f\n@@ -1,9 +1,2 @@\n one\n-\ttwo\n+2\n\\ No newline at end of file\n"
        + FILE,
        'diff --git "a/f\\303" b/g\nold mode 100644\nnew mode 100755\nrename from f\nrename to g\n'
        + FILE,
        "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ one\n-three\n+3\n*** End of File\n"
        "*** Add File: h\n+x\n*** Delete File: i\n*** End Patch\n" + FILE,
    ],
    "policy": [
        *(path.read_bytes() for path in (SOURCE / "policy").glob("*.json")),
        '{"allow":["*.a.example:*","10.0.0.0/8","[::1]:1","@pip"],"forward":["1:2"],"hide":["!*"]}',
        '{"defaultAction":"SCMP_ACT_ERRNO","syscalls":[{"names":["read"],"action":"SCMP_ACT_ALLOW",'
        '"args":[{"index":0,"value":1,"op":"SCMP_CMP_EQ"}],"includes":{"minKernel":"4.8"}}]}',
    ],
    "box": [
        index("1 2 1ed 0 0 2 1ed 0 1 1 1 0 a", "7 1 1a4 1 0 1 1a4 1 2 1 1 0 a/b")
        + "\f"
        + index("3 0 0 0 0 0 0 0 0 0 0 0 a", "0 0 0 0 1 3 1ff 1 3 1 1 0 a/c"),
        json.dumps(
            {
                "head": 1,
                "last": 2,
                "top": "a" * 12,
                "boot": "b",
                "note": "\\xff",
                "stacks": {"w": ["b" * 12]},
            }
        ),
        f":100644 000000 {'a' * 40} {'0' * 40} D\0a/b\0",
    ],
    "terminal": [
        "# a\n1. *b* [c](d)\n  > `e`\n\n|f|g|\n|-|-|\n|日|i|\n```\n\tj\n```\n",
        'diff --git a/f b/f\n--- "a/\\303"\n+++ b/f\n@@ -1 +1 @@\n-a\n+b\n\\ No newline\n',
        '{"type":"result","outcome":"failed","held":["a"],"tests":{"fixed":["b"]}}\n'
        '{"type":"answer","name":"run_command","text":"a","patch":"diff --git a/f b/f"}\n'
        '{"type":"check","output":"a"}\n{"type":"plan","steps":[{"text":"a"}]}\n'
        '[{"type":"resource_link","uri":"file:///a%20b#L1","name":"n","command":"c"}]',
        "---\ndescription: >\n  @a 'b c.png'\n---\x1b[200~a\r\x1b[201~\x1b[1;5C\x1bb",
    ],
    "git_config": [
        '\ufeff[core]\r\nbare\n;\n[remote "a\\"b"]\nurl = " x\\t#" y \\\n z # end\n[a.b]c=\n',
    ],
    "manifest": [
        '{"manifests": [{"digest": "sha256:' + "0" * 64 + '", "size": 1,'
        ' "platform": {"os": "linux",'
        ' "architecture": "amd64"}, "annotations": {"org.opencontainers.image.ref.name": "a"}}],'
        ' "os": "linux", "architecture": "amd64", "config": {"Env": ["A=b"]},'
        ' "rootfs": {"type": "layers", "diff_ids": ["sha256:' + "0" * 64 + '"]}}',
        'Bearer realm="https://a/\\"b", service=c,scope="d"',
        "localhost:5000/a/b:c@sha256:" + "0" * 64,
    ],
    "layer": [layer("d/", "d/f", "l->d", "l/g", "h=>d/f", "d/.wh..wh..opq", ".wh.old", "../x")],
    "test_log": ["PASSED a.py::t[/x/y]z\nFAILED b - c\ntest_a (m.C) ... x\nok\ntest_b F\n"],
    "git_index": [
        git_index(2, b"a" + bytes(1)),
        git_index(4, b"\0a/b\0", b"\1c\0")
        + struct.pack(">4sI20xIIQQ", b"link", 44, 64, 2, 1 << 33, 1),
    ],
    "aliases": [
        json.dumps({"name": name, "arguments": arguments})
        for name, arguments in {
            "functions.Read<|end|>": {"args": {"filePath": "a", "offset": "2", "limit": 3}},
            "editor": {"command": "view", "path": "a", "file": "a", "view_range": [1, -1]},
            "shell": {"cmd": ["sh", "-c", "'"], "cwd": "a b", "timeout_ms": 1, "append": "false"},
            "grep": {"query": "a", "case_sensitive": False, "-C": 1},
        }.items()
    ],
    "summary": [
        *(path.read_bytes() for path in sorted(SOURCE.glob("tests/data/failures/*.txt"))),
        b"\x1b[31ma\x1b]0;b\x07\rc\xff\0\n" * 9,
    ],
    "scrub": [
        '[a.headers]\nb = 1\n[c]\ntoken = [\n"x",\n]\nd = """\n--token\n"""\ne = https://u:p@h\n',
        "a:\n  password: >-\n    hunter22\n- b\ndefine('A_SECRET', 'hunter22')\nAuth: Bearer x\n",
        '{"args": ["--api-key", "x"], /* c */ "deny": ["eyJa.eyJb"], "k": "{env:K}",}',
        "<a><!-- <token>x</token> --><password>hunter22</password></a>",
        '[remote "a"]\nurl = u:p@h:x\n#\n-----BEGIN ' + "PRIVATE KEY-----\\nAKIA\n-----END",
    ],
    "reports": [
        "\0<testsuite><testcase classname='a.B' name='c'><failure>d</failure></testcase>"
        "<testcase classname='' name='e'><error/></testcase>"
        "<testcase><skipped/></testcase></testsuite>",
        '\2{"id":"a","file":"/b","status":"failed","message":"c"}\n{"id":"a","status":"passed"}\n',
        '\2{"id":"a","group":"b","runner":"c","status":2}\n'
        '{"id":"a #2","group":"","runner":"","status":4}\n',
        "\x09=== RUN   A\nx\n--- FAIL: A (0.00s)\n    --- PASS: A/b (1s)\nFAIL\nFAIL\tp\t0.1s\n",
        "\x0a   Doc-tests a\ntest b (line 1) ... \x1b[31mFAILED\n"
        "---- b stdout ----\nc\nfailures:\n",
        "\x0bTest project /a\n1/1 Test #1: b ...***Failed  0.1 sec\nc\n0% tests passed\n",
        "\x0c1/1 a:b  OK  0.1s\nOk: 1\n",
    ],
    "roles": [
        'package.json\f{"a": 1}\f{"a": 2, "dependencies": {"b": "^1"}}',
        "requirements.txt\f# a\nb\n\f-e .\nb==1\n",
        "Makefile\fSRCS = a.c\nt: a.c\n\fSRCS = a.c b.c\nt: a.c test_b.c\n",
        "lib.rs\ffn a() {}\n#[cfg(test)]\nmod t {\n}\n\f#[cfg(test)]\nmod t {\n b\n}\n",
        "test_a.py\fdef test_a():\n  pass\n\fdef test_a():\n  pass\ndef test_b():\n  b\nexit(0)\n",
        "a_test.go\ffunc TestA() {\n}\n\ffunc TestA() {\n}\n\nfunc TestB() {\n}\n",
    ],
    "transfer": [layer("cordon.json", "before/a/", "after/b->a", "after/c=>after/b")],
    "relocate": ["#!/h/p/.venv/bin/python\n-I/h/p/a /h/tool/b /h/loop/c file:///h/p ./h/p /h/p2"],
    "shell": ["a=1 b 'c d' \"$(e <f)\" && (g | `h`) 2>&1 # i\n\\\nj"],
    "mcp": [
        rpc("initialize", protocolVersion="2025-06-18"),
        rpc(
            "server/discover",
            _meta={META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}},
        ),
        f"[{rpc('tools/call', **CALL)},{rpc('tools/list')},{rpc('ping')}]",
        '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"\\ud83d\\ude00"}}',
    ],
}

for number, seed in enumerate(SEEDS[sys.argv[1]]):
    Path(sys.argv[2], f"seed-{number}").write_bytes(
        seed.encode() if isinstance(seed, str) else seed
    )
