"""A strict, scripted model on loopback that speaks Chat Completions, Responses and Anthropic Messages.

In each attempt it reads a file that is not there, reads FILE, writes FILE and answers. It writes RIGHT only
if the check's complaint is in the request. Whatever it does not expect is refused, and kept in `faults`.
"""

import json
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]

KEY = "fake-key-for-the-engine-tests"
INSTRUCTIONS = "Keep the {greeting} to one line."  # braces, which a template would trip on
TASK = "Mend the café's greeting."
COMPLAINT = "the greeting must be in French"
ANSWER = "The greeting is mended."
FILE = "greeting.txt"
ORIGINAL, WRONG, RIGHT = "helo-there", "hello-there", "bonjour-à-tous"
FRESH, CACHED, OUTPUT = 700, 300, 20  # the tokens of each reply


class Refusal(Exception):
    """A request that a real server would refuse, or that the script does not expect."""


def need(condition: object, why: str) -> None:
    if not condition:
        raise Refusal(why)


def text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@dataclass
class Call:
    id: str
    name: str
    arguments: Json


def call(step: int, tools: dict[str, Json], path: str, content: str | None = None) -> Call:
    """Reads `path`, or writes `content` to it, with whichever tool was offered for that."""
    if content is None:
        ways = {
            "read_file": {"path": path},
            "Read": {"file_path": path},
            "exec": {"cmd": f"cat {path}"},
        }
    else:
        ways = {
            "write_file": {"path": path, "content": content + "\n"},
            "Write": {"file_path": path, "content": content + "\n"},
            "exec": {"cmd": f"echo {shlex.quote(content)} > {path}"},
        }
    for name, arguments in ways.items():
        if name in tools:
            if schema := tools[name]:
                fits = set(schema.get("required", ())) <= set(arguments) <= set(schema["properties"])
                need(fits, f"{name} does not take {list(arguments)}")
            return Call(f"call_{step}", name, arguments)
    raise Refusal(f"no tool for files among {list(tools)}")


def decide(body: Json, tools: dict[str, Json], calls: list[str], results: dict[str, Any]) -> Call | None:
    """The next call, or None when it is time to answer."""
    need(body["model"], "no model is named")
    need(calls == list(results), f"the calls {calls} do not match the results {list(results)}")
    need(INSTRUCTIONS in text(body), "the instructions are missing")
    need(TASK in text(body), "the task is missing")
    was_told = COMPLAINT in text(body)
    match len(calls):
        case 0 if "Bash" in tools:  # to see that Claude Code's shell starts in the sandbox
            return Call("call_0", "Bash", {"command": "cat missing.txt"})
        case 0:
            return call(0, tools, "missing.txt")
        case 1:
            found = text(results["call_0"])
            need("No such file" in found or "does not exist" in found, f"reading missing.txt gave {found}")
            return call(1, tools, FILE)
        case 2:
            found = text(results["call_1"])
            need((WRONG if was_told else ORIGINAL) in found, f"reading {FILE} gave {found}")
            return call(2, tools, FILE, RIGHT if was_told else WRONG)
        case _:
            return None


def chat(body: Json) -> Json:
    need(not body.get("stream"), "Chat Completions is not streamed here")
    messages = body["messages"]
    step = decide(
        body,
        {tool["function"]["name"]: tool["function"]["parameters"] for tool in body["tools"]},
        [made["id"] for message in messages for made in message.get("tool_calls") or ()],
        {message["tool_call_id"]: message["content"] for message in messages if message["role"] == "tool"},
    )
    message: Json = {"role": "assistant", "content": None if step else ANSWER}
    if step:
        function = {"name": step.name, "arguments": text(step.arguments)}
        message["tool_calls"] = [{"id": step.id, "type": "function", "function": function}]
    return {
        "id": f"chatcmpl-{len(messages)}",
        "object": "chat.completion",
        "created": 1,
        "model": body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if step else "stop"}],
        "usage": {
            "prompt_tokens": FRESH + CACHED,
            "prompt_tokens_details": {"cached_tokens": CACHED},
            "completion_tokens": OUTPUT,
            "total_tokens": FRESH + CACHED + OUTPUT,
        },
    }


def responses(body: Json) -> Json:
    items = body["input"]
    # Codex offers its tools in an item, grouped by namespace.
    groups = [group for item in items if item.get("type") == "additional_tools" for group in item["tools"]]
    tools = body.get("tools", []) + [tool for group in groups for tool in group["tools"]]
    step = decide(
        body,
        {tool["name"]: tool.get("parameters", {}) for tool in tools},
        [item["call_id"] for item in items if item.get("type", "").endswith("_call")],
        {item["call_id"]: item["output"] for item in items if item.get("type", "").endswith("_call_output")},
    )
    output: Json
    if step and step.name == "exec":  # Codex's, which takes JavaScript
        script = f"text(await tools.exec_command({text(step.arguments)}))"
        output = {"type": "custom_tool_call", "call_id": step.id, "name": step.name, "input": script}
    elif step:
        arguments = text(step.arguments)
        output = {"type": "function_call", "call_id": step.id, "name": step.name, "arguments": arguments}
    else:
        content = [{"type": "output_text", "text": ANSWER, "annotations": []}]
        output = {"type": "message", "role": "assistant", "content": content}
    return {
        "id": f"resp_{len(items)}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": body["model"],
        "output": [{"id": f"item_{len(items)}", "status": "completed", **output}],
        "usage": {
            "input_tokens": FRESH + CACHED,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": FRESH + CACHED + OUTPUT,
        },
    }


def responses_events(reply: Json) -> Iterator[Json]:
    yield {
        "type": "response.created",
        "response": {**reply, "status": "in_progress", "output": [], "usage": None},
    }
    yield {"type": "response.output_item.done", "output_index": 0, "item": reply["output"][0]}
    yield {"type": "response.completed", "response": reply}


def messages(body: Json) -> Json:
    need(body["max_tokens"] > 0, "max_tokens must be positive")
    blocks = [
        block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]
    ]
    step = decide(
        body,
        {tool["name"]: tool["input_schema"] for tool in body["tools"]},
        [block["id"] for block in blocks if block["type"] == "tool_use"],
        {block["tool_use_id"]: block["content"] for block in blocks if block["type"] == "tool_result"},
    )
    block: Json = {"type": "text", "text": ANSWER}
    if step:
        block = {"type": "tool_use", "id": step.id, "name": step.name, "input": step.arguments}
    return {
        "id": f"msg_{len(body['messages'])}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [block],
        "stop_reason": "tool_use" if step else "end_turn",
        "usage": {
            "input_tokens": FRESH - 100,
            "cache_creation_input_tokens": 100,
            "cache_read_input_tokens": CACHED,
            "output_tokens": OUTPUT,
        },
    }


def messages_events(reply: Json) -> Iterator[Json]:
    [block] = reply["content"]
    if block["type"] == "text":
        empty, delta = {**block, "text": ""}, {"type": "text_delta", "text": block["text"]}
    else:
        empty, delta = (
            {**block, "input": {}},
            {"type": "input_json_delta", "partial_json": text(block["input"])},
        )
    start: Json = {
        **reply,
        "content": [],
        "stop_reason": None,
        "usage": {**reply["usage"], "output_tokens": 1},
    }
    yield {"type": "message_start", "message": start}
    yield {"type": "content_block_start", "index": 0, "content_block": empty}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": reply["stop_reason"]},
        "usage": {"output_tokens": OUTPUT},
    }
    yield {"type": "message_stop"}


APIS = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}
STREAMS = {"/v1/responses": responses_events, "/v1/messages": messages_events}


class FakeModel(ThreadingHTTPServer):
    """Logs each request to `log`. If `is_busy`, the first gets a 503 that clients are told not to retry."""

    def __init__(self, log: Path, is_busy: bool) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.log = log
        self.is_busy = is_busy
        self.faults: list[str] = []
        self.saw_feedback: list[bool] = []  # for each request that was answered


class Handler(BaseHTTPRequestHandler):
    server: FakeModel

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.log.open("ab") as log:
            log.write(raw + b"\n")
        path = urlsplit(self.path).path
        try:
            need(path in APIS, "no such route")
            if path == "/v1/messages":
                need(self.headers["x-api-key"] == KEY, "wrong key")
                need(self.headers["anthropic-version"], "no anthropic-version")
            else:
                need(self.headers["Authorization"] == f"Bearer {KEY}", "wrong key")
            body = json.loads(raw)
            reply = APIS[path](body)
        except (Refusal, KeyError, TypeError, ValueError) as error:
            self.server.faults.append(f"POST {path}: {error!r}")
            return self.fail(400, "invalid_request_error", repr(error))
        if self.server.is_busy:
            self.server.is_busy = False
            return self.fail(503, "api_error", "Busy.")
        self.server.saw_feedback.append(COMPLAINT in text(body))
        if body.get("stream"):
            events = (f"event: {event['type']}\ndata: {text(event)}\n\n" for event in STREAMS[path](reply))
            return self.send(200, "text/event-stream", "".join(events))
        return self.send(200, "application/json", text(reply))

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Reached by any other method, and by what is not HTTP."""
        self.server.faults.append(f"{self.requestline}: {message}")
        super().send_error(code, message, explain)

    def fail(self, status: int, kind: str, why: str) -> None:
        self.send(
            status, "application/json", text({"type": "error", "error": {"type": kind, "message": why}})
        )

    def send(self, status: int, kind: str, content: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content.encode())))
        self.send_header("Connection", "close")
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
