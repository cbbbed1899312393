//! Where the default branch says that its packages come from, besides the machine's own indexes.

use std::collections::BTreeSet;

use regex::regex;

use super::files::Files;
use super::own_packages::OwnPackages;
use super::paths::name_of;
use super::{go, python};

pub const CARGO_SETTINGS: &str = ".cargo/config.toml";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sources {
    pub python: BTreeSet<String>,
    /// Each registry, with the scope that it is for.
    pub npm: BTreeSet<(Option<String>, String)>,
    pub cargo: BTreeSet<String>,
    /// The modules that the repository already uses. Any other name is an address whose owner would see the request.
    pub go_modules: BTreeSet<String>,
    /// The packages that come from the repository itself.
    pub own_packages: OwnPackages,
}

impl Sources {
    pub fn find(files: &Files) -> Self {
        let mut sources = Self {
            go_modules: go::modules(files),
            own_packages: OwnPackages::find(files),
            ..Self::default()
        };
        let registry =
            regex!(r#"(?mR)^(?:(@[\w.-]+):)?(?:registry *=|npmRegistryServer:) *["']?([^\s"']+)"#);
        let index_option = regex!(r"(?mR)^(?:-i|--index-url|--extra-index-url)[ =]+(\S+)");
        let sparse = regex!(r#"sparse\+([^\s"']+)"#);
        for path in files.contents.keys() {
            let text = files.text("", path);
            if matches!(name_of(path), ".npmrc" | ".yarnrc.yml") {
                for found in registry.captures_iter(&text) {
                    let scope = found.get(1).map(|scope| scope.as_str().to_owned());
                    sources.npm.insert((scope, found[2].to_owned()));
                }
            } else if python::is_requirements(path) {
                let found = index_option.captures_iter(&text);
                sources
                    .python
                    .extend(found.map(|groups| groups[1].to_owned()));
            } else if name_of(path) == "pyproject.toml" {
                let tool = &files.toml("", path)["tool"];
                let lists = [&tool["uv"]["index"], &tool["poetry"]["source"]];
                let indexes = lists
                    .into_iter()
                    .filter_map(|list| list.as_array())
                    .flatten();
                let urls = indexes.filter_map(|index| index["url"].as_str());
                sources.python.extend(urls.map(str::to_owned));
            } else if path == CARGO_SETTINGS {
                let found = sparse.captures_iter(&text);
                sources
                    .cargo
                    .extend(found.map(|groups| groups[1].to_owned()));
            }
        }
        sources
    }
}
