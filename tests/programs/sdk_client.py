"""Holds one conversation through a provider's own SDK, and prints what the SDK made of it.

usage: sdk_client.py PROVIDER REQUESTS, with the server and the key in the SDK's usual variables.
Each client streams a reply and appends it to the history as its SDK's manual says to.
"""

import json
import os
import sys

MODEL = os.environ["LLM_MODEL"]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
TOOL = {"name": "view_file", "description": "A tool.", "parameters": SCHEMA}


class Chat:
    def __init__(self):
        import openai

        self.client = openai.OpenAI(max_retries=0, _strict_response_validation=True)
        self.history = [{"role": "user", "content": "the task"}]

    def ask(self):
        from openai.lib.streaming.chat import ChatCompletionStreamState

        state = ChatCompletionStreamState()
        for chunk in self.client.chat.completions.create(
            model=MODEL,
            messages=self.history,
            tools=[{"type": "function", "function": TOOL}],
            stream=True,
            stream_options={"include_usage": True},
        ):
            state.handle_chunk(chunk)
        done = state.current_completion_snapshot
        message = done.choices[0].message
        calls = message.tool_calls or []
        kept = {"id": True, "type": True, "function": {"name", "arguments"}}
        turn = message.model_dump(include={"role", "content", "reasoning_content"})
        turn |= {"tool_calls": [call.model_dump(include=kept) for call in calls]} if calls else {}
        self.history.append(turn)
        self.history += [{"role": "tool", "tool_call_id": c.id, "content": "ok"} for c in calls]
        named = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
        return message.content, named, done.usage.prompt_tokens, done.usage.completion_tokens


class Responses(Chat):
    def ask(self):
        with self.client.responses.stream(
            model=MODEL,
            input=self.history,
            tools=[{"type": "function", "strict": False, **TOOL}],
            store=False,
            include=["reasoning.encrypted_content"],
        ) as stream:
            for event in stream:
                if event.type == "error":
                    raise RuntimeError(event.message)
            done = stream.get_final_response()
        calls = [item for item in done.output if item.type == "function_call"]
        self.history += done.output
        for call in calls:
            result = {"type": "function_call_output", "call_id": call.call_id, "output": "ok"}
            self.history.append(result)
        named = [(call.name, json.loads(call.arguments)) for call in calls]
        return done.output_text, named, done.usage.input_tokens, done.usage.output_tokens


class Anthropic:
    def __init__(self):
        import anthropic

        self.client = anthropic.Anthropic(max_retries=0, _strict_response_validation=True)
        self.history = [{"role": "user", "content": "the task"}]

    def ask(self):
        tools = [{"name": TOOL["name"], "input_schema": SCHEMA}]
        with self.client.messages.stream(
            model=MODEL, max_tokens=100, messages=self.history, tools=tools
        ) as stream:
            done = stream.get_final_message()
        calls = [block for block in done.content if block.type == "tool_use"]
        self.history.append({"role": "assistant", "content": done.content})
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": "ok"} for c in calls]
        self.history.append({"role": "user", "content": results or "more"})
        text = "".join(block.text for block in done.content if block.type == "text")
        named = [(call.name, call.input) for call in calls]
        return text, named, done.usage.input_tokens, done.usage.output_tokens


class Gemini:
    def __init__(self):
        from google import genai

        self.types = genai.types
        self.client = genai.Client()
        self.history = [{"role": "user", "parts": [{"text": "the task"}]}]

    def ask(self):
        declaration = {"name": TOOL["name"], "parameters_json_schema": SCHEMA}
        config = {"tools": [{"function_declarations": [declaration]}]}
        stream = self.client.models.generate_content_stream
        chunks = list(stream(model=MODEL, contents=self.history, config=config))
        parts = [part for chunk in chunks for part in chunk.candidates[0].content.parts]
        calls = [part.function_call for part in parts if part.function_call]
        self.history.append(self.types.Content(role="model", parts=parts))
        answer = self.types.Part.from_function_response
        results = [answer(name=call.name, response={"output": "ok"}) for call in calls]
        self.history.append({"role": "user", "parts": results or [{"text": "more"}]})
        text = "".join(part.text or "" for part in parts if not part.thought)
        usage = chunks[-1].usage_metadata
        output = usage.candidates_token_count + usage.thoughts_token_count
        return text, [(call.name, call.args) for call in calls], usage.prompt_token_count, output


class Ollama:
    def __init__(self):
        import ollama

        self.client = ollama.Client()
        self.history = [{"role": "user", "content": "the task"}]

    def ask(self):
        tools = [{"type": "function", "function": TOOL}]
        chunks = list(self.client.chat(MODEL, self.history, tools=tools, stream=True))
        text = "".join(chunk.message.content for chunk in chunks)
        calls = [call for chunk in chunks for call in chunk.message.tool_calls or []]
        self.history.append({"role": "assistant", "content": text, "tool_calls": calls})
        named = [(call.function.name, call.function.arguments) for call in calls]
        self.history += [{"role": "tool", "tool_name": name, "content": "ok"} for name, _ in named]
        return text, named, chunks[-1].prompt_eval_count, chunks[-1].eval_count


CLIENTS = {
    "openai": Chat,
    "openai-responses": Responses,
    "anthropic": Anthropic,
    "gemini": Gemini,
    "ollama": Ollama,
}

client = CLIENTS[sys.argv[1]]()
for _ in range(int(sys.argv[2])):
    try:
        print(json.dumps(client.ask()))
    except Exception as error:
        status = getattr(error, "status_code", None) or getattr(error, "code", None)
        print(json.dumps({"error": type(error).__name__, "status": status, "text": str(error)}))
