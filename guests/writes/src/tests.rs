use super::*;

fn effects(line: &str) -> Effects {
    let input = serde_json::json!({ "command": line }).to_string();
    let call = ToolCall { id: String::new(), name: "Bash".into(), input, failed: false, subagent: None };
    of(&call, &Site { is_folder: |path| ["/", "/p", "/p/d", "/p/e"].contains(&path), ..Site::new("/p", "/h") })
}

/// The targets, relative to `/p`, with `?` after one that is not certain.
fn written(line: &str) -> String {
    let effects = effects(line);
    assert_eq!(effects.unreadable, None, "{line}");
    let show = |target: &Target| {
        let path = word::normalise(&target.path);
        format!("{}{}", relative(&path, "/p").unwrap_or(&path), if target.certain { "" } else { "?" })
    };
    let mut shown: Vec<_> = effects.targets.iter().map(show).collect();
    shown.sort();
    shown.dedup();
    shown.join(" ")
}

fn check(rows: &[(&str, &str)]) {
    let wrong: Vec<_> =
        rows.iter().map(|&(line, right)| (line, right, written(line))).filter(|row| row.1 != row.2).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_command_is_found_wherever_the_shell_would_run_it() {
    let lines = [
        "true\nrm a",
        "echo a#b; rm a",
        "echo x # it's\nrm a",
        "if true; then rm a; fi",
        "if x; then y; elif z; then w; else rm a; fi",
        "for i in 1; do rm a; done",
        "for i in $(rm a); do :; done",
        "while read x; do rm a; done < f",
        "case x in y) ;; x) rm a;; esac",
        "echo `rm a`",
        "echo `echo $X ${Y} {1,2}; rm a` \"`echo $X $(rm a)`\"",
        "echo \"x `echo \\`rm a\\`` y\"",
        "echo \"$(rm a)\"",
        "echo $(echo $(echo $(echo \"$(rm a)\")))",
        "X=$(rm a)",
        "X=(1 $(rm a))",
        "echo ${X:-$(rm a)}",
        "echo $(( $(rm a) + 1 ))",
        "(( $(rm a) ))",
        "[[ -n $(rm a) ]]",
        "cat <(rm a)",
        "cat <<E\nit's $(rm a)\nE",
        "cat <<< \"$(rm a)\"",
        "f() { rm a; }; f",
        "(rm a) & ! time rm a",
        "bash -c 'rm a'",
        "/bin/bash -euo pipefail -lc \"sh -c 'rm a'\"",
        "bash <<'E'\nrm a\nE",
        "eval rm a",
        "bash +o history +x -c 'rm a'",
        "watch -n 1 sed --in s/x/y/ a",
        "trap 'rm a' EXIT",
        "timeout -k 1 5 nice -n 3 env -i X=1 nohup sudo -u me command rm a",
        "\\rm a",
        "'r'm \"a\"",
        "$'\\x72m' a",
        "r\\\nm a",
        "X=1 /bin/rm -f -- a",
        "git commit -m \"$(cat <<'E'\nit's (odd\nE\n)\" && rm a",
    ];
    check(&lines.map(|line| (line, "a")));
}

#[test]
fn text_that_only_looks_like_a_write_is_none() {
    let lines = [
        "grep '>' f",
        "echo \"a > b\" \\> c '$(rm a)' '`rm a`' \"\\$(rm a)\"",
        "cargo test 2>&1 | tail",
        "echo x >&2; exec 3>&-",
        "# rm a",
        "cat <<'E'\n$(rm a)\nrm a > b\nE",
        "cat <<E\nrm a \\`x\\`\nE",
        "[[ a > b ]] && (( 2 > 1 )); echo $(( 3 > 2 ))",
        "find docs -exec cat {} \\;",
        "sed -n -e s/a/b/ a; sed s/i/j/ a; perl -Mstrict -ne print a",
        "command -v rm a",
        "git diff -- a; git stash list; git checkout -b topic; git apply --check p; git config user.name",
        "tar tf a.tar; unzip -l a.zip; curl -s url",
        "kibitz policy list; kibitz chat 'policy disable'",
    ];
    check(&lines.map(|line| (line, "")));
}

#[test]
fn each_program_writes_what_its_arguments_say() {
    check(&[
        (": > a >> b >| c &> d 2> e <> f >& g < h", "a b c d e f g"),
        ("{ echo; } > a; for x in 1; do :; done >> b", "a b"),
        ("cat <<E > a\nx\nE", "a"),
        ("echo | tee -a a b", "a b"),
        ("touch -r ref a; truncate -s 0 b; mkdir -pm 700 c; shred -n 1 d", "a b c d"),
        ("mv a b", "a b"),
        ("cp a b; cp x/c d; cp -t e f g; install -m 644 a h", "b d/c e/f e/g h"),
        ("cp -r x/. d; rsync -a --exclude y x/ e", "d/* e/*"),
        ("ln -s /etc a; ln b c", "a b c"),
        ("dd if=a of=~/b", "/h/b"),
        ("sed -i -e s/a/b/ a; sed -Ei.bak s/a/b/ b; sed -i '' s/a/b/ c; sed s/a/b/ d --in-place", "a b c d"),
        ("perl -pi -e s/a/b/ a; perl -0pi.bak -e x b; awk -i inplace 1 c", "a b c"),
        ("git checkout HEAD -- a; git -C d restore b; git rm c; git mv e1 f", "a c d/b e1 f"),
        ("git reset --hard", "*?"),
        ("git checkout main; git checkout d; git checkout HEAD a", "*? a d"),
        ("tar czf a --remove-files -C d b; cp -al c e", "a c d/b e/c"),
        ("sed -n '/w x/w a' f; sed -e 's/w/\\/w/gw b' -e '1i w x' f; sed ':w;s|w|w|;s/[^/]*/word/;bw' f", "a b"),
        ("watch 'rm a'; env -S rm b; env -S 'rm c' \"it's\"; watch -x echo '>' d", "a b c it's"),
        ("git config core.hooksPath x", ".git/config"),
        ("find d -name x -delete; find e -exec sed -i s/a/b/ {} +", "d/* e/*"),
        ("ls | xargs rm", "*?"),
        ("sort -o a b; curl -sLo c url; tar xzf t -C d; tar czf e.tgz x; chmod -x f; chmod 600 g", "a c d/* e.tgz f g"),
        ("apply_patch <<'E'\n*** Begin Patch\n*** Update File: a\n*** Move to: b\n*** End Patch\nE", "a b"),
        ("kibitz policy disable modes", "/h/.config/kibitz/config.toml"),
        ("kibitz halt --off", "/h/.local/state/kibitz/STOP"),
    ]);
}

#[test]
fn words_are_expanded_as_far_as_they_are_known() {
    check(&[
        ("touch ~/a \"$HOME/b\" ${PWD}/c '~'", "/h/a /h/b c ~"),
        ("touch ~other/a", "/**other/a?"),
        ("HOME=/x; touch ~/a", "/**/a?"),
        ("touch {a,d/b}.rs '{c,d}'", "a.rs d/b.rs {c,d}"),
        ("touch d/$X/a", "d/*/a?"),
        ("bash -c \"touch 'd/$X'\"", "d/*?"),
        ("rm d/*.o", "d/*.o"),
        ("rm d/*/../a", "d/a?"),
        ("ln -s ../e d/l && touch d/l/a", "d/l d/l/a?"),
    ]);
}

#[test]
fn the_folder_is_followed_through_every_path_the_script_may_take() {
    check(&[
        ("cd d && touch a", "d/a"),
        ("cd d; touch a", "d/a"),
        ("cd gone; touch a", "a gone/a"),
        ("cd gone || exit 1; touch a", "gone/a"),
        ("cd gone || touch a", "a"),
        ("cd new; make; cd ..; touch a", "a"),
        ("test x && cd d; cd ..; touch a", "/a a"),
        ("mkdir new; cd new; touch a", "new new/a"),
        ("(cd d); cd e | cat; cd e & touch a", "a"),
        ("test x && cd d; touch a", "a d/a"),
        ("if x; then cd d; else cd e; fi; touch a", "d/a e/a"),
        ("f() { touch a; }; cd d; f", "a d/a"),
        ("while x; do touch a; cd d; done", "/**/a? a"),
        ("cd $X && touch a", "/**/a?"),
        ("env -C d touch a; touch b", "b d/a"),
    ]);
}

#[test]
fn commands_are_listed_at_each_level_and_without_here_documents() {
    let effects = effects("timeout 5 /usr/bin/git -C d 'push' && python3 <<E\ngit log\nE");
    assert_eq!(effects.commands, ["timeout 5 /usr/bin/git -C d push", "git -C d push", "git push", "python3"]);
    assert_eq!((effects.unknown.as_deref(), effects.repository), (Some("python3"), true));
}

#[test]
fn a_script_that_does_not_parse_says_so() {
    for line in ["echo 'a", "if x; then rm a", "bash -c 'echo \"'", &format!("{}rm a", "eval ".repeat(40))] {
        assert!(effects(line).unreadable.is_some(), "{line}");
    }
}

#[test]
fn a_long_script_reads_the_same_in_pieces() {
    for filler in [
        "echo é x\n",
        "echo x; ",
        "true && true; ",
        "if x; then\n  y\nfi\n",
        "cat <<E\nrm b\nrm b;\nE\n",
        "echo 'x\nrm b;\n' &&\ntrue\n",
    ] {
        let filler = filler.repeat(2000);
        assert_eq!(written(&format!("cd d\n{filler}rm a\n{filler}")), "d/a");
    }
    let text = "rm b; ".repeat(20_000);
    assert_eq!(written(&format!("echo # {text}\necho '{text}'; rm a")), "a");
}
