#!/bin/sh
# dist.sh BINARIES OUT: packs the two programs in BINARIES into OUT/kibitz-VERSION-ARCH-OS.tar.gz, with its checksum.
set -eu
binaries=$(cd "$1" && pwd)
mkdir -p "$2"
out=$(cd "$2" && pwd)
cd "$(dirname "$0")/.."

os=$(uname -s | tr '[:upper:]' '[:lower:]')
version=$("$binaries/kibitz" --version | cut -d ' ' -f 2)
name=kibitz-$version-$(uname -m)-$os
stage=$out/$name
rm -rf "$out"/kibitz-*
mkdir -p "$stage/completions" "$stage/man"

for program in kibitz kibitz-run; do
    if [ "$os" = linux ] && ldd "$binaries/$program" 2>/dev/null | grep -q '=>'; then
        echo "$binaries/$program is not linked statically: run make release" >&2
        exit 1
    fi
    cp "$binaries/$program" "$stage"
done
cp -R LICENSE README.md docs "$stage"
# With a home of its own, so that the packager's policies stay out of these.
kibitz() { env -i HOME="$out/kibitz-home" "$stage/kibitz" "$@"; }
kibitz completions bash >"$stage/completions/kibitz.bash"
kibitz completions zsh >"$stage/completions/_kibitz"
kibitz completions fish >"$stage/completions/kibitz.fish"
kibitz man >"$stage/man/kibitz.1"

cp install.sh "$out"
cd "$out"
tar -czf "$name.tar.gz" "$name"
rm -rf "$name" kibitz-home
if command -v sha256sum >/dev/null; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "$out/$name.tar.gz"
