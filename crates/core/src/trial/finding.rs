//! A fault that several runs share. The fields are part of the JSON output.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::id::RunId;
use crate::text::name_of;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: Kind,
    /// The name of the tool, the criterion or the detector that the finding is about.
    pub subject: Option<String>,
    /// The share of the examined runs that show the fault.
    pub rate: f64,
    pub examined: usize,
    /// The runs that show the fault, newest first.
    pub runs: Vec<RunId>,
    /// The file in the agent's folder where a fix belongs.
    pub file: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    BadArguments,
    MissingCall,
    Repetition,
    FirstAttemptFails,
    Rejected,
    ThumbsDown,
    ClosedUnmerged,
    StyleDrift,
    UnsupportedClaim,
    Detector,
    JudgeDisagrees,
    FalsePass,
}

impl Finding {
    /// Returns a name that is the same for the same fault, whichever runs show it.
    pub fn name(&self) -> String {
        let kind = name_of(&self.kind);
        match &self.subject {
            Some(subject) => format!("{kind}:{subject}"),
            None => kind,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.subject.as_deref().unwrap_or_default();
        match self.kind {
            Kind::BadArguments => write!(f, "`{subject}` is called with bad arguments"),
            Kind::MissingCall => write!(f, "the agent answers without calling `{subject}`"),
            Kind::Repetition => write!(
                f,
                "the same `{subject}` call is repeated with the same result"
            ),
            Kind::FirstAttemptFails => write!(f, "`{subject}` fails on the first attempt"),
            Kind::Rejected => write!(f, "a person rejects the work"),
            Kind::ThumbsDown => write!(f, "the answer gets a thumbs-down"),
            Kind::ClosedUnmerged => write!(f, "the pull request is closed unmerged"),
            Kind::StyleDrift => write!(
                f,
                "the answer drifts from the style that the prompt asks for"
            ),
            Kind::UnsupportedClaim => {
                write!(f, "the answer claims what the tool results do not show")
            }
            Kind::Detector => write!(f, "the detector `{subject}` fires"),
            Kind::JudgeDisagrees => write!(f, "the judge disagrees with people"),
            Kind::FalsePass => write!(f, "the rubric passes work that fails the hidden tests"),
        }?;
        write!(f, ", in {} of {} runs", self.runs.len(), self.examined)
    }
}
