#!/usr/bin/python3 -S
"""A language server that misbehaves as the file `fault` says. It takes "wrong" for an error."""

import json
import os
import sys
import time
from typing import Any

with open("fault") as file:
    FAULT = file.read()


def send(**message: Any) -> None:
    body = json.dumps(message).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.flush()


def opened(document: dict[str, Any]) -> None:
    if FAULT == "crash":
        os.abort()
    if FAULT == "hang":
        time.sleep(600)
    if FAULT == "garbage":
        print("Content-Length: 4\r\n\r\nnone", flush=True)
    while FAULT == "flood":
        send(method="window/logMessage", params={"message": "x" * 1000000})
    if FAULT == "indexing":
        send(method="$/progress", params={"token": 1, "value": {"kind": "begin"}})
    errors = [
        {"message": "it is wrong", "range": {"start": {"line": number}}}
        for number, line in enumerate(document["text"].split("\n"))
        if "wrong" in line
    ]
    report = {"uri": document["uri"], "version": document["version"], "diagnostics": errors}
    if FAULT == "stale":
        report.update(version=0, diagnostics=[])
    send(method="textDocument/publishDiagnostics", params=report)


def main() -> None:
    with open("started", "a") as log:
        print(os.getpid(), file=log)
    while header := sys.stdin.buffer.readline():
        sys.stdin.buffer.readline()
        message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
        method, params = message["method"].split("/")[-1], message["params"]
        if method == "didOpen":
            opened(params["textDocument"])
        elif method == "references" and message["id"] < 7:
            send(id=message["id"], error={"code": -32801, "message": "content modified"})
        elif method in ("definition", "references"):
            place = {"uri": params["textDocument"]["uri"], "range": {"start": params["position"]}}
            send(id=message["id"], result=[place])
        elif "id" in message:
            send(id=message["id"], result={"capabilities": {}, "contents": f"pid {os.getpid()}"})


main()
