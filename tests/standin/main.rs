//! A stand-in for Claude Code or Codex, whichever name it is run under.
//!
//! It has no model: it answers with a stock line, or as a test tells it to through a socket. Its screen, keys, hooks and
//! transcript follow the captures in `tests/fixtures`. It keeps a record of all that reaches it.

mod agent;
mod children;
mod composer;
mod keys;
mod screen;
#[path = "../support/mod.rs"]
mod support;

use std::fs::{self, File};
use std::io::{Read, Write, stdin};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};
use std::sync::mpsc::{Sender, channel};
use std::time::SystemTime;
use std::{env, thread};

use nix::sys::signal::{SigSet, Signal};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use serde_json::{Value, json};

use agent::Agent;
use keys::Decoder;
use support::protocol::{Identity, standin_file};
use support::{Kind, Output, Outputs, Request};

enum Message {
    Input(Vec<u8>, SystemTime),
    Resize,
    Request(Request, Sender<Value>),
    /// The answer to `Exit` or `BecomeShell` is on its way, so the process may go.
    Leave {
        shell: bool,
    },
}

fn main() {
    let program = PathBuf::from(env::args().next().unwrap());
    let kind = Kind::ALL.into_iter().find(|kind| program.ends_with(kind.name()));
    let kind = kind.expect("run the stand-in through a link named claude or codex");
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [flag] if flag == "--version" => println!("{}", version(kind)),
        [mode, prompt] if mode == "-p" || mode == "exec" => nested(kind, prompt),
        // The real one answers questions about its hooks here.
        [mode, ..] if mode == "app-server" => exit(1),
        _ => interactive(kind),
    }
}

fn version(kind: Kind) -> &'static str {
    match kind {
        Kind::Claude => "2.1.358 (Claude Code)",
        Kind::Codex => "codex-cli 0.177.4",
    }
}

/// `claude -p PROMPT` or `codex exec PROMPT`: one turn with no screen, in whatever pane it inherits.
fn nested(kind: Kind, prompt: &str) {
    let mut agent = Agent::new(kind, &home(), File::create("/dev/null").unwrap(), false);
    agent.handle(Request::Submit(prompt.into()));
    let outputs = agent.handle(Request::Finish("The nested agent's reply.".into()));
    println!("{}", json!(outputs));
}

fn home() -> PathBuf {
    env::home_dir().expect("HOME is set")
}

fn interactive(kind: Kind) {
    let pane = env::var("TMUX_PANE").expect("the stand-in runs in tmux");
    let file = |extension| standin_file(&home(), &pane, extension);
    let record = |extension| File::options().create(true).append(true).open(file(extension)).unwrap();
    fs::create_dir_all(file("socket").parent().unwrap()).unwrap();

    let cooked = tcgetattr(stdin()).unwrap();
    let mut raw = cooked.clone();
    raw.make_raw();
    tcsetattr(stdin(), OptionalActions::Now, &raw).unwrap();
    print!("{}", screen::ENTER);

    let (sender, messages) = channel();
    watch_size(sender.clone());
    read_terminal(sender.clone(), record("input"));
    let mut agent = Agent::new(kind, &home(), record("events"), true);
    listen(sender, &file("socket"));

    let mut decoder = Decoder::default();
    let shell = loop {
        agent.draw();
        match messages.recv().unwrap() {
            Message::Input(bytes, at) => decoder.feed(&bytes).into_iter().for_each(|key| agent.press(key, at)),
            Message::Resize => {}
            Message::Request(Request::Identify, answer) => answer.send(json!(agent.identity())).unwrap(),
            Message::Request(request, answer) => {
                let outputs = agent.handle(request);
                agent.draw();
                answer.send(json!(outputs)).unwrap();
            }
            Message::Leave { shell } => break shell,
        }
        if agent.has_quit() {
            break false;
        }
    };

    fs::remove_file(file("socket")).unwrap();
    print!("{}", screen::LEAVE);
    std::io::stdout().flush().unwrap();
    tcsetattr(stdin(), OptionalActions::Now, &cooked).unwrap();
    if shell {
        panic!("cannot run a shell: {}", Command::new("sh").exec());
    }
}

fn watch_size(sender: Sender<Message>) {
    let resize = SigSet::from(Signal::SIGWINCH);
    resize.thread_block().unwrap();
    thread::spawn(move || while resize.wait().is_ok() && sender.send(Message::Resize).is_ok() {});
}

fn read_terminal(sender: Sender<Message>, mut record: File) {
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = stdin().read(&mut buffer) {
            let at = SystemTime::now();
            record.write_all(&buffer[..length]).unwrap();
            let _ = sender.send(Message::Input(buffer[..length].to_vec(), at));
        }
        exit(0);
    });
}

fn listen(sender: Sender<Message>, socket: &Path) {
    let _ = fs::remove_file(socket);
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let sender = sender.clone();
            thread::spawn(move || serve(&sender, stream));
        }
    });
}

fn serve(sender: &Sender<Message>, mut stream: UnixStream) {
    // A connection with no request is a test checking that the agent is up.
    let Ok(request) = serde_json::from_str(&std::io::read_to_string(&stream).unwrap()) else { return };
    let ask = |request| {
        let (answer, answered) = channel();
        sender.send(Message::Request(request, answer)).unwrap();
        answered.recv().unwrap()
    };
    let leave = match request {
        Request::Exit => Some(Message::Leave { shell: false }),
        Request::BecomeShell => Some(Message::Leave { shell: true }),
        _ => None,
    };
    let answer = match request {
        Request::Run { argv, stdin, role } => {
            let identity: Identity = serde_json::from_value(ask(Request::Identify)).unwrap();
            let mut command = children::command(&argv, identity.kind, &identity.session, role);
            json!(Outputs { hooks: vec![], command: Some(Output::of(&mut command, stdin)) })
        }
        request => ask(request),
    };
    stream.write_all(answer.to_string().as_bytes()).unwrap();
    if let Some(leave) = leave {
        sender.send(leave).unwrap();
    }
}
