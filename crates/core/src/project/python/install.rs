//! Installs a Python project into `.venv`, with uv, Poetry or pip, and with what its tests or its docs need.

use serde_json::Value;

use crate::project::files::{inside, name_of, parent_of, relative, resolve, upward};
use crate::project::{Files, Step, pattern, words};

const PYTHON: &str = ".venv/bin/python";

#[derive(Clone, Copy)]
pub enum Need<'a> {
    Tests,
    /// With the folder of the site's settings.
    Docs(&'a str),
}

/// What a project calls the dependencies that are needed.
#[derive(Default)]
struct Chosen {
    extras: Vec<String>,
    groups: Vec<String>,
    poetry_groups: Vec<String>,
    requirement_files: Vec<String>,
}

pub fn is_requirements(path: &str) -> bool {
    let is_named =
        name_of(path).contains("requirements") || name_of(parent_of(path)) == "requirements";
    is_named && path.ends_with(".txt")
}

/// The text of every file in which the project at `folder` may name a dependency.
pub fn declarations(files: &Files, folder: &str) -> String {
    let manifests = ["pyproject.toml", "setup.py", "setup.cfg", "tox.ini"];
    let mut text = manifests.map(|name| files.text(folder, name)).join("\n");
    for path in requirement_files(files, folder) {
        text += &files.text(folder, path);
    }
    text
}

/// Those in `folder` or one level down, as seen from `folder`.
fn requirement_files<'a>(files: &'a Files, folder: &str) -> Vec<&'a str> {
    let found = files.under(folder).filter(|path| is_requirements(path));
    let found = found.map(|path| relative(path, folder));
    found.filter(|it| it.matches('/').count() <= 1).collect()
}

/// `tools` are installed too, where the project's own dependencies do not bring them.
pub fn install(files: &Files, folder: &str, need: Need, tools: &[&str]) -> Vec<Step> {
    let manifest = files.toml(folder, "pyproject.toml");
    let chosen = Chosen::for_need(files, folder, &manifest, need);
    let is_uv_root = |root: &&str| {
        let is_workspace =
            files.toml(root, "pyproject.toml")["tool"]["uv"]["workspace"].is_object();
        files.has_in(root, "uv.lock") && (*root == folder || is_workspace)
    };
    let uses_uv =
        upward(folder).any(|root| is_uv_root(&root)) || manifest["tool"]["uv"].is_object();
    if uses_uv && manifest.is_object() {
        with_uv(files, folder, &chosen, tools)
    } else if files.has_in(folder, "poetry.lock") || manifest["tool"]["poetry"].is_object() {
        with_poetry(files, folder, &chosen, tools)
    } else {
        with_pip(files, folder, &manifest, &chosen, need, tools)
    }
}

fn flagged(flag: &str, values: &[String]) -> Vec<String> {
    let pairs = values.iter().map(|value| [flag.to_owned(), value.clone()]);
    pairs.flatten().collect()
}

/// Installs a package manager that the machine lacks.
fn manager(files: &Files, folder: &str, name: &str) -> Vec<Step> {
    let script = format!(
        "python3 -m venv {name}; {name}/bin/pip install {name}; ln -sf ../{name}/bin/{name} bin/"
    );
    let is_lacking = !(files.has_program)(name);
    Vec::from_iter(is_lacking.then(|| Step::tool(folder, &script)))
}

fn with_uv(files: &Files, folder: &str, chosen: &Chosen, tools: &[&str]) -> Vec<Step> {
    // Without `--inexact`, the install for the docs would undo the one for the tests.
    let mut sync = words(&["uv", "sync", "--inexact"]);
    sync.extend(flagged("--extra", &chosen.extras));
    sync.extend(flagged("--group", &chosen.groups));
    let mut steps = manager(files, folder, "uv");
    steps.push(Step::install(folder, &sync));
    steps.extend(add_to_venv(
        folder,
        &["uv", "pip", "install"],
        chosen,
        tools,
    ));
    steps
}

fn with_poetry(files: &Files, folder: &str, chosen: &Chosen, tools: &[&str]) -> Vec<Step> {
    let mut install = words(&["poetry", "install", "--no-interaction"]);
    install.extend(flagged("--extras", &chosen.extras));
    install.extend(flagged("--with", &chosen.poetry_groups));
    install.extend(flagged("--with", &chosen.groups));
    let mut steps = manager(files, folder, "poetry");
    // Poetry uses a `.venv` that is there, and would otherwise make one elsewhere.
    steps.push(Step::install(folder, &["python3", "-m", "venv", ".venv"]));
    steps.push(Step::install(folder, &install));
    let pip = [PYTHON, "-m", "pip", "install"];
    steps.extend(add_to_venv(folder, &pip, chosen, tools));
    steps
}

/// What a lock file does not hold. Where the project has no such extra or group, its requirement files are used.
fn add_to_venv(folder: &str, installer: &[&str], chosen: &Chosen, tools: &[&str]) -> Option<Step> {
    let mut argv = words(installer);
    if !chosen.has_names() {
        argv.extend(flagged("-r", &chosen.requirement_files));
    }
    argv.extend(words(tools));
    (argv.len() > installer.len()).then(|| Step::install(folder, &argv))
}

fn with_pip(
    files: &Files,
    folder: &str,
    manifest: &Value,
    chosen: &Chosen,
    need: Need,
    tools: &[&str],
) -> Vec<Step> {
    let mut wanted = Vec::new();
    let is_package = manifest["project"].is_object()
        || manifest["build-system"].is_object()
        || files.has_in(folder, "setup.py");
    if is_package {
        let project = match chosen.extras.join(",") {
            extras if extras.is_empty() => ".".to_owned(),
            extras => format!(".[{extras}]"),
        };
        wanted.extend(["-e".to_owned(), project]);
    }
    let mut requirement_files = chosen.requirement_files.clone();
    let main = "requirements.txt".to_owned();
    if files.has_in(folder, &main) && !requirement_files.contains(&main) {
        requirement_files.insert(0, main);
    }
    wanted.extend(flagged("-r", &requirement_files));
    wanted.extend(flagged("--group", &chosen.groups));
    if matches!(need, Need::Tests) && chosen.is_empty() {
        wanted.extend(tox_dependencies(&files.text(folder, "tox.ini")));
    }
    let mut tools = words(tools);
    tools.retain(|tool| !wanted.contains(tool));
    wanted.extend(tools);
    if wanted.is_empty() {
        return Vec::new();
    }
    let pip = words(&[PYTHON, "-m", "pip", "install"]);
    let mut steps = vec![Step::install(folder, &["python3", "-m", "venv", ".venv"])];
    if !chosen.groups.is_empty() {
        let newer_pip = [&pip[..], &words(&["pip>=25.1"])].concat();
        steps.push(Step::install(folder, &newer_pip));
    }
    steps.push(Step::install(folder, &[pip, wanted].concat()));
    steps
}

/// The plain requirements among the `deps` of `[testenv]`.
fn tox_dependencies(tox: &str) -> Vec<String> {
    let list = pattern(r"^\[testenv\]\n(?:[^\[\n].*\n|\n)*?deps *=(.*(?:\n[ \t]+.*)*)");
    let plain = pattern(r"^[ \t]*([A-Za-z][\w.\[\],<>=!~ -]*?) *(?:#.*)?$");
    let Some(found) = list.0.captures(tox) else {
        return Vec::new();
    };
    let requirements = plain.0.captures_iter(&found[1]);
    requirements.map(|it| it[1].to_owned()).collect()
}

impl Chosen {
    /// The dependencies for development often hold much that is not needed, so they are the second choice.
    fn for_need(files: &Files, folder: &str, manifest: &Value, need: Need) -> Self {
        let first_choice: &[&str] = match need {
            Need::Tests => &["test", "tests", "testing"],
            Need::Docs(_) => &["doc", "docs", "documentation"],
        };
        let mut chosen = Self::named(files, folder, manifest, first_choice);
        if let Need::Docs(site) = need {
            chosen.add_site_files(files, folder, site);
        }
        if chosen.is_empty() {
            chosen = Self::named(files, folder, manifest, &["dev", "develop", "development"]);
        }
        chosen
    }

    fn named(files: &Files, folder: &str, manifest: &Value, names: &[&str]) -> Self {
        let among = |table: &Value| -> Vec<String> {
            let found = names.iter().filter(|name| table.get(name).is_some());
            found.map(|name| (*name).to_owned()).collect()
        };
        let mut extras = among(&manifest["project"]["optional-dependencies"]);
        extras.extend(among(&manifest["tool"]["poetry"]["extras"]));
        let older = files.text(folder, "setup.py") + &files.text(folder, "setup.cfg");
        for name in names {
            let extra = format!(r#"extras_require(?s:.*)(?:["']{name}["'] *:|\b{name} *=)"#);
            if pattern(&extra).0.is_match(&older) {
                extras.push((*name).to_owned());
            }
        }
        let is_named = |path: &&str| {
            let mut parts = path.split(['/', '-', '_', '.']);
            let is_usual =
                |part: &str| names.contains(&part) || ["requirements", "txt"].contains(&part);
            *path != "requirements.txt"
                && parts.all(is_usual)
                && names.iter().any(|it| path.contains(it))
        };
        let mut requirement_files = requirement_files(files, folder);
        requirement_files.retain(is_named);
        Self {
            extras,
            groups: among(&manifest["dependency-groups"]),
            poetry_groups: among(&manifest["tool"]["poetry"]["group"]),
            requirement_files: words(&requirement_files),
        }
    }

    /// Adds the requirement files that lie with a site's settings, or that Read the Docs is told of.
    fn add_site_files(&mut self, files: &Files, folder: &str, site: &str) {
        let hosting = files.text("", ".readthedocs.yaml") + &files.text("", ".readthedocs.yml");
        let named = pattern(r#"requirements: *["']?([\w./-]+)"#);
        let named = named
            .0
            .captures_iter(&hosting)
            .map(|it| resolve("", &it[1]));
        let beside = upward(site).take_while(|it| *it != folder);
        for path in named.chain(beside.map(|it| inside(it, "requirements.txt"))) {
            let seen = relative(&path, folder).to_owned();
            if files.has_in(folder, &seen) && !self.requirement_files.contains(&seen) {
                self.requirement_files.push(seen);
            }
        }
    }

    fn has_names(&self) -> bool {
        !(self.extras.is_empty() && self.groups.is_empty() && self.poetry_groups.is_empty())
    }

    fn is_empty(&self) -> bool {
        !self.has_names() && self.requirement_files.is_empty()
    }
}
