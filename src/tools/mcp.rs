//! A run's connections to its MCP servers. Each is opened when it is first needed, and ends when the run lets go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::conversation::{ToolCall, ToolResult, ToolSpec};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, McpServer, McpTool};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Fact;
use ratchetd_core::text::{clip, excerpt, join};
use rmcp::model::CallToolRequestParams;
use rmcp::serve_client;
use rmcp::service::{RoleClient, RunningService, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{arguments, error, returned};
use crate::net;
use crate::net::json::items;
use crate::sandbox::Finished;
use crate::workspace::{Error, Program, Served, Shells};

const MAX_RESULT_BYTES: usize = 2 << 20;
/// A server's whole output is limited, since one endless line would otherwise be held in memory.
const MAX_SESSION_BYTES: u64 = 256 << 20;
const EXIT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Sessions<'a> {
    shells: &'a Shells,
    redactor: &'a Redactor,
    /// The key is the agent's name and the server's.
    open: Mutex<HashMap<(String, String), Arc<Session>>>,
}

struct Session {
    client: RunningService<RoleClient, ()>,
    _process: Option<AbortOnDropHandle<Result<Finished, Fault>>>,
}

fn unusable(name: &str, why: impl ToString) -> Fault {
    Fault::transient(format!(
        "the MCP server {name} cannot be used: {}",
        excerpt(&why.to_string(), 400)
    ))
}

impl<'a> Sessions<'a> {
    pub fn new(shells: &'a Shells, redactor: &'a Redactor) -> Self {
        Self {
            shells,
            redactor,
            open: Mutex::default(),
        }
    }

    /// Asks the servers to describe the tools that the agent lists.
    pub async fn specs(&self, harness: &Harness) -> Result<Vec<ToolSpec>, Fault> {
        let mut specs = Vec::new();
        for (name, server) in &harness.extensions.mcp {
            let session = self.session(name, server, harness).await?;
            let offered = timeout(server.timeout, session.client.list_all_tools()).await;
            let offered = offered
                .map_err(|why| unusable(name, why))?
                .map_err(|why| unusable(name, why))?;
            for McpTool {
                name: tool,
                own_name,
                ..
            } in harness
                .extensions
                .mcp_tools()
                .filter(|tool| tool.server_name == name)
            {
                let found = offered
                    .iter()
                    .find(|offered| offered.name == **own_name)
                    .ok_or_else(|| {
                        let choices = join(offered.iter().map(|tool| &tool.name), ", ");
                        Fault::permanent(
                            format!("the MCP server {name} has no tool `{own_name}`"),
                            format!("It has {}.", clip(&choices, 1_000)),
                        )
                    })?;
                let description = harness
                    .descriptions
                    .get(&tool)
                    .map(String::as_str)
                    .or(found.description.as_deref());
                let description = description.unwrap_or(own_name).to_owned();
                specs.push(ToolSpec {
                    name: tool,
                    description,
                    parameters: json!(*found.input_schema),
                });
            }
        }
        Ok(specs)
    }

    /// A fault comes before the call is made. Whatever goes wrong after that is its result.
    pub async fn call(
        &self,
        tool: &McpTool<'_>,
        call: &ToolCall,
        harness: &Harness,
    ) -> Result<Fact, Fault> {
        let given = match arguments(call) {
            Ok(given) => given,
            Err(Error::Refused(why)) => return Ok(error(call, &why)),
            Err(Error::Fault(fault)) => return Err(fault),
        };
        let session = self.session(tool.server_name, tool.server, harness).await?;
        let request = CallToolRequestParams::new(tool.own_name.clone()).with_arguments(given);
        let why = match timeout(tool.server.timeout, session.client.call_tool(request)).await {
            Ok(Ok(result)) => {
                let text = clip(
                    &self.redactor.redact(&as_text(&json!(result))),
                    MAX_RESULT_BYTES,
                )
                .into_owned();
                return Ok(returned(ToolResult::new(
                    call,
                    text,
                    result.is_error == Some(true),
                )));
            }
            Ok(Err(ServiceError::McpError(refusal))) => {
                return Ok(error(call, &self.redactor.redact(&refusal.message)));
            }
            Ok(Err(why)) => self.redactor.redact(&why.to_string()),
            Err(_) => "it did not answer in time".to_owned(),
        };
        self.open
            .lock()
            .await
            .remove(&(harness.agent.clone(), tool.server_name.to_owned()));
        Ok(error(
            call,
            &format!("the server was lost during the call ({why}), so its outcome is unknown"),
        ))
    }

    async fn session(
        &self,
        name: &str,
        server: &McpServer,
        harness: &Harness,
    ) -> Result<Arc<Session>, Fault> {
        let key = (harness.agent.clone(), name.to_owned());
        let mut open = self.open.lock().await;
        if let Some(session) = open
            .get(&key)
            .filter(|session| !session.client.is_transport_closed())
        {
            return Ok(session.clone());
        }
        let session = timeout(
            server.timeout,
            Box::pin(self.connect(name, server, harness)),
        )
        .await;
        let session = Arc::new(session.map_err(|_| unusable(name, "it did not start in time"))??);
        open.insert(key, session.clone());
        Ok(session)
    }

    async fn connect(
        &self,
        name: &str,
        server: &McpServer,
        harness: &Harness,
    ) -> Result<Session, Fault> {
        if let Some(url) = server.url.as_ref().map(|url| url.url()) {
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
            if let Some(secret) = &server.bearer {
                config = config.auth_header(self.shells.secret(secret)?.expose_secret());
            }
            let http = net::client(url).map_err(|why| unusable(name, why))?;
            let client =
                serve_client((), StreamableHttpClientTransport::with_client(http, config)).await;
            return Ok(Session {
                client: client.map_err(|why| unusable(name, why))?,
                _process: None,
            });
        }
        let command = server
            .command
            .clone()
            .ok_or_else(|| unusable(name, "it has no command"))?;
        let program = Program {
            command,
            note: "MCP server",
            grants: server.grants(),
            limits: harness.workspace_config.commands.clone(),
            timeout: harness.limits.time,
        };
        let Served {
            input,
            output,
            ending,
        } = self.shells.serve(program)?;
        match serve_client((), (output.take(MAX_SESSION_BYTES), input)).await {
            Ok(client) => Ok(Session {
                client,
                _process: Some(ending),
            }),
            Err(why) => Err(match timeout(EXIT_TIMEOUT, ending).await {
                Ok(Ok(ended)) => Fault::permanent(
                    format!(
                        "the MCP server {name} ended as it started, with {}",
                        ended?.record.failure_summary()
                    ),
                    "Check its command, secrets and hosts. sandbox.read must list any folder that it needs.",
                ),
                _ => unusable(name, why),
            }),
        }
    }
}

fn as_text(result: &Value) -> String {
    let text = join(items(&result["content"]).iter().map(block_as_text), "\n");
    match &result["structuredContent"] {
        _ if !text.is_empty() => text,
        Value::Null => "[no content]".to_owned(),
        structured => structured.to_string(),
    }
}

fn block_as_text(block: &Value) -> String {
    let candidates = [&block["text"], &block["resource"]["text"], &block["uri"]];
    match candidates.into_iter().find_map(Value::as_str) {
        Some(text) => text.to_owned(),
        None => format!(
            "[content of type {}, which is not passed on]",
            block["type"]
        ),
    }
}
