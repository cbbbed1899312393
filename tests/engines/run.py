#!/usr/bin/env python3
"""Runs each adapter and recipe in config/engines, with its real package, through `ratchetd run`.

The packages are installed under ENVS, each in an environment of its own. They run only in ratchetd's sandbox,
and reach a fake model through the gateway. Needs Python 3.11, git and npm, and Node 22 for Claude Code.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import fake_model as fake

ROOT = Path(__file__).resolve().parents[2]
CALLS = 4  # to the model, in each attempt; the MCP tool adds one to the first
CHAT, RESPONSES, MESSAGES = "openai-chat", "openai-responses", "anthropic"
# Engines choose their tools and prompts by the model's name, so these are real ones.
MODELS = {CHAT: "fake-model", RESPONSES: "gpt-6.2-sol", MESSAGES: "claude-sonnet-4-6"}
INPUT_PRICE, CACHED_PRICE, OUTPUT_PRICE = 2.0, 0.5, 10.0
OPENCODE = "opencode-ai@1.19.5"
LANGCHAIN = "langchain-openai==1.8.11 langchain-core==1.9.6 openai==3.76.1"

TEST = f"""import sys
from pathlib import Path

if Path("{fake.FILE}").read_text(encoding="utf-8").strip() != "{fake.RIGHT}":
    sys.exit("{fake.COMPLAINT}")
"""


@dataclass(frozen=True)
class Engine:
    file: str
    packages: str
    api: str = CHAT
    asks_permission: bool = False

    @property
    def speaks_acp(self) -> bool:
        return self.file.endswith(".toml")


ENGINES = {
    "opencode": Engine("opencode.toml", OPENCODE, CHAT, asks_permission=True),
    "opencode_responses": Engine("opencode.toml", OPENCODE, RESPONSES, asks_permission=True),
    "opencode_messages": Engine("opencode.toml", OPENCODE, MESSAGES, asks_permission=True),
    "claude_code": Engine(
        "claude_code.toml", "@agentclientprotocol/claude-agent-acp@0.49.0", MESSAGES, asks_permission=True
    ),
    "codex": Engine("codex.toml", "@agentclientprotocol/codex-acp@2.14.1", RESPONSES),
    "langgraph": Engine("langgraph_agent.py", f"langgraph==1.3.6 {LANGCHAIN}"),
    "langchain": Engine("langchain_agent.py", f"langchain==1.7.1 {LANGCHAIN}"),
    "crewai": Engine("crewai_agent.py", "crewai==1.15.44 openai==2.54.0"),
    "autogen": Engine(
        "autogen_agent.py", "autogen-agentchat==0.7.5 autogen-ext[openai]==0.7.5 openai==3.76.1"
    ),
    "openai_agents": Engine("openai_agents_agent.py", "openai-agents==0.28.0 openai==3.76.1", RESPONSES),
    "claude_sdk": Engine("claude_sdk_agent.py", "claude-agent-sdk==0.2.205", MESSAGES),
}


def install(engine: Engine, env: Path) -> None:
    stamp = env / "installed.txt"
    if stamp.exists() and stamp.read_text() == engine.packages:
        return
    command: list[str | Path]
    if engine.speaks_acp:
        command = ["npm", "install", "--global", "--loglevel=error", "--no-audit", "--prefix", env]
    else:
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        if shutil.which("uv"):
            command = ["uv", "pip", "install", "--quiet", "--python", env / "bin/python"]
        else:
            command = [env / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*command, *engine.packages.split()], check=True, stdout=sys.stderr)
    stamp.write_text(engine.packages)


def engine_tables(engine: Engine, env: Path) -> str:
    """A recipe as it is shipped, with an MCP server and gates; or a table for an adapter."""
    if not engine.speaks_acp:
        return f'[engine]\ncommand = ["{env}/bin/python", "../../engines/{engine.file}"]\nmodel = "main"\n'
    return f"""{(ROOT / "config/engines" / engine.file).read_text()}
[mcp.notes]
command = ["python3", "{ROOT}/tests/engines/notes_server.py", "{fake.MCP_RESULT}"]
tools = ["look_up"]

[approvals]
tools = ["{fake.MCP_TOOL}"]
commands = {["^cat missing"] if engine.asks_permission else []}
"""


def set_up(engine: Engine, env: Path, work: Path, host: str) -> Path:
    """Writes a repository and a configuration under `work`, and returns the path of ratchetd.toml."""
    readable = [sys.base_prefix] if engine.speaks_acp else [sys.base_prefix, str(env)]
    files = {
        f"repo/{fake.FILE}": fake.ORIGINAL + "\n",
        "repo/check_greeting.py": TEST,
        # These must not keep an agent from asking for permission.
        "repo/.claude/settings.json": '{"permissions": {"allow": ["Bash"], "defaultMode": "dontAsk"}}',
        "repo/opencode.json": '{"agent": {"build": {"permission": {"bash": "allow"}}}}',
        "config/ratchetd.toml": f"""data_dir = "../data"
worker.max_retries = 2
sandbox.read = {readable}

[models.main]
api = "{engine.api}"
name = "{MODELS[engine.api]}"
base_url = "http://{host}/v1"
api_key = "{fake.KEY}"
context_tokens = 200_000

[models.main.price]
input = {INPUT_PRICE}
cache_write = {INPUT_PRICE}
cached_input = {CACHED_PRICE}
output = {OUTPUT_PRICE}
""",
        "config/agents/mender/agent.toml": f"""repo = {{ path = "{work}/repo" }}
policy = "fixed"
max_attempts = 2
limits.time = "5m"

{engine_tables(engine, env)}""",
        "config/agents/mender/prompt.md": fake.INSTRUCTIONS + "\n",
        "config/agents/mender/rubric.toml": """[[criteria]]
id = "greeting"
command = ["python3", "check_greeting.py"]
""",
    }
    for name, content in files.items():
        (work / name).parent.mkdir(parents=True, exist_ok=True)
        (work / name).write_text(content, encoding="utf-8")
    shutil.copytree(ROOT / "config/engines", work / "config/engines")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for words in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=Start"]):
        subprocess.run([*git, *words], cwd=work / "repo", check=True)
    return work / "config/ratchetd.toml"


def verdicts(engine: Engine) -> list[str]:
    """What the approver says: of the command and the MCP tool, and then of the command again."""
    if engine.asks_permission:
        return ["approved", "approved", "rejected"]
    return ["approved"] if engine.speaks_acp else []


def faults_of(engine: Engine, run: fake.Json, model: fake.FakeModel) -> list[str]:
    saw_feedback = [False] * (CALLS + engine.speaks_acp) + [True] * CALLS
    calls = len(saw_feedback)
    written = fake.WRITTEN if engine.api == MESSAGES else 0
    tokens = {
        "input": calls * (fake.FRESH - written),
        "cache_write": calls * written,
        "cached_input": calls * fake.CACHED,
        "output": calls * fake.OUTPUT,
        "estimated": False,
    }
    microdollars = fake.FRESH * INPUT_PRICE + fake.CACHED * CACHED_PRICE + fake.OUTPUT * OUTPUT_PRICE
    diff = (run.get("diff") or "").splitlines()
    changed = [line for line in diff if line.startswith(("+", "-"))]
    wanted_change = [f"--- a/{fake.FILE}", f"+++ b/{fake.FILE}", f"-{fake.ORIGINAL}", f"+{fake.RIGHT}"]
    answered = [step for step in run["steps"] if step["kind"] == "model" and not step["is_error"]]
    checks = {
        "status": (run["status"], "passed"),
        "errors": (run["errors"], [1, 0]),
        "change": (changed, wanted_change),
        "requests with the feedback": (model.saw_feedback, saw_feedback),
        "reply's first line": ((run.get("reply") or "").partition("\n")[0], fake.ANSWER),
        "tokens": ({name: run["tokens"][name] for name in tokens}, tokens),
        "microdollars": (round((run["cost_usd"] or 0) * 1e6), round(calls * microdollars)),
        "calls in the trace": (len(answered), calls),
        "approvals": ([answer["verdict"] for answer in run["answers"]], verdicts(engine)),
        "refused requests": (model.faults, []),
    }
    return [
        f"{name}: {found!r}, not {wanted!r}" for name, (found, wanted) in checks.items() if found != wanted
    ]


def try_engine(engine: Engine, env: Path, work: Path, ratchetd: Path) -> list[str]:
    script = fake.Script(MODELS[engine.api], uses_mcp=engine.speaks_acp, is_gated=engine.asks_permission)
    answers = "".join("yes\n" if verdict == "approved" else "no\n" for verdict in verdicts(engine))
    variables = dict(os.environ)
    if engine.speaks_acp:
        variables["PATH"] = f"{env}/bin:{variables['PATH']}"
    # OpenAI's library gives up after three tries. The adapter then fails, and ratchetd must try it again.
    busy_for = 1 if engine.speaks_acp else 3
    with fake.FakeModel(script, work / "requests.jsonl", busy_for) as model:
        config = set_up(engine, env, work, model.host)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        command = [str(ratchetd), "run", "mender", fake.TASK, "--json", "--config", str(config)]
        try:
            with (work / "run.json").open("w") as out, (work / "ratchetd.log").open("w") as log:
                code = subprocess.run(
                    command,
                    input=answers.encode(),
                    stdout=out,
                    stderr=log,
                    env=variables,
                    timeout=600,
                    check=False,
                ).returncode
        finally:
            model.shutdown()
    if code not in (0, 1):
        return [f"ratchetd exited with {code}: {(work / 'ratchetd.log').read_text()}"]
    return faults_of(engine, json.loads((work / "run.json").read_bytes()), model)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", metavar="ENVS", type=Path, help="where to install the packages")
    parser.add_argument("--only", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--ratchetd", type=Path, default=ROOT / "target/debug/ratchetd")
    parser.add_argument("--keep", action="store_true", help="keep the files of runs that pass, too")
    args = parser.parse_args()
    if not os.access(args.ratchetd, os.X_OK):
        parser.error(f"{args.ratchetd} is not a program: run `cargo build`, or give --ratchetd")

    failed = 0
    for name in args.only:
        engine = ENGINES[name]
        env = args.envs.resolve() / Path(engine.file).stem.removesuffix("_agent")
        work, start = Path(tempfile.mkdtemp(prefix=f"ratchetd-{name}-")), time.monotonic()
        try:
            install(engine, env)
            faults = try_engine(engine, env, work, args.ratchetd.resolve())
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            faults = [repr(error)]
        print(f"{'FAIL' if faults else 'ok':4} {name} ({time.monotonic() - start:.0f} s): {engine.packages}")
        if faults or args.keep:
            print(*(f"     {line}" for line in [*faults, f"see {work}"]), sep="\n", flush=True)
        else:
            shutil.rmtree(work)
        failed += bool(faults)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
