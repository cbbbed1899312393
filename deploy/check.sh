#!/usr/bin/env bash
# Checks the deployment files. It needs shellcheck, promtool and systemd-analyze.
set -euo pipefail
cd "$(dirname "$0")/.."

shellcheck deploy/*.sh deploy/debian/* systemd/ratchetctl tests/fuzz.sh
cmp deploy/compose/cluster/nats.conf deploy/kubernetes/nats.conf

promtool check config --syntax-only deploy/prometheus/prometheus.yml
promtool check rules deploy/prometheus/alerts.yml
promtool test rules deploy/prometheus/alerts.test.yml

# systemd-analyze wants the unit's programs to be installed.
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT
sed -E 's,/usr/s?bin/ratchet(d|ctl),/bin/true,' systemd/ratchetd.service >"$work/ratchetd.service"
systemd-analyze verify --recursive-errors=no --man=no "$work/ratchetd.service"
systemd-analyze security --offline=true --threshold=35 "$work/ratchetd.service" | tail -n 1
