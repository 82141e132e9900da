//! Getting a policy's command out of an agent's sandbox.
//!
//! There the command can reach neither tmux nor the state folder. It prints itself instead, and the hook that runs
//! after the tool call carries it out. The shell has already undone any quoting by then.

use std::io::ErrorKind;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, ensure};
use nix::unistd::{AccessFlags, access};

use crate::agents::Agent;
use crate::ids::Digest;
use crate::paths::Paths;
use crate::tmux::Tmux;
use crate::{files, limits};

/// How a request begins. The number is the version of its format.
pub const MARKER: &str = "[kibitz] request 1 ";

/// Whether this process is an agent's command that a sandbox keeps from doing its work.
pub fn is_sandboxed(paths: &Paths) -> bool {
    let set = |name: &str| std::env::var_os(name).is_some();
    let socket = Tmux::from_env().and_then(|(tmux, _)| tmux.socket);
    let no_tmux = || {
        socket.is_some_and(|socket| {
            UnixStream::connect(socket).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        })
    };
    let no_state =
        || paths.state.ancestors().find(|dir| dir.exists()).is_some_and(|dir| access(dir, AccessFlags::W_OK).is_err());
    let by_model = ["CODEX_TOOL_CALL_ID", "CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "SANDBOX_RUNTIME"]
        .into_iter()
        .any(set);
    Agent::ALL.iter().any(|agent| set(agent.session_variable())) && (no_tmux() || by_model && no_state())
}

/// What to print for the command `words`, which begin with its name.
pub fn encode(words: &[String]) -> Result<String> {
    let json = serde_json::to_string(words)?;
    ensure!(
        json.len() <= limits::REQUEST_BYTES,
        "that is {} bytes, and a command from inside the sandbox can carry {} at most; nothing was done",
        json.len(),
        limits::REQUEST_BYTES
    );
    Ok(format!(
        "{MARKER}{} {} {json}\n[kibitz] handed to kibitz's hook, which reports the outcome next. If no report follows, the hooks are not \
         running and nothing was done; the user can check with `kibitz doctor`.\n",
        json.len(),
        Digest::of(json.as_bytes()).short()
    ))
}

/// The word after `kibitz`, if `line` runs that program and nothing else.
pub fn lone_command(line: &str) -> Option<String> {
    let words = super::line::simple(line)?;
    let [program, name, ..] = &words[..] else { return None };
    let is_ours =
        program == "kibitz" || program.starts_with(['/', '~', '$']) && files::name(program.as_ref()) == "kibitz";
    is_ours.then(|| name.clone())
}

/// The command that a shell call asked for, given its command line and its output. None if the marker was only
/// something that the call happened to print.
pub fn decode(line: &str, output: &str) -> Result<Option<Vec<String>>> {
    let requests: Vec<_> = output.lines().filter_map(|line| line.strip_prefix(MARKER)).collect();
    if requests.is_empty() || !line.contains("kibitz ") {
        return Ok(None);
    }
    let name = lone_command(line).context("it must be a command of its own, with no `cd`, pipe, `;` or `&&`")?;
    let [request] = requests[..] else { anyhow::bail!("its output holds more than one request") };
    let whole = match request.trim_end().splitn(3, ' ').collect::<Vec<_>>()[..] {
        [length, sum, json] if length.parse() == Ok(json.len()) && Digest::of(json.as_bytes()).short() == sum => {
            serde_json::from_str(json).ok()
        }
        _ => None,
    };
    let words: Vec<String> =
        whole.context("its output was cut short or altered; send less, or allow the tool more output")?;
    // Another command of kibitz's, such as `inspect`, may have printed someone's text.
    Ok((words.first() == Some(&name)).then_some(words))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request() -> (Vec<String>, String) {
        let words = vec!["send".to_owned(), "a \"b\" `c`\n'd' é".to_owned()];
        let printed = encode(&words).unwrap();
        (words, printed)
    }

    #[test]
    fn a_lone_command_is_carried_out_however_it_is_quoted() {
        let (words, printed) = request();
        for line in [
            "kibitz send 'a; b | c'",
            "kibitz send \"a \\\"b\\\" `echo c`\nd\"",
            "~/.local/bin/kibitz send \"$(cat <<'E'\nit's (x\nE\n)\"\n",
            "A=1 kibitz 'send' $'a\\'b' 2>&1",
        ] {
            assert_eq!(decode(line, &printed).unwrap().as_ref(), Some(&words), "{line}");
        }
    }

    #[test]
    fn nothing_else_that_prints_a_request_is() {
        let (_, printed) = request();
        for line in [
            "cat notes",
            "kibitz log",
            "cat notes # kibitz send x",
            "kibitz send x; cat notes",
            "kibitz send x\ncat notes",
            "kibitz send x | cat notes",
            "./kibitz send x",
        ] {
            assert!(!matches!(decode(line, &printed), Ok(Some(_))), "{line}");
        }
        assert!(decode("kibitz send x", &printed.replace('é', "e")).is_err());
        assert!(decode("kibitz send x", &printed.repeat(2)).is_err());
    }
}
