"""One attempt by an AutoGen assistant, as a ratchetd engine. See docs/engines.md.

Packages: autogen-agentchat, autogen-ext[openai].
Variables: MODEL, OPENAI_API_KEY and, optionally, OPENAI_BASE_URL.
The tools check no paths, because ratchetd's sandbox confines the whole program.
"""

import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

import openai
from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import ModelFamily, ModelInfo
from autogen_ext.models.openai import OpenAIChatCompletionClient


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


async def attempt(request: dict[str, Any]) -> dict[str, Any]:
    # AutoGen refuses a model that it does not know, unless it is told what the model can do.
    abilities = ModelInfo(
        family=ModelFamily.UNKNOWN,
        function_calling=True,
        vision=False,
        json_output=False,
        structured_output=False,
    )
    client = OpenAIChatCompletionClient(model=os.environ["MODEL"], model_info=abilities)
    agent = AssistantAgent(
        "assistant",
        model_client=client,
        tools=[list_files, read_file, write_file],
        system_message=request["instructions"],
        max_tool_iterations=100,
    )
    try:
        messages = (await agent.run(task=request["prompt"])).messages
    finally:
        await client.close()

    result: dict[str, Any] = {"answer": messages[-1].to_text()}
    if (usage := client.total_usage()).prompt_tokens:  # AutoGen does not tell cached tokens apart
        result["usage"] = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
    return result


if __name__ == "__main__":
    try:
        print(json.dumps(asyncio.run(attempt(json.load(sys.stdin)))))
    except (openai.APIConnectionError, openai.RateLimitError, openai.InternalServerError) as error:
        print(error, file=sys.stderr)
        sys.exit(os.EX_TEMPFAIL)  # ratchetd tries again later
