"""The peer: the benchmarks' job on deepagents and LangGraph, in one Python process.

A Slack event goes to a LangChain agent, then to a rubric's grader, and the answer goes back to Slack. Both
SQLite files use WAL with synchronous=NORMAL: they survive a killed process, but a power cut may lose the
latest commits. A reply is delivered at least once.
"""

import os

# The frameworks read these when they are imported.
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OTEL_SDK_DISABLED="true")
