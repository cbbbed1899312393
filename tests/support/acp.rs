//! Sets up `acp_agent.py`, a strict scripted agent that speaks the Agent Client Protocol.
//!
//! | Key of a script | Meaning |
//! |---|---|
//! | `turns` | A list of steps for each prompt that one process gets |
//! | `when` | Steps by words in the prompt. The first match wins over `turns` |
//! | `start` | Steps to take before anything is read |
//! | `initialize` | Fields that replace those of the answer to `initialize` |
//! | `login` | A variable. The agent demands `authenticate`, which succeeds if that is set |
//!
//! In a `say` step, `{prompt}` is the present prompt, `{prompts}` all of the session's, and `{last}` the result of the
//! last step that had one.

use serde_json::Value;

use super::{ON_SLACK, World};

/// Writes the agent and its script beside the `agent.toml` of `docs`.
pub fn script(world: &World, script: Value) {
    world.write("agents/docs/acp_agent.py", include_str!("acp_agent.py"));
    world.write("agents/docs/script.json", script.to_string());
}

impl World {
    /// Makes the scripted agent the engine of `docs`. `settings` continues the `[engine]` table.
    pub fn acp_agent(&self, settings: &str, steps: Value) {
        script(self, steps);
        self.agent(&format!(
            "progress_after = '1h'\nrepo = {{ path = '../../repo' }}\n{ON_SLACK}[engine]\n\
             command = ['python3', 'acp_agent.py', 'script.json']\nprotocol = 'acp'\n{settings}"
        ));
    }
}
