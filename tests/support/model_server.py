"""A scripted model on loopback that speaks all five wire formats, and rejects what their APIs do.

    script = [say("I will look.", call("view_file", path="a.c")), fail(429), "Done."]
    with ModelServer(script, provider="anthropic") as model:
        project.cordon("agent", "the task", env=model.env)
    assert "int main" in model.requests[1].last

A script is an iterable of steps, or one function that gives every step. A step is a string, a
call(), something from say() or the faults below, or a function from the request to a step. Each
request takes one step. Leaving the `with` block fails if a request was rejected or found no step.
"""

import json
import socket
import sys
import threading
import traceback
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .model_formats import FORMATS, Rejected, count_tokens, require

PROVIDERS = tuple(FORMATS)
KEY = "sk-scripted-0123456789abcdef"
MODEL = "scripted"


@dataclass
class Call:
    name: str
    arguments: dict | str  # a string is sent as it is, valid or not


@dataclass
class Reply:
    text: str = ""
    calls: tuple = ()
    stop: str = "end"  # or "length", "refusal"
    reasoning: str = ""
    usage: dict = field(default_factory=dict)  # replaces input, cached, written or output
    fault: str | None = None
    status: int = 500


@dataclass
class Failure:
    status: int
    message: str = ""
    headers: dict = field(default_factory=dict)
    body: bytes | None = None
    overflow: bool = False


def call(name, arguments=None, /, **named):
    return Call(name, named if arguments is None else arguments)


def say(*parts, **options):
    """A reply made of strings and calls. The options are the other fields of Reply."""
    text = "".join(part for part in parts if isinstance(part, str))
    return Reply(text, tuple(part for part in parts if isinstance(part, Call)), **options)


def cut_off(*parts):
    return say(*parts or ["I was about to"], stop="length")


def refuse(text="I cannot help with that."):
    return say(text, stop="refusal")


def empty():
    return Reply()


def stall(*parts):
    """Sends all but the end of a reply, then nothing until the client leaves."""
    return say(*parts or ["Let me"], fault="stall")


def disconnect(*parts):
    return say(*parts or ["Let me"], fault="disconnect")


def unfinished(*parts):
    """Ends the body in good order, but without the format's terminal marker."""
    return say(*parts or ["Let me"], fault="unfinished")


def garble(*parts):
    """One event in the middle is not JSON; the stream then ends normally."""
    return say(*parts or ["Let me"], fault="garble")


def break_off(status, *parts):
    """An error in mid-stream, under status 200."""
    return say(*parts or ["Let me"], fault="error", status=status)


def fail(status, message="scripted failure", headers=None):
    """An error in the format's own shape. It asks for a wait of 1 ms unless given headers."""
    return Failure(status, message, {"retry-after-ms": "1"} if headers is None else headers)


def overflow():
    return Failure(400, overflow=True)


def raw(body, status=200, headers=None):
    body = body if isinstance(body, bytes) else body.encode()
    return Failure(status, headers=headers or {}, body=body)


class Request:
    """`messages` are dicts with role (user, assistant or tool), text, calls and failed."""

    def __init__(self, path, headers, body, prompt):
        self.path, self.headers, self.body = path, headers, body
        self.system, self.tools, self.messages = prompt.system, list(prompt.tools), prompt.messages
        self.prompt = prompt
        self.tokens = prompt.tokens()

    @property
    def last(self):
        """The results and the user's text that came since the last reply."""
        roles = [message["role"] for message in self.messages]
        start = len(roles) - roles[::-1].index("assistant") if "assistant" in roles else 0
        return "\n".join(message["text"] for message in self.messages[start:])

    @property
    def text(self):
        return "\n".join([self.system, *(message["text"] for message in self.messages)])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def setup(self):
        super().setup()
        self.model = self.server.model
        self.model.connections.append(self.connection)

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send(self, status, body, headers=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        self.start(status, {**usual, **(headers or {})})
        self.wfile.write(body if self.command != "HEAD" else b"")

    def chunks(self, pieces):
        if self.model.split:
            pieces = [bytes([byte]) for piece in pieces for byte in piece]
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in pieces))

    def do_GET(self, content=b""):
        self.model.probes.append(self.path)
        page = self.model.pages.get(self.path.partition("?")[0])
        if self.path == "/api/show" and json.loads(content)["model"] not in self.model.models:
            page = None
        page = page() if callable(page) else page
        if isinstance(page, Failure):
            return self.send(page.status, page.body)
        self.send(404 if page is None else 200, {"error": "not found"} if page is None else page)

    do_HEAD = do_GET

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wire = next((each for each in FORMATS.values() if each.serves(self.path)), None)
        if not wire:
            return self.do_GET(content)
        try:
            request, step = self.model.take(wire, self.path, self.headers, content)
        except Rejected as rejection:
            self.model.rejected.append(rejection.message)
            return self.send(rejection.status, wire.error(rejection.status, rejection.message))
        if isinstance(step, Reply):
            self.reply(wire, request, step)
        elif step.overflow:
            self.send(400, wire.overflow(request.tokens, self.model.window))
        else:
            body = wire.error(step.status, step.message) if step.body is None else step.body
            self.send(step.status, body, step.headers)

    def reply(self, wire, request, reply):
        if not wire.streams(request):
            return self.send(200, wire.whole(request, reply))
        events, ending = wire.events(request, reply)
        if reply.fault == "garble":
            ending = [wire.frame({"type": "x"}).replace(b'"x"}', b'"x'), *ending]
        elif reply.fault:
            ending = [wire.error_event(reply.status)] if reply.fault == "error" else []
        self.start(200, {"Content-Type": wire.content_type, "Transfer-Encoding": "chunked"})
        self.chunks(events + ending)
        if reply.fault == "stall":
            self.model.stalled.set()
            self.rfile.read(1)
        if reply.fault in ("stall", "disconnect"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        if not isinstance(sys.exc_info()[1], OSError):
            self.model.rejected.append(traceback.format_exc())


class ModelServer:
    """
    provider: which format `env` and `base_url` are for; the server speaks all of them.
    window:   a longer prompt is an overflow. Only Ollama's pages state it beforehand.
    split:    send every byte of a stream in a chunk of its own.
    strict:   False also takes other clients' extra fields, tools and models, and signs nothing.
    key:      None takes any key, or none.
    """

    def __init__(
        self,
        script=(),
        provider="openai",
        *,
        model=MODEL,
        window=1_000_000,
        split=False,
        strict=True,
        key=KEY,
    ):
        self.script = script if callable(script) else iter(script)
        self.provider, self.model, self.window = provider, model, window
        self.split, self.strict, self.key = split, strict, key
        self.models = [model]
        self.requests, self.probes, self.rejected, self.connections = [], [], [], []
        self.stalled = threading.Event()
        self.pages = {
            "/v1/models": {"object": "list", "data": [{"id": model, "object": "model"}]},
            "/api/tags": {"models": [{"name": model, "model": model}]},
            "/api/show": {
                "capabilities": ["completion", "tools"],
                "model_info": {"general.architecture": "llama", "llama.context_length": window},
            },
            "/v1/messages/count_tokens": {"input_tokens": 1},
        }
        self.lock = threading.Lock()
        self.server = Server(("127.0.0.1", 0), Handler)
        self.server.model = self
        self.port = self.server.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.base_url = self.url + FORMATS[provider].base_path
        self.thread = threading.Thread(target=self.server.serve_forever, daemon=True)
        self.thread.start()

    @property
    def env(self):
        """Points cordon here, whichever provider it goes on to choose."""
        env = {wire.url_variable: self.url + wire.base_path for wire in FORMATS.values()}
        env |= {"LLM_PROVIDER": self.provider, "LLM_MODEL": self.model}
        return env | ({FORMATS[self.provider].key_variable: self.key} if self.key else {})

    def next_step(self, request):
        with self.lock:
            self.requests.append(request)
            step = self.script if callable(self.script) else next(self.script, None)
        while callable(step):
            step = step(request)
        require(step is not None, f"the script has no step for:\n{request.last[-2000:]}")
        return say(step) if isinstance(step, str | Call) else step

    def take(self, wire, path, headers, content):
        if self.key:
            wire.check_key(headers, self.key)
        body, prompt = wire.read(path, headers, content, self.strict)
        require(not self.strict or prompt.model in self.models, f"no model {prompt.model}", 404)
        request = Request(path, headers, body, prompt)
        earlier = self.requests[-1] if self.requests else None
        if request.tokens > min(self.window, prompt.window or self.window):
            self.requests.append(request)
            require(not prompt.truncates, "this prompt would have been cut without a word")
            return request, overflow()
        step = self.next_step(request)
        if not isinstance(step, Reply):
            return request, step
        cached = earlier.tokens if earlier and prompt.extends(earlier.prompt) else 0
        arguments = "".join(json.dumps(each.arguments) for each in step.calls)
        usage = {
            "input": request.tokens,
            "cached": cached if prompt.caches else 0,
            "written": 0,
            "output": count_tokens(step.text + step.reasoning + arguments) + 1,
        }
        return request, replace(step, usage=usage | step.usage)

    def close(self):
        # Shutting the socket down wakes serve_forever() from its half-second poll.
        stopper = threading.Thread(target=self.server.shutdown)
        stopper.start()
        for each in [self.server.socket, *self.connections]:
            try:  # noqa: SIM105
                each.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass
        stopper.join()
        self.server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
        assert not self.rejected, "the model server rejected: " + "\n".join(self.rejected)
