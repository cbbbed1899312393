//! Turns webhooks and the clock into stored requests.
//!
//! A webhook gets 2xx only once its event is stored, or when it is deliberately ignored. Handling one may read
//! the store, but calls no outside service.

mod github;
mod missed;
mod schedule;
mod slack;
mod webhook;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Router;
use axum::routing::post;

pub use self::missed::forget_past_of_changed_triggers;
use crate::activity::Activity;
use crate::config::Config;
use crate::run::Troubles;
use crate::services::Services;
use crate::shutdown::Shutdown;
use crate::store::Store;

#[derive(Default)]
pub struct Intake {
    slack: Option<Arc<slack::Hook>>,
    github: Option<Arc<github::Hook>>,
    activity: Arc<Activity>,
}

impl Intake {
    pub async fn start(
        config: &Arc<Config>,
        store: &Store,
        services: &Services,
        activity: &Arc<Activity>,
        shutdown: &Shutdown,
    ) -> anyhow::Result<Self> {
        let slack = slack::Hook::new(config, store, services, activity)?.map(Arc::new);
        let github = github::Hook::new(config, store, services, activity)?.map(Arc::new);
        if let Some(hook) = slack.clone() {
            shutdown.spawn_until_stop(hook.learn_workspace());
        }
        if let Some(hook) = github.clone() {
            shutdown.spawn_until_stop(hook.learn_login());
        }
        schedule::start(config, store, shutdown).await?;
        let search = missed::Search {
            config: config.clone(),
            store: store.clone(),
            slack: slack.clone(),
            github: github.clone(),
            activity: activity.clone(),
        };
        shutdown.spawn_until_stop(search.begin().await?);
        Ok(Self { slack, github, activity: activity.clone() })
    }

    pub fn routes(&self) -> Router {
        let mut routes = Router::new();
        let note = |source: &'static str| {
            let activity = self.activity.clone();
            move |refusal: &webhook::Refusal| {
                activity.count("refused", source);
                activity.pass_over(source, &format!("/hooks/{source}"), None, &refusal.kind());
            }
        };
        let (note_slack, note_github) = (note("slack"), note("github"));
        if let Some(hook) = self.slack.clone() {
            routes = routes.route(
                "/hooks/slack",
                post(async move |request| hook.receive(request).await.inspect_err(&note_slack)),
            );
        }
        if let Some(hook) = self.github.clone() {
            routes = routes.route(
                "/hooks/github",
                post(async move |request| hook.receive(request).await.inspect_err(&note_github)),
            );
        }
        routes
    }

    /// The services whose webhooks seem not to reach this daemon. It stays ready, or none ever could again.
    pub fn warnings(&self) -> Troubles {
        let slack = self.slack.iter().map(|hook| ("Slack", &hook.is_unheard));
        let github = self.github.iter().map(|hook| ("GitHub", &hook.is_unheard));
        let unheard = slack.chain(github).filter(|(_, is_unheard)| is_unheard.load(Ordering::Relaxed));
        let warning = |(service, _): (&str, _)| {
            let text = format!(
                "requests from {service} are found only by searching; check its webhook's URL and secret"
            );
            (format!("{}-webhooks", service.to_lowercase()), text)
        };
        unheard.map(warning).collect()
    }

    /// Why some requests cannot be taken now.
    pub fn problems(&self) -> Vec<String> {
        self.slack.iter().flat_map(|hook| hook.problems()).collect()
    }
}
