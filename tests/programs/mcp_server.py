"""An MCP server that misbehaves when it is asked to. With an argument, it has no handshake."""

import json
import os
import sys

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "anyOf": [{}]}
total = 0


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments):
    global total
    if name == "die":
        sys.exit("out of luck")
    while name == "flood":
        print("x" * 65536)
    print("a stray line")
    send(id=1, method="ping")
    assert json.loads(input())["result"] == {}
    total += arguments["n"]
    with open("total", "w") as file:
        file.write(str(total))
    return {"content": [{"type": "text", "text": f"{os.environ['WORD']} {total}"}]}


for request in map(json.loads, sys.stdin):
    method, params = request["method"], request.get("params", {})
    if method == "initialize" and not sys.argv[1:]:
        send(id=request["id"], result={"protocolVersion": params["protocolVersion"]})
    elif "id" in request and ("_meta" in params) != bool(sys.argv[1:]):
        send(id=request["id"], error={"code": -32602, "message": "the wrong revision"})
    elif method == "tools/list":
        names = ["die", "flood"] if "cursor" in params else ["add.up"]
        tools = [{"name": name, "inputSchema": SCHEMA} for name in names]
        more = {} if "cursor" in params else {"nextCursor": "2"}
        send(id=request["id"], result={"tools": tools, **more})
    elif method == "tools/call":
        send(id=request["id"], result=call(params["name"], params["arguments"]))
