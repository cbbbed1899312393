//! Checks what a test of the whole daemon cannot: short deadlines, dropped futures and the exact events.

use ratchetd_core::run::WorkStatus;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::time::timeout;

use super::*;

const MOMENT: Duration = Duration::from_millis(50);

/// The agent's ends of the pipes.
struct Agent {
    input: BufReader<DuplexStream>,
    output: DuplexStream,
}

impl Agent {
    async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        self.output
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn update(&mut self, update: Value) {
        let params = json!({ "sessionId": "s", "update": update });
        self.send(json!({ "method": "session/update", "params": params }))
            .await;
    }

    async fn receive(&mut self) -> Value {
        let mut line = String::new();
        self.input.read_line(&mut line).await.unwrap();
        line.parse().unwrap()
    }
}

/// Opens a session whose agent reads through a small pipe.
async fn open(silence_timeout: Duration) -> (Session, Agent) {
    let (reader, output) = tokio::io::duplex(1 << 16);
    let (writer, input) = tokio::io::duplex(64);
    let mut agent = Agent {
        input: BufReader::new(input),
        output,
    };
    let setup = Setup {
        silence_timeout,
        ..Setup::new("/w")
    };
    let handshake = async {
        for result in [json!({ "protocolVersion": 1 }), json!({ "sessionId": "s" })] {
            let request = agent.receive().await;
            agent
                .send(json!({ "id": request["id"], "result": result }))
                .await;
        }
    };
    let (session, ()) = tokio::join!(Session::open(reader, writer, setup), handshake);
    (session.unwrap(), agent)
}

#[tokio::test]
async fn silence_is_a_fault_unless_a_tool_is_running() {
    let (mut session, mut agent) = open(MOMENT).await;
    session.prompt("Go.", &[]);
    agent
        .update(json!({ "sessionUpdate": "tool_call", "toolCallId": "a", "title": "Test" }))
        .await;
    session.next_event().await.unwrap();
    assert!(timeout(MOMENT * 3, session.next_event()).await.is_err());

    agent
        .update(
            json!({ "sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "failed" }),
        )
        .await;
    let Event::Update(EngineUpdate::Tool(tool)) = session.next_event().await.unwrap() else {
        panic!("the update is not a tool call");
    };
    assert_eq!(
        (tool.title.as_str(), tool.status),
        ("Test", WorkStatus::Failed)
    );
    assert!(matches!(session.next_event().await, Err(Error::Silent(_))));
}

#[tokio::test]
async fn a_wait_that_is_dropped_half_way_through_a_line_loses_nothing() {
    let (mut session, mut agent) = open(Duration::from_secs(600)).await;
    let prompt = "long ".repeat(100);
    session.prompt(&prompt, &[]);
    session.cancel();
    agent
        .output
        .write_all(br#"{"jsonrpc":"2.0","id":3,"#)
        .await
        .unwrap();
    assert!(timeout(MOMENT, session.next_event()).await.is_err());

    let rest = async {
        assert_eq!(agent.receive().await["params"]["prompt"][0]["text"], prompt);
        assert_eq!(agent.receive().await["method"], "session/cancel");
        let error = b"\"error\":{\"code\":-32603,\"message\":\"Aborted\"}}\n";
        agent.output.write_all(error).await.unwrap();
    };
    let (event, ()) = tokio::join!(session.next_event(), rest);
    let ended = Event::Ended {
        reason: StopReason::Cancelled,
        answer: String::new(),
    };
    assert_eq!(event.unwrap(), ended);
}
