#!/bin/sh
# Builds the JavaScript and Python policies into target/examples, and installs the tools for that there.
set -eu
cd "$(dirname "$0")"
mkdir -p ../target/examples
out=$(cd ../target/examples && pwd) wit=$PWD/../wit

javascript() {
    [ -x "$tools/node_modules/.bin/jco" ] ||
        npm install --prefix "$tools" --save-exact --ignore-scripts --no-audit --no-fund --loglevel error \
            "@bytecodealliance/jco@$version"
    "$tools/node_modules/.bin/jco" componentize javascript/policy.js --wit "$wit" --world-name handler-policy \
        --disable http fetch-event --out "$out/todo-js.wasm"
}

python() {
    [ -x "$tools/bin/componentize-py" ] ||
        { python3 -m venv "$tools" && "$tools/bin/pip" install --quiet --disable-pip-version-check "componentize-py==$version"; }
    # From a copy, since it leaves compiled files beside the source.
    cp python/policy.py "$tools"
    (cd "$tools" && bin/componentize-py --wit-path "$wit" --world handler-policy componentize policy -o "$out/todo-py.wasm")
}

(version=1.42.0 && tools=$out/jco-$version && javascript) &
(version=0.25.1 && tools=$out/componentize-py-$version && python)
wait $!
