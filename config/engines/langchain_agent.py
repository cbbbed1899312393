"""One attempt by a LangChain agent, as a ratchetd engine. See docs/engines.md.

Packages: langchain, langchain-openai.
"""

import json
import os
import subprocess
import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def run_command(command: str) -> str:
    """Run a shell command in the working directory, to read, change or test its files."""
    status, output = subprocess.getstatusoutput(command)
    return f"{output[-20_000:]}\nExit code: {status}"


request = json.load(sys.stdin)
model = ChatOpenAI(model=os.environ["MODEL"])
agent = create_agent(model, tools=[run_command], system_prompt=request["instructions"])
result = agent.invoke({"messages": [("user", request["prompt"])]}, {"recursion_limit": 200})
print(result["messages"][-1].text)
