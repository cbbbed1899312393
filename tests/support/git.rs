//! A world's git repositories: the local `repo`, and its copy on the fake GitHub.

use std::process::Command;

use super::{GITHUB_AGENT, ON_GITHUB, ON_SLACK, World};

/// The folder from which the fake GitHub serves `acme/docs`.
pub const REMOTE: &str = "remotes/acme/docs.git";

impl World {
    /// Runs git in the folder `repository`, and returns what it printed. It must succeed.
    pub fn git(&self, repository: &str, arguments: &[&str]) -> String {
        let output = Command::new("git")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args(["-c", "gc.auto=0"])
            .args(["-c", "user.name=test"])
            .args(["-c", "user.email=test@example.invalid"])
            .args(arguments)
            .current_dir(self.path(repository))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Commits everything in the folder `repository`, which is made a repository if it is not one.
    pub fn commit(&self, repository: &str) {
        self.git(repository, &["init", "-b", "main"]);
        self.git(repository, &["add", "."]);
        self.git(repository, &["commit", "-m", "Change"]);
    }

    /// Writes `files` in `repo`, and commits them.
    pub fn commit_files(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            self.write(&format!("repo/{path}"), content);
        }
        self.commit("repo");
    }

    /// Makes `acme/docs` on the fake GitHub from `repo`, and has the agent work on that, with these extra settings.
    pub fn use_github(&self, settings: &str) {
        self.git(".", &["clone", "--bare", "repo", REMOTE]);
        self.agent(&format!("{GITHUB_AGENT}{settings}\n{ON_SLACK}{ON_GITHUB}"));
    }

    /// Commits one file on top of the branch `from`, as a person would, and pushes that to the branch or ref `to`.
    pub fn push(&self, from: &str, to: &str, path: &str, content: &str) {
        let remote = format!("../{REMOTE}");
        self.git("repo", &["fetch", &remote, from]);
        self.git("repo", &["checkout", "--detach", "FETCH_HEAD"]);
        self.commit_files(&[(path, content)]);
        let refspec = if to.starts_with("refs/") {
            format!("HEAD:{to}")
        } else {
            format!("HEAD:refs/heads/{to}")
        };
        self.git("repo", &["push", &remote, &refspec]);
    }

    /// The branches of `acme/docs`, in alphabetical order.
    pub fn branches(&self) -> Vec<String> {
        self.git(REMOTE, &["branch", "--format=%(refname:short)"])
            .lines()
            .map(str::to_owned)
            .collect()
    }
}
