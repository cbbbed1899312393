//! Detects Node's packages and workspaces, with npm, pnpm or Yarn.

use regex::regex;
use serde_json::Value;

use super::check::{Detected, Project, ProjectCheck};
use super::dependencies::{path_dependencies, transitive_dependencies};
use super::files::Files;
use super::paths::{ancestors, inside, name_of, parent_of, relative, resolve};
use super::step::Step;
use crate::harness::{Globs, Measure};

pub const MANIFEST: &str = "package.json";
/// How many scripts deep to look for the one that starts the test runner.
const MAX_SCRIPT_DEPTH: usize = 4;
/// Yarn's own registry is another name for npm's, and is not one that the daemon passes requests to.
const USE_NPM_REGISTRY: &str = r#"url=$(npm config get registry); echo "registry \"${url%/}\"" > ~/.yarnrc; echo "npmRegistryServer: \"${url%/}\"" > ~/.yarnrc.yml"#;

#[derive(Clone, Copy, PartialEq)]
pub enum PackageManager {
    Npm,
    Pnpm,
    Yarn,
}

pub struct Package<'a> {
    files: &'a Files,
    folder: &'a str,
    /// The top of the package's workspace, where it is installed. Outside a workspace, this is `folder`.
    root: &'a str,
    pub manifest: Value,
    pub manager: PackageManager,
}

pub fn projects(files: &Files) -> Vec<Project> {
    let project_folders = files.folders_with(&[MANIFEST]);
    let manifests = files.contents.keys().filter(|path| may_be_member(path));
    let mut all: Vec<Package> = manifests
        .map(|path| Package::at(files, parent_of(path)))
        .collect();
    all.retain(|package| {
        project_folders.contains(package.folder) || project_folders.contains(package.root)
    });
    all.sort_by_key(|package| package.folder);
    let is_tested_by_members = |root: &str| {
        let mut members = all
            .iter()
            .filter(|other| other.root == root && other.folder != root);
        members.any(|member| member.test_script().is_some())
            && Package::at(files, root)
                .test_script()
                .is_none_or(only_runs_members)
    };
    let mut projects = Vec::new();
    for package in &all {
        let is_member = package.folder != package.root;
        if package.test_script().is_some() && is_member == is_tested_by_members(package.root) {
            projects.push(Project {
                steps: package.install(),
                check: Some(package.check(&all)),
            });
        } else if package.folder.is_empty() && package.dependencies().next().is_some() {
            // A Makefile or a written check may need it.
            projects.push(Project {
                steps: package.install(),
                check: None,
            });
        }
    }
    projects
}

/// Whether `path` is a manifest that a workspace could list. A member can be in any folder.
pub fn may_be_member(path: &str) -> bool {
    name_of(path) == MANIFEST && !path.contains("node_modules/")
}

/// Whether a script at the top of a workspace does nothing but run each member's script.
fn only_runs_members(script: &str) -> bool {
    regex!(
        r"(?mR)^(?:npm|pnpm|yarn) [^&;|]*(?:--workspaces|-ws|-r|--recursive|workspaces)\b[^&;|]*$"
    )
    .is_match(script)
}

impl PackageManager {
    pub fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn => "yarn",
        }
    }

    /// Returns the manager that `packageManager` names, or else the one whose lock file is there.
    fn detect(files: &Files, root: &str) -> Self {
        let manifest = files.json(root, MANIFEST);
        let named = manifest["packageManager"].as_str().unwrap_or_default();
        let has = |name| files.has_in(root, name);
        match named.split('@').next() {
            Some("npm") => Self::Npm,
            Some("pnpm") => Self::Pnpm,
            Some("yarn") => Self::Yarn,
            _ if has("pnpm-lock.yaml") || has("pnpm-workspace.yaml") => Self::Pnpm,
            _ if has("yarn.lock") && !has("package-lock.json") => Self::Yarn,
            _ => Self::Npm,
        }
    }
}

/// Whether the workspace at `root` lists `folder` as a member.
fn lists_member(files: &Files, root: &str, folder: &str) -> bool {
    let manifest = files.json(root, MANIFEST);
    let pnpm: Value =
        yaml_serde::from_str(&files.text(root, "pnpm-workspace.yaml")).unwrap_or_default();
    let lists = [
        &pnpm["packages"],
        &manifest["workspaces"],
        &manifest["workspaces"]["packages"],
    ];
    let entries = lists.into_iter().filter_map(Value::as_array).flatten();
    let globs: Vec<String> = entries
        .filter_map(Value::as_str)
        .map(str::to_owned)
        .collect();
    Globs::try_from(globs).is_ok_and(|globs| globs.matches(relative(folder, root)))
}

impl<'a> Package<'a> {
    pub fn at(files: &'a Files, folder: &'a str) -> Self {
        let mut above = ancestors(folder).skip(1);
        let root = above.find(|root| lists_member(files, root, folder));
        let root = root.unwrap_or(folder);
        Self {
            files,
            folder,
            root,
            manifest: files.json(folder, MANIFEST),
            manager: PackageManager::detect(files, root),
        }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &String> {
        ["dependencies", "devDependencies", "peerDependencies"]
            .into_iter()
            .filter_map(|table| self.manifest[table].as_object())
            .flat_map(|table| table.keys())
    }

    fn script(&self, name: &str) -> Option<&str> {
        self.manifest["scripts"][name].as_str()
    }

    fn script_builds(&self, name: &str) -> bool {
        self.script(name)
            .is_some_and(|script| script.contains("build"))
    }

    fn test_script(&self) -> Option<&str> {
        let script = self.script("test")?;
        (!script.contains("no test specified")).then_some(script)
    }

    pub fn install(&self) -> Vec<Step> {
        let has = |name| self.files.has_in(self.root, name);
        let argv: &[&str] = match self.manager {
            PackageManager::Npm if has("package-lock.json") || has("npm-shrinkwrap.json") => {
                &["npm", "ci"]
            }
            PackageManager::Npm => &["npm", "install"],
            PackageManager::Pnpm => &["pnpm", "install"],
            PackageManager::Yarn if has("yarn.lock") && !has(".yarnrc.yml") => {
                &["yarn", "install", "--frozen-lockfile"]
            }
            PackageManager::Yarn => &["yarn", "install"],
        };
        let mut steps = Vec::from_iter(self.manager_to_install());
        steps.push(Step::install(self.root, argv));
        steps
    }

    /// pnpm and Yarn are installed for the repository, since a lock file is tied to a version of its manager.
    fn manager_to_install(&self) -> Option<Step> {
        let manifest = self.files.json(self.root, MANIFEST);
        let named = manifest["packageManager"].as_str().unwrap_or_default();
        let version = named.split(['@', '+']).nth(1).unwrap_or_default();
        let version = semver::Version::parse(version).ok();
        let package = match (self.manager, version) {
            (PackageManager::Npm, _) => return None,
            (PackageManager::Pnpm, Some(version)) => format!("pnpm@{version}"),
            // Later versions refuse older lock files, and need a newer Node than many servers have.
            (PackageManager::Pnpm, None) => "pnpm@10".to_owned(),
            (PackageManager::Yarn, Some(version)) if version.major > 1 => {
                format!("@yarnpkg/cli-dist@{version}")
            }
            (PackageManager::Yarn, _) => "yarn@1".to_owned(),
        };
        let mut script =
            format!("npm install --global --engine-strict --prefix \"$tools\" {package}");
        if self.manager == PackageManager::Yarn {
            script = format!("{USE_NPM_REGISTRY}; {script}");
        }
        Some(Step::tool(self.root, &script))
    }

    fn check(&self, all: &[Self]) -> ProjectCheck {
        let package_at = |folder: &str| all.iter().find(|package| package.folder == folder);
        let direct = |folder: &str| match package_at(folder) {
            Some(package) => package.direct_dependencies(all),
            None => Vec::new(),
        };
        let depends_on = transitive_dependencies(self.folder, &direct);
        let builds = self.build_commands(depends_on.iter().filter_map(|folder| package_at(folder)));
        let mut test = vec![self.manager.name(), "run", "test"];
        test.extend(self.options_to_name_tests());
        let detected = Detected {
            depends_on,
            ..Detected::default()
        };
        if builds.is_empty() {
            return ProjectCheck::detected(self.folder, &test, Measure::ExitCode, detected);
        }
        let script = format!("{} && {}", builds.join(" && "), test.join(" "));
        ProjectCheck::detected(
            self.folder,
            &["sh", "-c", &script],
            Measure::ExitCode,
            detected,
        )
    }

    /// Returns the shell commands that build what the tests import: the members among `used`, and then this package.
    fn build_commands<'p>(&'p self, used: impl Iterator<Item = &'p Self>) -> Vec<String> {
        let manager = self.manager.name();
        let to_top = "../".repeat(ancestors(self.folder).count() - 1);
        let mut commands = Vec::new();
        for member in used.filter(|package| package.root == self.root && package.needs_build()) {
            let folder = member.folder.replace('\'', r"'\''");
            commands.push(format!("(cd '{to_top}./{folder}' && {manager} run build)"));
        }
        if self.needs_build() && !self.script_builds("test") && !self.script_builds("pretest") {
            commands.push(format!("{manager} run build"));
        }
        commands
    }

    /// Jest and Vitest name the tests that pass only when asked to. Options reach the last command of a script.
    fn options_to_name_tests(&self) -> Vec<&'static str> {
        let mut options = Vec::new();
        let mut script = self.test_script().unwrap_or_default();
        let mut is_npm = self.manager == PackageManager::Npm;
        for _ in 0..MAX_SCRIPT_DEPTH {
            // npm keeps options for itself unless they follow two dashes.
            if is_npm {
                options.push("--");
            }
            let last = script
                .rsplit(['&', ';', '|'])
                .next()
                .unwrap_or_default()
                .trim();
            if regex!(r"(?:^|[ /])jest(?:\.js)?(?: |$)").is_match(last) && !last.contains("verbose")
            {
                return [options, vec!["--verbose"]].concat();
            }
            if regex!(r"(?:^| )vitest(?: |$)").is_match(last) {
                return [options, vec!["--reporter=verbose"]].concat();
            }
            let Some(call) = regex!(r"^(npm|pnpm|yarn) (?:run )?([\w:-]+)$").captures(last) else {
                break;
            };
            is_npm = &call[1] == "npm";
            script = self.script(&call[2]).unwrap_or_default();
        }
        Vec::new()
    }

    /// Whether the package's entry point is a build product that the install does not make.
    fn needs_build(&self) -> bool {
        let mut entries = Vec::new();
        let mut waiting = Vec::from(["main", "module", "exports"].map(|key| &self.manifest[key]));
        while let Some(value) = waiting.pop() {
            waiting.extend(
                value
                    .as_object()
                    .into_iter()
                    .flat_map(|object| object.values()),
            );
            entries.extend(value.as_str().filter(|entry| !entry.contains('*')));
        }
        let is_missing = |entry: &&str| {
            let path = resolve(self.folder, entry);
            let candidates = [format!("{path}.js"), inside(&path, "index.js"), path];
            !candidates.iter().any(|path| self.files.has(path))
        };
        let is_built_by_install = self.script_builds("prepare");
        self.script("build").is_some() && !is_built_by_install && entries.iter().any(is_missing)
    }

    /// Returns the projects that this one names by a path, or as members of its workspace.
    fn direct_dependencies(&self, all: &[Self]) -> Vec<String> {
        let lists =
            ["dependencies", "devDependencies"].map(|table| self.manifest[table].to_string());
        let mut used = path_dependencies(self.folder, &lists.concat());
        for member in all.iter().filter(|other| other.root == self.root) {
            if self
                .dependencies()
                .any(|name| member.manifest["name"] == **name)
            {
                used.push(member.folder.to_owned());
            }
        }
        used
    }
}
