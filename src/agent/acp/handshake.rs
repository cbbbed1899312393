//! Opens a session: agrees on the version, signs in if the agent demands it, and offers the MCP servers.

use agent_client_protocol::JsonRpcRequest;
use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    self, AuthMethod, AuthenticateRequest, EnvVariable, HttpHeader, Implementation,
    InitializeRequest, InitializeResponse, McpServerHttp, McpServerStdio, NewSessionRequest,
    NewSessionResponse, SessionId,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::Setup;
use super::error::{Error, quote};
use super::wire::{Incoming, Wire};
use crate::tools::mcp_bridge;
use crate::tools::mcp_endpoint::McpAddress;

/// What the handshake learned.
pub struct Opened {
    pub session_id: SessionId,
    pub agent_name: Option<String>,
    pub takes_images: bool,
}

pub async fn open(wire: &mut Wire, setup: &Setup) -> Result<Opened, Error> {
    let result = initialize(wire).await?;
    let takes_title = result["agentCapabilities"]["sessionCapabilities"]["title"].is_object();
    let agent: InitializeResponse = wire.read_answer(result)?;
    let capabilities = &agent.agent_capabilities;
    let describe = if capabilities.mcp_capabilities.http {
        over_http
    } else {
        over_stdio
    };
    let servers = setup.mcp_servers.iter().map(describe).collect();
    // The directory is sent as a JSON string, which cannot hold a path that is not UTF-8.
    let cwd = setup.cwd.to_string_lossy().into_owned();
    let request = NewSessionRequest::new(cwd)
        .mcp_servers(servers)
        .meta(setup.meta.clone());
    let result = new_session(wire, &request, &agent.auth_methods).await?;
    let session: NewSessionResponse = wire.read_answer(result)?;
    if takes_title {
        set_title(wire, &session.session_id).await?;
    }
    let agent_name = agent
        .agent_info
        .map(|info| quote(&format!("{} {}", info.name, info.version)));
    Ok(Opened {
        session_id: session.session_id,
        agent_name,
        takes_images: capabilities.prompt_capabilities.image,
    })
}

async fn initialize(wire: &mut Wire) -> Result<Value, Error> {
    // The default capabilities offer no files and no terminal. The agent has both in its sandbox.
    let client = Implementation::new("ratchetd", env!("CARGO_PKG_VERSION"));
    let request = InitializeRequest::new(ProtocolVersion::V1).client_info(client);
    let result = call(wire, &request).await?;
    // The version is read first, because the rest of the answer may have another shape in another version.
    let version: ProtocolVersion = wire.read_answer(result["protocolVersion"].clone())?;
    if version != ProtocolVersion::V1 {
        return Err(Error::Version(version.as_u16()));
    }
    Ok(result)
}

/// Names the session, since an agent would otherwise pay for a model call to do so. It may refuse.
async fn set_title(wire: &mut Wire, session_id: &SessionId) -> Result<(), Error> {
    wire.request_untyped(
        "session/set_title",
        json!({ "sessionId": session_id, "title": "ratchetd" }),
    );
    match answer(wire).await {
        Ok(_) | Err(Error::Refused { .. } | Error::NeedsLogin(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Asks for a session. If the agent demands a login, each method that reads a key from its environment is tried.
async fn new_session(
    wire: &mut Wire,
    request: &NewSessionRequest,
    methods: &[AuthMethod],
) -> Result<Value, Error> {
    let mut outcome = call(wire, request).await;
    for method in methods.iter().filter(|method| uses_key(method)) {
        if !matches!(outcome, Err(Error::NeedsLogin(_))) {
            break;
        }
        outcome = match call(wire, &AuthenticateRequest::new(method.id().clone())).await {
            Ok(_) => call(wire, request).await,
            // Codex has a method for each variable, and refuses those whose variable is not set.
            Err(Error::Refused { message, .. }) => Err(Error::NeedsLogin(message)),
            Err(error) => Err(error),
        };
    }
    outcome
}

/// Says whether a method needs only a key. The protocol has no field for that, and any other would wait for a person.
fn uses_key(method: &AuthMethod) -> bool {
    let AuthMethod::Agent(method) = method else {
        return false;
    };
    let words = format!("{} {}", method.id, method.name).to_lowercase();
    words
        .split(|letter: char| !letter.is_alphanumeric())
        .any(|word| word == "key" || word == "apikey")
}

/// Every agent must take a server over standard input and output, so one that lacks HTTP is given a bridge.
fn over_stdio(server: &McpAddress) -> schema::McpServer {
    let launch = mcp_bridge::Launch::to(server);
    let (name, value) = launch.variable;
    let bridge = McpServerStdio::new(&server.name, launch.program)
        .args(vec![mcp_bridge::ARGUMENT.to_owned()])
        .env(vec![EnvVariable::new(name, value)]);
    schema::McpServer::Stdio(bridge)
}

fn over_http(server: &McpAddress) -> schema::McpServer {
    let headers = server
        .headers
        .iter()
        .map(|(name, value)| HttpHeader::new(name, value))
        .collect();
    schema::McpServer::Http(McpServerHttp::new(&server.name, &server.url).headers(headers))
}

async fn call(
    wire: &mut Wire,
    request: &(impl JsonRpcRequest + Serialize + Sync),
) -> Result<Value, Error> {
    wire.request(request);
    answer(wire).await
}

async fn answer(wire: &mut Wire) -> Result<Value, Error> {
    loop {
        match wire.receive().await? {
            Incoming::Answer(result) => return Ok(result),
            Incoming::Request { id, .. } => {
                wire.refuse(id, agent_client_protocol::Error::method_not_found());
            }
            Incoming::Notification { .. } => {}
        }
    }
}
