#!/bin/sh
# Builds the two programs in target/release, made to load fast, since a hook spends most of its life being loaded.
# Arguments go to rustc.
set -eu
cd "$(dirname "$0")/.."
out=${CARGO_TARGET_DIR:-$PWD/target}/release

# In this form a symbol tells which instance of a generic function it is.
export RUSTFLAGS="${RUSTFLAGS:-} -C symbol-mangling-version=v0"
[ "$(uname -s)" != Linux ] || set -- -C target-feature=+crt-static -C relocation-model=static "$@"

for program in kibitz-run kibitz; do
    link() { cargo rustc --locked --release --bin "$program" -- "$@"; }
    link "$@" -C strip=none
    if ! grep -q 'Linker: LLD' "$out/$program" || ! command -v nm >/dev/null; then
        echo "$program: ordering its functions takes LLD and nm, so hooks will be a little slower" >&2
        link "$@"
        continue
    fi
    # The functions that hooks run go side by side, so the kernel maps a few pages of the program and not most of them.
    packaging/functions.sh "$out/$program" | awk -F '\t' -v OFS='\t' '
        NR == FNR { rank[$0] = NR; next }
        $3 in rank { print rank[$3], $2 }' packaging/hot.txt - | sort -n | cut -f 2 >"$out/$program.order"
    # Cargo links again only if an argument has changed.
    order=$out/$program.order.$(cksum <"$out/$program.order" | cut -d ' ' -f 1)
    mv "$out/$program.order" "$order"
    link "$@" -C "link-arg=-Wl,--symbol-ordering-file=$order,--no-warn-symbol-ordering"
done
