//! Node's packages and workspaces, with npm, pnpm or Yarn.

use regex::regex;
use serde_json::Value;

use super::files::{
    all_used, inside, may_be_member, neighbours, parent_of, relative, resolve, upward,
};
use super::{Detected, Files, Project, ProjectCheck, Step, pattern};
use crate::harness::{Globs, Measure};

pub const MANIFEST: &str = "package.json";
const MOST_SCRIPT_CALLS: usize = 4;
/// Yarn's own registry is another name for npm's, and is not one that the daemon passes requests to.
const USE_NPMS_REGISTRY: &str = r#"url=$(npm config get registry); echo "registry \"${url%/}\"" > ~/.yarnrc; echo "npmRegistryServer: \"${url%/}\"" > ~/.yarnrc.yml"#;
/// A script at the top that only runs each member's own.
const DELEGATES: &str =
    r"^(?:npm|pnpm|yarn) [^&;|]*(?:--workspaces|-ws|-r|--recursive|workspaces)\b[^&;|]*$";

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Npm,
    Pnpm,
    Yarn,
}

pub struct Package<'a> {
    files: &'a Files,
    folder: &'a str,
    /// The top of its workspace, where it is installed.
    root: &'a str,
    pub manifest: Value,
    pub manager: Manager,
}

pub fn tests(files: &Files) -> Vec<Project> {
    let usual = files.folders_with(&[MANIFEST]);
    let manifests = files.contents.keys().filter(|path| may_be_member(path));
    let mut all: Vec<Package> = manifests
        .map(|path| Package::at(files, parent_of(path)))
        .collect();
    all.retain(|it| usual.contains(it.folder) || (it.folder != it.root && usual.contains(it.root)));
    all.sort_by_key(|package| package.folder);
    let is_tested_by_members = |root: &str| {
        let delegates = |script: &str| pattern(DELEGATES).0.is_match(script);
        let mut members = all.iter().filter(|it| it.root == root && it.folder != root);
        members.any(|member| member.test_script().is_some())
            && Package::at(files, root).test_script().is_none_or(delegates)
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

impl Manager {
    pub fn name(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn => "yarn",
        }
    }

    /// The one that `packageManager` names, or else the one whose lock file is there.
    fn of(files: &Files, root: &str) -> Self {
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
fn lists(files: &Files, root: &str, folder: &str) -> bool {
    let manifest = files.json(root, MANIFEST);
    let pnpm: Value =
        yaml_serde::from_str(&files.text(root, "pnpm-workspace.yaml")).unwrap_or_default();
    let lists = [
        &pnpm["packages"],
        &manifest["workspaces"],
        &manifest["workspaces"]["packages"],
    ];
    let written = lists.into_iter().filter_map(Value::as_array).flatten();
    let written = written.filter_map(|glob| glob.as_str().map(str::to_owned));
    Globs::try_from(written.collect::<Vec<_>>()).is_ok_and(|it| it.matches(relative(folder, root)))
}

impl<'a> Package<'a> {
    pub fn at(files: &'a Files, folder: &'a str) -> Self {
        let mut above = upward(folder).skip(1);
        let root = above.find(|root| lists(files, root, folder));
        let root = root.unwrap_or(folder);
        Self {
            files,
            folder,
            root,
            manifest: files.json(folder, MANIFEST),
            manager: Manager::of(files, root),
        }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &String> {
        ["dependencies", "devDependencies", "peerDependencies"]
            .into_iter()
            .filter_map(|table| self.manifest[table].as_object())
            .flat_map(|table| table.keys())
    }

    fn test_script(&self) -> Option<&str> {
        let script = self.manifest["scripts"]["test"].as_str()?;
        (!script.contains("no test specified")).then_some(script)
    }

    pub fn install(&self) -> Vec<Step> {
        let has = |name| self.files.has_in(self.root, name);
        let argv: &[&str] = match self.manager {
            Manager::Npm if has("package-lock.json") || has("npm-shrinkwrap.json") => {
                &["npm", "ci"]
            }
            Manager::Npm => &["npm", "install"],
            Manager::Pnpm => &["pnpm", "install"],
            Manager::Yarn if has("yarn.lock") && !has(".yarnrc.yml") => {
                &["yarn", "install", "--frozen-lockfile"]
            }
            Manager::Yarn => &["yarn", "install"],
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
            (Manager::Npm, _) => return None,
            (Manager::Pnpm, Some(version)) => format!("pnpm@{version}"),
            // Later versions refuse older lock files, and need a newer Node than many servers have.
            (Manager::Pnpm, None) => "pnpm@10".to_owned(),
            (Manager::Yarn, Some(version)) if version.major > 1 => {
                format!("@yarnpkg/cli-dist@{version}")
            }
            (Manager::Yarn, _) => "yarn@1".to_owned(),
        };
        let mut script =
            format!("npm install --global --engine-strict --prefix \"$tools\" {package}");
        if self.manager == Manager::Yarn {
            script = format!("{USE_NPMS_REGISTRY}; {script}");
        }
        Some(Step::tool(self.root, &script))
    }

    fn check(&self, all: &[Self]) -> ProjectCheck {
        let at = |folder: &str| all.iter().find(|it| it.folder == folder);
        let directly_used =
            |folder: &str| at(folder).map_or(Vec::new(), |it| it.directly_used(all));
        let depends_on = all_used(self.folder, &directly_used);
        let manager = self.manager.name();
        let mut script = String::new();
        let members = depends_on.iter().filter_map(|folder| at(folder));
        for member in members.filter(|it| it.root == self.root && it.needs_build()) {
            let up = "../".repeat(upward(self.folder).count() - 1);
            let folder = member.folder.replace('\'', r"'\''");
            script += &format!("(cd '{up}./{folder}' && {manager} run build) && ");
        }
        let scripts = &self.manifest["scripts"];
        let builds = |name: &&str| {
            scripts[name]
                .as_str()
                .is_some_and(|it| it.contains("build"))
        };
        if self.needs_build() && !["test", "pretest"].iter().any(builds) {
            script += &format!("{manager} run build && ");
        }
        let test = [
            &[manager, "run", "test"],
            self.options_to_name_tests().as_slice(),
        ]
        .concat();
        let script = (!script.is_empty()).then(|| script + &test.join(" "));
        let argv = script
            .as_ref()
            .map_or(test, |script| vec!["sh", "-c", script]);
        let how = Detected {
            depends_on,
            ..Detected::default()
        };
        ProjectCheck::detected(self.folder, &argv, Measure::ExitCode, how)
    }

    /// Jest and Vitest name the tests that pass only when asked to. Options reach the last command of a script.
    fn options_to_name_tests(&self) -> Vec<&'static str> {
        let mut options = Vec::new();
        let mut script = self.test_script().unwrap_or_default();
        let mut is_npm = self.manager == Manager::Npm;
        for _ in 0..MOST_SCRIPT_CALLS {
            // npm takes options for its own unless they follow two dashes.
            options.extend(is_npm.then_some("--"));
            let last = script
                .rsplit(['&', ';', '|'])
                .next()
                .unwrap_or_default()
                .trim();
            if regex!(r"(?:^|[ /])jest(?:\.js)?(?: |$)").is_match(last) && !last.contains("verbose")
            {
                return [options, vec!["--verbose"]].concat();
            } else if regex!(r"(?:^| )vitest(?: |$)").is_match(last) {
                return [options, vec!["--reporter=verbose"]].concat();
            }
            let Some(call) = regex!(r"^(npm|pnpm|yarn) (?:run )?([\w:-]+)$").captures(last) else {
                break;
            };
            is_npm = &call[1] == "npm";
            script = self.manifest["scripts"][&call[2]]
                .as_str()
                .unwrap_or_default();
        }
        Vec::new()
    }

    /// Whether its entry point is a build product that the install does not make.
    fn needs_build(&self) -> bool {
        let mut entries = Vec::new();
        let mut waiting = Vec::from(["main", "module", "exports"].map(|key| &self.manifest[key]));
        while let Some(value) = waiting.pop() {
            waiting.extend(value.as_object().into_iter().flat_map(|it| it.values()));
            entries.extend(value.as_str().filter(|it| !it.contains('*')));
        }
        let is_missing = |entry: &&str| {
            let path = resolve(self.folder, entry);
            let candidates = [format!("{path}.js"), inside(&path, "index.js"), path];
            !candidates.iter().any(|path| self.files.has(path))
        };
        let scripts = &self.manifest["scripts"];
        let is_built_by_install = scripts["prepare"]
            .as_str()
            .is_some_and(|it| it.contains("build"));
        scripts["build"].is_string() && !is_built_by_install && entries.iter().any(is_missing)
    }

    /// By a path, or as a member of its workspace.
    fn directly_used(&self, all: &[Self]) -> Vec<String> {
        let lists = ["dependencies", "devDependencies"].map(|it| self.manifest[it].to_string());
        let mut used = neighbours(self.folder, &lists.concat());
        for member in all.iter().filter(|it| it.root == self.root) {
            if self
                .dependencies()
                .any(|it| member.manifest["name"] == **it)
            {
                used.push(member.folder.to_owned());
            }
        }
        used
    }
}
