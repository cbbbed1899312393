//! Describes a built-in tool to a model, from the type of its arguments and that type's doc comments.

use ratchetd_core::conversation::ToolSpec;
use ratchetd_core::harness::ToolName;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::{
    ci_logs, edit_file, list_files, outside, own, pr_diff, read_file, run_cmd, search, write_file,
};

pub fn spec(name: ToolName) -> ToolSpec {
    match name {
        ToolName::ReadFile => of::<read_file::ReadFile>(name),
        ToolName::ListFiles => of::<list_files::ListFiles>(name),
        ToolName::Search => of::<search::Search>(name),
        ToolName::EditFile => of::<edit_file::EditFile>(name),
        ToolName::WriteFile => of::<write_file::WriteFile>(name),
        ToolName::RunCmd => of::<run_cmd::RunCmd>(name),
        ToolName::PrDiff => of::<pr_diff::PrDiff>(name),
        ToolName::CiLogs => of::<ci_logs::CiLogs>(name),
        ToolName::CalendarEvents => of::<outside::CalendarEvents>(name),
        ToolName::GithubSearch => of::<outside::GithubSearch>(name),
        ToolName::GithubChecks => of::<outside::GithubChecks>(name),
        ToolName::SlackHistory => of::<outside::SlackHistory>(name),
        ToolName::MailSearch => of::<outside::MailSearch>(name),
        ToolName::FetchUrl => of::<outside::FetchUrl>(name),
        ToolName::AskUser => of::<own::AskUser>(name),
        ToolName::Todo => of::<own::Todo>(name),
        ToolName::UpdateState => of::<own::UpdateState>(name),
        ToolName::Task => of::<own::Task>(name),
        ToolName::ReadResult => of::<own::ReadResult>(name),
        ToolName::Remember => of::<own::Remember>(name),
        ToolName::ReadSkill => of::<own::ReadSkill>(name),
    }
}

fn of<T: JsonSchema>(name: ToolName) -> ToolSpec {
    // Some servers take only a plain subset of JSON Schema.
    let simplify = RecursiveTransform(|schema: &mut Schema| {
        for keyword in ["title", "format", "default"] {
            schema.remove(keyword);
        }
        if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
            schema.insert("type".to_owned(), kind);
        }
    });
    let settings = SchemaSettings::default()
        .with(|settings| (settings.meta_schema, settings.inline_subschemas) = (None, true))
        .with_transform(simplify);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // Some servers want the key even for a tool with no arguments.
    schema
        .ensure_object()
        .entry("properties")
        .or_insert_with(|| Value::Object(Default::default()));
    let description = schema
        .remove("description")
        .and_then(|text| Some(text.as_str()?.replace('\n', " ")));
    ToolSpec {
        name: name.name(),
        description: description.unwrap_or_default(),
        parameters: schema.to_value(),
    }
}
