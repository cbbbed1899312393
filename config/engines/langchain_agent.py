"""One attempt by a LangChain agent, as a ratchetd engine. See docs/engines.md.

Packages: langchain, langchain-openai.
Variables: MODEL, OPENAI_API_KEY and, optionally, OPENAI_BASE_URL.
The tools check no paths, because ratchetd's sandbox confines the whole program.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import openai
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langsmith import tracing_context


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
    agent = create_agent(
        ChatOpenAI(model=os.environ["MODEL"]),
        tools=[list_files, read_file, write_file],
        system_prompt=request["instructions"],
        middleware=[ToolRetryMiddleware(max_retries=0)],  # a tool's error goes back to the model
    )
    start = [HumanMessage(request["prompt"])]
    with tracing_context(enabled=False):
        messages = agent.invoke({"messages": start}, {"recursion_limit": 200})["messages"]

    result: dict[str, Any] = {"answer": messages[-1].text}
    if counts := [m.usage_metadata for m in messages if isinstance(m, AIMessage) and m.usage_metadata]:
        cached = sum(count.get("input_token_details", {}).get("cache_read", 0) for count in counts)
        result["usage"] = {
            "input_tokens": sum(count["input_tokens"] for count in counts) - cached,
            "cached_input_tokens": cached,
            "output_tokens": sum(count["output_tokens"] for count in counts),
        }
    return result


if __name__ == "__main__":
    try:
        print(json.dumps(attempt(json.load(sys.stdin))))
    except (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError) as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL)  # ratchetd tries again later
