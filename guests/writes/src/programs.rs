//! What each known program writes, given its arguments.

use crate::Change::{self, Content, Entry, Folder, Tree};
use crate::options::Options;
use crate::sed;
use crate::shell::Shell;
use crate::word::{UNKNOWN, Word, normalise};

/// The most that is kept of a command's text.
const COMMAND_BYTES: usize = 4096;

/// For a program that runs the command after its own arguments: its options that take a value, and how many
/// operands it takes first.
fn wrapper(program: &str) -> Option<(&'static str, usize)> {
    Some(match program {
        "nohup" | "setsid" | "busybox" | "unbuffer" | "builtin" | "command" => ("", 0),
        "watch" => ("-n --interval", 0),
        "exec" => ("-a", 0),
        "time" => ("-f --format -o --output", 0),
        "nice" | "ionice" => ("-n -c --adjustment", 0),
        "stdbuf" => ("-i -o -e", 0),
        "sudo" | "doas" => ("-u -g -h -p -C -D -R -T -U --user --group --chdir", 0),
        "env" => ("-u -C -S --unset --chdir --split-string", 0),
        "timeout" => ("-k -s --kill-after --signal", 1),
        "flock" => ("-w -E --timeout", 1),
        "taskset" | "chrt" => ("", 1),
        _ => return None,
    })
}

#[rustfmt::skip]
fn only_reads(program: &str) -> bool {
    matches!(program,
        ":" | "[" | "alias" | "base64" | "basename" | "break" | "cat" | "cksum" | "cmp" | "column" | "comm" | "continue"
        | "cut" | "date" | "declare" | "df" | "diff" | "dirname" | "du" | "echo" | "egrep" | "export" | "expr" | "false"
        | "fgrep" | "file" | "fold" | "grep" | "head" | "hexdump" | "hostname" | "id" | "jq" | "less" | "local" | "ls"
        | "md5sum" | "nl" | "nproc" | "od" | "paste" | "printenv" | "printf" | "ps" | "pwd" | "read" | "readlink"
        | "realpath" | "return" | "rev" | "rg" | "seq" | "set" | "sha1sum" | "sha256sum" | "shasum" | "shift" | "shopt"
        | "sleep" | "stat" | "strings" | "tac" | "tail" | "test" | "tr" | "true" | "type" | "umask" | "uname" | "unset"
        | "wait" | "wc" | "which" | "whoami" | "yes")
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ")
}

impl Shell<'_> {
    /// Lists a simple command.
    pub fn note(&mut self, program: &str, args: &[Word]) {
        let mut line = program.to_owned();
        for arg in args {
            if line.len() > COMMAND_BYTES {
                break;
            }
            line.push(' ');
            line += &arg.text[..arg.text.floor_char_boundary(COMMAND_BYTES)];
        }
        if self.effects.commands.last() != Some(&line) {
            self.effects.commands.push(line);
        }
    }

    pub fn unknown(&mut self, program: &str) {
        let name = || program[..program.floor_char_boundary(60)].replace(UNKNOWN, "$...");
        self.effects.unknown.get_or_insert_with(name);
    }

    pub fn each<'w>(&mut self, words: impl IntoIterator<Item = &'w Word>, change: Change) {
        words.into_iter().for_each(|word| self.write(word, change));
    }

    pub fn run(&mut self, words: &[Word]) {
        let [program, args @ ..] = words else { return };
        let program = if program.is_known() { program.name() } else { &program.text };
        self.note(program, args);
        if only_reads(program) {
            return;
        }
        if let Some((valued, own)) = wrapper(program) {
            return self.nested(|shell| shell.wrapped(program, Options::leading(args, valued), own));
        }
        let with = |valued| Options::new(args, valued);
        match program {
            "cd" | "pushd" => match with("").operands[..] {
                [to] if to.text != "-" => self.change_folder(to),
                [] if program == "cd" && !self.reassigned => self.change_folder(&Word::literal(self.site.home)),
                _ => self.change_folder(&Word::unknown()),
            },
            "popd" => self.change_folder(&Word::unknown()),
            "exit" => (self.cwd, self.failed) = (Vec::new(), None),
            "eval" => self.script(&joined(args)),
            "trap" => with("").operands.first().into_iter().for_each(|action| self.script_apart(&action.text)),
            "sh" | "bash" | "zsh" | "dash" | "ksh" | "ash" => self.interpreter(program, args),
            "xargs" => self.nested(|shell| shell.xargs(args)),
            "find" => self.nested(|shell| shell.find(args)),
            "git" => self.apart(|shell| shell.git(args)),
            "kibitz" => self.kibitz(&with("")),
            "apply_patch" | "applypatch" => {
                let patch = args.first().map(|patch| patch.text.clone()).or(self.stdin.take());
                self.patch(&patch.unwrap_or_default());
            }
            "tee" | "sponge" => self.each(with("").operands, Content),
            "touch" => self.each(with("-d -r -t --date --reference").operands, Content),
            "truncate" => self.each(with("-s -r --size --reference").operands, Content),
            "shred" => self.each(with("-n -s --iterations --size").operands, Content),
            "mkdir" => self.each(with("-m --mode").operands, Folder),
            "mkfifo" | "rmdir" | "unlink" => self.each(with("-m").operands, Entry),
            "rm" => self.each(with("").operands, if with("").has("-r -R --recursive") { Tree } else { Entry }),
            "chmod" | "chown" | "chgrp" => {
                let options = with("");
                // A mode such as `-x` looks like an option.
                let own = usize::from(!options.has("--reference -r -w -x"));
                self.each(options.operands.into_iter().skip(own), Content);
            }
            "dd" => {
                let outputs = args.iter().filter_map(|arg| Some(arg.with(arg.text.strip_prefix("of=")?)));
                self.each(&outputs.collect::<Vec<_>>(), Content);
            }
            "cp" | "mv" | "ln" | "install" => {
                self.copy(program, &with("-t -S -m -o -g --target-directory --suffix --mode --owner --group"));
            }
            "rsync" => {
                self.copy(program, &with("-e -f --rsh --filter --exclude --include --exclude-from --files-from"))
            }
            "sed" | "gsed" => {
                let options = with("-e -f -l -i? -I? --expression --file --line-length");
                self.in_place(&options, options.has("-i -I --in-place"), "-e -f --expression --file");
                let first = options.operands.first().copied().filter(|_| !options.has("-e -f --expression --file"));
                for script in options.values("-e --expression").chain(first) {
                    sed::written(&script.text).into_iter().for_each(|file| self.write(&Word::literal(file), Content));
                }
            }
            "perl" | "ruby" => {
                let options = with("-e -E -I -r -i? -M? -m? -F? -C?");
                self.in_place(&options, options.has("-i"), "-e -E");
                self.unknown(program);
            }
            "awk" | "gawk" => {
                let options = with("-i -f -v -F --include");
                self.in_place(&options, options.values("-i --include").any(|name| name.text == "inplace"), "-f");
                self.unknown(program);
            }
            "sort" | "tree" => self.each(with("-o -k -t --output").values("-o --output"), Content),
            "uniq" | "xxd" => self.each(with("-f -s -w -l -c -g").operands.into_iter().skip(1), Content),
            "mktemp" => {
                let options = with("-p --suffix");
                let templates = options.operands.iter().copied().filter(|_| !options.has("-t -p --tmpdir"));
                self.each(templates, Entry);
            }
            "gzip" | "gunzip" | "bzip2" | "bunzip2" | "xz" | "unxz" | "zstd" => {
                let options = with("-S -T");
                let changes = !options.has("-c -l -t --stdout --list --test");
                self.each(options.operands.into_iter().filter(|_| changes), Entry);
            }
            "curl" | "wget" => self.download(program, args),
            "tar" | "unzip" | "patch" => self.unpack(program, args),
            _ => self.unknown(program),
        }
    }

    fn script_apart(&mut self, script: &str) {
        self.apart(|shell| shell.script(script));
    }

    fn wrapped(&mut self, program: &str, (options, rest): (Options<'_>, &[Word]), own: usize) {
        let rest = rest.get(own..).unwrap_or_default();
        let assignments = rest.iter().take_while(|word| word.text == "-" || word.text.contains('=')).count();
        let command = &rest[assignments..];
        match program {
            "command" if options.has("-v -V") => {}
            "command" | "builtin" => self.run(command),
            _ => self.apart(|shell| {
                match program {
                    "time" => shell.each(options.values("-o --output"), Content),
                    "env" => options.values("-C --chdir").for_each(|to| shell.change_folder(to)),
                    "sudo" => options.values("-D --chdir").for_each(|to| shell.change_folder(to)),
                    _ => {}
                }
                shell.failed = None;
                match (options.values("-S --split-string").next(), command) {
                    (Some(start), _) if program == "env" => {
                        let quoted = rest.iter().map(|word| format!(" '{}'", word.text.replace('\'', r"'\''")));
                        shell.script(&format!("env {}{}", start.text, quoted.collect::<String>()));
                    }
                    _ if program == "watch" && !options.has("-x --exec") => shell.script(&joined(rest)),
                    (_, [flag, script]) if flag.text == "-c" => shell.script(&script.text),
                    _ => shell.run(command),
                }
            }),
        }
    }

    fn interpreter(&mut self, program: &str, args: &[Word]) {
        // `+x` turns off what `-x` turns on, and is written the same way.
        let dashed = |arg: &Word| arg.text.strip_prefix('+').map_or(arg.clone(), |rest| arg.with(format!("-{rest}")));
        let args: Vec<_> = args.iter().map(dashed).collect();
        let (options, rest) = Options::leading(&args, "-o -O --rcfile --init-file");
        match (rest.first(), self.stdin.take()) {
            (Some(script), _) if options.has("-c") => self.script_apart(&script.text),
            (file, Some(script)) if file.is_none() || options.has("-s") => self.script_apart(&script),
            _ if options.has("-n --version") => {}
            _ => self.unknown(program),
        }
    }

    fn xargs(&mut self, args: &[Word]) {
        let valued = "-a -d -E -I -L -n -P -s -i? --arg-file --delimiter --max-args --max-procs";
        let (options, command) = Options::leading(args, valued);
        let mark = options.values("-I -i --replace").next().map(|mark| mark.text.as_str());
        let words: Vec<_> = match mark.map(|mark| if mark.is_empty() { "{}" } else { mark }) {
            Some(mark) => command.iter().map(|word| word.with(word.text.replace(mark, "\0"))).collect(),
            None if command.is_empty() => Vec::new(),
            None => command.iter().cloned().chain([Word::unknown()]).collect(),
        };
        self.apart(|shell| shell.run(&words));
    }

    fn find(&mut self, args: &[Word]) {
        let follows = args.iter().take_while(|arg| matches!(arg.text.as_str(), "-H" | "-L" | "-P")).count();
        let args = &args[follows..];
        let (starts, tests) =
            args.split_at(args.iter().take_while(|arg| !arg.text.starts_with(['-', '(', '!'])).count());
        let found: Vec<_> = if starts.is_empty() {
            vec![Word::literal(".").contents()]
        } else {
            starts.iter().map(Word::contents).collect()
        };
        let mut tests = tests.iter();
        while let Some(test) = tests.next() {
            match test.text.as_str() {
                "-delete" => self.each(&found, Entry),
                "-fprint" | "-fprint0" | "-fprintf" | "-fls" => self.each(tests.next(), Content),
                "-exec" | "-ok" | "-execdir" | "-okdir" => {
                    let command: Vec<_> =
                        tests.by_ref().take_while(|word| !matches!(&word.text[..], ";" | "+")).collect();
                    for file in &found {
                        let fill = |word: &&Word| match word.text.contains("{}") {
                            true => file.with(word.text.replace("{}", &file.text)),
                            false => (*word).clone(),
                        };
                        self.apart(|shell| {
                            if test.text.ends_with("dir") {
                                shell.change_folder(&Word::unknown());
                            }
                            shell.run(&command.iter().map(fill).collect::<Vec<_>>());
                        });
                    }
                }
                _ => {}
            }
        }
    }

    /// `script_options` are those that give the script, which is otherwise the first operand.
    fn in_place(&mut self, options: &Options<'_>, edits: bool, script_options: &str) {
        // BSD sed takes the suffix as a word of its own, and it is nearly always empty.
        let operands = options.operands.iter().copied().filter(|word| edits && !word.text.is_empty());
        self.each(operands.skip(usize::from(!options.has(script_options))), Content);
    }

    pub fn copy(&mut self, program: &str, options: &Options<'_>) {
        if program == "install" && options.has("-d --directory") {
            return self.each(options.operands.iter().copied(), Folder);
        }
        let (here, given) = (Word::literal("."), options.values("-t --target-directory").next());
        let (sources, to) = match (given, &options.operands[..]) {
            (Some(folder), sources) => (sources, folder),
            (_, sources @ [_]) if program == "ln" => (sources, &here),
            (_, [sources @ .., to]) => (sources, *to),
            _ => return,
        };
        if program == "rsync" && (sources.is_empty() || options.has("-n --dry-run") || to.text.contains(':')) {
            return self.unknown(program);
        }
        let symbolic = program != "mv" && program != "rsync" && options.has("-s --symbolic --symbolic-link");
        let hard = program == "ln" && !symbolic || program == "cp" && options.has("-l --link");
        // The handoff may be put in place by a rename, which must not count as a tree.
        let is_file = |source: &&Word| source.is_known() && !source.glob && !self.names_folder(source);
        let one_file = program == "mv" && to.text.ends_with(".md") && sources.iter().all(is_file);
        let whole = if one_file { Entry } else { Tree };
        // A hard link is a second name by which the source can be written.
        if program == "mv" || options.has("--remove-source-files") || hard {
            self.each(sources.iter().copied(), whole);
        }
        let onto = options.has("-T --no-target-directory") || program == "ln" && options.has("-n");
        let into = !onto && (given.is_some() || sources.len() > 1 || self.names_folder(to));
        for source in sources {
            let merges = matches!(source.name(), "." | "..") || program == "rsync" && source.text.ends_with('/');
            let target = match into || to.text.ends_with('/') {
                _ if merges => to.contents(),
                true => {
                    // Whatever the source is, its last name stays within the folder.
                    let name = source.name().replace(UNKNOWN, "*");
                    Word { text: format!("{}/{name}", to.text), glob: to.glob || source.glob || !source.is_known() }
                }
                false => to.clone(),
            };
            let recursive = program == "mv" || options.has("-r -R -a --recursive --archive");
            match program {
                "cp" | "rsync" if !recursive => self.write(&target, Content),
                _ => self.write(&target, if recursive { whole } else { Entry }),
            }
            if symbolic {
                self.links.extend(self.paths(&target).iter().map(|path| normalise(path)));
            }
        }
    }

    fn download(&mut self, program: &str, args: &[Word]) {
        let (valued, output) = match program {
            "curl" => ("-o -H -d -X -u -A -w -F -m -e -b --output --output-dir", "-o --output"),
            _ => ("-O -P -o -T -t -U --output-document --directory-prefix", "-O -o --output-document"),
        };
        let options = Options::new(args, valued);
        self.each(options.values(output).filter(|file| file.text != "-"), Content);
        let named_by_url = match program {
            "curl" => options.has("-O --remote-name"),
            _ => !options.has("-O --output-document --spider --version"),
        };
        if named_by_url {
            self.fill(options.values("-P --directory-prefix --output-dir").next());
        }
        self.unknown(program);
    }

    fn unpack(&mut self, program: &str, args: &[Word]) {
        let mut args = args.to_vec();
        if let Some(first) = args.first_mut().filter(|first| program == "tar" && !first.text.starts_with('-')) {
            first.text.insert(0, '-');
        }
        let options = Options::new(
            &args,
            if program == "tar" { "-f -C --file --directory" } else { "-d -i -o? -p? --directory" },
        );
        match program {
            "tar" if options.has("-c -r -u --create --append --update") => {
                self.each(options.values("-f --file").filter(|file| file.text != "-"), Content);
                if options.has("--remove-files") {
                    self.apart(|shell| {
                        options.values("-C --directory").for_each(|to| shell.change_folder(to));
                        let listed = options.has("-T --files-from").then(Word::unknown);
                        shell.each(options.operands.iter().copied().chain(&listed), Tree);
                    });
                }
            }
            "tar" if !options.has("-x --extract") || options.has("-O --to-stdout") => {}
            "unzip" if options.has("-l -p -t -v -Z") => {}
            "patch" if options.has("--dry-run") => {}
            "patch" if !options.operands.is_empty() && !options.has("-d -p") => {
                self.write(options.operands[0], Content)
            }
            _ => self.fill(options.values("-C -d --directory").next()),
        }
    }

    /// Writes files that are not named, in `folder` or else the current one.
    pub fn fill(&mut self, folder: Option<&Word>) {
        self.write(&folder.unwrap_or(&Word::literal(".")).contents(), Entry);
    }

    /// kibitz's commands that change its config could turn a guard off.
    fn kibitz(&mut self, options: &Options<'_>) {
        let word = |at: usize| options.operands.get(at).map_or("", |word| word.text.as_str());
        let path = match word(0) {
            "policy" if matches!(word(1), "" | "list" | "show" | "try" | "new" | "help") => return,
            "policy" | "uninstall" => ".config/kibitz/config.toml",
            "halt" if options.has("--off") => ".local/state/kibitz/STOP",
            _ => return,
        };
        if !options.has("-h --help") {
            self.write(&Word::literal(&format!("{}/{path}", self.site.home)), Content);
        }
    }
}
