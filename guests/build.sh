#!/bin/sh
# Builds the guests of one Cargo workspace into a folder of committed components.
#
#   build.sh WORKSPACE OUT          rebuild them, and record what they were built from
#   build.sh WORKSPACE OUT sources  print the hash of what they would be built from
#   build.sh WORKSPACE OUT check    fail if they are stale, comparing bytes when rustc is the recorded one
set -eu
cd "$(dirname "$0")/.."
workspace=$1 out=$2 mode=${3:-write}
built=$PWD/target/wasm32-unknown-unknown/release

sha() { if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi | cut -c1-64; }
recorded() { sed -n "s/^$1 //p" "$out/BUILT"; }
fail() { echo "$out: $1; run \`make guests\`" >&2; exit 1; }

sources=$(find "$workspace" guests/sdk guests/build.sh wit -name target -prune -o -type f \
    \( -name '*.rs' -o -name '*.wit' -o -name 'Cargo.*' -o -name '*.md' -o -name '*.sh' \) -print |
    LC_ALL=C sort -u | xargs cat | sha)
case $mode in
sources) echo "$sources"; exit ;;
check)
    [ "$(recorded sources)" = "$sources" ] || fail "the sources have changed"
    [ "$(recorded rustc)" = "$(rustc -vV | grep -E '^(release|host)' | xargs)" ] ||
        { echo "$out: the sources match; bytes not compared, as another rustc built them"; exit; }
    ;;
esac

# wasm-component-ld ships with rustc, and on this target gives a component that imports no WASI.
RUSTFLAGS="-C linker=wasm-component-ld --remap-path-prefix=$PWD=. \
$(for registry in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*; do echo "--remap-path-prefix=$registry=crates"; done | xargs)" \
    cargo build --quiet --locked --release --target wasm32-unknown-unknown --target-dir target --manifest-path "$workspace/Cargo.toml"

for manifest in $(grep -l cdylib "$workspace"/Cargo.toml "$workspace"/*/Cargo.toml 2>/dev/null); do
    name=$(sed -n 's/^name = "\(.*\)"/\1/p' "$manifest" | head -n 1 | tr - _)
    # A folder that is not a member of the workspace was not built.
    grep -q "^name = \"$(echo "$name" | tr _ .)\"" "$workspace/Cargo.lock" || continue
    if [ "$mode" = check ]; then
        cmp -s "$built/$name.wasm" "$out/$name.wasm" || fail "$name.wasm is not what its sources build"
    else
        cat "$built/$name.wasm" >"$out/$name.wasm"
        printf %s "$(sha <"$out/$name.wasm")" >"$out/$name.sha256"
    fi
done
[ "$mode" = check ] || printf 'sources %s\nrustc %s\n' "$sources" "$(rustc -vV | grep -E '^(release|host)' | xargs)" >"$out/BUILT"
