//! A scripted model on loopback, which serves both agents and remembers what each pane told it.

use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tiny_http::{Header, Response, Server};

use super::script::{Action, Step, say};
use super::{anthropic, openai};

/// The agents are configured to name their tmux pane in this header.
pub const PANE_HEADER: &str = "X-Pane";
/// The reply to anything that has no script.
pub const UNSCRIPTED: &str = "Noted.";
const HEADER: &str = "[kibitz from:";

/// The part of a request that follows the model's last answer.
#[derive(Clone, Debug, Default)]
pub struct News {
    /// How many items of the conversation come before it.
    pub offset: usize,
    pub texts: Vec<String>,
    pub result: Option<ToolResult>,
}

#[derive(Clone, Debug)]
pub struct ToolResult {
    pub call_id: String,
    pub output: String,
}

/// What an agent asks for. Only a turn of the conversation is scripted.
pub enum Query {
    Turn(News),
    /// A title or a summary, with the answer that will do.
    Chore(&'static str),
}

struct Script {
    cue: String,
    headed: bool,
    steps: Vec<Step>,
}

/// One request that belonged to a conversation.
#[derive(Clone)]
pub struct Request {
    pub body: Arc<Value>,
    pub news: News,
}

#[derive(Default)]
struct State {
    scripts: Vec<Script>,
    requests: Vec<(String, Request)>,
    input_tokens: Option<u64>,
}

#[derive(Clone)]
pub struct Model {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub fn start() -> Self {
        let server = Server::http("127.0.0.1:0").expect("loopback is up");
        let model = Self { url: format!("http://{}", server.server_addr()), state: Arc::default() };
        let state = Arc::downgrade(&model.state);
        thread::spawn(move || {
            while state.strong_count() > 0 {
                if let Ok(Some(request)) = server.recv_timeout(Duration::from_millis(500)) {
                    let state = state.clone();
                    thread::spawn(move || serve(&state, request));
                }
            }
        });
        model
    }

    /// Scripts the answer to any prompt that contains `cue`, other than a message from kibitz.
    pub fn on(&self, cue: &str, steps: impl Into<Vec<Step>>) {
        self.state.lock().unwrap().scripts.push(Script { cue: cue.into(), headed: false, steps: steps.into() });
    }

    /// Scripts the answer to a message from kibitz that contains `cue`.
    pub fn on_message(&self, cue: &str, steps: impl Into<Vec<Step>>) {
        self.state.lock().unwrap().scripts.push(Script { cue: cue.into(), headed: true, steps: steps.into() });
    }

    /// Sets the size that later answers give for their requests.
    pub fn report_input_tokens(&self, tokens: u64) {
        self.state.lock().unwrap().input_tokens = Some(tokens);
    }

    pub fn requests(&self, pane: &str) -> Vec<Request> {
        let state = self.state.lock().unwrap();
        state.requests.iter().filter(|(from, _)| from == pane).map(|(_, request)| request.clone()).collect()
    }

    /// Each message from kibitz that the pane's model was given. A retried request does not count twice.
    pub fn messages(&self, pane: &str) -> Vec<String> {
        let mut seen = Vec::new();
        for Request { news, .. } in self.requests(pane) {
            for (index, text) in news.texts.into_iter().enumerate() {
                let entry = (news.offset, index, text);
                if is_headed(&entry.2) && !seen.contains(&entry) {
                    seen.push(entry);
                }
            }
        }
        seen.into_iter().map(|(_, _, text)| text).collect()
    }
}

fn is_headed(text: &str) -> bool {
    text.starts_with(HEADER)
}

impl State {
    /// The script and the step of it that answer `news`: a cue starts a script, and a tool's result continues one.
    fn position(&self, news: &News) -> Option<(usize, usize)> {
        // Older texts are prompts that were interrupted or failed.
        let is_attachment = |text: &str| text.starts_with("<system-reminder>") || text.starts_with("<skill>");
        let newest = news.texts.iter().rposition(|text| !is_attachment(text)).unwrap_or(0);
        let cued = self.scripts.iter().rposition(|script| {
            news.texts[newest..].iter().any(|text| is_headed(text) == script.headed && text.contains(&script.cue))
        });
        cued.map(|script| (script, 0)).or_else(|| {
            let mut numbers = news.result.as_ref()?.call_id.split('_').filter_map(|part| part.parse::<usize>().ok());
            Some((numbers.next()?, numbers.next()? + 1))
        })
    }

    /// The next step, and an id for it from which its position can be read back.
    fn answer(&mut self, pane: String, request: Request) -> (Step, String) {
        let position = self.position(&request.news);
        self.requests.push((pane, request));
        let step = position.and_then(|(script, step)| self.scripts[script].steps.get(step).cloned());
        let (script, index) = position.unwrap_or_default();
        (step.unwrap_or_else(|| say(UNSCRIPTED)), format!("{script}_{index}_{}", self.requests.len()))
    }
}

fn serve(state: &Weak<Mutex<State>>, mut http: tiny_http::Request) -> Option<()> {
    type Wire = (fn(&Value) -> Query, fn(&Value, &Action, &str, u64) -> Vec<Value>);
    let (read, write): Wire = match http.url().split('?').next()? {
        "/v1/messages" => (anthropic::query, anthropic::events),
        "/v1/responses" => (openai::query, openai::events),
        _ => return http.respond(Response::empty(404)).ok(),
    };
    let pane = http.headers().iter().find(|header| header.field.equiv(PANE_HEADER));
    let pane = pane.map(|header| header.value.to_string()).unwrap_or_default();
    let body: Arc<Value> = Arc::new(serde_json::from_str(&std::io::read_to_string(http.as_reader()).ok()?).ok()?);

    let (step, id) = match read(&body) {
        Query::Turn(news) => state.upgrade()?.lock().unwrap().answer(pane, Request { body: body.clone(), news }),
        Query::Chore(reply) => (say(reply), "chore".into()),
    };
    while step.gate.as_ref().is_some_and(|gate| !gate.lets_through()) {
        state.upgrade()?;
        thread::sleep(Duration::from_millis(10));
    }

    let (status, content_type, text) = if matches!(step.action, Action::Fail) {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": "scripted failure"}});
        (400, "application/json", error.to_string())
    } else {
        let tokens = state.upgrade()?.lock().unwrap().input_tokens.unwrap_or(100);
        let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap());
        (200, "text/event-stream", write(&body, &step.action, &id, tokens).iter().map(frame).collect())
    };
    let headers = [("Content-Type", content_type), ("Connection", "close")];
    let mut response = Response::from_string(text).with_status_code(status);
    for (name, value) in headers {
        response.add_header(Header::from_bytes(name, value).unwrap());
    }
    http.respond(response).ok()
}

/// Both APIs give content either as a string or as a list of blocks.
pub fn texts_of(content: &Value) -> Vec<String> {
    match content {
        Value::String(text) => vec![text.clone()],
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).map(Into::into).collect(),
        _ => Vec::new(),
    }
}
