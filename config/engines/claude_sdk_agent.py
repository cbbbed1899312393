"""One attempt by the Claude Agent SDK, as a ratchetd engine. See docs/engines.md.

Packages: claude-agent-sdk.
"""

import asyncio
import json
import os
import sys
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, ResultMessage

TOOLS = ["Read", "Write", "Edit", "Glob", "Grep", "Bash"]


async def ask(request: dict[str, Any]) -> ResultMessage:
    options = ClaudeAgentOptions(
        model=os.environ["MODEL"],
        system_prompt=request["instructions"],
        tools=TOOLS,
        allowed_tools=TOOLS,
        max_turns=100,
        verbatim_prompts=True,  # a request that starts with "/" is not a command
        # A repository's own settings could run hooks and servers.
        setting_sources=[],
        strict_mcp_config=True,
        env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "CLAUDE_CODE_TMPDIR": os.environ["TMPDIR"]},
    )
    async with ClaudeSDKClient(options) as client:
        await client.query(request["prompt"])
        messages = [message async for message in client.receive_response()]
    return messages[-1]


result = asyncio.run(ask(json.load(sys.stdin)))
if result.is_error:
    print(result.result or result.errors or result.subtype, file=sys.stderr)
    status = result.api_error_status or 0
    sys.exit(os.EX_TEMPFAIL if status == 429 or status >= 500 else 1)  # ratchetd retries after EX_TEMPFAIL
print(result.result or "")
