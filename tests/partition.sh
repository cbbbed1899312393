#!/usr/bin/env bash
# The long chaos test with network partitions, in a network namespace of its own. It needs root, iproute2 and nftables.
set -euo pipefail
cd "$(dirname "$0")/.."

# The namespace reaches nothing, so build, and fetch nats-server, first.
cargo test --locked --test daemon clusters::
RATCHETD_CHAOS=partition RATCHETD_OWN_NETWORK=yes unshare --net sh -c \
    'ip link set lo up && cargo test --locked --offline --test daemon chaos -- --ignored --nocapture'
