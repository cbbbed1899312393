//! The answers that a test can give the fake model.

use std::time::Duration;

use serde_json::{Value, json};

#[derive(Clone)]
pub enum Answer {
    Says(String),
    /// Tool calls, each as its name and its arguments.
    Calls(Vec<(String, String)>),
    /// A response that is sent exactly as given.
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// A stream that is sent a chunk at a time, and that may then stay open for ever.
    Trickle {
        chunks: Vec<String>,
        gap: Duration,
        then_hangs: bool,
    },
    /// An answer that is not sent until the test calls `release`.
    Held(Box<Answer>),
    /// An answer that is sent after a delay.
    Slow(Duration, Box<Answer>),
    /// The test did not expect the call. The daemon gets an error, and the world's teardown fails.
    Unexpected,
}

pub fn says(text: impl ToString) -> Answer {
    Answer::Says(text.to_string())
}

pub fn calls(tool: &str, arguments: impl ToString) -> Answer {
    Answer::Calls(vec![(tool.to_owned(), arguments.to_string())])
}

pub fn reads(path: &str) -> Answer {
    calls("read_file", json!({ "path": path }))
}

pub fn writes(path: &str, content: &str) -> Answer {
    calls("write_file", json!({ "path": path, "content": content }))
}

pub fn runs(script: &str) -> Answer {
    calls(
        "run_cmd",
        json!({ "command": ["sh", "-c", script], "note": "To see." }),
    )
}

pub fn held(answer: Answer) -> Answer {
    Answer::Held(Box::new(answer))
}

pub fn fails(status: u16, error: Value) -> Answer {
    Answer::Http {
        status,
        headers: Vec::new(),
        body: json!({ "error": error }).to_string(),
    }
}

/// A reply that is sent as given, whether or not a stream was asked for.
pub fn sends(body: impl ToString) -> Answer {
    Answer::Http {
        status: 200,
        headers: Vec::new(),
        body: body.to_string(),
    }
}

/// A verdict on the fixture's `RUBRIC`, in which these criteria fail and the others pass.
pub fn fails_criteria(failed: &[&str]) -> Answer {
    let grade =
        |id: &str| json!({ "reason": format!("About {id}."), "pass": !failed.contains(&id) });
    says(json!({ "links": grade("links"), "tone": grade("tone") }))
}
