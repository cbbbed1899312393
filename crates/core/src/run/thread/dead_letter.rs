//! What the dead-letter queue keeps: the whole of something that could not finish, and why.

use serde::{Deserialize, Serialize};

use crate::event::{Request, Timestamp};
use crate::fault::Diagnosis;
use crate::id::{RunId, ThreadId};
use crate::message::Outgoing;
use crate::run::{Entry, Run};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeadLetter {
    /// This is `<run>-<generation>` for a run, and the same with `-reply` for its reply.
    pub id: String,
    pub run: RunId,
    pub thread: ThreadId,
    pub at: Timestamp,
    pub diagnosis: Diagnosis,
    #[serde(rename = "casualty")]
    pub item: DeadItem,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeadItem {
    Run {
        generation: u32,
        request: Request,
        entries: Vec<Entry>,
    },
    Message(Outgoing),
}

impl DeadLetter {
    pub fn run_letter_id(run: &RunId, generation: u32) -> String {
        format!("{run}-{generation}")
    }

    pub fn of_run(run: &Run, diagnosis: Diagnosis, at: Timestamp) -> Self {
        Self {
            id: Self::run_letter_id(&run.id, run.generation),
            run: run.id.clone(),
            thread: run.request.thread.clone(),
            at,
            diagnosis,
            item: DeadItem::Run {
                generation: run.generation,
                request: run.request.clone(),
                entries: run.entries.clone(),
            },
        }
    }

    pub fn of_message(message: &Outgoing, diagnosis: Diagnosis, at: Timestamp) -> Self {
        Self {
            id: format!("{}-reply", message.key),
            run: message.run.clone(),
            thread: message.thread.clone(),
            at,
            diagnosis,
            item: DeadItem::Message(message.clone()),
        }
    }
}
