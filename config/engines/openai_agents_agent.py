"""One attempt by the OpenAI Agents SDK, as a ratchetd engine. See docs/engines.md.

Packages: openai-agents.
"""

import json
import os
import subprocess
import sys

from agents import Agent, RunConfig, Runner, function_tool


def run_command(command: str) -> str:
    """Run a shell command in the working directory, to read, change or test its files."""
    status, output = subprocess.getstatusoutput(command)
    return f"{output[-20_000:]}\nExit code: {status}"


request = json.load(sys.stdin)
agent = Agent(
    name="Assistant",
    instructions=request["instructions"],
    model=os.environ["MODEL"],
    tools=[function_tool(run_command)],
)
run = Runner.run_sync(agent, request["prompt"], max_turns=100, run_config=RunConfig(tracing_disabled=True))
print(run.final_output)
