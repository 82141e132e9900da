#!/bin/sh
# functions.sh PROGRAM: prints each function's address, its symbol, and the start of its name, which unlike the symbol
# stays the same from one compiler to the next.
set -eu
list() { nm --no-sort --defined-only --print-size "$@" | grep -i '^[0-9a-f]* [0-9a-f]* [tw] '; }
{ list "$1"; echo; list --demangle "$1"; } | awk -v OFS='\t' '
    !NF { named = 1; next }
    !named { symbols[n++] = $4; next }
    { address = $1; sub(/^[^ ]* [^ ]* . /, ""); print address, symbols[m++], substr($0, 1, 240) }'
