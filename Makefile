.PHONY: build release hot dist test-dist test-packages install demo test test-agents test-authoring test-examples test-tmux lint guests check-guests bench tmux

GUESTS = --manifest-path guests/Cargo.toml --target-dir target/guests
TEST_GUESTS = --manifest-path tests/guests/Cargo.toml --target-dir target/guests

build:
	cargo build --locked --bins --examples

release:
	packaging/release.sh

hot: tmux build
	packaging/release.sh -C strip=none
	target/debug/examples/hot target/release packaging/hot.txt \
		target/debug/examples/bench target/release --runs 3 --only idle,guest,guard,everything,prompt,stop,meter,workstream

dist: release
	packaging/dist.sh target/release target/dist

test-dist: tmux build dist
	packaging/try.sh archive

test-packages: tmux build dist
	packaging/try.sh archive git crate

install: tmux release
	target/release/kibitz install

demo: tmux build
	target/debug/examples/demo

test: tmux
	@packaging/need.sh git
	@packaging/need.sh curl
	@packaging/need.sh zsh
	@packaging/need.sh fish
	cargo test --locked
	cargo test --locked $(GUESTS)

test-agents: tmux
	tests/agents/run.sh

test-authoring: tmux build
	@test -d "$$(rustc --print target-libdir --target wasm32-unknown-unknown)" || \
		{ echo "the wasm target is missing: rustup target add wasm32-unknown-unknown" >&2; exit 1; }
	cargo test --locked --test authoring -- --show-output the_page

test-examples: tmux build
	examples/build.sh
	cargo test --locked --test authoring -- --show-output the_example

test-tmux:
	tests/tmux-versions.sh

lint:
	cargo fmt --check
	cargo fmt --check --all --manifest-path guests/Cargo.toml
	cargo clippy --locked --all-targets --test agents --test authoring -- -D warnings
	cargo clippy --locked $(GUESTS) --all-targets -- -D warnings
	cargo clippy --locked $(GUESTS) --target wasm32-unknown-unknown -- -D warnings
	cargo fmt --check --all --manifest-path tests/guests/Cargo.toml
	cargo clippy --locked $(TEST_GUESTS) --target wasm32-unknown-unknown -- -D warnings

guests:
	guests/build.sh guests runtime/builtin
	guests/build.sh tests/guests tests/guests/built

check-guests:
	guests/build.sh guests runtime/builtin check
	guests/build.sh tests/guests tests/guests/built check

bench: tmux build release
	target/debug/examples/bench target/release $(BENCH)

tmux:
	@packaging/need.sh tmux
