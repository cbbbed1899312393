"""One attempt by a LangGraph graph, as a ratchetd engine. See docs/engines.md.

Packages: langgraph, langchain-openai.
Variables: MODEL, OPENAI_API_KEY and, optionally, OPENAI_BASE_URL.
The tools check no paths, because ratchetd's sandbox confines the whole program.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import openai
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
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
    tools = [list_files, read_file, write_file]
    model = ChatOpenAI(model=os.environ["MODEL"]).bind_tools(tools)

    def think(state: MessagesState) -> dict[str, Any]:
        return {"messages": [model.invoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("think", think)
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "think")
    graph.add_conditional_edges("think", tools_condition)
    graph.add_edge("tools", "think")

    start = [SystemMessage(request["instructions"]), HumanMessage(request["prompt"])]
    with tracing_context(enabled=False):
        messages = graph.compile().invoke({"messages": start}, {"recursion_limit": 200})["messages"]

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
