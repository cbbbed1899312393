//! Describes a built-in tool to a model, from the type of its arguments and that type's doc comments.

use ratchetd_core::conversation::ToolSpec;
use ratchetd_core::harness::ToolName;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

pub(super) fn of<T: JsonSchema>(name: ToolName) -> ToolSpec {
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
