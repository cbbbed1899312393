"""One attempt by the OpenAI Agents SDK, as a ratchetd engine. See docs/engines.md.

Packages: openai-agents.
Variables: MODEL, OPENAI_API_KEY and, optionally, OPENAI_BASE_URL.
The tools check no paths, because ratchetd's sandbox confines the whole program.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import openai
from agents import Agent, RunConfig, Runner, function_tool


def list_files(folder: str) -> str:
    """List the files under a folder. The top folder is "."."""
    return "\n".join(sorted(str(path) for path in Path(folder).rglob("*") if path.is_file()))


def read_file(path: str) -> str:
    """Read a text file."""
    return Path(path).read_text(encoding="utf-8")


def write_file(path: str, content: str) -> str:
    """Create a text file, or replace all that it holds."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content, encoding="utf-8")
    return f"Wrote {path}."


def attempt(request: dict[str, Any]) -> dict[str, Any]:
    agent = Agent(
        name="Assistant",
        instructions=request["instructions"],
        model=os.environ["MODEL"],
        tools=[
            # By default the model is told that a tool failed, but not why.
            function_tool(function, failure_error_function=lambda _, error: f"Error: {error}")
            for function in (list_files, read_file, write_file)
        ],
    )
    run = Runner.run_sync(
        agent, request["prompt"], max_turns=100, run_config=RunConfig(tracing_disabled=True)
    )

    result: dict[str, Any] = {"answer": run.final_output}
    if (usage := run.context_wrapper.usage).total_tokens:
        cached = usage.input_tokens_details.cached_tokens
        result["usage"] = {
            "input_tokens": usage.input_tokens - cached,
            "cached_input_tokens": cached,
            "output_tokens": usage.output_tokens,
        }
    return result


if __name__ == "__main__":
    try:
        print(json.dumps(attempt(json.load(sys.stdin))))
    except (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError) as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL)  # ratchetd tries again later
