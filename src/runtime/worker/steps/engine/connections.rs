//! What the daemon serves to an engine: the gateway to its model, and the agent's MCP tools.

use std::time::Duration;

use axum::Router;
use ratchetd_core::conversation::ToolCall;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Engine;
use ratchetd_core::run::{EngineTool, EngineUpdate, Fact, WorkStatus};
use tokio_util::sync::CancellationToken;

use super::EngineTry;
use super::link::Permission;
use crate::agent::engine::Invocation;
use crate::model::gateway::{Event, Gateway};
use crate::sandbox::{Endpoint, new_record};
use crate::tools::mcp_endpoint::McpAddress;
use crate::tools::mcp_endpoint::McpEndpoint;
use crate::workspace::{ShellRequest, vendor_hosts};

/// How long a model call that is still open when the engine is done may take, so that its usage is exact.
const LAST_CALLS_TIME: Duration = Duration::from_secs(5);
/// Each call is in the journal, so their number has a limit.
const MAX_MCP_CALLS: usize = 500;

/// These last as long as the engine's process, and are answered only while it makes an attempt.
pub(super) struct Connections {
    gateway: Option<Gateway>,
    mcp: Option<McpEndpoint>,
}

/// All that it takes to start an engine.
pub(super) struct Launch {
    pub connections: Connections,
    pub request: ShellRequest<'static>,
    pub mcp_server: Option<McpAddress>,
}

impl Connections {
    pub fn has_open_calls(&self) -> bool {
        self.gateway.as_ref().is_some_and(Gateway::has_open_calls)
    }

    /// Returns `None` if there is nothing to serve.
    fn endpoint(&self) -> Result<Option<Endpoint>, Fault> {
        let of_gateway = self.gateway.iter().map(Gateway::router);
        let routers = of_gateway.chain(self.mcp.iter().map(McpEndpoint::router));
        routers.reduce(Router::merge).map(Endpoint::new).transpose()
    }
}

impl EngineTry<'_> {
    pub(super) fn launch(&self, input: String, timeout: Duration) -> Result<Launch, Fault> {
        let models = &self.worker.models;
        let model = self.harness.engine_model();
        let gateway = model.map(|model| models.gateway(model, &self.engine.hosted_tools));
        let tools = &self.run.context.mcp_tools;
        let connections = Connections {
            gateway: gateway.transpose()?,
            mcp: (!tools.is_empty())
                .then(|| McpEndpoint::new(tools.clone()))
                .transpose()?,
        };
        let endpoint = connections.endpoint()?;
        let origin = endpoint.as_ref().map(Endpoint::origin).unwrap_or_default();

        let Invocation { command, grants } = match connections.gateway.as_ref().zip(model) {
            Some((gateway, model)) => Invocation::through(self.engine, model, gateway, &origin),
            None => Invocation::direct(self.engine),
        };
        let remote = self
            .worker
            .remote(self.run, &self.harness.workspace_config)?;
        let repository = remote.map(|remote| remote.client.git_url(&remote.repo.name));
        let label = Some(Engine::LABEL.to_owned());
        let record = new_record(command, String::new(), label, &self.run.commands);
        Ok(Launch {
            mcp_server: connections.mcp.as_ref().map(|mcp| mcp.server(&origin)),
            connections,
            request: ShellRequest {
                timeout: Some(timeout),
                program: Some((grants, input)),
                endpoint,
                vendor_hosts: vendor_hosts(self.engine, repository.as_deref()),
                ..ShellRequest::plain(record)
            },
        })
    }

    /// Answers the engine's calls until `work` is done.
    pub(super) async fn serving<T>(
        &self,
        connections: &mut Connections,
        work: impl Future<Output = T>,
    ) -> T {
        let done = CancellationToken::new();
        let work = async {
            let output = work.await;
            done.cancel();
            output
        };
        let model = self.serve_model(connections.gateway.as_mut(), &done);
        let mcp = self.serve_mcp(connections.mcp.as_mut(), &done);
        tokio::join!(work, model, mcp).0
    }

    /// Revokes the engine's tokens, and counts the calls that this cuts off.
    pub(super) async fn disconnect(&self, connections: Connections) {
        if let Some(mut gateway) = connections.gateway {
            for ended in gateway.close().await {
                self.supervisor.count(ended);
            }
        }
    }

    async fn serve_model(&self, gateway: Option<&mut Gateway>, done: &CancellationToken) {
        let (Some(gateway), Some(model)) = (gateway, self.harness.engine_model()) else {
            return;
        };
        let supervisor = &self.supervisor;
        while let Some(event) = done.run_until_cancelled(gateway.next_event()).await {
            match event {
                Event::Asked(ask) => supervisor.admit(ask, &model.alias).await,
                Event::Ended(ended) => supervisor.count(*ended),
            }
        }
        let last_calls = async {
            loop {
                let has_open_calls = gateway.has_open_calls();
                tokio::select! {
                    biased;
                    event = gateway.next_event() => match event {
                        Event::Asked(ask) => ask.refuse("this attempt has ended"),
                        Event::Ended(ended) => supervisor.count(*ended),
                    },
                    () = std::future::ready(()), if !has_open_calls => return,
                }
            }
        };
        let last_calls =
            tokio::time::timeout(LAST_CALLS_TIME, tokio::task::unconstrained(last_calls));
        supervisor.unless_stopped(last_calls).await;
    }

    async fn serve_mcp(&self, endpoint: Option<&mut McpEndpoint>, done: &CancellationToken) {
        let Some(endpoint) = endpoint else {
            return;
        };
        let mut calls_left = MAX_MCP_CALLS;
        while let Some(request) = done.run_until_cancelled(endpoint.next_call()).await {
            if calls_left == 0 {
                let why = format!("an attempt may make at most {MAX_MCP_CALLS} of these calls");
                request.answer(&why, true);
                continue;
            }
            calls_left -= 1;
            let call = request.call.clone();
            let Some(permission) = self.supervisor.permission(call.clone()).await else {
                return;
            };
            let (output, is_error) = match permission {
                Permission::Refused(refusal) => (refusal.reason, true),
                Permission::Granted if request.is_abandoned() => (
                    "the engine stopped waiting, so this call was not made".to_owned(),
                    true,
                ),
                Permission::Granted => {
                    self.record_mcp(&call, WorkStatus::InProgress, "");
                    let made = done.run_until_cancelled(self.call_mcp(&call)).await;
                    let unknown =
                        "the engine's turn ended during this call, so its outcome is unknown";
                    made.unwrap_or_else(|| (unknown.to_owned(), true))
                }
            };
            let status = if is_error {
                WorkStatus::Failed
            } else {
                WorkStatus::Completed
            };
            self.record_mcp(&call, status, &output);
            self.supervisor.activity.notify_one();
            request.answer(&output, is_error);
        }
    }

    /// Makes the call as for the built-in agent. Returns its output, and whether that is an error.
    async fn call_mcp(&self, call: &ToolCall) -> (String, bool) {
        let worker = self.worker;
        let made = worker.call_tool(call, self.run, self.harness, self.resources);
        match Box::pin(made).await {
            Ok(Fact::ToolReturned { result, .. }) => (result.in_full().to_owned(), result.is_error),
            Ok(_) => ("the tool gave no result".to_owned(), true),
            Err(fault) => (fault.redacted(&worker.redactor).to_string(), true),
        }
    }

    fn record_mcp(&self, call: &ToolCall, status: WorkStatus, output: &str) {
        self.supervisor.record(EngineUpdate::Tool(EngineTool {
            id: call.id.clone().unwrap_or_default(),
            title: call.name.clone(),
            kind: EngineTool::MCP.to_owned(),
            input: call.arguments.clone(),
            status,
            output: output.to_owned(),
        }));
    }
}
