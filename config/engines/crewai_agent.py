"""One attempt by a CrewAI crew, as a ratchetd engine. See docs/engines.md.

Packages: crewai.
"""

import json
import os
import subprocess
import sys
from contextlib import redirect_stdout

# CrewAI reads these as it is imported.
os.environ["CREWAI_DISABLE_TELEMETRY"] = "true"
os.environ["CREWAI_DISABLE_VERSION_CHECK"] = "true"
os.environ["CREWAI_TRACING_ENABLED"] = "false"
os.environ["OTEL_SDK_DISABLED"] = "true"

from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool


def run_command(command: str) -> str:
    """Run a shell command in the working directory, to read, change or test its files."""
    status, output = subprocess.getstatusoutput(command)
    return f"{output[-20_000:]}\nExit code: {status}"


request = json.load(sys.stdin)
with redirect_stdout(sys.stderr):  # CrewAI prints notices, and standard output is for the answer
    agent = Agent(
        role="Assistant",
        goal="Do what is asked, using the files in the working directory.",
        backstory=request["instructions"],
        # Add context_window_size for a model that CrewAI does not know, or it assumes 8,192 tokens.
        llm=LLM(model=os.environ["MODEL"], provider="openai"),
        tools=[tool(run_command)],
        max_iter=100,
        max_retry_limit=0,  # ratchetd does the retrying
    )
    task = Task(description=request["prompt"], expected_output="The reply to the request.", agent=agent)
    # With its cache, a file read after a write would come back as it was before.
    output = Crew(agents=[agent], tasks=[task], cache=False, tracing=False).kickoff()
print(output.raw)
