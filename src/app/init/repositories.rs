//! Finds out which repositories the agents work in, and on which forge. A repository may be pasted as a URL.

use anyhow::{bail, ensure};
use ratchetd_core::event::{RepoPattern, Service};
use ratchetd_core::harness::BaseUrl;
use url::Url;

use super::prompter::{Prompter, parse_flag, parse_url};
use crate::app::terminal::Terminal;
use crate::config::Settings;

/// In the URL of one of a repository's pages, these come straight after its name.
const PAGES: [&str; 10] = [
    "src", "tree", "blob", "pull", "pulls", "issues", "commits", "actions", "wiki", "settings",
];
const UNSUPPORTED_HOSTS: [&str; 2] = ["gitlab.com", "bitbucket.org"];

/// Where the repositories are.
#[derive(Clone, Debug, PartialEq)]
pub enum Forge {
    Github,
    Gitea(BaseUrl),
}

impl Forge {
    pub fn service(&self) -> Service {
        match self {
            Self::Github => Service::GITHUB,
            Self::Gitea(_) => Service::GITEA,
        }
    }
}

/// One repository, as it was typed or pasted.
struct Entry {
    pattern: RepoPattern,
    /// The Gitea server that its URL points to.
    site: Option<BaseUrl>,
    /// An SSH address does not say where the site is, so `site` is only a guess.
    is_ssh: bool,
}

/// `repos` and `gitea` are the flags' values. `existing` is the set-up that is added to, if there is one.
pub fn choose(
    prompter: &Prompter,
    repos: Option<String>,
    gitea: Option<String>,
    existing: Option<&Settings>,
) -> anyhow::Result<(Forge, Vec<RepoPattern>)> {
    let given = gitea
        .map(|url| parse_flag("gitea", &url, parse_url))
        .transpose()?;
    let configured = existing.and_then(|settings| Some(settings.gitea.as_ref()?.url.clone()));
    let question = "Which repositories? (owner/name, owner/*, or a URL)";
    let entries = prompter.ask("repo", repos, question, "acme/docs", parse_entries)?;

    let names = |forge| {
        let mut patterns = entries.iter().map(|entry| &entry.pattern);
        patterns.any(|pattern| pattern.names_forge() && pattern.forge() == forge)
    };
    let is_on_gitea = given.is_some() || names(Service::GITEA);
    ensure!(
        !(is_on_gitea && names(Service::GITHUB)),
        "nothing was written; name repositories on one forge, and add the other's agents with a second `init --agents`"
    );
    let forge = if is_on_gitea {
        Forge::Gitea(find_site(prompter, &entries, given, configured)?)
    } else if names(Service::GITHUB) {
        Forge::Github
    } else {
        ask_for_forge(prompter, existing, configured)?
    };
    let place = |entry: &Entry| entry.pattern.on(forge.service());
    let patterns = entries.iter().map(place).collect();
    Ok((forge, patterns))
}

/// Returns the one Gitea server that the flag, the set-up and the pasted URLs agree on.
fn find_site(
    prompter: &Prompter,
    entries: &[Entry],
    given: Option<BaseUrl>,
    configured: Option<BaseUrl>,
) -> anyhow::Result<BaseUrl> {
    let is_known = given.is_some() || configured.is_some();
    let pasted = entries
        .iter()
        .filter(|entry| !entry.is_ssh)
        .filter_map(|entry| entry.site.clone());
    let mut sites = configured.into_iter().chain(given).chain(pasted);
    let guessed = || entries.iter().find_map(|entry| entry.site.clone());
    let Some(site) = sites.next().or_else(guessed) else {
        ensure!(
            prompter.is_interactive,
            "nothing was written; give the server's address with --gitea URL"
        );
        let question = "The Gitea or Forgejo server's URL?";
        return prompter.ask(
            "gitea",
            None,
            question,
            "https://git.example.com",
            parse_url,
        );
    };
    if let Some(other) = sites.find(|other| *other != site) {
        bail!(
            "nothing was written; a daemon serves one Gitea, and both {site} and {other} are named"
        );
    }
    if !is_known {
        Terminal::default().warn(format!(
            "{site} is taken for a Gitea or Forgejo server; for GitHub Enterprise, write owner/name and set `api_url`"
        ));
    }
    Ok(site)
}

fn ask_for_forge(
    prompter: &Prompter,
    existing: Option<&Settings>,
    configured: Option<BaseUrl>,
) -> anyhow::Result<Forge> {
    let default = match &configured {
        Some(site) if existing.is_some_and(|settings| settings.github.is_none()) => {
            site.to_string()
        }
        _ => Service::GITHUB.id.to_owned(),
    };
    let question = "Where are they? (github, or the URL of a Gitea or Forgejo server)";
    match prompter.ask("gitea", None, question, &default, parse_forge)? {
        Forge::Github => Ok(Forge::Github),
        Forge::Gitea(site) => find_site(prompter, &[], Some(site), configured).map(Forge::Gitea),
    }
}

fn parse_forge(text: &str) -> Result<Forge, String> {
    if text.eq_ignore_ascii_case(Service::GITHUB.id) {
        return Ok(Forge::Github);
    }
    let site = parse_url(text)?;
    Ok(if is_github(site.url()) {
        Forge::Github
    } else {
        Forge::Gitea(site)
    })
}

fn is_github(url: &Url) -> bool {
    matches!(url.host_str(), Some("github.com" | "www.github.com"))
}

fn parse_entries(list: &str) -> Result<Vec<Entry>, String> {
    list.split(',')
        .map(|text| parse_entry(text.trim()))
        .collect()
}

fn parse_entry(text: &str) -> Result<Entry, String> {
    let address = match text.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => text.to_owned(),
        // This is the form `git@host:owner/name.git`.
        Some((host, path)) if host.contains('@') => format!("ssh://{host}/{path}"),
        _ => {
            return Ok(Entry {
                pattern: parse_pattern(text)?,
                site: None,
                is_ssh: false,
            });
        }
    };
    let url = Url::parse(&address).map_err(|error| format!("not a repository's URL: {error}"))?;
    parse_address(&url)
}

fn parse_address(url: &Url) -> Result<Entry, String> {
    let host = url.host_str().unwrap_or_default();
    if UNSUPPORTED_HOSTS.contains(&host) {
        return Err(format!(
            "{host} is not GitHub, Gitea or Forgejo, which are the forges that ratchetd knows"
        ));
    }
    let segments: Vec<&str> = url
        .path()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let page = (2..segments.len()).find(|index| PAGES.contains(&segments[*index]));
    let [site_path @ .., owner, name] = &segments[..page.unwrap_or(segments.len())] else {
        return Err("the URL names no repository; it must end in owner/name".to_owned());
    };
    let is_ssh = url.scheme() == "ssh";
    let (forge, site) = if is_github(url) {
        (Service::GITHUB, None)
    } else if is_ssh {
        (Service::GITEA, Some(parse_url(&format!("https://{host}"))?))
    } else {
        let origin = url.origin().ascii_serialization();
        (
            Service::GITEA,
            Some(parse_url(&format!("{origin}/{}", site_path.join("/")))?),
        )
    };
    Ok(Entry {
        pattern: parse_pattern(&format!("{}:{owner}/{name}", forge.id))?,
        site,
        is_ssh,
    })
}

fn parse_pattern(text: &str) -> Result<RepoPattern, String> {
    let name = text.trim_end_matches('/').trim_end_matches(".git");
    RepoPattern::try_from(name.to_owned()).map_err(str::to_owned)
}
