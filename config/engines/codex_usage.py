"""Runs `codex exec --json ...`, given as the arguments, and prints its answer and usage for ratchetd.

This is for a Codex that has its own key, and reports tokens only in its stream of events. codex.toml needs
neither this nor a key.
"""

import json
import subprocess
import sys
from typing import Any


def main() -> int:
    result: dict[str, Any] = {"answer": ""}
    with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, encoding="utf-8") as codex:
        for line in codex.stdout or ():
            print(line, end="", file=sys.stderr)
            match json.loads(line):
                case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                    result["answer"] = text
                case {"type": "turn.completed", "usage": usage}:
                    result["usage"] = {
                        "input_tokens": usage["input_tokens"] - usage["cached_input_tokens"],
                        "cached_input_tokens": usage["cached_input_tokens"],
                        "output_tokens": usage["output_tokens"],
                    }
    print(json.dumps(result))
    return codex.returncode


if __name__ == "__main__":
    sys.exit(main())
