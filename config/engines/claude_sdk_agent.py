"""One attempt by the Claude Agent SDK, as a ratchetd engine. See docs/engines.md.

Package: claude-agent-sdk.
Variables: MODEL, ANTHROPIC_API_KEY and, optionally, ANTHROPIC_BASE_URL.
"""

import asyncio
import json
import os
import sys
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

TOOLS = ["Read", "Write", "Edit", "Glob", "Grep"]


async def ask(request: dict[str, Any]) -> ResultMessage:
    options = ClaudeAgentOptions(
        model=os.environ["MODEL"],
        system_prompt=request["instructions"],
        tools=TOOLS,
        allowed_tools=TOOLS,
        max_turns=100,
        verbatim_prompts=True,  # a request that starts with "/" is not a command
        # A repository's own settings could run hooks and servers, which would hold the key.
        setting_sources=[],
        strict_mcp_config=True,
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_TMPDIR": os.environ["TMPDIR"]},
    )
    async with ClaudeSDKClient(options) as client:
        await client.query(request["prompt"])
        messages = [message async for message in client.receive_response()]
    return messages[-1]


def main() -> int:
    result = asyncio.run(ask(json.load(sys.stdin)))
    if result.is_error:
        print(result.result or result.errors or result.subtype, file=sys.stderr)
        status = result.api_error_status or 0
        return os.EX_TEMPFAIL if status == 429 or status >= 500 else 1  # ratchetd retries after EX_TEMPFAIL

    counts = result.usage or {}
    usage = {
        "input_tokens": counts.get("input_tokens", 0) + counts.get("cache_creation_input_tokens", 0),
        "cached_input_tokens": counts.get("cache_read_input_tokens", 0),
        "output_tokens": counts.get("output_tokens", 0),
        "cost_usd": result.total_cost_usd,
    }
    print(json.dumps({"answer": result.result or "", "usage": usage}))
    return 0


if __name__ == "__main__":
    sys.exit(main())
