//! Stores thread commands: replies such as `stop` or `approve`, and presses of a question's buttons.

use ratchetd_core::command::ThreadCommand;
use ratchetd_core::event::{AuthorRule, StoredCommand};
use ratchetd_core::id::{EventId, QuestionId, ThreadId};

use super::SOURCE;
use super::triggers::{self, Offer};
use crate::integrations::slack::caches::Identity;
use crate::integrations::slack::events::ButtonPress;
use crate::runtime::intake::IntakeContext;
use crate::store::{Error, Store};

/// Stores the message as a thread command and returns true, if it is one. Only a person's reply in a thread can be.
pub async fn submit_if_command(offer: &Offer<'_>) -> Result<bool, Error> {
    let message = offer.message;
    let Some(parent) = &message.parent else {
        return Ok(false);
    };
    let Some(mut author) = triggers::author(&offer.admitting, message, offer.app) else {
        return Ok(false);
    };
    let Some(mut command) = ThreadCommand::parse(&offer.text) else {
        return Ok(false);
    };
    let thread = match &mut command {
        // No trigger has to admit an approver. The worker checks who may decide the question.
        ThreadCommand::Decide { question, .. } => match question_in_post(offer, parent).await? {
            Some((thread, asked)) => {
                question.get_or_insert(asked);
                thread
            }
            None => thread_to_decide(offer).await?,
        },
        ThreadCommand::Stop | ThreadCommand::Status if !offer.admitting.is_empty() => {
            match offer.post_thread {
                Some(thread) => thread.clone(),
                None => triggers::thread_id(&offer.agent.name, message),
            }
        }
        // Someone whom no trigger admits can command only the thread of a post's restricted replies.
        ThreadCommand::Stop | ThreadCommand::Status if offer.post_thread.is_some() => {
            author.rules = vec![AuthorRule::default()];
            restricted_thread(offer)
        }
        ThreadCommand::Stop | ThreadCommand::Status => return Ok(false),
    };
    let request = triggers::request(offer.agent, message, thread, Some(author), String::new());
    let written_at = if offer.arrival.is_live() {
        None
    } else {
        message.written_at()
    };
    offer
        .context
        .take_command(command, &request, written_at)
        .await
}

/// Stores a press as a decision on its question. It does nothing if the question's run or its agent is gone.
pub async fn submit_button_press(
    context: &IntakeContext,
    press: &ButtonPress,
    app: &Identity,
) -> Result<(), Error> {
    let ButtonPress {
        question,
        approves,
        message,
    } = press;
    let store = &context.store;
    let Some(asking_request) = store.inbox().find(&question.run()).await? else {
        return Ok(());
    };
    let Some(agent) = context.config.agents.get(asking_request.value.agent()) else {
        return Ok(());
    };
    let Some(author) = triggers::author(&[], message, app) else {
        return Ok(());
    };
    // Repeated presses are one event, so that they get one answer.
    let event = EventId::new(
        SOURCE,
        "press",
        format_args!("{question}/{}/{approves}", author.user),
    );
    let thread = asking_request.value.thread;
    let mut request = triggers::request(agent, message, thread, Some(author), String::new());
    request.event = event;
    let command = StoredCommand {
        command: ThreadCommand::Decide {
            question: Some(question.clone()),
            approves: *approves,
            note: String::new(),
        },
        message: request,
        newest: asking_request.sequence,
    };
    store.signals().submit_command(&command).await?;
    Ok(())
}

/// Returns the question that this agent asked in the post `ts`, with the thread that waits for its answer.
async fn question_in_post(
    offer: &Offer<'_>,
    ts: &str,
) -> Result<Option<(ThreadId, QuestionId)>, Error> {
    let post = format!("{}/{ts}", offer.message.channel);
    let asked = offer.context.store.posts().question(&post).await?;
    Ok(asked.filter(|(thread, _)| thread.agent() == offer.agent.name))
}

/// Returns the thread that a decision is about. Under a post, that is the post's own thread, unless only a restricted
/// reply waits for an answer.
async fn thread_to_decide(offer: &Offer<'_>) -> Result<ThreadId, Error> {
    let Some(post_thread) = offer.post_thread else {
        return Ok(triggers::thread_id(&offer.agent.name, offer.message));
    };
    let store = &offer.context.store;
    let restricted = restricted_thread(offer);
    if awaits_answer(store, &restricted).await? && !awaits_answer(store, post_thread).await? {
        return Ok(restricted);
    }
    Ok(post_thread.clone())
}

fn restricted_thread(offer: &Offer<'_>) -> ThreadId {
    triggers::chat_message(offer.message, None).restricted_thread(&offer.agent.name)
}

async fn awaits_answer(store: &Store, thread: &ThreadId) -> Result<bool, Error> {
    let last = store.journal().last_record(&thread.key()).await?;
    Ok(last.is_some_and(|record| record.value.head.awaited.is_some()))
}
