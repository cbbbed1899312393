"""One attempt by a LangGraph graph, as a ratchetd engine. See docs/engines.md.

Packages: langgraph, langchain-openai.
"""

import json
import os
import subprocess
import sys
from typing import Any

from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def run_command(command: str) -> str:
    """Run a shell command in the working directory, to read, change or test its files."""
    status, output = subprocess.getstatusoutput(command)
    return f"{output[-20_000:]}\nExit code: {status}"


def think(state: MessagesState) -> dict[str, Any]:
    model = ChatOpenAI(model=os.environ["MODEL"]).bind_tools([run_command])
    return {"messages": [model.invoke(state["messages"])]}


graph = StateGraph(MessagesState)
graph.add_node("think", think)
graph.add_node("tools", ToolNode([run_command], handle_tool_errors=True))
graph.add_edge(START, "think")
graph.add_conditional_edges("think", tools_condition)
graph.add_edge("tools", "think")

request = json.load(sys.stdin)
start = [("system", request["instructions"]), ("user", request["prompt"])]
result = graph.compile().invoke({"messages": start}, {"recursion_limit": 200})
print(result["messages"][-1].text)
