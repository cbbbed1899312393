"""The agent, with its tools and its rubric."""

from typing import Any

from deepagents import RubricMiddleware
from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from .settings import DURABILITY, MODEL_BASE_URL
from .tools import edit_file, read_file, write_file

SYSTEM_PROMPT = "You check the manual."
RUBRIC = "- The answer agrees with the pages.\n- Every page was read.\n- The answer is short."


class Agent:
    def __init__(self, checkpointer: Any, http_client: Any) -> None:
        model = ChatOpenAI(
            model="gpt-4.1-mini",
            base_url=MODEL_BASE_URL,
            api_key="unused",
            streaming=False,
            use_responses_api=False,
            http_async_client=http_client,
            http_socket_options=(),
        )
        # `create_deep_agent` would add more tools and a longer prompt, which this job does not need.
        self.graph = create_agent(
            model,
            [tool(read_file), tool(write_file), tool(edit_file)],
            system_prompt=SYSTEM_PROMPT,
            middleware=[RubricMiddleware(model=model, max_iterations=3)],
            checkpointer=checkpointer,
        )

    async def answer(self, event_id: str, text: str, was_interrupted: bool) -> str:
        config = {"configurable": {"thread_id": event_id}}
        resumes = was_interrupted and await self.graph.checkpointer.aget_tuple(config)
        # With no input, the graph goes on from its last checkpoint.
        request = None if resumes else {"messages": [{"role": "user", "content": text}], "rubric": RUBRIC}
        # The verdict is private state, which the result leaves out unless it is named.
        wanted = ["messages", "_rubric_status"]
        state = await self.graph.ainvoke(request, config, durability=DURABILITY, output_keys=wanted)
        verdict = state.get("_rubric_status")
        if verdict != "satisfied":
            return f"I could not meet the rubric ({verdict})."
        return str(state["messages"][-1].text)
