//! Tells a thread command, such as `stop`, from a request. A message stays whichever it was first stored as, however
//! often it is delivered.

use ratchetd_core::command::ThreadCommand;
use ratchetd_core::decision::{BareDecision, Meaning};
use ratchetd_core::event::{Origin, Request, StoredCommand, Timestamp};
use ratchetd_core::run::OwnPull;

use super::IntakeContext;
use crate::store::{Error, Store};

/// Returns the pull request that `message` was written on, if an agent opened that.
pub async fn own_pull(store: &Store, message: &Request) -> Result<Option<OwnPull>, Error> {
    let Origin::Forge(event) = &message.origin else {
        return Ok(None);
    };
    store.own_pulls().get(&event.repo.name, event.number).await
}

impl IntakeContext {
    /// Stores `message` as a command and returns true, unless it turns out to be an ordinary request. Give
    /// `written_at` if the message may have been held up on its way.
    pub async fn take_command(
        &self,
        mut command: ThreadCommand,
        message: &Request,
        written_at: Option<Timestamp>,
    ) -> Result<bool, Error> {
        let store = &self.store;
        let thread = message.thread.key();
        let newest = store.inbox().newest_sequence(&thread).await?;
        if store.signals().has_command(message).await? {
            return Ok(true);
        }
        // On our own pull request, `stop` also keeps future runs from starting, and `status` can only be meant for us.
        let needs_thread = !matches!(command, ThreadCommand::Stop | ThreadCommand::Status)
            || own_pull(store, message)
                .await?
                .is_none_or(|pull| pull.agent != message.agent());
        if (newest == 0 && needs_thread)
            || store
                .inbox()
                .get(&thread, &message.run_id())
                .await?
                .is_some()
        {
            return Ok(false);
        }
        if let ThreadCommand::Decide {
            question: question @ None,
            note,
            approves,
        } = &mut command
        {
            let last = store.journal().last_record(&thread).await?;
            let head = last.map(|last| last.value.head).unwrap_or_default();
            let decision = BareDecision {
                approves: *approves,
                note,
                by: &message.requester(),
                written_at: written_at.unwrap_or(message.received_at),
            };
            match decision.meaning(&head) {
                Meaning::Decides(id) => *question = Some(id),
                Meaning::DecidesNothing => {}
                Meaning::Request => return Ok(false),
            }
        }
        store
            .signals()
            .submit_command(&StoredCommand {
                command,
                message: message.clone(),
                newest,
            })
            .await?;
        Ok(true)
    }

    /// Stores a `status` that is addressed to the agent, to be answered although its thread has had no request.
    pub async fn take_status(&self, message: &Request) -> Result<(), Error> {
        let command = StoredCommand {
            command: ThreadCommand::Status,
            message: message.clone(),
            newest: 0,
        };
        self.store.signals().submit_command(&command).await?;
        Ok(())
    }
}
