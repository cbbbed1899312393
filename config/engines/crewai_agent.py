"""One attempt by a CrewAI crew, as a ratchetd engine. See docs/engines.md.

Packages: crewai.
Variables: MODEL, OPENAI_API_KEY and, optionally, OPENAI_BASE_URL.
The tools check no paths, because ratchetd's sandbox confines the whole program.
"""

import json
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

# CrewAI reads these as it is imported.
os.environ["CREWAI_DISABLE_TELEMETRY"] = "true"
os.environ["CREWAI_DISABLE_VERSION_CHECK"] = "true"
os.environ["CREWAI_TRACING_ENABLED"] = "false"
os.environ["OTEL_SDK_DISABLED"] = "true"

import openai
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool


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
    with redirect_stdout(sys.stderr):  # CrewAI prints notices, and standard output is for the answer
        agent = Agent(
            role="Assistant",
            goal="Do what is asked, using the files in the working directory.",
            backstory=request["instructions"],
            # Add context_window_size for a model that CrewAI does not know, or it assumes 8,192 tokens.
            llm=LLM(model=os.environ["MODEL"], provider="openai"),
            tools=[tool(function) for function in (list_files, read_file, write_file)],
            max_iter=100,
            max_retry_limit=0,  # ratchetd does the retrying
        )
        task = Task(description=request["prompt"], expected_output="The reply to the request.", agent=agent)
        # With its cache, a file read after a write would come back as it was before.
        output = Crew(agents=[agent], tasks=[task], cache=False, tracing=False).kickoff()

    result: dict[str, Any] = {"answer": output.raw}
    if (usage := output.token_usage).total_tokens:
        result["usage"] = {
            "input_tokens": usage.prompt_tokens - usage.cached_prompt_tokens,
            "cached_input_tokens": usage.cached_prompt_tokens,
            "output_tokens": usage.completion_tokens,
        }
    return result


if __name__ == "__main__":
    try:
        print(json.dumps(attempt(json.load(sys.stdin))))
    except (
        ConnectionError,
        openai.APIConnectionError,
        openai.RateLimitError,
        openai.InternalServerError,
    ) as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL)  # ratchetd tries again later
