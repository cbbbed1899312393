//! The criteria that an attempt is graded against, and who judges them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Criterion, ModelSettings};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rubric {
    pub judge_model: Option<ModelSettings>,
    pub judge_prompt: String,
    pub skip_judge_on_failure: bool,
    /// The models that vote on each judged criterion.
    pub panel: Vec<ModelSettings>,
    pub convene: Convene,
    pub on_split: OnSplit,
    pub criteria: Vec<Criterion>,
}

/// When the panel is asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Convene {
    #[default]
    Always,
    /// Only when the single judge has failed a criterion.
    OnFailure,
}

/// Who decides a criterion on which the panel disagrees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnSplit {
    #[default]
    Majority,
    Person,
}
