//! The documentation's examples load, and its links lead somewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;
use toml::Table;

use crate::assert_has;
use crate::support::{World, merge, output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// The settings that an example may rely on without showing them.
const SETTINGS: &str = "
    models.main = { api = 'openai-chat', name = 'one' }
    models.second = { api = 'openai-chat', name = 'two' }
    models.third = { api = 'openai-chat', name = 'three' }
    slack = { bot_token = { env = 'SLACK_TOKEN' }, signing_secret = { env = 'SLACK_SECRET' } }
    github = { token = { env = 'GITHUB_TOKEN' }, webhook_secret = { env = 'GITHUB_SECRET' } }
    calendars.team.url = { env = 'CALENDAR_URL' }
    secrets = { SHOP_TOKEN = { env = 'SHOP_TOKEN' }, TRACKER_TOKEN = { env = 'TRACKER_TOKEN' } }
    [mailboxes.desk]
    address = 'desk@example.com'
    imap = 'imaps://example.com'
    smtp = 'smtps://example.com'
    authserv_id = 'mx.example.com'
    password = { env = 'MAIL_PASSWORD' }";
const AGENT: &str =
    "model = 'main'\nrepo = { github = 'acme/docs' }\ntools = ['search', 'ask_user']";
const REPOSITORY_FILE: &str = "# .ratchetd.toml\n";
const RUBRIC: &str = "criteria = [{ id = 'true', judge = 'It is true.' }]";

#[derive(Default)]
struct Page {
    examples: Vec<String>,
    links: Vec<String>,
    anchors: BTreeSet<String>,
}

/// Reads every page, and keys it by its absolute path.
fn pages() -> BTreeMap<PathBuf, Page> {
    let root = Path::new(ROOT).canonicalize().unwrap();
    let files = [root.join("docs"), root]
        .into_iter()
        .flat_map(|folder| folder.read_dir().unwrap());
    let paths = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension() == Some("md".as_ref()));
    paths
        .map(|path| (path.clone(), parse(&std::fs::read_to_string(path).unwrap())))
        .collect()
}

fn parse(markdown: &str) -> Page {
    let mut page = Page::default();
    let mut words = String::new();
    let mut is_example = false;
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                page.links.push(dest_url.into_string());
            }
            Event::Start(Tag::Heading { .. }) => words.clear(),
            Event::Start(Tag::CodeBlock(kind)) => {
                is_example =
                    matches!(kind, CodeBlockKind::Fenced(language) if language.starts_with("toml"));
                words.clear();
            }
            Event::Text(text) | Event::Code(text) => words += &text,
            Event::End(TagEnd::CodeBlock) if is_example => page.examples.push(words.clone()),
            Event::End(TagEnd::Heading(_)) => {
                let anchor = words.to_lowercase().replace(' ', "-");
                page.anchors.insert(
                    anchor.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""),
                );
            }
            _ => {}
        }
    }
    page
}

/// The base with `examples` laid over it in turn, each in the file that its first line names.
fn lay_out<'a>(
    examples: impl Iterator<Item = &'a String>,
) -> Result<BTreeMap<String, Table>, String> {
    let place =
        Regex::new(r"\A# (ratchetd|(agents/[\w-]+)/(agent|rubric|cases/[\w-]+))\.toml\n").unwrap();
    let base = [("ratchetd", SETTINGS), ("agents/docs/agent", AGENT)];
    let mut files =
        BTreeMap::from(base.map(|(name, toml)| (name.to_owned(), toml.parse::<Table>().unwrap())));
    for example in examples.filter(|example| !example.starts_with(REPOSITORY_FILE)) {
        let named = place
            .captures(example)
            .ok_or(format!("this does not name its file:\n{example}"))?;
        if let Some(folder) = named.get(2).map(|folder| folder.as_str()) {
            files
                .entry(format!("{folder}/rubric"))
                .or_insert_with(|| RUBRIC.parse().unwrap());
            // An agent with an engine can have no tools, and one with `repos` no `repo`.
            let base = if example.contains("[engine]")
                || example.contains("repo = { gitea")
                || example.contains("\nrepos = [\"acme/*")
            {
                "model = 'main'"
            } else {
                AGENT
            };
            files
                .entry(format!("{folder}/agent"))
                .or_insert_with(|| base.parse().unwrap());
        }
        let table = example.parse().map_err(|error| format!("{error}"))?;
        merge(files.entry(named[1].to_owned()).or_default(), table);
    }
    Ok(files)
}

/// `example` goes over its page's others, which it may rely on, so that none of them can hide a mistake in it.
async fn check(world: &World, example: &String, beside: &[String]) -> Result<(), String> {
    if example.starts_with(REPOSITORY_FILE) {
        let schema = include_str!("../../config/schemas/repository.json")
            .parse()
            .unwrap();
        let file = toml::from_str(example).map_err(|error| error.to_string())?;
        return jsonschema::validate(&schema, &file).map_err(|error| error.to_string());
    }
    let files = lay_out(beside.iter().chain([example]))?;
    let folder = fastrand::u64(..);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    let variable = Regex::new(r#"\benv = "(\w+)""#).unwrap();
    for (name, table) in &files {
        world.write(&format!("{folder}/{name}.toml"), table.to_string());
        if let Some(agent) = name.strip_suffix("/agent") {
            world.write(&format!("{folder}/{agent}/prompt.md"), "Help.");
        }
        for (_, [name]) in variable
            .captures_iter(&table.to_string())
            .map(|found| found.extract())
        {
            let value = match name {
                "NATS_URL" => "nats://example.invalid:4222",
                _ if name.ends_with("_URL") => "https://example.invalid/",
                // No two admin tokens may have one value.
                "ALICE_TOKEN" => "a-token-that-only-alice-has",
                _ => "bmV3LXNlY3JldC1uZXctc2VjcmV0LW5ldy1zZWNyZXQt",
            };
            command.env(name, value);
        }
    }
    let config = format!("{folder}/ratchetd.toml");
    let checked = output(&mut world.command_as(&config, command.into(), &["check"])).await;
    if checked.code == Some(0) {
        Ok(())
    } else {
        Err(checked.stderr)
    }
}

#[tokio::test]
async fn every_example_is_a_valid_configuration() {
    let world = World::new().await;
    let mut checked = 0;
    let mut problems = Vec::new();
    for (path, Page { examples, .. }) in pages() {
        for example in &examples {
            let problem = check(&world, example, &examples).await.err();
            problems.extend(problem.map(|why| format!("{}:\n{example}{why}", path.display())));
            checked += 1;
        }
    }
    assert!(
        problems.is_empty() && checked > 30,
        "of {checked}:\n{}",
        problems.join("\n")
    );
}

#[tokio::test]
async fn an_example_with_a_mistake_or_with_no_file_fails() {
    let world = World::new().await;
    for (example, complaint) in [
        ("shadow = true\n", "does not name its file"),
        (
            "# agents/docs/other.toml\nshadow = true\n",
            "does not name its file",
        ),
        ("# ratchetd.toml\nlisen = '127.0.0.1:1'\n", "lisen"),
        ("# agents/docs/agent.toml\nshadw = true\n", "shadw"),
        (
            "# agents/docs/rubric.toml\njudge.model = 'nobody'\n",
            "nobody",
        ),
        ("# agents/docs/cases/one.toml\nrequst = 'Why?'\n", "requst"),
    ] {
        assert_has!(
            check(&world, &example.to_owned(), &[]).await.unwrap_err(),
            complaint
        );
    }
}

#[test]
fn every_link_resolves_and_the_readme_lists_every_page() {
    let pages = pages();
    let mut broken = Vec::new();
    let mut listed = BTreeSet::new();
    for (path, page) in &pages {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            let has_anchor = |target: &PathBuf| {
                anchor.is_empty()
                    || pages
                        .get(target)
                        .is_some_and(|page| page.anchors.contains(anchor))
            };
            match target.canonicalize().ok().filter(has_anchor) {
                Some(target) => listed.extend(path.ends_with("README.md").then_some(target)),
                None => broken.push(format!("{}: {link}", path.display())),
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
    let manual = pages
        .keys()
        .filter(|path| path.parent().unwrap().ends_with("docs"));
    assert_eq!(
        manual
            .filter(|path| !listed.contains(*path))
            .collect::<Vec<_>>(),
        Vec::<&PathBuf>::new()
    );
}
