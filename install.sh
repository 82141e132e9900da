#!/bin/sh
# Installs kibitz from a release archive, after checking its SHA-256.
set -eu

usage() {
    cat <<'TEXT'
Usage: install.sh ARCHIVE [--dry-run]

ARCHIVE is the path or URL of a kibitz-VERSION-ARCH-OS.tar.gz. Its SHA-256 is
read from ARCHIVE.sha256, unless KIBITZ_SHA256 gives it.
TEXT
}

fail() {
    printf '[kibitz] error: %s\n' "$1" >&2
    exit 1
}

has() { command -v "$1" >/dev/null; }

# get SOURCE FILE
get() {
    case $1 in
        http://* | https://*)
            if has curl; then curl -fsSL -o "$2" "$1"
            elif has wget; then wget -q -O "$2" "$1"
            else fail "a URL needs curl or wget"
            fi ;;
        *) cat -- "${1#file://}" >"$2" ;;
    esac
}

sha256() {
    if has sha256sum; then sha256sum; else shasum -a 256; fi
}

first_word() { awk 'NR == 1 { sub(/\r$/, ""); print tolower($1) }'; }

# Nothing runs until the last line, so a download of this script that is cut short does nothing.
main() {
    case ${1:-} in
        -h | --help) usage; exit 0 ;;
        '' | -*) usage >&2; exit 2 ;;
    esac
    source=$1
    shift
    has sha256sum || has shasum || fail "checking the archive needs sha256sum or shasum"

    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    trap 'exit 1' HUP INT TERM

    get "$source" "$work/archive" || fail "cannot get $source"
    if [ -n "${KIBITZ_SHA256:-}" ]; then
        printf '%s\n' "$KIBITZ_SHA256" >"$work/sum"
    else
        get "$source.sha256" "$work/sum" || fail "cannot get $source.sha256; put it beside the archive, or set KIBITZ_SHA256"
    fi
    expected=$(first_word <"$work/sum")
    actual=$(sha256 <"$work/archive" | first_word)
    if [ -z "$actual" ] || [ "$actual" != "$expected" ]; then
        fail "checksum mismatch: $source has SHA-256 $actual, not '$expected'; nothing was installed"
    fi

    mkdir "$work/files"
    tar -xzf "$work/archive" -C "$work/files" --strip-components 1 || fail "cannot unpack $source"
    [ -f "$work/files/kibitz" ] || fail "$source is not a kibitz release archive"
    "$work/files/kibitz" --version >/dev/null 2>&1 ||
        fail "the archive's programs do not run here: it is for another system than $(uname -sm), or TMPDIR is mounted noexec"
    "$work/files/kibitz" install "$@"
}

main "$@"
