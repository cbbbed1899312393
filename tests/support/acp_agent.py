"""A scripted agent that speaks the Agent Client Protocol, and exits with a complaint if its client errs.

Its argument is a JSON file, whose keys are described in `acp.rs`. Each `step_*` method is one kind of step.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, NoReturn

Json = dict[str, Any]
SESSION = "session-1"
OPTIONS = [
    {"optionId": kind.upper(), "name": kind, "kind": kind}
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]


class TurnEnded(Exception):
    """Ends a turn early. Its argument is the `result` or the `error` that answers the prompt."""


def require(holds: object, complaint: str) -> None:
    if not holds:
        print(f"the client broke the protocol: {complaint}", file=sys.stderr, flush=True)
        os._exit(70)


def send(**message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive() -> Json:
    line = sys.stdin.readline()
    if not line:
        sys.exit(0)
    message: Json = json.loads(line)
    require(message.get("jsonrpc") == "2.0", f"no version in {line}")
    return message


def post(url: str, headers: dict[str, str], body: Json) -> tuple[Json, Any]:
    """Returns the JSON of the reply and its headers. Like Node, it knows nothing of proxies."""
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream", **headers}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        text = response.read().decode()
    events = [line[5:] for line in text.splitlines() if line.startswith("data:") and line[5:].strip()]
    return json.loads(events[-1] if events else text or "{}"), response.headers


class Agent:
    def __init__(self, script: Json) -> None:
        self.script = script
        self.prompts: list[str] = []
        self.servers: list[Json] = []
        self.last = ""
        self.next_id = 0
        self.is_initialized = False
        self.has_session = False
        self.takes_http = False
        self.is_signed_in = "login" not in script
        self.is_cancelled = False

    def serve(self) -> NoReturn:
        handlers = {
            "initialize": self.initialize,
            "authenticate": self.authenticate,
            "session/new": self.new_session,
            "session/prompt": self.prompt,
            "session/set_title": self.set_title,
        }
        self.play(self.script.get("start", []))
        while True:
            message = receive()
            method = message.get("method", "")
            # A cancel may cross the end of its turn.
            if method == "session/cancel":
                continue
            require(method in handlers and "id" in message, f"unexpected {message}")
            require(self.is_initialized != (method == "initialize"), "initialize comes first, and once")
            send(id=message["id"], **handlers[method](message["params"]))

    def initialize(self, params: Json) -> Json:
        offered = params["clientCapabilities"]
        require(params["protocolVersion"] == 1, "the version is not 1")
        require(params["clientInfo"]["name"] == "ratchetd", "the client has no name")
        require(not offered.get("terminal") and not any(offered.get("fs", {}).values()), "it offers too much")
        self.is_initialized = True
        methods = ("browser", "other-api-key", "openai-api-key")
        result: Json = {
            "protocolVersion": 1,
            "agentInfo": {"name": "scripted", "version": "1.0"},
            "agentCapabilities": {"mcpCapabilities": {"http": True}},
            "authMethods": [{"id": method, "name": method} for method in methods],
        }
        result |= self.script.get("initialize", {})
        self.takes_http = result["agentCapabilities"].get("mcpCapabilities", {}).get("http", False)
        return {"result": result}

    def authenticate(self, params: Json) -> Json:
        require(not self.is_signed_in, "nobody asked it to sign in")
        require(params["methodId"] != "browser", "it chose a login that needs a person")
        if params["methodId"] != "openai-api-key" or self.script["login"] not in os.environ:
            return {"error": {"code": -32603, "message": "Internal error", "data": "the key is not set"}}
        self.is_signed_in = True
        return {"result": {}}

    def new_session(self, params: Json) -> Json:
        if not self.is_signed_in:
            return {"error": {"code": -32000, "message": "Authentication required"}}
        require(os.path.isabs(params["cwd"]) and os.path.samefile(params["cwd"], "."), "cwd is wrong")
        self.servers = params["mcpServers"]
        transport = "http" if self.takes_http else None
        require(all(server.get("type") == transport for server in self.servers), "a transport is wrong")
        self.has_session = True
        return {"result": {"sessionId": SESSION}}

    def set_title(self, _: Json) -> Json:
        require("title" in json.dumps(self.script.get("initialize")), "it did not offer to take a title")
        return {"error": {"code": -32603, "message": "The title cannot be saved."}}

    def prompt(self, params: Json) -> Json:
        require(self.has_session and params["sessionId"] == SESSION, "the session is unknown")
        require(all(block["type"] == "text" for block in params["prompt"]), "it sent more than text")
        text = "\n".join(block["text"] for block in params["prompt"])
        require(text.strip(), "the prompt is empty")
        self.prompts.append(text)
        self.is_cancelled = False
        matches = [steps for words, steps in self.script.get("when", {}).items() if words in text]
        turns = matches[:1] or self.script.get("turns", [])[len(self.prompts) - 1 :]
        require(turns, f"the script has no turn for {text}")
        try:
            self.play(turns[0])
        except TurnEnded as ended:
            return dict(ended.args[0])
        return {"result": {"stopReason": "end_turn"}}

    def play(self, steps: list[Json]) -> None:
        for step in steps:
            [name] = [key for key in step if hasattr(self, f"step_{key}")]
            getattr(self, f"step_{name}")(step)
            if self.is_cancelled:
                self.step_stop({"stop": "cancelled"})

    def update(self, kind: str, /, **fields: Any) -> None:
        self.step_update({"update": {"sessionUpdate": kind, **fields}})

    def take_cancel(self, message: Json) -> None:
        expected = {"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": SESSION}}
        require(message == expected, f"unexpected during a turn: {message}")
        self.is_cancelled = True

    def request(self, method: str, params: Json) -> Json:
        self.next_id += 1
        request_id = f"request-{self.next_id}"
        send(id=request_id, method=method, params={"sessionId": SESSION, **params})
        while (message := receive()).get("id") != request_id:
            self.take_cancel(message)
        return message

    def is_allowed(self, call: Json) -> bool:
        answer = self.request("session/request_permission", {"toolCall": call, "options": OPTIONS})
        outcome = answer["result"]["outcome"]
        if outcome == {"outcome": "cancelled"}:
            require(self.is_cancelled, "a request was cancelled and its turn was not")
            return False
        require(outcome["optionId"] in ("ALLOW_ONCE", "REJECT_ONCE"), f"it chose {outcome}")
        return bool(outcome["optionId"] == "ALLOW_ONCE")

    def step_say(self, step: Json) -> None:
        text = step["say"].replace("{last}", self.last).replace("{prompts}", "\n---\n".join(self.prompts))
        text = text.replace("{prompt}", self.prompts[-1])
        for start in range(0, len(text), 7):
            self.update("agent_message_chunk", content={"type": "text", "text": text[start : start + 7]})

    def step_plan(self, step: Json) -> None:
        entries = [{"content": text, "status": status, "priority": "medium"} for text, status in step["plan"]]
        self.update("plan", entries=entries)

    def step_run(self, step: Json) -> None:
        """Runs a command as a tool call. `call` replaces fields of the call, to give it another shape."""
        call = {"toolCallId": f"call-{os.urandom(4).hex()}"}
        fields = {"title": step["run"], "kind": "execute", "rawInput": {"command": step["run"]}}
        self.update("tool_call", **call, **(fields | step.get("call", {})))
        # The request names only the call, so the client must remember the rest.
        if step.get("ask") and not self.is_allowed(call):
            self.last = "rejected"
            self.update("tool_call_update", **call, status="failed")
            return
        self.update("tool_call_update", **call, status="in_progress")
        done = subprocess.run(
            step["run"], shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        self.last = (done.stdout + done.stderr).strip()
        content = [{"type": "content", "content": {"type": "text", "text": self.last}}]
        status = "failed" if done.returncode else "completed"
        self.update("tool_call_update", **call, status=status, content=content)

    def step_model(self, step: Json) -> None:
        headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
        body = {"model": "any", "messages": [{"role": "user", "content": step["model"]}]}
        try:
            reply, _ = post(f"{os.environ['OPENAI_BASE_URL']}/chat/completions", headers, body)
            self.last = reply["choices"][0]["message"]["content"] or ""
        except urllib.error.HTTPError as error:
            self.last = f"{error.code} {error.read().decode()}"

    def step_mcp(self, step: Json) -> None:
        server = self.servers[0]
        headers = {header["name"]: header["value"] for header in server["headers"]}

        def call(method: str, **fields: Any) -> Json:
            reply, reply_headers = post(
                server["url"], headers, {"jsonrpc": "2.0", "method": method, **fields}
            )
            if session := reply_headers["Mcp-Session-Id"]:
                headers["Mcp-Session-Id"] = session
            return reply

        client = {"name": "scripted", "version": "1.0"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        call("initialize", id=1, params=hello)
        call("notifications/initialized")
        reply = call("tools/call", id=2, params={"name": step["mcp"], "arguments": step.get("arguments", {})})
        self.last = json.dumps(reply.get("result") or reply["error"])

    def step_request(self, step: Json) -> None:
        answer = self.request(step["request"], step.get("params", {}))
        self.last = json.dumps(answer.get("result") or answer["error"])

    def step_wait(self, _: Json) -> None:
        self.take_cancel(receive())

    def step_update(self, step: Json) -> None:
        send(method="session/update", params={"sessionId": SESSION, "update": step["update"]})

    def step_stop(self, step: Json) -> None:
        raise TurnEnded({"result": {"stopReason": step["stop"]}})

    def step_error(self, step: Json) -> None:
        raise TurnEnded({"error": step["error"]})

    def step_python(self, step: Json) -> None:
        exec(step["python"], globals(), {"agent": self})
        sys.stdout.flush()


if __name__ == "__main__":
    Agent(json.loads(Path(sys.argv[1]).read_text())).serve()
