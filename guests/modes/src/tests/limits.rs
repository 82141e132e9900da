//! What neither a checkout, a change of folder nor another spelling may loosen.

use super::*;

#[test]
fn a_project_cannot_open_keys_guards_or_what_is_outside_it() {
    for config in ["[floor]\nallow = ['/', '~/']", "[modes.free]\nwritable = ['*', '/home/', '.kibitz/', '.claude/']"] {
        let mut rig = Rig::new("free").file(CONFIG, config).file("/home/u/other/.git/", "");
        for path in ["~/.ssh/config", "~/notes", "~/other/.git/config", CONFIG, ".claude/settings.json"] {
            rig.denies(on("Write", path));
        }
        rig.denies(bash("kibitz policy disable modes"));
    }
    for setting in ["floor_allow = ['/']", "default_mode = 'free'", "unknown_commands = 'allow'"] {
        let mut rig = Rig::new("free").file(CONFIG, &format!("[policy.modes.settings]\n{setting}"));
        assert!(rig.0.handle::<Modes>(Event::PreTool(on("Write", "a"))).unwrap_err().contains("only your own config"));
    }
}

#[test]
fn a_project_may_tighten_the_users_defaults_but_not_loosen_them() {
    for (user, project, mode) in [("review", "free", "review"), ("test", "docs", "test"), ("test", "review", "review")]
    {
        assert_eq!(Rig::new(user).file(CONFIG, &format!("default_mode = '{project}'")).mode(), mode);
    }
    Rig::new("review").file(CONFIG, "[modes.review]\nwritable = ['*']").denies(on("Write", "src/a"));
    let mut rig = Rig::new("test").file(CONFIG, "unknown_commands = 'allow'");
    rig.0.settings.insert("unknown_commands".into(), Value::Text("deny".into()));
    rig.denies(bash("python x"));
}

#[test]
fn guard_files_are_protected_in_every_worktree() {
    let mut rig = Rig::new("free").file("/home/u/other/.git/", "").file("vendor/sub/.git/", "");
    for line in [
        "touch ~/other/.kibitz/config.toml",
        "touch vendor/sub/.claude/settings.json",
        "rm -r ~/other/.codex",
        "rm -rf .kibitz/records",
        "kibitz halt --off",
    ] {
        rig.denies(bash(line));
    }
    rig.allows(bash("rm -rf ~/other vendor/sub; touch tests/.claude/settings.json; kibitz halt"));
}

#[test]
fn the_rules_of_the_first_project_go_with_the_session() {
    let mut rig = Rig::new("free").file(CONFIG, "[floor]\ndeny = ['secret/']").file("/home/u/.git/", "");
    rig.allows(bash("ls"));
    // The fake's project cannot move, so the session is made to have begun in the worktree around it.
    let stored = rig.0.stash.get_mut(&(Scope::Session, "mode".into())).unwrap();
    *stored = stored.replace("/home/u/project", "/home/u");
    rig.0.machine.files.remove(CONFIG);
    rig.denies(on("Write", "~/secret/a"));
    rig.allows(on("Write", "src/a"));
    rig.run(&["mode", "implement"]);
    rig.denies(on("Write", "src/a"));
    rig.allows(on("Write", "~/src/a"));
}

#[test]
fn a_pathspec_covers_all_that_is_under_it() {
    let mut rig = Rig::new("free").file(CONFIG, "[floor]\ndeny = ['src/gen/']");
    for line in ["git rm -r src", "git restore src", "git checkout src", "git restore ."] {
        rig.denies(bash(line));
    }
    rig.allows(bash("git restore src/a docs"));
    let mut rig = Rig::new("free");
    rig.denies(bash("git clean -fdx .kibitz"));
    rig.denies(bash("git checkout HEAD~1 -- .kibitz"));
    rig.allows(bash("git restore .; git checkout .; git checkout -- .; git clean -fd ."));
}

#[test]
fn a_read_only_mode_leaves_the_repository_alone() {
    let mut rig = Rig::new("review").file(CONFIG, "[modes.release]\nwritable = []");
    for command in
        ["commit", "reset", "branch -D x", "stash drop", "push -f", "worktree remove w", "reflog expire", "tag v1"]
    {
        assert!(rig.denies(bash(&format!("git {command}"))).contains("may not change the repository"));
    }
    rig.allows(bash("git reflog; git reflog show main; git branch --no-merged main; git worktree list"));
    rig.run(&["mode", "release"]);
    rig.allows(bash("git tag v1"));
    rig.denies(bash("git tag -d v1"));
}

#[test]
fn free_allows_everyday_commands_near_the_floor() {
    let mut rig = Rig::new("free");
    for line in [
        "git worktree add -b x ../w && echo x > ../w/a",
        "git clone u ../y && cd ../y && touch a",
        "cd .. && git clone host/z.git && touch z/a",
        "cd build; make; cd ..; touch a",
        "echo x > /proc/self/fd/2 > /dev/shm/a",
    ] {
        rig.allows(bash(line));
    }
    rig.denies(bash("git clone u ~; touch ~/a"));
    rig.denies(bash("git clone u ../y; touch ../y/.claude/settings.json"));
}

#[test]
fn review_denies_writes_that_pass_for_a_read_a_patch_or_the_handoff() {
    let mut rig = Rig::new("review");
    for line in [
        "tar czf /tmp/kibitz-patch --remove-files src",
        "sed -n 'w src/a' x",
        "cp -l src/a /tmp/kibitz-patch1",
        "watch \"rm src/a\"",
        "env -S rm src/a",
        "cp -r src .kibitz/x.md",
        "echo x > .kibitz/a/b/c.md",
    ] {
        rig.denies(bash(line));
    }
    rig.allows(bash("mv .kibitz/draft.md .kibitz/handoff.md; sed -n '/word/p;s/a/w/' x"));
}
