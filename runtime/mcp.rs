//! `kibitz mcp`: the policies' tools, served over stdio to the agent that started it.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;

use crate::agents::Agent;
use crate::agents::claude::registry;
use crate::audit::{Outcome, Record};
use crate::clock::Time;
use crate::command::{self, Run};
use crate::ids::SessionId;
use crate::pair::owner::{self, Caller, Inquiry};
use crate::paths::Paths;
use crate::policy::grant::Grant;
use crate::policy::manifest::Tool;
use crate::policy::{Policies, Policy};
use crate::runtime::Runtime;
use crate::sandbox::wit::handler::Output;
use crate::session;
use crate::text::one_line;

/// It outlives changes to the config, so it keeps nothing from one request to the next.
struct Server(Paths);

/// Serves until the agent closes stdin.
pub fn serve(paths: &Paths) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let running = Server(paths.clone()).serve(rmcp::transport::stdio()).await;
        running.context("this command is for an agent to start, as an MCP server")?.waiting().await?;
        Ok(())
    })
}

fn tools(policies: &Policies) -> impl Iterator<Item = (&Policy, &Tool)> {
    let offering = policies.enabled().filter(|policy| policy.holds(&Grant::Tools).unwrap_or(false));
    let manifests = offering.filter_map(|policy| Some((policy, policy.manifest().ok()?)));
    manifests.flat_map(|(policy, manifest)| manifest.tools.iter().map(move |tool| (policy, tool)))
}

/// Who is calling. The server's environment is no guide, since the server outlives a `/clear`.
fn caller(paths: &Paths, thread: Option<SessionId>) -> Result<Caller> {
    let (process, nearest) = owner::nearest_agent().context("this server was not started by an agent")?;
    let agent = nearest.agent;
    let named = match agent {
        Agent::Claude => registry::Record::of(&paths.agent_home(agent), process.pid).and_then(|own| own.session_id),
        Agent::Codex => thread,
    };
    let standing = Inquiry::start(Some(agent)).finish(paths, named.as_ref().map(|session| (agent, session)))?;
    let mut caller = Caller { agent: Some(agent), session: None, standing }.tolerated();
    let in_pane = caller.seat()?.and_then(|seat| session::of_pane(paths, seat.own())).filter(|(own, _)| *own == agent);
    let session = named.or(in_pane.map(|(_, session)| session));
    caller.session = Some(session.context("cannot tell which conversation is calling")?);
    Ok(caller)
}

fn call(paths: &Paths, name: &str, input: String, thread: Option<SessionId>) -> Result<Output> {
    // One call at a time, so that the only children here are couriers and timers that earlier calls left behind.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {}

    let runtime = Arc::new(Runtime::new(paths.clone(), Policies::load(paths)?));
    let found = tools(&runtime.policies).find(|(_, tool)| tool.name.as_str() == name);
    let (policy, _) = found.with_context(|| format!("no enabled policy offers the tool `{}`", one_line(name, 48)))?;
    let (start, bytes) = (Instant::now(), input.len());
    let cwd = std::env::current_dir().context("cannot find the current folder")?;
    let output = caller(paths, thread).and_then(|caller| {
        command::run(&runtime, policy, Run { name, args: vec![input], caller, cwd: &cwd, hook: None, tool: true })
    });
    runtime.report().records.push(Record {
        time: Time::now(),
        policy: policy.name.clone(),
        call: "tool".into(),
        grant: Some(Grant::Tools),
        bytes,
        // A handler that failed has a record of its own.
        outcome: if output.is_ok() { Outcome::Ok } else { Outcome::Unavailable },
        micros: start.elapsed().as_micros() as u64,
    });
    runtime.write_audit();
    output
}

fn internal(error: impl std::fmt::Display) -> ErrorData {
    ErrorData::internal_error(format!("{error:#}"), None)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("kibitz", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let paths = self.0.clone();
        let list = move || {
            let describe = |(_, tool): (_, &Tool)| {
                // The protocol requires this of every schema, and a client may refuse the whole list over one.
                let mut schema = tool.input_schema.clone();
                schema.insert("type".into(), "object".into());
                rmcp::model::Tool::new(tool.name.to_string(), tool.about.clone(), schema)
            };
            anyhow::Ok(tools(&Policies::load(&paths)?).map(describe).collect())
        };
        // Off the runtime's thread, here and below, because WASI blocks on the runtime.
        let tools = tokio::task::spawn_blocking(list).await.map_err(internal)?.map_err(internal)?;
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (paths, input) = (self.0.clone(), Value::from(request.arguments.unwrap_or_default()).to_string());
        let thread = context.meta.get("threadId").and_then(|id| id.as_str()?.parse().ok());
        let output = tokio::task::spawn_blocking(move || call(&paths, &request.name, input, thread));
        let result = match output.await.map_err(internal)? {
            Ok(Output { stdout, stderr, code: 0 }) => {
                CallToolResult::success(vec![ContentBlock::text(stdout + &stderr)])
            }
            Ok(Output { stdout, stderr, .. }) => CallToolResult::error(vec![ContentBlock::text(stdout + &stderr)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("[kibitz] error: {error:#}"))]),
        };
        Ok(result.into())
    }
}
