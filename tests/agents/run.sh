#!/bin/sh
# Runs the tests that drive the real Claude Code and Codex. Arguments go to the test harness:
#
#   tests/agents/run.sh mute --test-threads 1
set -eu

pinned='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4'

# Cargo comes back here to run the test binary, so that only the tests lose the network.
if [ "${1:-}" = --isolate ]; then
    shift
    PATH=$PATH:/usr/sbin:/sbin
    for flags in -n -rn; do
        if unshare "$flags" ip link set lo up 2>/dev/null; then
            exec unshare "$flags" sh -c 'ip link set lo up && exec "$@"' sh "$@"
        fi
    done
    echo "warning: cannot make a network namespace (that needs unshare, ip, and root or user namespaces)," >&2
    echo "so the agents can reach the network. They have dummy keys, and telemetry and updates are off." >&2
    exec "$@"
fi

cd "$(dirname "$0")/../.."
agents=${CARGO_TARGET_DIR:-target}/agents

for package in $pinned; do
    if ! grep -qs "\"version\": \"${package##*@}\"" "$agents/node_modules/${package%@*}/package.json"; then
        mkdir -p "$agents"
        # shellcheck disable=SC2086
        npm install --prefix "$agents" --save-exact --ignore-scripts --no-audit --no-fund $pinned
        break
    fi
done

exec cargo test --test agents --config "target.'cfg(unix)'.runner = ['tests/agents/run.sh', '--isolate']" -- "$@"
