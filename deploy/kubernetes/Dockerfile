# Your image: the daemon, its configuration and your agents, so that both roles always have the same ones.
# Install the toolchains that your agents' commands need here too.
FROM ratchetd
COPY ratchetd.toml /etc/ratchetd/
COPY agents /etc/ratchetd/agents
