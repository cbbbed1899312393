#!/usr/bin/env python3
"""Runs each adapter and recipe in config/engines, with its real package, through `ratchetd run`.

The packages are installed under ENVS (2 GB), each in an environment of its own. They run only in ratchetd's
sandbox, whose one granted host is a fake model on loopback. Needs Python 3.11, git, npm and user namespaces.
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
CALLS = 4  # to the model, in each attempt


@dataclass(frozen=True)
class Engine:
    file: str
    packages: str
    vendor: str = "OPENAI"
    counts_cached: bool = True

    @property
    def is_recipe(self) -> bool:
        return self.file.endswith(".toml")


ENGINES = {
    "langgraph": Engine(
        "langgraph_agent.py", "langgraph==1.3.6 langchain-openai==1.8.11 langchain-core==1.9.6 openai==3.76.1"
    ),
    "langchain": Engine(
        "langchain_agent.py", "langchain==1.7.1 langchain-openai==1.8.11 langchain-core==1.9.6 openai==3.76.1"
    ),
    "crewai": Engine("crewai_agent.py", "crewai==1.15.44 openai==2.54.0"),
    "autogen": Engine(
        "autogen_agent.py",
        "autogen-agentchat==0.7.5 autogen-ext[openai]==0.7.5 openai==3.76.1",
        counts_cached=False,
    ),
    "openai_agents": Engine("openai_agents_agent.py", "openai-agents==0.28.0 openai==3.76.1"),
    "claude_sdk": Engine("claude_sdk_agent.py", "claude-agent-sdk==0.2.205", vendor="ANTHROPIC"),
    "claude_code": Engine("claude_code.toml", "@anthropic-ai/claude-code@2.1.358", vendor="ANTHROPIC"),
    "codex": Engine("codex.toml", "@openai/codex@0.177.3"),
}


def install(engine: Engine, env: Path) -> None:
    stamp = env / "installed.txt"
    if stamp.exists() and stamp.read_text() == engine.packages:
        return
    command: list[str | Path]
    if engine.is_recipe:
        command = ["npm", "install", "--loglevel=error", "--no-audit", "--no-fund", "--prefix", env]
    else:
        subprocess.run([sys.executable, "-m", "venv", env], check=True)
        if shutil.which("uv"):
            command = ["uv", "pip", "install", "--quiet", "--python", env / "bin/python"]
        else:
            command = [env / "bin/python", "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*command, *engine.packages.split()], check=True, stdout=sys.stderr)
    stamp.write_text(engine.packages)


def engine_table(engine: Engine, env: Path, host: str) -> str:
    """A recipe as it is shipped, or a table for an adapter, with the fake as its only host."""
    if engine.is_recipe:
        table = (ROOT / "config/engines" / engine.file).read_text()
        vendor = f"api.{engine.vendor.lower()}.com"
        if f"https://{vendor}" not in table:
            raise ValueError(f"{engine.file} sets no base URL to point at the fake")
        table = table.replace(f"https://{vendor}", f"http://{host}").replace(vendor, host)
        return table.replace(f"/opt/{env.name}", str(env))
    url = f"http://{host}/v1" if engine.vendor == "OPENAI" else f"http://{host}"
    return f"""[engine]
command = ["{env}/bin/python", "../../engines/{engine.file}"]
env = {{ MODEL = "fake-model", {engine.vendor}_BASE_URL = "{url}" }}
secrets = ["{engine.vendor}_API_KEY"]
hosts = ["{host}"]
"""


def set_up(engine: Engine, env: Path, work: Path, host: str) -> Path:
    """Writes a repository and a configuration under `work`, and returns the path of ratchetd.toml."""
    check = f"grep -qx {fake.RIGHT} {fake.FILE} || {{ cat complaint.txt; exit 1; }}"
    files = {
        f"repo/{fake.FILE}": fake.ORIGINAL + "\n",
        "repo/complaint.txt": fake.COMPLAINT + "\n",
        "config/ratchetd.toml": f"""data_dir = "../data"
worker.max_retries = 2
sandbox.read = ["{env}", "{sys.base_prefix}"]
secrets.{engine.vendor}_API_KEY = "{fake.KEY}"
""",
        "config/agents/mender/agent.toml": f"""repo = {{ path = "{work}/repo" }}
policy = "fixed"
max_attempts = 2
limits.time = "5m"

{engine_table(engine, env, host)}""",
        "config/agents/mender/prompt.md": fake.INSTRUCTIONS + "\n",
        "config/agents/mender/rubric.toml": f"""[[criteria]]
id = "greeting"
command = ["sh", "-c", "{check}"]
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


def faults_of(engine: Engine, run: fake.Json, model: fake.FakeModel) -> list[str]:
    cached = fake.CACHED if engine.counts_cached else 0
    tokens = {
        "input": 2 * CALLS * (fake.FRESH + fake.CACHED - cached),
        "cached_input": 2 * CALLS * cached,
        "output": 2 * CALLS * fake.OUTPUT,
    }
    counted = {name: run["tokens"][name] for name in tokens}
    counted["input"] += run["tokens"]["cache_write"]  # only Claude Code's own result tells these apart
    diff = (run.get("diff") or "").splitlines()
    changed = [line for line in diff if line.startswith(("+", "-"))]
    wanted_change = [f"--- a/{fake.FILE}", f"+++ b/{fake.FILE}", f"-{fake.ORIGINAL}", f"+{fake.RIGHT}"]
    checks = {
        "status": (run["status"], "passed"),
        "errors": (run["errors"], [1, 0]),
        "change": (changed, wanted_change),
        "requests with the feedback": (model.saw_feedback, [False] * CALLS + [True] * CALLS),
        "reply's first line": ((run.get("reply") or "").partition("\n")[0], fake.ANSWER),
        "tokens": (counted, tokens),
        "tokens were estimated": (run["tokens"]["estimated"], False),
        "has a cost": (bool(run["cost_usd"]), engine.vendor == "ANTHROPIC"),
        "refused requests": (model.faults, []),
    }
    return [
        f"{name}: {found!r}, not {wanted!r}" for name, (found, wanted) in checks.items() if found != wanted
    ]


def try_engine(engine: Engine, env: Path, work: Path, ratchetd: Path) -> list[str]:
    # An adapter must turn a busy model into exit code 75. The two programs have no such code.
    with fake.FakeModel(work / "requests.jsonl", is_busy=not engine.is_recipe) as model:
        config = set_up(engine, env, work, model.host)
        threading.Thread(target=model.serve_forever, daemon=True).start()
        try:
            with (work / "run.json").open("w") as out, (work / "ratchetd.log").open("w") as log:
                command: list[str | Path] = [
                    ratchetd,
                    "run",
                    "mender",
                    fake.TASK,
                    "--json",
                    "--config",
                    config,
                ]
                code = subprocess.run(command, stdout=out, stderr=log, timeout=600, check=False).returncode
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
        engine, env = ENGINES[name], args.envs.resolve() / name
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
