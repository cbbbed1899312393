//! The names of the built-in tools.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    pub const READ_RESULT: &str = "read_result";

    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }

    pub fn reach(self) -> Reach {
        use ToolName::*;
        match self {
            AskUser | Todo | UpdateState | Remember | ReadSkill | ReadResult => Reach::Run,
            ReadFile | ListFiles | Search | EditFile | WriteFile | PrDiff | CiLogs | Task => Reach::Workspace,
            CalendarEvents | GithubSearch | GithubChecks | SlackHistory | MailSearch | FetchUrl => {
                Reach::Sources
            }
            RunCmd => Reach::Anywhere,
        }
    }
}
