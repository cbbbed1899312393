//! The services that stored requests and repositories belong to.

/// A chat service or a forge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    /// Forgejo has the same API, and counts as Gitea.
    pub const GITEA: Self = Self {
        id: "gitea",
        name: "Gitea",
    };

    pub const FORGES: &[Self] = &[Self::GITHUB, Self::GITEA];
    /// A stored name that names no forge is on this one.
    pub const DEFAULT_FORGE: Self = Self::GITHUB;

    /// Finds a forge by its ID, in any letter case.
    pub fn forge_named(id: &str) -> Option<Self> {
        let mut forges = Self::FORGES.iter().copied();
        forges.find(|forge| forge.id.eq_ignore_ascii_case(id.trim()))
    }
}
