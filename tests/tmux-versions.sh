#!/bin/sh
# Runs the delivery tests on the oldest tmux that kibitz supports and on the newest from conda-forge.
# Each argument names another tmux program to run them on.
set -eu
cd "$(dirname "$0")/.."

if ! command -v micromamba >/dev/null; then
    echo "error: this needs micromamba to install the versions of tmux" >&2
    exit 1
fi

oldest=$PWD/target/tmux/oldest
newest=$PWD/target/tmux/newest
[ -x "$oldest/bin/tmux" ] || micromamba create -q -y -p "$oldest" --override-channels -c conda-forge tmux=3.2a
[ -x "$newest/bin/tmux" ] || micromamba create -q -y -p "$newest" --override-channels -c conda-forge tmux

cargo build --bins --example standin

# A link in a folder of its own, so that nothing else of conda's comes first on PATH.
chosen=$PWD/target/tmux/chosen
mkdir -p "$chosen"
failed=
for tmux in "$oldest/bin/tmux" "$newest/bin/tmux" "$@"; do
    version=$("$tmux" -V)
    echo "== $version"
    ln -sf "$(realpath "$tmux")" "$chosen/tmux"
    PATH=$chosen:$PATH cargo test -q --test e2e -- bridge:: delivery:: sidecar:: stress:: || failed="$failed, $version"
done

if [ -n "$failed" ]; then
    echo "error: the tests failed on ${failed#, }" >&2
    exit 1
fi
