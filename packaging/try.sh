#!/bin/sh
# try.sh ROUTE...: gets kibitz by each route (archive, git, crate) outside the checkout, then has a test
# install it into a scratch home, start a pair and forward an exchange.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Shares the checkout's compiled dependencies, which saves a build of wasmtime for each route. The programs
# land elsewhere, and the profile override gives this package's own artifacts other names than the checkout's.
cargo_install() (
    cd "$work"
    CARGO_BUILD_BUILD_DIR=$checkout/target cargo install --locked --debug --target-dir "$work/target" \
        --config profile.dev.package.kibitz.debug=false --root "$work/$route" "$@"
)

for route in "$@"; do
    case $route in
        archive)
            cp -R target/dist "$work/archive"
            installer="sh '$work/archive/install.sh' '$work/archive'/kibitz-*.tar.gz" ;;
        git)
            cargo_install --git "file://$checkout"
            installer="'$work/git/bin/kibitz' install" ;;
        crate)
            cargo package --locked --no-verify --allow-dirty --target-dir "$work/target"
            mkdir "$work/source"
            # Without -m every file is dated 2006, and Cargo would take an earlier run's build for current.
            tar -xzmf "$work"/target/package/kibitz-*.crate -C "$work/source" --strip-components 1
            cargo_install --path "$work/source"
            installer="'$work/crate/bin/kibitz' install" ;;
        *)
            echo "unknown route: $route" >&2
            exit 2 ;;
    esac
    KIBITZ_INSTALLER=$installer cargo test --locked --test e2e -- --ignored --exact \
        install::packages::a_package_installs_starts_a_pair_and_forwards_an_exchange | tee "$work/result"
    grep -q 'ok\. 1 passed' "$work/result"
    echo "$route: installed, started a pair and forwarded an exchange"
done
