//! Works out an engine's command line and variables, so that a run and `doctor` start it alike.

use std::collections::BTreeMap;

use ratchetd_core::harness::{Engine, Grants, ModelSettings, known_engines};

use crate::model::gateway::Gateway;

pub struct Invocation {
    pub command: Vec<String>,
    pub grants: Grants,
}

impl Invocation {
    /// This is for an engine that calls its model by itself.
    pub fn direct(engine: &Engine) -> Self {
        Self::with_placeholders(engine, None)
    }

    /// This is for an engine that calls `model` through `gateway`, which it reaches at `origin`.
    pub fn through(
        engine: &Engine,
        model: &ModelSettings,
        gateway: &Gateway,
        origin: &str,
    ) -> Self {
        let Self {
            mut command,
            mut grants,
        } = Self::with_placeholders(engine, Some(model));
        for text in command.iter_mut().chain(grants.env.values_mut()) {
            *text = text
                .replace(Engine::MODEL_URL, &gateway.base_url(origin))
                .replace(Engine::MODEL_KEY, gateway.token())
                .replace(Engine::MODEL_NAME, &model.name);
        }
        let mut variables = BTreeMap::from_iter(gateway.variables(origin));
        variables.append(&mut grants.env);
        grants.env = variables;
        Self { command, grants }
    }

    fn with_placeholders(engine: &Engine, model: Option<&ModelSettings>) -> Self {
        Self {
            command: engine.command.0.clone(),
            grants: Grants {
                packages: true,
                ..known_engines::grants(engine, model)
            },
        }
    }
}
