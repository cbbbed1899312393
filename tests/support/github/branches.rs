//! The protection of a branch of `acme/docs` on the fake GitHub.

use std::os::unix::fs::PermissionsExt;

use super::FakeGitHub;

/// People's pushes do not come over HTTP, and are let through.
const PROTECTION_HOOK: &str = r#"#!/bin/sh
[ -n "$REMOTE_USER" ] && [ "$1" = refs/heads/BRANCH ] || exit 0
echo "error: GH006: Protected branch update failed for $1."
echo
echo "- Changes must be made through a pull request."
exit 1
"#;

impl FakeGitHub {
    /// Refuses the daemon's pushes to `branch`.
    pub fn protect(&self, branch: &str) {
        let hooks = self.remotes.join("acme/docs.git/hooks");
        std::fs::create_dir_all(&hooks).unwrap();
        let hook = hooks.join("update");
        std::fs::write(&hook, PROTECTION_HOOK.replace("BRANCH", branch)).unwrap();
        std::fs::set_permissions(hook, std::fs::Permissions::from_mode(0o755)).unwrap();
    }
}
