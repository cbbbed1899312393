//! The names of the built-in tools.

use schemars::JsonSchema;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::text::name_of;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ToolName {
    ReadFile,
    ListFiles,
    Search,
    EditFile,
    WriteFile,
    RunCmd,
    PrDiff,
    CiLogs,
    CalendarEvents,
    GithubSearch,
    GithubChecks,
    SlackHistory,
    MailSearch,
    FetchUrl,
    AskUser,
    Todo,
    UpdateState,
    // These come with the settings that they serve, and are not listed in `tools`.
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Task,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    Remember,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    ReadSkill,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    ReadResult,
}

/// How far a tool reaches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// The run itself, its thread or its memory.
    Run,
    Workspace,
    /// It reads something outside, and can be called again.
    Sources,
    /// It can have an effect outside, so it is never repeated.
    Anywhere,
}

impl ToolName {
    pub const ASK_USER: &str = "ask_user";
    pub const TASK: &str = "task";
    pub const TODO: &str = "todo";
    pub const UPDATE_STATE: &str = "update_state";
    pub const REMEMBER: &str = "remember";
    pub const READ_RESULT: &str = "read_result";
    pub const READ_SKILL: &str = "read_skill";

    /// The one of this name, among those that `tools` can list.
    pub fn listed(name: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<Error>::new(name)).ok()
    }

    pub fn name(self) -> String {
        name_of(&self)
    }

    pub fn reach(self) -> Reach {
        use ToolName::*;
        match self {
            AskUser | Todo | UpdateState | Remember | ReadSkill | ReadResult => Reach::Run,
            ReadFile | ListFiles | Search | EditFile | WriteFile | PrDiff | CiLogs | Task => {
                Reach::Workspace
            }
            CalendarEvents | GithubSearch | GithubChecks | SlackHistory | MailSearch | FetchUrl => {
                Reach::Sources
            }
            RunCmd => Reach::Anywhere,
        }
    }
}
