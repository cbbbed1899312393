//! Installs a Python project into `.venv`, with uv, Poetry or pip, and with what its tests or its docs need.

use regex::regex;
use serde_json::Value;

use crate::project::files::Files;
use crate::project::paths::{ancestors, inside, name_of, parent_of, relative, resolve};
use crate::project::pattern;
use crate::project::step::{Step, to_strings};

const PYTHON: &str = ".venv/bin/python";

#[derive(Clone, Copy)]
pub enum InstallFor<'a> {
    Tests,
    /// This holds the folder of the site's settings.
    Docs(&'a str),
}

/// The project's extras, groups and requirement files that hold the dependencies that are needed.
#[derive(Default)]
struct Requirements {
    extras: Vec<String>,
    groups: Vec<String>,
    poetry_groups: Vec<String>,
    requirement_files: Vec<String>,
}

/// Returns the steps that install the project at `folder`.
///
/// `tools` are installed too, where the project's own dependencies do not bring them.
pub fn install(files: &Files, folder: &str, install_for: InstallFor, tools: &[&str]) -> Vec<Step> {
    let manifest = files.toml(folder, "pyproject.toml");
    let requirements = Requirements::choose(files, folder, &manifest, install_for);
    let is_uv_root = |root: &str| {
        let is_workspace =
            files.toml(root, "pyproject.toml")["tool"]["uv"]["workspace"].is_object();
        files.has_in(root, "uv.lock") && (root == folder || is_workspace)
    };
    let uses_uv = ancestors(folder).any(is_uv_root) || manifest["tool"]["uv"].is_object();
    if uses_uv && manifest.is_object() {
        with_uv(files, folder, &requirements, tools)
    } else if files.has_in(folder, "poetry.lock") || manifest["tool"]["poetry"].is_object() {
        with_poetry(files, folder, &requirements, tools)
    } else {
        with_pip(files, folder, &manifest, &requirements, install_for, tools)
    }
}

pub fn is_requirements(path: &str) -> bool {
    let is_named =
        name_of(path).contains("requirements") || name_of(parent_of(path)) == "requirements";
    is_named && path.ends_with(".txt")
}

/// Returns the text of every file in which the project at `folder` may name a dependency.
pub fn declarations(files: &Files, folder: &str) -> String {
    let manifests = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini"];
    let mut text = manifests.map(|name| files.text(folder, name)).join("\n");
    for path in requirement_files(files, folder) {
        text += &files.text(folder, path);
    }
    text
}

/// Returns the requirement files in `folder` or one level down, relative to `folder`.
fn requirement_files<'a>(files: &'a Files, folder: &str) -> Vec<&'a str> {
    let found = files.under(folder).filter(|path| is_requirements(path));
    let found = found.map(|path| relative(path, folder));
    found
        .filter(|path| path.matches('/').count() <= 1)
        .collect()
}

/// Puts `flag` before each of `values`.
fn with_flag(flag: &str, values: &[String]) -> Vec<String> {
    let pairs = values.iter().map(|value| [flag.to_owned(), value.clone()]);
    pairs.flatten().collect()
}

/// Installs a package manager that the machine lacks.
fn install_manager(files: &Files, folder: &str, name: &str) -> Vec<Step> {
    if (files.has_program)(name) {
        return Vec::new();
    }
    let script = format!(
        "python3 -m venv {name}; {name}/bin/pip install {name}; ln -sf ../{name}/bin/{name} bin/"
    );
    vec![Step::tool(folder, &script)]
}

fn with_uv(files: &Files, folder: &str, requirements: &Requirements, tools: &[&str]) -> Vec<Step> {
    // Without `--inexact`, the install for the docs would undo the one for the tests.
    let mut sync = to_strings(&["uv", "sync", "--inexact"]);
    sync.extend(with_flag("--extra", &requirements.extras));
    sync.extend(with_flag("--group", &requirements.groups));
    let mut steps = install_manager(files, folder, "uv");
    steps.push(Step::install(folder, &sync));
    steps.extend(add_to_venv(
        folder,
        &["uv", "pip", "install"],
        requirements,
        tools,
    ));
    steps
}

fn with_poetry(
    files: &Files,
    folder: &str,
    requirements: &Requirements,
    tools: &[&str],
) -> Vec<Step> {
    let mut install = to_strings(&["poetry", "install", "--no-interaction"]);
    install.extend(with_flag("--extras", &requirements.extras));
    install.extend(with_flag("--with", &requirements.poetry_groups));
    install.extend(with_flag("--with", &requirements.groups));
    let mut steps = install_manager(files, folder, "poetry");
    // Poetry uses a `.venv` that is there, and would otherwise make one elsewhere.
    steps.push(Step::install(folder, &["python3", "-m", "venv", ".venv"]));
    steps.push(Step::install(folder, &install));
    let pip = [PYTHON, "-m", "pip", "install"];
    steps.extend(add_to_venv(folder, &pip, requirements, tools));
    steps
}

/// Installs what a lock file does not hold. Where the project has no such extra or group, its requirement files are used.
fn add_to_venv(
    folder: &str,
    installer: &[&str],
    requirements: &Requirements,
    tools: &[&str],
) -> Option<Step> {
    let mut argv = to_strings(installer);
    if !requirements.has_extra_or_group() {
        argv.extend(with_flag("-r", &requirements.requirement_files));
    }
    argv.extend(to_strings(tools));
    (argv.len() > installer.len()).then(|| Step::install(folder, &argv))
}

fn with_pip(
    files: &Files,
    folder: &str,
    manifest: &Value,
    requirements: &Requirements,
    install_for: InstallFor,
    tools: &[&str],
) -> Vec<Step> {
    let mut wanted = Vec::new();
    let is_package = manifest["project"].is_object()
        || manifest["build-system"].is_object()
        || files.has_in(folder, "setup.py");
    if is_package {
        let project = if requirements.extras.is_empty() {
            ".".to_owned()
        } else {
            format!(".[{}]", requirements.extras.join(","))
        };
        wanted.extend(["-e".to_owned(), project]);
    }
    let mut requirement_files = requirements.requirement_files.clone();
    let main = "requirements.txt".to_owned();
    if files.has_in(folder, &main) && !requirement_files.contains(&main) {
        requirement_files.insert(0, main);
    }
    wanted.extend(with_flag("-r", &requirement_files));
    wanted.extend(with_flag("--group", &requirements.groups));
    if matches!(install_for, InstallFor::Tests) && requirements.is_empty() {
        wanted.extend(tox_dependencies(&files.text(folder, "tox.ini")));
    }
    let mut tools = to_strings(tools);
    tools.retain(|tool| !wanted.contains(tool));
    wanted.extend(tools);
    if wanted.is_empty() {
        return Vec::new();
    }
    let pip = to_strings(&[PYTHON, "-m", "pip", "install"]);
    let mut steps = vec![Step::install(folder, &["python3", "-m", "venv", ".venv"])];
    if !requirements.groups.is_empty() {
        let newer_pip = [&pip[..], &to_strings(&["pip>=25.1"])].concat();
        steps.push(Step::install(folder, &newer_pip));
    }
    steps.push(Step::install(folder, &[pip, wanted].concat()));
    steps
}

/// Returns the plain requirements among the `deps` of `[testenv]`.
fn tox_dependencies(tox: &str) -> Vec<String> {
    let list = regex!(r"(?mR)^\[testenv\]\n(?:[^\[\n].*\n|\n)*?deps *=(.*(?:\n[ \t]+.*)*)");
    let plain = regex!(r"(?mR)^[ \t]*([A-Za-z][\w.\[\],<>=!~ -]*?) *(?:#.*)?$");
    let Some(found) = list.captures(tox) else {
        return Vec::new();
    };
    let requirements = plain.captures_iter(&found[1]);
    requirements.map(|line| line[1].to_owned()).collect()
}

impl Requirements {
    /// The dependencies for development often hold much that is not needed, so they are the second choice.
    fn choose(files: &Files, folder: &str, manifest: &Value, install_for: InstallFor) -> Self {
        let first_choice: &[&str] = match install_for {
            InstallFor::Tests => &["test", "tests", "testing"],
            InstallFor::Docs(_) => &["doc", "docs", "documentation"],
        };
        let mut requirements = Self::named(files, folder, manifest, first_choice);
        if let InstallFor::Docs(site) = install_for {
            requirements.add_site_files(files, folder, site);
        }
        if requirements.is_empty() {
            requirements = Self::named(files, folder, manifest, &["dev", "develop", "development"]);
        }
        requirements
    }

    fn named(files: &Files, folder: &str, manifest: &Value, names: &[&str]) -> Self {
        let among = |table: &Value| -> Vec<String> {
            let found = names.iter().filter(|name| table.get(name).is_some());
            found.map(|name| (*name).to_owned()).collect()
        };
        let mut extras = among(&manifest["project"]["optional-dependencies"]);
        extras.extend(among(&manifest["tool"]["poetry"]["extras"]));
        let legacy_manifests = files.text(folder, "setup.py") + &files.text(folder, "setup.cfg");
        for name in names {
            let extra = format!(r#"extras_require(?s:.*)(?:["']{name}["'] *:|\b{name} *=)"#);
            if pattern(&extra).0.is_match(&legacy_manifests) {
                extras.push((*name).to_owned());
            }
        }
        let is_named = |path: &&str| {
            let mut parts = path.split(['/', '-', '_', '.']);
            let is_expected =
                |part: &str| names.contains(&part) || ["requirements", "txt"].contains(&part);
            *path != "requirements.txt"
                && parts.all(is_expected)
                && names.iter().any(|name| path.contains(name))
        };
        let mut requirement_files = requirement_files(files, folder);
        requirement_files.retain(is_named);
        Self {
            extras,
            groups: among(&manifest["dependency-groups"]),
            poetry_groups: among(&manifest["tool"]["poetry"]["group"]),
            requirement_files: to_strings(&requirement_files),
        }
    }

    /// Adds the requirement files that lie with a site's settings, or that Read the Docs is told of.
    fn add_site_files(&mut self, files: &Files, folder: &str, site: &str) {
        let read_the_docs =
            files.text("", ".readthedocs.yaml") + &files.text("", ".readthedocs.yml");
        let setting = regex!(r#"requirements: *["']?([\w./-]+)"#);
        let named = setting
            .captures_iter(&read_the_docs)
            .map(|found| resolve("", &found[1]));
        let beside = ancestors(site).take_while(|above| *above != folder);
        for path in named.chain(beside.map(|above| inside(above, "requirements.txt"))) {
            let path = relative(&path, folder).to_owned();
            if files.has_in(folder, &path) && !self.requirement_files.contains(&path) {
                self.requirement_files.push(path);
            }
        }
    }

    fn has_extra_or_group(&self) -> bool {
        !(self.extras.is_empty() && self.groups.is_empty() && self.poetry_groups.is_empty())
    }

    fn is_empty(&self) -> bool {
        !self.has_extra_or_group() && self.requirement_files.is_empty()
    }
}
