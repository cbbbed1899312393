//! The services that stored requests and repositories belong to.

/// A chat service or a forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    /// Names its table in the configuration, and starts the IDs of its events, threads and people.
    pub id: &'static str,
    /// The name that people know it by.
    pub name: &'static str,
}

impl Service {
    pub const SLACK: Self = Self {
        id: "slack",
        name: "Slack",
    };
    pub const GITHUB: Self = Self {
        id: "github",
        name: "GitHub",
    };
}
