//! The tools that act on the run itself, on its thread or on its memory.

mod ask_user;
mod read_result;
mod read_skill;
mod remember;
mod task;
mod todo;
mod update_state;

pub use ask_user::AskUser;
use ratchetd_core::conversation::{ToolCall, ToolResult};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Harness, ToolName};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{Changes, Fact, Run};
pub use read_result::ReadResult;
pub use read_skill::ReadSkill;
pub use remember::Remember;
pub use task::{Task, collect};
pub use todo::Todo;
pub use update_state::UpdateState;

use super::{arguments, error};
use crate::store::Store;
use crate::workspace::{Error, refuse};

pub struct Context<'a> {
    pub run: &'a Run,
    pub harness: &'a Harness,
    pub store: &'a Store,
    pub redactor: &'a Redactor,
}

pub async fn call(call: &ToolCall, context: &Context<'_>) -> Result<Fact, Fault> {
    fn read<T: serde::de::DeserializeOwned>(call: &ToolCall) -> Result<T, Error> {
        arguments(call).map_err(Error::Refused)
    }
    let mut memory = None;
    let outcome = async {
        match call.name.as_str() {
            ToolName::ASK_USER => read::<AskUser>(call)?.run(context),
            ToolName::TODO => read::<Todo>(call)?.run(),
            ToolName::UPDATE_STATE => read::<UpdateState>(call)?.run(),
            ToolName::TASK => read::<Task>(call)?.run(context),
            ToolName::READ_RESULT => read::<ReadResult>(call)?.run(context),
            ToolName::READ_SKILL => read::<ReadSkill>(call)?.run(context),
            ToolName::REMEMBER => {
                let (text, write) = read::<Remember>(call)?.run(context).await?;
                memory = write.map(Box::new);
                Ok(text)
            }
            _ => refuse("this version of ratchetd does not have that tool"),
        }
    };
    match outcome.await {
        Ok(text) => Ok(Fact::ToolReturned {
            result: ToolResult::new(call, context.redactor.mask(&text).into_owned(), false),
            changes: Changes::new(),
            commands: Vec::new(),
            memory,
        }),
        Err(Error::Refused(why)) => Ok(error(call, &why)),
        Err(Error::Fault(fault)) => Err(fault),
    }
}
