//! JSON Schemas of the files that operators write, for editors. `config/schemas/` holds a copy of each.

use schemars::generate::SchemaSettings;

use super::agent::{AgentFile, CaseFile};
use super::repo_settings::RepositoryFile;
use super::rubric::RubricFile;
use super::settings::Settings;

/// A kind of file that has a schema.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum File {
    /// ratchetd.toml
    #[value(alias = "config")]
    Ratchetd,
    /// agent.toml
    Agent,
    /// rubric.toml
    Rubric,
    /// A file in an agent's cases folder
    Case,
    /// .ratchetd.toml, in a repository that is worked on
    Repository,
}

impl File {
    /// Returns the schema as JSON. It follows draft 7, which is what editors' TOML plug-ins read.
    pub fn schema(self) -> String {
        let generator = SchemaSettings::draft07().into_generator();
        let schema = match self {
            Self::Ratchetd => generator.into_root_schema_for::<Settings>(),
            Self::Agent => generator.into_root_schema_for::<AgentFile>(),
            Self::Case => generator.into_root_schema_for::<CaseFile>(),
            Self::Repository => generator.into_root_schema_for::<RepositoryFile>(),
            Self::Rubric => generator.into_root_schema_for::<RubricFile>(),
        };
        format!("{:#}\n", schema.as_value())
    }
}
