"""One attempt by an AutoGen assistant, as a ratchetd engine. See docs/engines.md.

Packages: autogen-agentchat, autogen-ext[openai].
"""

import asyncio
import json
import os
import subprocess
import sys

from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import ModelFamily, ModelInfo
from autogen_ext.models.openai import OpenAIChatCompletionClient


def run_command(command: str) -> str:
    """Run a shell command in the working directory, to read, change or test its files."""
    status, output = subprocess.getstatusoutput(command)
    return f"{output[-20_000:]}\nExit code: {status}"


request = json.load(sys.stdin)
# AutoGen refuses a model that it does not know, unless it is told what the model can do.
abilities = ModelInfo(
    family=ModelFamily.UNKNOWN,
    function_calling=True,
    vision=False,
    json_output=False,
    structured_output=False,
)
agent = AssistantAgent(
    "assistant",
    model_client=OpenAIChatCompletionClient(model=os.environ["MODEL"], model_info=abilities),
    tools=[run_command],
    system_message=request["instructions"],
    max_tool_iterations=100,
)
print(asyncio.run(agent.run(task=request["prompt"])).messages[-1].to_text())
