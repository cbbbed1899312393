//! Who can read a run's answer. That decides which memories the run is shown, and who is shown the ones it writes.

use serde::{Deserialize, Serialize};

const PUBLIC: &str = "public";
const TEAM: &str = "team";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Audience {
    /// Where the answer goes, such as `slack:D012AB3CD` or `github:acme/docs`.
    pub place: String,
    pub readers: Readers,
    /// Whether somebody who does not belong to the team is known to be among them.
    pub has_outsiders: bool,
    /// Who can read the repository to which the run can publish a change, and with it its answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repository: Option<Box<Audience>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readers {
    /// Only the person who asked, as in a direct message.
    Requester,
    /// Those who were let in, as to a private channel or repository.
    Members,
    /// Everyone in the chat workspace.
    Team,
    /// Anyone, as in a public repository.
    Public,
}

impl Audience {
    /// Names the people who may be told what is said here.
    fn label(&self) -> &str {
        match self.readers {
            Readers::Requester | Readers::Members => &self.place,
            // A guest sees this channel, and none of the others.
            Readers::Team if self.has_outsiders => &self.place,
            Readers::Team => TEAM,
            Readers::Public => PUBLIC,
        }
    }

    /// Whether what has this label may also go wherever the run publishes.
    pub(crate) fn may_publish(&self, label: &str) -> bool {
        let repository = self.repository.as_ref();
        repository.is_none_or(|audience| audience.readable_labels().contains(&label))
    }

    /// The labels of all that may be repeated here, from the narrowest to the widest.
    pub(crate) fn readable_labels(&self) -> Vec<&str> {
        let mut labels = vec![self.label()];
        if self.readers != Readers::Public && !self.has_outsiders {
            labels.push(TEAM);
        }
        labels.push(PUBLIC);
        labels.dedup();
        labels
    }
}
