"""A strict, scripted model on loopback that speaks Chat Completions, Responses and Anthropic Messages.

In each attempt it runs a command that fails, reads FILE, writes FILE and answers. It writes RIGHT only if
the test's complaint is in the request. Whatever it does not expect is refused, and kept in `faults`.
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
MCP_TOOL, MCP_RESULT = "notes_look_up", "Greetings are kept in a text file."
FRESH, CACHED, OUTPUT = 700, 300, 20  # the tokens of each reply
WRITTEN = 100  # Anthropic reports this many of the fresh tokens as written to its cache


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


@dataclass(frozen=True)
class Script:
    model: str
    uses_mcp: bool = False  # the first attempt also calls MCP_TOOL
    is_gated: bool = False  # the second attempt's failing command is rejected by its approver


def shell(command: str) -> dict[str, Json]:
    """The arguments that run `command`, for each engine's tool."""
    return {
        "run_command": {"command": command},
        "Bash": {"command": command},
        "bash": {"command": command},
        "exec": {"input": f"text(await tools.exec_command({text({'cmd': command})}))"},  # JavaScript
    }


def pick(call_id: str, tools: dict[str, Json], ways: dict[str, Json]) -> Call:
    """Calls the first of `ways` that the engine has a tool for."""
    for name, arguments in ways.items():
        if name in tools:
            if schema := tools[name]:
                fits = set(schema.get("required", ())) <= set(arguments) <= set(schema["properties"])
                need(fits, f"{name} does not take {list(arguments)}")
            return Call(call_id, name, arguments)
    raise Refusal(f"none of {list(ways)} is among {list(tools)}")


def decide(
    script: Script, body: Json, tools: dict[str, Json], calls: list[str], results: dict[str, Any]
) -> Call | None:
    """The next call, or None when it is time to answer."""
    need(body["model"] == script.model, f"the model is {body['model']}")
    need(calls == list(results), f"the calls {calls} do not match the results {list(results)}")
    need(INSTRUCTIONS in text(body), "the instructions are missing")
    need(TASK in text(body), "the task is missing")
    was_told = COMPLAINT in text(body)
    attempt = "second" if was_told else "first"

    # An ACP engine's second attempt continues the session of its first.
    need(not (was_told and script.uses_mcp) or "first_write" in results, "the session was not continued")
    if f"{attempt}_fail" not in results:
        return pick(f"{attempt}_fail", tools, shell("cat missing.txt"))
    found = text(results[f"{attempt}_fail"])
    need("Permission denied" not in found, f"the shell complains of the sandbox: {found}")
    need("task" not in tools, "OpenCode's sub-agents would hang at their first request for permission")
    should_run = not (script.is_gated and was_told)
    need(("No such file" in found) == should_run, f"reading missing.txt gave {found}")

    if script.uses_mcp:
        if "first_mcp" not in results:
            topic = {"topic": "greetings"}
            ways: dict[str, Json] = {
                f"mcp__ratchetd__{MCP_TOOL}": topic,
                f"ratchetd_{MCP_TOOL}": topic,
                "exec": {"input": f"text(await tools.mcp__ratchetd__{MCP_TOOL}({text(topic)}))"},
            }
            return pick("first_mcp", tools, ways)
        need(MCP_RESULT in text(results["first_mcp"]), f"the MCP tool gave {results['first_mcp']}")

    if f"{attempt}_read" not in results:
        ways = {"Read": {"file_path": FILE}, "read": {"filePath": FILE}}
        return pick(f"{attempt}_read", tools, ways | shell(f"cat {FILE}"))
    found = text(results[f"{attempt}_read"])
    need((WRONG if was_told else ORIGINAL) in found, f"reading {FILE} gave {found}")

    if f"{attempt}_write" not in results:
        line = RIGHT if was_told else WRONG
        ways = {
            "Write": {"file_path": FILE, "content": line + "\n"},
            "write": {"filePath": FILE, "content": line + "\n"},
        }
        return pick(f"{attempt}_write", tools, ways | shell(f"echo {shlex.quote(line)} > {FILE}"))
    return None


def chat(script: Script, body: Json) -> Json:
    if body.get("stream"):
        need(body["stream_options"]["include_usage"], "the stream would report no usage")
    messages = body["messages"]
    step = decide(
        script,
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


def chat_events(reply: Json) -> Iterator[Json]:
    [choice] = reply["choices"]
    delta = choice["message"]
    for index, made in enumerate(delta.get("tool_calls", ())):
        made["index"] = index
    chunk = {**reply, "object": "chat.completion.chunk", "usage": None}
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield {**chunk, "choices": [], "usage": reply["usage"]}


def responses(script: Script, body: Json) -> Json:
    items = body["input"]
    # Codex offers its tools in an item, grouped by namespace.
    groups = [group for item in items if item.get("type") == "additional_tools" for group in item["tools"]]
    tools = body.get("tools", []) + [tool for group in groups for tool in group["tools"]]
    step = decide(
        script,
        body,
        {tool["name"]: tool.get("parameters", {}) for tool in tools},
        [item["call_id"] for item in items if item.get("type", "").endswith("_call")],
        {item["call_id"]: item["output"] for item in items if item.get("type", "").endswith("_call_output")},
    )
    output: Json
    if step and step.name == "exec":  # Codex's, which takes plain text
        output = {"type": "custom_tool_call", "call_id": step.id, "name": step.name, **step.arguments}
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
    [item] = reply["output"]
    is_text = item["type"] == "message"
    begun = {**item, "status": "in_progress", **({"content": []} if is_text else {})}
    yield {"type": "response.output_item.added", "output_index": 0, "item": begun}
    if is_text:
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        yield {"type": "response.output_text.delta", **place, "delta": ANSWER}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": reply}


def messages(script: Script, body: Json) -> Json:
    need(body["max_tokens"] > 0, "max_tokens must be positive")
    blocks = [
        block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]
    ]
    step = decide(
        script,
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
            "input_tokens": FRESH - WRITTEN,
            "cache_creation_input_tokens": WRITTEN,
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


def stream(path: str, reply: Json) -> str:
    if path in STREAMS:
        return "".join(f"event: {event['type']}\ndata: {text(event)}\n\n" for event in STREAMS[path](reply))
    return "".join(f"data: {text(event)}\n\n" for event in chat_events(reply)) + "data: [DONE]\n\n"


class FakeModel(ThreadingHTTPServer):
    """Logs each request to `log`. The first `busy_for` requests get a 503."""

    def __init__(self, script: Script, log: Path, busy_for: int) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.log = log
        self.script = script
        self.busy_for = busy_for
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
            reply = APIS[path](self.server.script, body)
        except (Refusal, KeyError, TypeError, ValueError) as error:
            self.server.faults.append(f"POST {path}: {error!r}")
            return self.fail(400, "invalid_request_error", repr(error))
        if self.server.busy_for:
            self.server.busy_for -= 1
            return self.fail(503, "api_error", "Busy.")
        self.server.saw_feedback.append(COMPLAINT in text(body))
        if body.get("stream"):
            return self.send(200, "text/event-stream", stream(path, reply))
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
        self.end_headers()
        self.wfile.write(content.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass
