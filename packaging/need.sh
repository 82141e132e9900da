#!/bin/sh
# need.sh PROGRAM [PACKAGE]: installs a missing program with the system's package manager.
set -eu
command -v "$1" >/dev/null && exit
package=${2:-$1}
[ "$(id -u)" = 0 ] && sudo= || sudo=sudo
echo "installing $package"
has() { command -v "$1" >/dev/null; }
if has apt-get; then $sudo apt-get update -qq && $sudo apt-get install -y -qq "$package"
elif has dnf; then $sudo dnf install -y "$package"
elif has pacman; then $sudo pacman -S --needed --noconfirm "$package"
elif has zypper; then $sudo zypper --non-interactive install "$package"
elif has apk; then $sudo apk add "$package"
elif has brew; then brew install "$package"
else echo "no known package manager: install $package and try again" >&2; exit 1
fi
