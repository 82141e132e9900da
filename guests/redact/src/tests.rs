use super::*;
use fake::Host;

fn redact(text: &str) -> String {
    Host::with([]).filter::<Redact>(text).unwrap()
}

/// Random-looking text, made here so that no scanner takes this file for a leak.
fn random(length: usize) -> String {
    "aB3dE6gH9jK2mN5pQ8".chars().cycle().take(length).collect()
}

#[test]
fn tokens_are_masked_wherever_they_stand() {
    for (token, kind) in [
        (format!("ghp_{}", random(36)), "GitHub token"),
        (format!("github_pat_{}_{}", random(22), random(59)), "GitHub token"),
        (format!("sk-ant-api03-{}", random(90)), "API key"),
        (format!("xoxb-1234567890-{}", random(24)), "Slack token"),
        (format!("AKIA{}", random(16).to_uppercase()), "AWS key"),
        (format!("AIza{}-{}", random(4), random(30)), "Google key"),
        (format!("SG.{}.{}", random(22), random(43)), "SendGrid key"),
        (format!("eyJ{}.eyJ{}.{}", random(20), random(40), random(43)), "JWT"),
    ] {
        for (before, after) in [("", ""), ("é `", "`."), ("use ", "."), ("\"a\\n", "\""), ("?key=", "&x")] {
            assert_eq!(redact(&format!("{before}{token}{after}")), format!("{before}[redacted: {kind}]{after}"));
        }
    }
}

#[test]
fn a_private_key_is_masked_however_it_is_quoted() {
    let (begin, end, line) = ("-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----", random(64));
    for gap in ["\n", "\r\n", "\\n", "\n    ", "\n> ", " "] {
        let key = [begin, &line, &line, "c2hvcnQx", end].join(gap);
        let masked = [begin, "[redacted: private key]", end].join(gap);
        assert_eq!(redact(&format!("PRIVATE_KEY=\"{key}\"\nok")), format!("PRIVATE_KEY=\"{masked}\"\nok"));
    }
    assert_eq!(redact(&format!("{begin}\n{line}\nand so on")), format!("{begin}\n[redacted: private key]\nand so on"));
}

#[test]
fn passwords_and_assigned_secrets_are_masked() {
    for (text, masked) in [
        ("postgres://app:p@ss:1@db/x", "postgres://app:[redacted: password]@db/x"),
        ("redis://:hunter2@cache", "redis://:[redacted: password]@cache"),
        ("export DB_PASSWORD=hunter # x", "export DB_PASSWORD=[redacted: secret] # x"),
        ("+API_KEY='two words'\r\n", "+API_KEY='[redacted: secret]'\r\n"),
        ("PGPASSWORD=123456 psql", "PGPASSWORD=[redacted: secret] psql"),
        ("SECRET_KEY = \"k3y-k3y\"", "SECRET_KEY = \"[redacted: secret]\""),
        ("  POSTGRES_PASSWORD: hunter2\n", "  POSTGRES_PASSWORD: [redacted: secret]\n"),
        ("aws_secret_access_key = abc/def", "aws_secret_access_key = [redacted: secret]"),
        ("Authorization: Bearer 0123456789abcdefghij", "Authorization: Bearer [redacted: bearer token]"),
    ] {
        assert_eq!(redact(text), masked);
        assert_eq!(redact(masked), masked);
    }
}

#[test]
fn hashes_ids_and_ordinary_code_pass_unchanged() {
    for text in [
        "commit 344d00e5b1c2a9f0e8d7c6b5a4938271605f4e3d, id 6592826f-4799-4ca4-ade5-e3413bb59d87",
        "API_KEY = os.environ[\"API_KEY\"]; TOKEN=process.env.TOKEN; f(TOKEN=token, SECRET=load())",
        "TOKEN=$GH_TOKEN SECRET=${X:-} PASSWORD=<password> API_KEY= MAX_TOKEN=4096 USE_TOKEN=true",
        "const TOKEN: &str = \"name\"; if TOKEN == x1y2z3 {} TOKEN_FILE=/run/t PWD=/home EOF_TOKEN = \"<eof>\"",
        "password=password, API_KEY: string; TOKEN: ${{ secrets.T1 }}",
        "https://example.com:8080/a@b ssh://git@host:22/r http://u:${PASS}@h http://h:80?m=a@b",
        "sk-learn-is-a-library-with-a-very-long-name task-0123456789abcdef0123456789abcdef0 hf_hub_download_with_a_long_name_here",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { parse() } // Bearer tokens expire",
    ] {
        assert_eq!(redact(text), text);
    }
}

#[test]
fn a_secret_is_found_right_after_text_that_only_began_like_one() {
    let token = format!("ghp_{}", random(36));
    for before in ["sk-learn-is-a-library-with-a-very-long-name,", "eyJ-eyJ-", &format!("TOKEN=${},", "A".repeat(60))] {
        assert_eq!(redact(&format!("{before}{token}")), format!("{before}[redacted: GitHub token]"));
    }
    assert_eq!(redact("TOKEN=$A,SECRET=b"), "TOKEN=$A,SECRET=[redacted: secret]");
    assert_eq!(redact(&format!("eyJ{0}-{0}.eyJ{0}.{0}", random(9))), "[redacted: JWT]");
}

#[test]
fn a_users_pattern_masks_its_match_or_its_first_group() {
    let with = |pattern: &str| Host::with([]).setting("patterns", Value::Texts(vec![pattern.into()]));
    assert_eq!(with(r"acme-\d+").filter::<Redact>("a acme-12 b").unwrap(), "a [redacted: pattern] b");
    assert_eq!(with("pin: (.)").filter::<Redact>("pin: é!").unwrap(), "pin: [redacted: pattern]!");
    assert!(with("(").filter::<Redact>("text").is_err());
}
