//! Turns each schedule's instants into requests.
//!
//! The scheduler only supplies a tick: it freezes a zone's offset, and does not say which instant is due. Each
//! instant is its own event, so any number of daemons can submit it and it runs once.

use std::sync::Arc;

use chrono::{SecondsFormat, Utc};
use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler};

use super::webhook;
use crate::config::{Agent, Config, Schedule};
use crate::event::{Origin, Request, Timestamp};
use crate::id::{EventId, ThreadId};
use crate::shutdown::Shutdown;
use crate::store::Store;

pub async fn start(config: &Arc<Config>, store: &Store, shutdown: &Shutdown) -> anyhow::Result<()> {
    if config.agents.values().all(|agent| agent.on.schedule.is_empty()) {
        return Ok(());
    }
    let tick = Arc::new(Notify::new());
    let mut scheduler = JobScheduler::new().await?;
    let ticker = tick.clone();
    scheduler.add(Job::new("* * * * * *", move |_, _| ticker.notify_one())?).await?;
    scheduler.start().await?;
    let (config, store, stop, now) = (config.clone(), store.clone(), shutdown.stop.clone(), Utc::now());
    shutdown.tasks.spawn(async move {
        stop.run_until_cancelled(follow(&config, &store, &tick, now)).await;
        scheduler.shutdown().await.ok();
    });
    Ok(())
}

async fn follow(config: &Config, store: &Store, tick: &Notify, from: Timestamp) {
    let schedules = config
        .agents
        .values()
        .flat_map(|agent| agent.on.schedule.iter().map(move |schedule| (agent, schedule)));
    let mut upcoming: Vec<_> =
        schedules.map(|(agent, schedule)| (agent, schedule, schedule.next_after(from))).collect();
    loop {
        tick.notified().await;
        for (agent, schedule, next) in &mut upcoming {
            // An instant is passed only once it is stored, so a store that is down delays it and no more.
            while let Some(due) = next.filter(|due| *due <= Utc::now()) {
                if let Err(error) = webhook::submit(store, &request(agent, schedule, due)).await {
                    tracing::warn!(agent = agent.name, %due, %error, "cannot store a scheduled request yet");
                    break;
                }
                *next = schedule.next_after(due);
            }
        }
    }
}

fn request(agent: &Agent, schedule: &Schedule, due: Timestamp) -> Request {
    let (name, instant) = (schedule.name(), due.to_rfc3339_opts(SecondsFormat::Secs, true));
    let local = due.with_timezone(&schedule.timezone).format("%A %-d %B %Y at %H:%M");
    Request {
        event: EventId::new("schedule", "due", format_args!("{name}/{instant}")),
        thread: ThreadId::new(&agent.name, "schedule", format_args!("{name}/{instant}")),
        received_at: Utc::now(),
        text: schedule.task.trim().to_owned(),
        context: Some(format!("This is a scheduled task, due on {local}, {} time.", schedule.timezone)),
        origin: Origin::Schedule { name, slack_channel: schedule.to.as_ref().map(|to| to.slack.clone()) },
        intent: None,
    }
}
