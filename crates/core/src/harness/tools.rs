//! The list of built-in tools.

use schemars::JsonSchema;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::text::name_of;

/// Calls the macro `$then` with every built-in tool and its [`Reach`].
///
/// A line here gives a tool its name in `agent.toml`, and a type in the daemon's `tools::tool`. The daemon then does
/// not compile until some file implements `Tool` for that type. Harnesses list their tools in this order.
#[macro_export]
macro_rules! built_in_tools {
    ($then:ident) => {
        $then! {
            ReadFile: Workspace,
            ListFiles: Workspace,
            Search: Workspace,
            EditFile: Workspace,
            WriteFile: Workspace,
            DeleteFile: Workspace,
            MoveFile: Workspace,
            RunCmd: Anywhere,
            PrDiff: Workspace,
            CiLogs: Workspace,
            ReportFinding: Workspace,
            CalendarEvents: Sources,
            GithubSearch: Sources,
            GithubChecks: Sources,
            GiteaSearch: Sources,
            GiteaChecks: Sources,
            SlackHistory: Sources,
            MailSearch: Sources,
            FetchUrl: Sources,
            AskUser: Run,
            Todo: Run,
            UpdateState: Run,
            // The rest come with the settings that they serve, and cannot be listed in `tools`.
            #[serde(skip_deserializing)] #[schemars(skip)] Task: Workspace,
            #[serde(skip_deserializing)] #[schemars(skip)] Remember: Run,
            #[serde(skip_deserializing)] #[schemars(skip)] ReadSkill: Run,
            #[serde(skip_deserializing)] #[schemars(skip)] ReadResult: Run,
            #[serde(skip_deserializing)] #[schemars(skip)] ReadDiscussion: Run,
        }
    };
}

macro_rules! declare {
    ($($(#[$attribute:meta])* $name:ident: $reach:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "snake_case")]
        pub enum ToolName {
            $($(#[$attribute])* $name,)*
        }

        impl ToolName {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn reach(self) -> Reach {
                match self {
                    $(Self::$name => Reach::$reach,)*
                }
            }
        }
    };
}

built_in_tools!(declare);

/// How far a tool reaches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// The run itself, its thread or its memory.
    Run,
    /// The repository's files, which are opened for the call.
    Workspace,
    /// It reads something outside, and can be called again. Its results count as outside text.
    Sources,
    /// It can have an effect outside, so it is never repeated.
    Anywhere,
}

impl ToolName {
    pub const ASK_USER: &str = "ask_user";
    pub const TASK: &str = "task";
    pub const REPORT_FINDING: &str = "report_finding";
    pub const TODO: &str = "todo";
    pub const UPDATE_STATE: &str = "update_state";
    pub const REMEMBER: &str = "remember";
    pub const READ_RESULT: &str = "read_result";
    pub const READ_SKILL: &str = "read_skill";
    /// The tools that change files, and do nothing else.
    pub const WRITERS: [Self; 4] = [
        Self::EditFile,
        Self::WriteFile,
        Self::DeleteFile,
        Self::MoveFile,
    ];

    /// Whether anybody at all may have written its results. A run that has read such text shares no memory.
    pub fn returns_outside_text(self) -> bool {
        self.reach() == Reach::Sources || self == Self::CiLogs
    }

    /// Finds a tool by its name, among those that `tools` can list.
    pub fn listed(name: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<Error>::new(name)).ok()
    }

    pub fn name(self) -> String {
        name_of(&self)
    }

    /// Finds any built-in tool by its name, including those that cannot be listed.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|tool| tool.name() == name)
    }
}
