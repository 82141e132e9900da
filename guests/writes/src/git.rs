//! What git's commands do to the worktree and to the repository.

use crate::Change::{Content, Entry, Tracked};
use crate::options::Options;
use crate::shell::Shell;
use crate::word::Word;

const LISTING: &str = "-l --list --contains --no-contains --merged --no-merged --points-at";

#[rustfmt::skip]
fn only_reads(command: &str) -> bool {
    matches!(command,
        "blame" | "cat-file" | "check-ignore" | "describe" | "diff" | "diff-tree" | "fetch" | "for-each-ref" | "grep"
        | "help" | "log" | "ls-files" | "ls-remote" | "ls-tree" | "merge-base" | "name-rev" | "range-diff"
        | "rev-list" | "rev-parse" | "shortlog" | "show" | "show-ref" | "status" | "version" | "annotate" | "check-attr"
        | "cherry" | "count-objects" | "diff-files" | "diff-index" | "show-branch" | "var" | "verify-commit"
        | "verify-tag" | "whatchanged")
}

impl Shell<'_> {
    pub fn git(&mut self, args: &[Word]) {
        let (global, rest) = Options::leading(args, "-C -c --git-dir --work-tree --namespace");
        global.values("-C --work-tree").for_each(|to| self.change_folder(to));
        let [command, args @ ..] = rest else { return };
        self.note("git", rest);
        let command = command.text.as_str();
        let valued = match command {
            "checkout" | "switch" => "-b -B -c -C --orphan",
            "restore" => "-s --source",
            "clean" => "-e --exclude",
            "config" => "-f --file --type",
            "clone" => "-b -o -c -j --branch --origin --config --depth --filter --jobs --reference",
            "worktree" => "-b -B --reason",
            _ => "--output",
        };
        let options = Options::new(args, valued);
        self.each(options.values("--output"), Content);
        let first = options.operands.first().map_or("", |word| word.text.as_str());
        let pathspecs = options.operands.iter().skip(options.before_dashes.unwrap_or(0));
        // git reads wildcards itself, and a leading colon can mean the top of the worktree.
        let pathspec = |word: &&Word| match word.text.starts_with(':') {
            true => Word::unknown(),
            false => Word { text: word.text.clone(), glob: word.text.contains(['*', '?']) },
        };
        let paths: Vec<_> = pathspecs.map(pathspec).collect();
        match command {
            _ if only_reads(command) => return,
            "rm" | "clean" | "mv" | "add" if options.has("-n --dry-run") => return,
            "apply" if options.has("--check --stat --numstat --summary") && !options.has("--apply") => return,
            "reflog" if !matches!(first, "expire" | "delete" | "drop") => return,
            "stash" if matches!(first, "list" | "show") => return,
            "worktree" | "submodule" | "remote" if matches!(first, "" | "list" | "status" | "show" | "get-url") => {
                return;
            }
            "branch" | "tag" if first.is_empty() || options.has(LISTING) => return,
            "config" => return self.git_config(&options),
            "rm" | "apply" if options.has("--cached") => {}
            "restore" if options.has("-S --staged") && !options.has("-W --worktree") => {}
            "checkout" | "switch" if options.has("-b -B -c -C --orphan") && paths.is_empty() => {}
            "reset" if !options.has("--hard --merge --keep") => {}
            "stash" if matches!(first, "drop" | "clear") => {}
            "mv" => self.copy("mv", &options),
            "rm" | "restore" | "clean" if !paths.is_empty() => self.each(&paths, Tracked),
            "checkout" | "stash" if options.before_dashes.is_some() && !paths.is_empty() => self.each(&paths, Tracked),
            "clean" => self.fill(None),
            "checkout" => {
                // The first operand may be a branch or a path.
                let branch = paths.first().is_some_and(|first| !self.names_folder(first));
                self.each(paths.iter().skip(usize::from(branch)), Tracked);
                self.write(&Word::unknown(), Entry);
            }
            "clone" | "worktree" => {
                match (command, &options.operands[..]) {
                    ("clone", [url]) => self.new_worktree(&url.with(url.name().trim_end_matches(".git"))),
                    (_, [_, folder, ..]) if command == "clone" || first == "add" => self.new_worktree(folder),
                    _ => {}
                }
                self.unknown(&format!("git {command}"));
            }
            "switch" | "restore" | "reset" | "stash" | "apply" | "am" | "merge" | "pull" | "rebase" | "cherry-pick"
            | "revert" => self.write(&Word::unknown(), Entry),
            "add" | "commit" | "push" | "branch" | "tag" | "reflog" => {}
            _ => self.unknown(&format!("git {command}")),
        }
        self.effects.repository = true;
        self.effects.beyond_tagging |= command != "tag" || options.has("-d -f --delete --force");
    }

    fn new_worktree(&mut self, folder: &Word) {
        if folder.is_known() && !folder.glob && !self.names_folder(folder) {
            self.effects.worktrees.extend(self.paths(folder));
        }
    }

    fn git_config(&mut self, options: &Options<'_>) {
        let reads = options.has("-l --list --get --get-all --get-regexp")
            || options.operands.first().is_some_and(|word| matches!(word.text.as_str(), "get" | "list"));
        if reads || options.operands.len() < 2 && !options.has("--unset --unset-all --remove-section -e --edit") {
            return;
        }
        let file = match options.values("-f --file").next() {
            Some(file) => file.clone(),
            None if options.has("--global") => Word::literal(&format!("{}/.gitconfig", self.site.home)),
            None if options.has("--system") => Word::literal("/etc/gitconfig"),
            None => Word::literal(".git/config"),
        };
        self.write(&file, Content);
    }
}
