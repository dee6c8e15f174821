"""The five wire formats as their servers see them: what they accept, and what they send.

Signatures are computed from what they sign, so one server can check another's, as after --resume.
"""

import functools
import hashlib
import json
import re
import secrets
from dataclasses import dataclass, field

PIECE = 9


class Rejected(Exception):
    def __init__(self, message, status=400):
        super().__init__(message)
        self.message, self.status = message, status


def require(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


@functools.lru_cache(maxsize=4096)
def count_tokens(text):
    return len(re.findall(r"\w{1,6}|[^\w\s]{1,3}|\n", text))


def sign(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def pieces(text):
    size = max(PIECE, len(text) // 16)
    return [text[at : at + size] for at in range(0, len(text), size)]


def encoded(call):
    arguments = call.arguments
    return arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)


def new_id(prefix):
    return prefix + secrets.token_hex(8)


def text_of(content):
    if isinstance(content, list):
        return "".join(block.get("text", "") for block in content)
    require(isinstance(content, str), "content must be a string or an array")
    return content


def unique_keys(pairs):
    found = dict(pairs)
    require(len(found) == len(pairs), "a key is repeated")
    return found


@dataclass
class Prompt:
    """A request in terms that are the same for every format."""

    strict: bool
    model: str = ""
    system: str = ""
    tools: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)
    open_calls: list = field(default_factory=list)
    digest: str = ""
    caches: bool = True
    window: int | None = None
    truncates: bool = False
    continues: bool = False  # a last message of the assistant is the start of the reply

    def only(self, value, keys):
        extra = set(value) - set(keys.split())
        require(not (self.strict and extra), f"unknown fields: {sorted(extra)}")

    def add_tool(self, name, schema):
        require(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"bad tool name {name}")
        require(name not in self.tools, "tool names must be unique")
        self.tools[name] = schema
        if self.strict:
            require(schema["type"] == "object", "a tool's schema must be an object")
            require(not {"anyOf", "oneOf", "allOf"} & set(schema), "no top-level unions")
            for each in schema.get("properties", {}).values():
                require(each.get("type") != "array" or "items" in each, "an array needs items")

    def add(self, role, text, calls=()):
        require(not self.open_calls, f"calls without results: {self.open_calls}")
        self.open_calls = [key for key, _, _ in calls]
        named = [{"name": name, "arguments": arguments} for _, name, arguments in calls]
        self.messages.append({"role": role, "text": text, "calls": named, "failed": False})

    def add_result(self, key, text, failed=False):
        require(key in self.open_calls, f"the result for {key} answers no call")
        self.open_calls.remove(key)
        self.messages.append({"role": "tool", "text": text, "calls": [], "failed": failed})

    def tokens(self):
        total = count_tokens(self.system) + count_tokens(json.dumps(self.tools))
        for message in self.messages:
            total += 4 + count_tokens(message["text"])
            total += count_tokens(str(message["calls"])) if message["calls"] else 0
        return total

    def extends(self, earlier):
        same_start = self.messages[: len(earlier.messages)] == earlier.messages
        return same_start and (self.system, self.tools) == (earlier.system, earlier.tools)


class Format:
    base_path = ""
    content_type = "text/event-stream"

    def serves(self, path):
        return path.partition("?")[0] == self.path

    def check_key(self, headers, key):
        given = headers.get("Authorization")
        require(given == f"Bearer {key}", f"Incorrect API key provided: {given}", 401)

    def read(self, path, headers, content, strict):
        require("application/json" in headers.get("Content-Type", ""), "not JSON", 415)
        prompt = Prompt(strict)
        try:
            body = json.loads(content.decode(), object_pairs_hook=unique_keys)
            prompt.model = body.get("model", "")
            self.check(prompt, body, path, headers)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise Rejected(f"malformed request: {error!r}") from error
        require(not prompt.open_calls, f"calls without results: {prompt.open_calls}")
        require(prompt.messages, "there must be a message")
        started = prompt.messages[-1]["role"] == "assistant"
        require(prompt.continues or not started, "the last message must be the user's")
        return body, prompt

    def streams(self, request):
        return request.body.get("stream", False)

    def frame(self, event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event, ensure_ascii=False)}\n\n".encode()

    def error_event(self, status):
        return self.frame(self.error(status, "scripted failure"))


class Chat(Format):
    path, base_path = "/v1/chat/completions", "/v1"
    url_variable, key_variable = "OPENAI_BASE_URL", "OPENAI_API_KEY"

    def check(self, prompt, body, path, headers):
        prompt.only(
            body,
            "model messages tools stream stream_options max_tokens max_completion_tokens "
            "temperature top_p prompt_cache_key reasoning_effort stop "
            # These are llama.cpp's and vLLM's.
            "top_k min_p repeat_penalty continue_final_message add_generation_prompt",
        )
        prompt.continues = body.get("continue_final_message", False)
        require(not {"max_tokens", "max_completion_tokens"} <= set(body), "two caps are given")
        require(body.get("stream") or "stream_options" not in body, "options without a stream")
        require(body.get("tools") != [], "tools is empty")
        for tool in body.get("tools", []):
            require(tool["type"] == "function", "unknown type of tool")
            prompt.add_tool(tool["function"]["name"], tool["function"].get("parameters"))
        for message in body["messages"]:
            role = message["role"]
            if role in ("system", "developer"):
                prompt.system += text_of(message["content"])
            elif role == "tool":
                prompt.only(message, "role content tool_call_id")
                prompt.add_result(message["tool_call_id"], text_of(message["content"]))
            elif role == "assistant":
                self.check_assistant(prompt, message)
            else:
                require(role == "user", f"unknown role {role}")
                prompt.add(role, text_of(message["content"]))

    def check_assistant(self, prompt, message):
        require(message.get("tool_calls") != [], "tool_calls is empty")
        require(message.get("content") or message.get("tool_calls"), "a reply is empty")
        calls = []
        for each in message.get("tool_calls") or []:
            require(each["type"] == "function" and each["id"], "a call needs a type and an id")
            require("index" not in each or not prompt.strict, "unknown field index")
            # OpenAI takes any string here, but llama.cpp and vLLM parse it.
            arguments = json.loads(each["function"]["arguments"])
            calls.append((each["id"], each["function"]["name"], arguments))
            # DeepSeek's rule, for calls that came with reasoning.
            if prompt.strict and each["id"].startswith("call_r"):
                require(message.get("reasoning_content"), "reasoning_content must be passed back")
        require(len({key for key, _, _ in calls}) == len(calls), "call ids must be unique")
        prompt.add("assistant", text_of(message.get("content") or ""), calls)

    def error(self, status, message, code=None):
        kind = {429: "rate_limit_error"}.get(status, "invalid_request_error")
        kind = "server_error" if status >= 500 else kind
        return {"error": {"message": message, "type": kind, "param": None, "code": code}}

    def overflow(self, tokens, window):
        message = f"This model's maximum context length is {window} tokens. You sent {tokens}."
        return self.error(400, message, "context_length_exceeded")

    def envelope(self, request, kind, choices, **more):
        head = {"id": "chatcmpl-1", "object": kind, "created": 1, "model": request.prompt.model}
        return {**head, "choices": choices, **more}

    def usage(self, reply):
        usage = reply.usage
        return {
            "prompt_tokens": usage["input"],
            "completion_tokens": usage["output"],
            "total_tokens": usage["input"] + usage["output"],
            "prompt_tokens_details": {
                "cached_tokens": usage["cached"],
                "cache_write_tokens": usage["written"],
            },
        }

    def reason(self, reply):
        usual = "tool_calls" if reply.calls else "stop"
        return {"length": "length", "refusal": "content_filter"}.get(reply.stop, usual)

    def call(self, reply, call, arguments):
        key = new_id("call_r" if reply.reasoning else "call_")
        function = {"name": call.name, "arguments": arguments}
        return {"id": key, "type": "function", "function": function}

    def events(self, request, reply):
        def chunk(choices, **more):
            return self.frame(self.envelope(request, "chat.completion.chunk", choices, **more))

        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in pieces(reply.text)]
        for index, call in enumerate(reply.calls):
            parts = [self.call(reply, call, "")]
            parts += [{"function": {"arguments": piece}} for piece in pieces(encoded(call))]
            deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
        events = [chunk([{"index": 0, "delta": each, "finish_reason": None}]) for each in deltas]
        ending = [chunk([{"index": 0, "delta": {}, "finish_reason": self.reason(reply)}])]
        if request.body.get("stream_options", {}).get("include_usage"):
            ending.append(chunk([], usage=self.usage(reply)))
        return [b": keep-alive\n\n", *events], [*ending, b"data: [DONE]\n\n"]

    def whole(self, request, reply):
        message = {"role": "assistant", "content": reply.text or None}
        if reply.calls:
            message["tool_calls"] = [self.call(reply, each, encoded(each)) for each in reply.calls]
        choice = {"index": 0, "message": message, "finish_reason": self.reason(reply)}
        return self.envelope(request, "chat.completion", [choice], usage=self.usage(reply))


class Responses(Chat):
    path = "/v1/responses"

    def check(self, prompt, body, path, headers):
        prompt.only(
            body,
            "model input instructions tools stream store include max_output_tokens "
            "temperature top_p prompt_cache_key reasoning",
        )
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is too low")
        prompt.system = body.get("instructions", "")
        for tool in body.get("tools", []):
            if prompt.strict or tool["type"] == "function":
                prompt.only(tool, "type name description parameters strict")
                require(not prompt.strict or tool["strict"] is False, "the schema is not strict")
                prompt.add_tool(tool["name"], tool["parameters"])
        items = body["input"]
        reasoning = None
        for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
            kind = item.get("type", "message")
            if kind == "reasoning":
                reasoning = item["id"].removeprefix("rs_")
                require(item.get("encrypted_content") == sign(item["id"]), "no such item", 404)
            elif kind == "function_call":
                self.check_call(prompt, item, reasoning)
            elif kind == "function_call_output":
                prompt.add_result(item["call_id"], text_of(item["output"]))
            elif kind != "message":
                require(not prompt.strict, f"unknown item {kind}")
            elif item["role"] in ("system", "developer"):
                prompt.system += text_of(item["content"])
            else:
                require("id" not in item or "phase" in item or not prompt.strict, "phase is lost")
                prompt.add(item["role"], text_of(item["content"]))

    def check_call(self, prompt, item, reasoning):
        if prompt.strict and "id" in item:
            require(reasoning and reasoning in item["id"], "a call lacks its reasoning item")
        if prompt.messages[-1]["role"] != "assistant":
            prompt.add("assistant", "")
        prompt.open_calls.append(item["call_id"])
        call = {"name": item["name"], "arguments": json.loads(item["arguments"])}
        prompt.messages[-1]["calls"].append(call)

    def error_event(self, status):
        code = "server_error" if status >= 429 else "invalid_prompt"
        event = {"type": "error", "code": code, "message": "scripted failure", "param": None}
        return self.frame({**event, "sequence_number": 0})

    def items(self, request, reply):
        turn, items = new_id(""), []
        if request.prompt.strict:
            summary = [{"type": "summary_text", "text": reply.reasoning}] if reply.reasoning else []
            items.append({"type": "reasoning", "id": f"rs_{turn}", "summary": summary})
            if "reasoning.encrypted_content" in request.body.get("include", []):
                items[0]["encrypted_content"] = sign(f"rs_{turn}")
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            phase = "commentary" if reply.calls else "final_answer"
            head = {"type": "message", "id": f"msg_{turn}", "status": "completed"}
            items.append({**head, "role": "assistant", "phase": phase, "content": content})
        for index, call in enumerate(reply.calls):
            head = {"type": "function_call", "id": f"fc_{turn}{index}", "status": "completed"}
            key = new_id("call_")
            items.append({**head, "call_id": key, "name": call.name, "arguments": encoded(call)})
        return items

    def whole(self, request, reply):
        usage = reply.usage
        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
        details = {"cached_tokens": usage["cached"], "cache_write_tokens": usage["written"]}
        return {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": 1,
            "model": request.prompt.model,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": self.items(request, reply),
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": usage["input"],
                "input_tokens_details": details,
                "output_tokens": usage["output"],
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage["input"] + usage["output"],
            },
        }

    def item_events(self, item):
        """Yields what the item starts as, then the type and the fields of each of its events."""
        if item["type"] == "reasoning":
            yield {**item, "summary": [], "encrypted_content": "partial"}
            for part in item["summary"]:
                where = {"summary_index": 0}
                yield "reasoning_summary_part.added", {**where, "part": {**part, "text": ""}}
                for piece in pieces(part["text"]):
                    yield "reasoning_summary_text.delta", {**where, "delta": piece}
        elif item["type"] == "message":
            yield {**item, "status": "in_progress", "content": []}
            part, where = item["content"][0], {"content_index": 0}
            yield "content_part.added", {**where, "part": {**part, "text": ""}}
            for piece in pieces(part["text"]):
                yield "output_text.delta", {**where, "delta": piece, "logprobs": []}
            yield "output_text.done", {**where, "text": part["text"], "logprobs": []}
            yield "content_part.done", {**where, "part": part}
        else:
            yield {**item, "status": "in_progress", "arguments": ""}
            for piece in pieces(item["arguments"]):
                yield "function_call_arguments.delta", {"delta": piece}
            yield "function_call_arguments.done", {key: item[key] for key in ("name", "arguments")}

    def events(self, request, reply):
        response = self.whole(request, reply)
        begun = {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        events = [("created", {"response": response | begun})]
        for index, item in enumerate(response["output"]):
            first, *rest = self.item_events(item)
            where = {"output_index": index}
            events.append(("output_item.added", {**where, "item": first}))
            events += [(kind, {**where, "item_id": item["id"], **more}) for kind, more in rest]
            events.append(("output_item.done", {**where, "item": item}))
        events.append((response["status"], {"response": response}))
        frames = [
            self.frame({"type": f"response.{kind}", "sequence_number": number, **more})
            for number, (kind, more) in enumerate(events)
        ]
        return frames[:-1], frames[-1:]


class Anthropic(Format):
    path = "/v1/messages"
    url_variable, key_variable = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    ERRORS = {
        401: "authentication_error",
        403: "permission_error",
        404: "not_found_error",
        413: "request_too_large",
        429: "rate_limit_error",
        500: "api_error",
        529: "overloaded_error",
    }

    def check_key(self, headers, key):
        given = (headers.get("x-api-key"), headers.get("Authorization"))
        require(given in ((key, None), (None, f"Bearer {key}")), f"invalid key {given}", 401)

    def check(self, prompt, body, path, headers):
        known = headers.get("anthropic-version") in ("2023-06-01", "2026-10-21")
        require(known, "anthropic-version is required")
        prompt.only(
            body,
            "model messages system tools stream max_tokens temperature top_p thinking "
            "output_config cache_control",
        )
        require(body["max_tokens"] >= 1, "max_tokens is required")
        for tool in body.get("tools", []):
            prompt.only(tool, "name description input_schema cache_control")
            prompt.add_tool(tool["name"], tool.get("input_schema"))
        system = self.blocks(body.get("system", []))
        prompt.system = text_of(system)
        prompt.digest = sign(prompt.system, body.get("tools"))
        marks = sum("cache_control" in block for block in system)
        for message in body["messages"]:
            blocks = self.blocks(message["content"])
            require(blocks, "a message is empty")
            marks += sum("cache_control" in block for block in blocks)
            prompt.caches = "cache_control" in blocks[-1] or "cache_control" in body
            if message["role"] == "assistant":
                self.check_assistant(prompt, blocks)
            elif message["role"] == "user":
                self.check_user(prompt, blocks)
            else:
                require(not prompt.strict, f"unknown role {message['role']}")
            plain = [{k: v for k, v in each.items() if k != "cache_control"} for each in blocks]
            prompt.digest = sign(prompt.digest, plain)
        require(marks <= 4, "at most 4 blocks may have cache_control")

    def blocks(self, content):
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        for block in blocks:
            require(block["type"] != "text" or block["text"].strip(), "a text block is blank")
        return blocks

    def check_user(self, prompt, blocks):
        for block in blocks:
            if block["type"] == "tool_result":
                prompt.only(block, "type tool_use_id content is_error cache_control")
                failed = block.get("is_error", False)
                require(not failed or block.get("content"), "an error needs content")
                prompt.add_result(block["tool_use_id"], text_of(block.get("content", "")), failed)
            else:
                prompt.add("user", block.get("text", ""))
        require(not prompt.open_calls, "all results must be in the next message")

    def check_assistant(self, prompt, blocks):
        uses = [block for block in blocks if block["type"] == "tool_use"]
        for use in uses:
            require(isinstance(use["input"], dict), "input must be an object")
            require(re.fullmatch(r"[\w-]+", use["id"]), "bad id")
        first = blocks[0]
        if prompt.strict and (uses or first["type"] == "thinking"):
            require(first["type"] == "thinking", "a turn with calls must start with thinking")
            bound = first["signature"] == sign(prompt.digest, first["thinking"])
            require(bound, "this thinking block is bound to a different conversation")
        calls = [(use["id"], use["name"], use["input"]) for use in uses]
        prompt.add("assistant", text_of(blocks), calls)

    def error(self, status, message):
        kind = self.ERRORS.get(status, "api_error" if status > 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}, "request_id": "r"}

    def overflow(self, tokens, window):
        return self.error(400, f"prompt is too long: {tokens} tokens > {window} maximum")

    def whole(self, request, reply):
        content = [{"type": "text", "text": reply.text}] if reply.text else []
        if request.prompt.strict:
            signature = sign(request.prompt.digest, reply.reasoning)
            thinking = {"type": "thinking", "thinking": reply.reasoning, "signature": signature}
            content.insert(0, thinking)
        for call in reply.calls:
            key = new_id("toolu_")
            content.append({"type": "tool_use", "id": key, "name": call.name})
            content[-1]["input"] = call.arguments
        usage, usual = reply.usage, "tool_use" if reply.calls else "end_turn"
        return {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": request.prompt.model,
            "content": content,
            "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(reply.stop, usual),
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage["input"] - usage["cached"] - usage["written"],
                "cache_read_input_tokens": usage["cached"],
                "cache_creation_input_tokens": usage["written"],
                "output_tokens": usage["output"],
            },
        }

    def events(self, request, reply):
        def deltas(kind, key, text):
            return [{"type": kind, key: piece} for piece in pieces(text)]

        message, calls = self.whole(request, reply), iter(reply.calls)
        usage = {**message["usage"], "output_tokens": 1}
        begun = {**message, "content": [], "stop_reason": None, "usage": usage}
        events = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        for index, block in enumerate(message["content"]):
            if block["type"] == "text":
                first, rest = {"text": ""}, deltas("text_delta", "text", block["text"])
            elif block["type"] == "thinking":
                first = {"thinking": "", "signature": ""}
                rest = deltas("thinking_delta", "thinking", block["thinking"])
                rest.append({"type": "signature_delta", "signature": block["signature"]})
            else:
                first, text = {"input": {}}, encoded(next(calls))
                rest = [{"type": "input_json_delta", "partial_json": ""}]
                rest += deltas("input_json_delta", "partial_json", "" if text == "{}" else text)
            at = {"index": index}
            events.append({"type": "content_block_start", **at, "content_block": block | first})
            events += [{"type": "content_block_delta", **at, "delta": each} for each in rest]
            events.append({"type": "content_block_stop", **at})
        delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        usage = {"output_tokens": reply.usage["output"]}
        events += [{"type": "message_delta", "delta": delta, "usage": usage}]
        frames = [self.frame(event) for event in [*events, {"type": "message_stop"}]]
        return frames[:-2], frames[-2:]


class Gemini(Format):
    url_variable, key_variable = "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"
    PATH = re.compile(
        r"/v1(?:beta)?/models/([^/]+):(streamGenerateContent\?alt=sse|generateContent)"
    )
    STATUSES = {403: "PERMISSION_DENIED", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED"}

    def serves(self, path):
        return self.PATH.fullmatch(path)

    def streams(self, request):
        return "alt=sse" in request.path

    def check_key(self, headers, key):
        require(headers.get("x-goog-api-key") == key, "API key not valid.")

    def check(self, prompt, body, path, headers):
        prompt.model = self.PATH.fullmatch(path)[1]
        prompt.only(body, "contents systemInstruction tools generationConfig")
        config = body.get("generationConfig", {})
        prompt.only(config, "maxOutputTokens temperature topP thinkingConfig")
        prompt.system = text_of(body.get("systemInstruction", {}).get("parts", []))
        for group in body.get("tools", []):
            for tool in group["functionDeclarations"]:
                # The API takes the snake_case spelling too, and Google's SDK sends it.
                prompt.only(tool, "name description parametersJsonSchema parameters_json_schema")
                schema = tool.get("parametersJsonSchema") or tool.get("parameters_json_schema")
                prompt.add_tool(tool["name"], schema)
        for content in body["contents"]:
            prompt.only(content, "role parts")
            require(content["parts"], "parts must not be empty")
            if content["role"] == "model":
                self.check_model(prompt, content["parts"])
            else:
                require(content["role"] == "user", "the role must be user or model")
                self.check_user(prompt, content["parts"])

    def check_model(self, prompt, parts):
        used = [part for part in parts if "functionCall" in part]
        if prompt.strict and used:
            wanted = sign(used[0]["functionCall"]["name"])
            require(used[0].get("thoughtSignature") == wanted, "a call lacks its thought_signature")
        for part in parts:
            if prompt.strict and "text" in part and "thoughtSignature" in part:
                require(part["thoughtSignature"] == sign(part["text"]), "a signed part was changed")
        calls = [part["functionCall"] for part in used]
        require(all(isinstance(each.get("args", {}), dict) for each in calls), "bad args")
        keyed = [((each.get("id"), each["name"]), each["name"], each.get("args")) for each in calls]
        prompt.add("assistant", text_of([part for part in parts if not part.get("thought")]), keyed)

    def check_user(self, prompt, parts):
        for part in parts:
            if "inlineData" in part:
                prompt.only(part["inlineData"], "mimeType data")
                continue
            if "functionResponse" not in part:
                require(part["text"], "a text part is empty")
                prompt.add("user", part["text"])
                continue
            result = part["functionResponse"]
            key, response = (result.get("id"), result["name"]), result["response"]
            require(prompt.open_calls[:1] == [key], "results must match the calls, in order")
            text = response.get("output", response.get("error", json.dumps(response)))
            prompt.add_result(key, text, "error" in response)
        require(not prompt.open_calls, "as many results as calls must be in the next turn")

    def frame(self, event):
        return f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode()

    def error(self, status, message):
        name = self.STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
        error = {"code": status, "message": message, "status": name}
        if message == "API key not valid.":
            error["details"] = [{"reason": "API_KEY_INVALID"}]
        return {"error": error}

    def error_event(self, status):
        return json.dumps(self.error(status, "scripted failure"), indent=2).encode() + b"\n"

    def overflow(self, tokens, window):
        count = f"The input token count ({tokens}) exceeds the maximum number of tokens allowed"
        return self.error(400, f"{count} ({window}).")

    def parts(self, reply):
        parts = [{"text": piece, "thought": True} for piece in pieces(reply.reasoning)]
        parts += [{"text": piece} for piece in pieces(reply.text)]
        for index, call in enumerate(reply.calls):
            signature = {} if index else {"thoughtSignature": sign(call.name)}
            parts.append({"functionCall": {"name": call.name, "args": call.arguments}, **signature})
        return [*parts, {"text": ""} if reply.calls else {"text": "", "thoughtSignature": sign("")}]

    def chunk(self, parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **more}]}

    def whole(self, request, reply, parts=None):
        reason = {"length": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.stop, "STOP")
        counts = {
            "promptTokenCount": reply.usage["input"],
            "cachedContentTokenCount": reply.usage["cached"],
            "candidatesTokenCount": reply.usage["output"] - 1,
            "thoughtsTokenCount": 1,
        }
        usage = {"usageMetadata": {key: count for key, count in counts.items() if count}}
        return self.chunk(parts or self.parts(reply), finishReason=reason) | usage

    def events(self, request, reply):
        *parts, last = self.parts(reply)
        events = [self.frame(self.chunk([part])) for part in parts]
        return events, [self.frame(self.whole(request, reply, [last]))]


class Ollama(Format):
    path = "/api/chat"
    url_variable, key_variable = "OLLAMA_HOST", "OLLAMA_API_KEY"
    content_type = "application/x-ndjson"

    def streams(self, request):
        return request.body.get("stream", True)

    def check(self, prompt, body, path, headers):
        prompt.only(body, "model messages tools stream think keep_alive truncate shift options")
        prompt.window = body.get("options", {}).get("num_ctx", 4096)
        prompt.truncates = prompt.strict and (body.get("truncate", True) or body.get("shift", True))
        prompt.caches, prompt.continues = False, True
        for tool in body.get("tools", []):
            prompt.add_tool(tool["function"]["name"], tool["function"]["parameters"])
        for message in body["messages"]:
            prompt.only(message, "role content thinking images tool_calls tool_name tool_call_id")
            role, text = message["role"], message.get("content", "")
            require(isinstance(text, str), "content must be a string")
            calls = [each["function"] for each in message.get("tool_calls", [])]
            require(all(isinstance(each["arguments"], dict) for each in calls), "bad arguments")
            if role == "system":
                prompt.system += text
            elif role == "tool":
                prompt.add_result(message["tool_name"], text)
            else:
                prompt.add(role, text, [(c["name"], c["name"], c["arguments"]) for c in calls])

    def frame(self, event):
        return json.dumps(event, ensure_ascii=False).encode() + b"\n"

    def error(self, status, message):
        return {"error": message}

    def overflow(self, tokens, window):
        return self.error(400, "the input length exceeds the context length")

    def chunk(self, request, message, **more):
        head = {"model": request.prompt.model, "created_at": "2026-01-01T00:00:00Z", "done": False}
        return {**head, "message": {"role": "assistant", "content": "", **message}, **more}

    def calls(self, reply):
        return [
            {"id": new_id("call_"), "function": {"index": index, **vars(call)}}
            for index, call in enumerate(reply.calls)
        ]

    def whole(self, request, reply, message=None):
        if message is None:
            message = {"content": reply.text, "tool_calls": self.calls(reply)}
        reason = "length" if reply.stop == "length" else "stop"
        counts = {"prompt_eval_count": reply.usage["input"], "eval_count": reply.usage["output"]}
        return self.chunk(request, message, done=True, done_reason=reason, **counts)

    def events(self, request, reply):
        messages = [{"thinking": piece} for piece in pieces(reply.reasoning)]
        messages += [{"content": piece} for piece in pieces(reply.text)]
        messages += [{"tool_calls": [call]} for call in self.calls(reply)]
        events = [self.frame(self.chunk(request, message)) for message in messages]
        return events, [self.frame(self.whole(request, reply, {}))]


FORMATS = {
    "openai": Chat(),
    "openai-responses": Responses(),
    "anthropic": Anthropic(),
    "gemini": Gemini(),
    "ollama": Ollama(),
}
