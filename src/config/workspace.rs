//! Checks an agent's repositories, and how it publishes to them.

use ratchetd_core::harness::{Engine, Repo, WorkspaceConfig};

use super::{Checker, Problems, Settings, Source};

pub(super) fn check(
    workspace: &mut WorkspaceConfig,
    engine: Option<&Engine>,
    source: &Source,
    settings: &Settings,
    problems: &mut Problems,
) {
    for repo in workspace.repo.iter_mut().chain(&mut workspace.read_repos) {
        if let Repo::Path(path) = repo {
            *path = source.folder().join(&path);
        }
    }
    let mut refuse = |key: &str, why: &str| problems.push(source.problem(key, why));
    for (key, _) in workspace
        .repos()
        .filter(|(_, repo)| matches!(repo, Repo::Forge(_)) && settings.github.is_none())
    {
        refuse(key, "needs a [github] table in the main configuration");
    }
    if !workspace.choices.is_empty() && settings.github.is_none() {
        refuse("repos", "needs a [github] table in the main configuration");
    }
    if !workspace.choices.is_empty() && workspace.repo.is_some() {
        refuse("repos", "does not go with `repo`; list that one here too");
    }
    let names: Vec<String> = workspace.read_repos.iter().map(Repo::name).collect();
    if (0..names.len())
        .any(|index| names[index].is_empty() || names[..index].contains(&names[index]))
    {
        refuse(
            "read_repos",
            "each is found by the last part of its name, so those must differ",
        );
    }
    let is_branch = |name: &String| {
        !name.is_empty()
            && !name.contains("..")
            && !name.contains(|c: char| c.is_whitespace() || "~^:?*[\\".contains(c))
    };
    if !workspace.base.iter().all(is_branch) {
        refuse("base", "write a branch's name, such as \"main\"");
    }
    for (key, template) in [
        ("publish.title", &workspace.publish.title),
        ("publish.commit_message", &workspace.publish.commit_message),
    ] {
        template
            .check(&["summary", "title", "answer", "agent", "run"])
            .unwrap_or_else(|why| refuse(key, &why));
    }
    let mut checker = Checker::new(source, settings, problems);
    checker.secrets("commands.secrets", &workspace.commands.secrets);
    checker.secrets(
        "engine.secrets",
        engine.iter().flat_map(|engine| &engine.secrets),
    );
    checker.secrets(
        "setup.secrets",
        workspace.setup.iter().flat_map(|setup| &setup.secrets),
    );
    let setups = workspace.repositories.values().flat_map(|it| &it.setup);
    checker.secrets("repositories", setups.flat_map(|setup| &setup.secrets));
}
