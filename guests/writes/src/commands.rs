//! Telling what sort of command a simple command is.

use wildmatch::WildMatch;

use crate::Site;
use crate::shell::Shell;

#[rustfmt::skip]
pub const TEST_RUNNERS: &[&str] = &[
    "pytest *", "python -m pytest *", "python3 -m pytest *", "uv run pytest *", "cargo test *", "cargo nextest *",
    "go test *", "npm test *", "npm run test*", "pnpm test *", "yarn test *", "make test*", "make check*", "jest *",
    "vitest *", "rspec *", "mvn test *", "gradle test *", "ctest *", "python -m unittest *", "python3 -m unittest *",
    "cargo +* test*", "pnpm run test*", "yarn run test*", "bun test *", "bun run test*", "deno test *", "npx jest *",
    "npx vitest *", "bundle exec rspec *", "make -* test*", "just test*", "mvn * test*", "gradlew test *",
    "dotnet test *", "mix test *", "phpunit *",
];

/// A glob for whole commands. `git push *` means a bare `git push` too.
pub struct CommandGlob<'a>(&'a str, std::cell::OnceCell<WildMatch>);

impl<'a> CommandGlob<'a> {
    pub fn new(glob: &'a str) -> Self {
        Self(glob, std::cell::OnceCell::new())
    }

    pub fn matches(&self, command: &str) -> bool {
        let fixed = &self.0[..self.0.bytes().position(|byte| matches!(byte, b'*' | b'?')).unwrap_or(self.0.len())];
        self.0.strip_suffix(" *") == Some(command)
            || command.starts_with(fixed) && self.1.get_or_init(|| WildMatch::new(self.0)).matches(command)
    }
}

/// Whether any command of a shell script is one of [`TEST_RUNNERS`].
pub fn runs_tests(script: &str) -> bool {
    // Most scripts name no such program, and need no parsing.
    if !TEST_RUNNERS.iter().filter_map(|glob| glob.split(' ').next()).any(|program| script.contains(program)) {
        return false;
    }
    let site = Site::new("/", "/");
    let mut shell = Shell::new(&site);
    shell.script(script);
    let is_run = |glob: CommandGlob<'_>| shell.effects.commands.iter().any(|command| glob.matches(command));
    TEST_RUNNERS.iter().map(|glob| CommandGlob::new(glob)).any(is_run)
}

#[cfg(test)]
mod tests {
    use super::runs_tests;

    #[test]
    fn a_test_run_is_found_where_the_shell_would_run_it_and_not_in_quoted_text() {
        for (script, expected) in [
            ("cd x && RUST_LOG=1 timeout 9 cargo test -q | tail", true),
            ("cat > a <<E\ntext\nE\n./gradlew test", true),
            ("bash -c 'npx jest'", true),
            ("git commit -m 'fix; cargo test passes'", false),
            ("cat > a <<E\npytest\nE", false),
            ("cargo add testcontainers", false),
        ] {
            assert_eq!(runs_tests(script), expected, "{script}");
        }
    }
}
