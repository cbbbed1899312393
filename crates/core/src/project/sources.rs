//! Where the default branch says that its packages come from, besides the machine's own indexes.

use std::collections::BTreeSet;

use super::files::name_of;
use super::{Files, go, pattern, python};

pub const CARGO_SETTINGS: &str = ".cargo/config.toml";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sources {
    pub python: BTreeSet<String>,
    /// Each registry, with the scope that it is for.
    pub npm: BTreeSet<(Option<String>, String)>,
    pub cargo: BTreeSet<String>,
    /// Any other module's name is an address, at which its owner listens.
    pub go_modules: BTreeSet<String>,
}

impl Sources {
    pub fn of(files: &Files) -> Self {
        let mut sources = Self {
            go_modules: go::modules(files),
            ..Self::default()
        };
        let registry =
            pattern(r#"^(?:(@[\w.-]+):)?(?:registry *=|npmRegistryServer:) *["']?([^\s"']+)"#);
        let index_option = pattern(r"^(?:-i|--index-url|--extra-index-url)[ =]+(\S+)");
        let sparse = pattern(r#"sparse\+([^\s"']+)"#);
        for path in files.contents.keys() {
            let text = files.text("", path);
            if matches!(name_of(path), ".npmrc" | ".yarnrc.yml") {
                for found in registry.0.captures_iter(&text) {
                    let scope = found.get(1).map(|scope| scope.as_str().to_owned());
                    sources.npm.insert((scope, found[2].to_owned()));
                }
            } else if python::is_requirements(path) {
                let found = index_option.0.captures_iter(&text);
                sources.python.extend(found.map(|it| it[1].to_owned()));
            } else if name_of(path) == "pyproject.toml" {
                let tool = &files.toml("", path)["tool"];
                let lists = [&tool["uv"]["index"], &tool["poetry"]["source"]];
                let indexes = lists.into_iter().filter_map(|it| it.as_array()).flatten();
                let urls = indexes.filter_map(|index| index["url"].as_str());
                sources.python.extend(urls.map(str::to_owned));
            } else if path == CARGO_SETTINGS {
                let found = sparse.0.captures_iter(&text);
                sources.cargo.extend(found.map(|it| it[1].to_owned()));
            }
        }
        sources
    }
}
