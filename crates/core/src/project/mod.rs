//! Says how a repository is set up and checked: by the agent's settings, else by its own file, else by detection.
//!
//! It is read from the default branch. A change can only add the checks of a new project. There is no I/O here.

mod cargo;
mod files;
mod go;
mod make;
mod mdbook;
mod mkdocs;
mod node;
mod node_sites;
mod python;
mod sources;
mod sphinx;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use files::{Files, inside, is_within, name_of, resolve, starts_project, texts_wanted};
pub use sources::Sources;

use crate::harness::{
    Argv, Check, Command, Measure, Pattern, RepoCheck, RepoPath, RepoSettings, Setup,
};

pub const TESTS: &str = "tests";
pub const DOCS: &str = "docs";
/// Where, in the home folder, the package managers go that the machine lacks.
pub const TOOLS: &str = ".tools";

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub steps: Vec<Step>,
    pub origin: SetupOrigin,
    /// What the agent's settings say of the set-up. Nothing else can grant it anything.
    pub grants: Option<Setup>,
    /// By name, one for each project that has such a check.
    pub checks: BTreeMap<String, Vec<ProjectCheck>>,
    pub sources: Arc<Sources>,
    /// Whether it has more than the default branch says.
    pub has_new_projects: bool,
}

/// Who chose the steps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SetupOrigin {
    Agent,
    Repository,
    #[default]
    Detected,
}

/// One command of a set-up.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Step {
    pub folder: String,
    pub argv: Vec<String>,
    pub purpose: Purpose,
    /// It is empty for a step that a person wrote.
    ecosystem: &'static str,
}

/// The steps of one ecosystem in one folder. They build on each other, and fail together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct StepGroup {
    ecosystem: String,
    folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Purpose {
    /// It installs a package manager, which no change can affect.
    Tool,
    /// It installs the project and its dependencies.
    Install,
    /// It only fills a compiler's cache, which the compiler itself keeps true.
    WarmUp,
}

#[derive(Clone, Debug)]
pub struct ProjectCheck {
    pub check: RepoCheck,
    /// `None` if a person wrote it.
    pub detected: Option<Detected>,
}

#[derive(Clone, Debug, Default)]
pub struct Detected {
    /// The groups of the set-up's steps that it needs.
    pub needs: Vec<StepGroup>,
    /// The folders of the other projects that it uses.
    pub depends_on: Vec<String>,
    /// Whether the command installs things itself. The others run with no proxy, which would confuse tests of HTTP.
    pub needs_packages: bool,
    /// What it prints when it has run to its end. Without that, its list of failures may be cut short.
    pub last_words: Option<Pattern>,
}

/// What detection finds for one purpose in one folder.
struct Project {
    steps: Vec<Step>,
    check: Option<ProjectCheck>,
}

impl Recipe {
    /// Only what the `wanted` checks need is installed. The agent's settings come before the repository's `own`.
    pub fn of(
        files: &Files,
        own: RepoSettings,
        agents: RepoSettings,
        wanted: &BTreeSet<String>,
    ) -> Self {
        let mut recipe = Self {
            grants: agents.setup.clone(),
            sources: Sources::of(files).into(),
            ..Self::default()
        };
        let wants_docs = wanted.contains(DOCS);
        if !wants_docs || wanted.len() > 1 {
            recipe.add(TESTS, detect_tests(files));
        }
        if wants_docs {
            recipe.add(DOCS, detect_docs(files));
        }
        for (name, check) in own.checks.into_iter().chain(agents.checks) {
            let written = ProjectCheck {
                check,
                detected: None,
            };
            recipe.checks.insert(name, vec![written]);
        }
        for (origin, setup) in [
            (SetupOrigin::Repository, own.setup),
            (SetupOrigin::Agent, agents.setup),
        ] {
            if let Some(command) = setup.and_then(|setup| setup.command) {
                recipe.origin = origin;
                recipe.steps = vec![Step::install("", &command.0)];
            }
        }
        recipe
    }

    /// Adds what is detected in `changed` for folders that had no project. So a change can add a check, and cannot
    /// replace one.
    pub fn with_new_projects(&self, changed: &Files) -> Self {
        let mut recipe = self.clone();
        for (name, checks) in &self.checks {
            let mut projects = match name.as_str() {
                _ if checks.iter().any(|it| it.detected.is_none()) => continue,
                DOCS => detect_docs(changed),
                _ => detect_tests(changed),
            };
            let is_new =
                |found: &ProjectCheck| checks.iter().all(|it| it.check.cwd != found.check.cwd);
            projects.retain(|project| project.check.as_ref().is_some_and(is_new));
            recipe.has_new_projects |= !projects.is_empty();
            recipe.add(name, projects);
        }
        if self.origin != SetupOrigin::Detected {
            recipe.steps.clone_from(&self.steps);
        }
        recipe
    }

    fn add(&mut self, name: &str, projects: Vec<Project>) {
        for mut project in projects {
            if let Some(how) = project.check.as_mut().and_then(|it| it.detected.as_mut()) {
                how.needs = project.steps.iter().map(Step::group).collect();
            }
            for step in project.steps {
                if !self.steps.contains(&step) {
                    self.steps.push(step);
                }
            }
            if let Some(check) = project.check {
                self.checks.entry(name.to_owned()).or_default().push(check);
            }
        }
    }

    /// The checks called `name` of the projects that `changed` touches. A file of no project's may matter to all.
    pub fn checks_for(&self, name: &str, changed: &[&str]) -> Vec<&ProjectCheck> {
        let all = self.checks.get(name).map_or(&[][..], Vec::as_slice);
        let is_shared = |path: &&str| !is_prose(path) && !all.iter().any(|it| it.covers(path));
        let touched: Vec<&ProjectCheck> = all
            .iter()
            .filter(|check| changed.iter().any(|path| check.covers(path)))
            .collect();
        if touched.is_empty() || changed.iter().any(is_shared) {
            all.iter().collect()
        } else {
            touched
        }
    }
}

fn is_prose(path: &str) -> bool {
    [".md", ".rst"].iter().any(|end| path.ends_with(end))
}

fn of_ecosystem(ecosystem: &'static str, mut projects: Vec<Project>) -> Vec<Project> {
    for step in projects.iter_mut().flat_map(|it| &mut it.steps) {
        step.ecosystem = ecosystem;
    }
    projects
}

fn detect_tests(files: &Files) -> Vec<Project> {
    let mut projects = of_ecosystem("python", python::tests(files));
    projects.extend(of_ecosystem("node", node::tests(files)));
    projects.extend(of_ecosystem("cargo", cargo::tests(files)));
    projects.extend(of_ecosystem("go", go::tests(files)));
    let has_check_at_top = projects
        .iter()
        .filter_map(|project| project.check.as_ref())
        .any(|found| found.check.cwd.0.is_empty());
    if !has_check_at_top {
        projects.extend(make::target(files, &["test", "check"]));
    }
    projects
}

fn detect_docs(files: &Files) -> Vec<Project> {
    let mut sites = of_ecosystem("python", mkdocs::sites(files));
    sites.extend(of_ecosystem("python", sphinx::sites(files)));
    sites.extend(of_ecosystem("node", node_sites::sites(files)));
    sites.extend(of_ecosystem("mdbook", mdbook::sites(files)));
    if sites.is_empty() {
        // Where there is nothing else to check, a Makefile's `check` is about the documentation.
        let has_code = detect_tests(files).iter().any(|it| !it.steps.is_empty());
        let targets: &[&str] = match has_code {
            true => &[],
            false => &["docs", "check", "test"],
        };
        sites.extend(make::target(files, targets));
    }
    sites
}

fn words<T: AsRef<str>>(argv: &[T]) -> Vec<String> {
    argv.iter().map(|word| word.as_ref().to_owned()).collect()
}

fn pattern(text: &str) -> Pattern {
    Pattern::try_from(text.to_owned()).expect("the pattern is valid")
}

impl SetupOrigin {
    pub fn story(self) -> &'static str {
        match self {
            Self::Agent => "from the agent's settings",
            Self::Repository => "from .ratchetd.toml",
            Self::Detected => "as detected",
        }
    }
}

impl Step {
    pub fn group(&self) -> StepGroup {
        StepGroup {
            ecosystem: self.ecosystem.to_owned(),
            folder: self.folder.clone(),
        }
    }

    fn install<T: AsRef<str>>(folder: &str, argv: &[T]) -> Self {
        Self {
            folder: folder.to_owned(),
            argv: words(argv),
            purpose: Purpose::Install,
            ecosystem: "",
        }
    }

    fn warm_up(folder: &str, argv: &[&str]) -> Self {
        Self {
            purpose: Purpose::WarmUp,
            ..Self::install(folder, argv)
        }
    }

    /// `script` is for the shell, and finds the folder for tools in `$tools`. `folder` is the project that needs it.
    fn tool(folder: &str, script: &str) -> Self {
        let script =
            format!("tools=$HOME/{TOOLS}; mkdir -p \"$tools/bin\"; cd \"$tools\"; {script}");
        Self {
            purpose: Purpose::Tool,
            ..Self::install(folder, &["sh", "-ec", &script])
        }
    }
}

impl ProjectCheck {
    fn detected<T: AsRef<str>>(folder: &str, argv: &[T], measure: Measure, how: Detected) -> Self {
        let command = Command {
            measure,
            ..Command::plain(Argv(words(argv)))
        };
        Self {
            check: RepoCheck {
                command,
                cwd: RepoPath(folder.to_owned()),
                paths: Default::default(),
            },
            detected: Some(how),
        }
    }

    fn covers(&self, path: &str) -> bool {
        let others = self.detected.iter().flat_map(|it| &it.depends_on);
        let mut folders = others.chain([&self.check.cwd.0]);
        folders.any(|folder| is_within(path, folder))
    }

    /// Its command, with what `criterion` says in place of its own settings.
    pub fn command_for(&self, criterion: &Check) -> Command {
        let mut command = self.check.command.clone();
        if let Check::Repository {
            new_only,
            timeout,
            prove,
            ..
        } = criterion
        {
            command.new_only = new_only.unwrap_or(command.new_only);
            command.timeout = timeout.or(command.timeout);
            command.prove = prove.unwrap_or(command.prove);
        }
        command
    }
}

/// Such as "`go test ./...` in server".
pub fn describe(argv: &[String], folder: &str) -> String {
    let line = match argv {
        [shell, flag, script] if shell == "sh" && flag == "-c" => script.clone(),
        words => words.join(" "),
    };
    match folder {
        "" | "." => format!("`{line}`"),
        folder => format!("`{line}` in {folder}"),
    }
}
