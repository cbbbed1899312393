"""What the rig passes in the environment."""

import os
from pathlib import Path

PORT = int(os.environ["PORT"])
CONCURRENCY = int(os.environ["CONCURRENCY"])
MODEL_BASE_URL = os.environ["MODEL_BASE_URL"]
SLACK_API_URL = os.environ["SLACK_API_URL"]
SIGNING_SECRET = os.environ["SLACK_SIGNING_SECRET"].encode()
STATE_DIR = Path(os.environ["STATE_DIR"])
WORKSPACE = Path(os.environ["WORKSPACE_DIR"]).resolve()
# This is LangGraph's mode of checkpointing: "sync", "async" or "exit".
DURABILITY = os.environ["DURABILITY"]
