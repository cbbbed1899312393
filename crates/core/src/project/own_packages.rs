//! Finds the names under which a repository publishes its own code.

use std::collections::BTreeSet;

use regex::{Regex, regex};

use super::files::Files;
use super::paths::name_of;

/// The names are as the manifests spell them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnPackages {
    pub python: BTreeSet<String>,
    pub npm: BTreeSet<String>,
    pub cargo: BTreeSet<String>,
    pub go: BTreeSet<String>,
}

impl OwnPackages {
    pub(super) fn find(files: &Files) -> Self {
        let mut own = Self::default();
        for path in files.contents.keys() {
            let in_toml = |pointer: &str| {
                let manifest = files.toml("", path);
                manifest.pointer(pointer)?.as_str().map(str::to_owned)
            };
            let in_text = |pattern: &Regex| -> Vec<String> {
                let text = files.text("", path);
                let found = pattern.captures_iter(&text);
                found.map(|groups| groups[1].to_owned()).collect()
            };
            match name_of(path) {
                "pyproject.toml" => {
                    let pointers = [
                        "/project/name",
                        "/tool/poetry/name",
                        "/tool/flit/metadata/dist-name",
                        "/tool/flit/metadata/module",
                    ];
                    own.python.extend(pointers.into_iter().filter_map(in_toml));
                }
                "setup.cfg" => {
                    let name = regex!(r"(?m)^name *[=:] *([\w.-]+)");
                    own.python.extend(in_text(name));
                }
                "setup.py" => {
                    // The name is often in a constant, such as `PACKAGE_NAME`.
                    let name = regex!(r#"(?i)name_*["']? *[=:] *["']([\w.-]+)["']"#);
                    own.python.extend(in_text(name));
                }
                "package.json" => {
                    let manifest = files.json("", path);
                    own.npm.extend(manifest["name"].as_str().map(str::to_owned));
                }
                "Cargo.toml" => own.cargo.extend(in_toml("/package/name")),
                "go.mod" => own
                    .go
                    .extend(in_text(regex!(r#"(?m)^module +"?([^\s"]+)"#))),
                _ => {}
            }
        }
        own
    }

    pub fn extend(&mut self, other: Self) {
        self.python.extend(other.python);
        self.npm.extend(other.npm);
        self.cargo.extend(other.cargo);
        self.go.extend(other.go);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_manifest_names_its_package() {
        let manifests = [
            ("pyproject.toml", "project.name = 'a'"),
            ("b/pyproject.toml", "tool.poetry.name = 'b'"),
            ("c/setup.cfg", "[metadata]\r\nname = c\r\n"),
            ("d/setup.py", "NAME = 'd'\nsetup(name=NAME)"),
            ("package.json", r#"{ "name": "@acme/e" }"#),
            ("Cargo.toml", "package.name = 'f'\ndependencies.x = '1'"),
            ("go.mod", "module example.com/g\nrequire example.com/x v1"),
        ];
        let contents = manifests.map(|(path, text)| (path.to_owned(), text.into()));
        let files = Files {
            paths: BTreeSet::new(),
            contents: contents.into(),
            has_program: |_| false,
        };
        let names = |list: &str| list.split(' ').map(str::to_owned).collect();
        let expected = OwnPackages {
            python: names("a b c d"),
            npm: names("@acme/e"),
            cargo: names("f"),
            go: names("example.com/g"),
        };
        assert_eq!(OwnPackages::find(&files), expected);
    }
}
