//! A daemon that turns Slack messages, GitHub comments and cron ticks into checked agent work.
//!
//! The product is the `ratchetd` program, and this library is its entry point and its [`controller`]. The
//! modules are listed from the top layer down, and each imports only from the layers below it.

#[cfg(not(target_os = "linux"))]
compile_error!(
    "ratchetd runs on Linux only: it relies on the kernel to end its child processes with it"
);

mod app;

mod admin;

mod improve;

mod integrations;

mod runtime;

mod agent;
mod grade;

mod tools;

mod workspace;

mod ports;

mod model;
mod sandbox;
mod store;

mod net;

mod config;

mod os;

pub use app::main;
pub use ratchetd_core::controller;

#[cfg(test)]
mod tests {
    use std::path::Path;

    use regex::Regex;

    /// The plain types of the lowest layer may name each other.
    #[test]
    fn a_module_imports_only_from_the_layers_below_it() {
        let (declared, named) = (
            Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap(),
            Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap(),
        );
        let groups = include_str!("lib.rs").split("\n\n");
        let layers: Vec<Vec<_>> = groups
            .map(|group| {
                declared
                    .captures_iter(group)
                    .map(|found| found[1].to_owned())
                    .collect()
            })
            .filter(|layer: &Vec<_>| !layer.is_empty())
            .collect();
        let depth = |module: &str| {
            layers
                .iter()
                .position(|layer| layer.iter().any(|its| its == module))
        };
        let (root, mut imports) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), 0);
        for file in ignore::Walk::new(&root)
            .flatten()
            .filter(|it| it.path().extension().is_some_and(|end| end == "rs"))
        {
            let path = file.path().strip_prefix(&root).unwrap().with_extension("");
            let own = path.iter().next().unwrap().to_str().unwrap();
            let (Some(own_depth), text) =
                (depth(own), std::fs::read_to_string(file.path()).unwrap())
            else {
                continue;
            };
            for found in named.captures_iter(&text) {
                for used in found[1]
                    .split(['{', '}', ','])
                    .map(str::trim)
                    .filter(|used| *used != own)
                {
                    let Some(its_depth) = depth(used) else {
                        continue;
                    };
                    assert!(
                        its_depth > own_depth || its_depth == layers.len() - 1,
                        "{} imports {used}",
                        path.display()
                    );
                    imports += 1;
                }
            }
        }
        assert!(imports > 100);
    }
}
