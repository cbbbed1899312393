//! Python's simple index, as pip, uv and Poetry read it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use html5gum::{Token, Tokenizer};
use ratchetd_core::text::join;
use regex::Regex;
use serde_json::Value;
use url::Url;

use super::index::decode;
use super::mirrors::Machine;
use super::upstream::Page;
use super::{Asked, Ecosystem, Failure, Gate, Index, Mirrors, Package, Served, ask, pattern};

const JSON_FIRST: &str = "application/vnd.pypi.simple.v1+json, text/html;q=0.1";
const HTML: &str = "text/html";
const NAME: &str = "[A-Za-z0-9][A-Za-z0-9._-]{0,99}";
/// The variables that list indexes, each with whether it replaces the usual one.
const INDEX_VARIABLES: [(&str, bool); 8] = [
    ("PIP_INDEX_URL", true),
    ("PIP_EXTRA_INDEX_URL", false),
    ("PIP_FIND_LINKS", false),
    ("UV_DEFAULT_INDEX", true),
    ("UV_INDEX_URL", true),
    ("UV_INDEX", false),
    ("UV_EXTRA_INDEX_URL", false),
    ("UV_FIND_LINKS", false),
];
const OTHER_VARIABLES: [&str; 4] = [
    "PIP_NO_INDEX",
    "PIP_TRUSTED_HOST",
    "UV_INSECURE_HOST",
    "UV_INDEX_STRATEGY",
];

pub(super) async fn serve(gate: &Gate<'_>, asked: &Asked) -> Served {
    static PROJECT: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("/({NAME})/$")));
    // Poetry reads a release's dependencies from this, which lies beside the index.
    static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(&format!(
            "/pypi/({NAME})/([0-9][A-Za-z0-9.!+_-]{{0,39}})/json$"
        ))
    });
    let path = decode(asked.url.path());
    if let Some(project) = project_of_file(file_name(&path)) {
        return serve_file(gate, &project, file_name(&path)).await;
    }
    let (package, wanted) = if let Some(found) = RELEASE.captures(&path) {
        let (_, [name, version]) = found.extract();
        let wanted = format!("../pypi/{name}/{version}/json");
        (Package::at(name, version), wanted)
    } else if let Some(found) = PROJECT.captures(&path) {
        (Package::named(&found[1]), format!("{}/", &found[1]))
    } else {
        return Err(Failure::Unknown);
    };
    let indexes = gate.indexes(Ecosystem::Python).await;
    let is_asked =
        |index: &&Index| decode(index.join(&wanted).as_str()) == decode(asked.url.as_str());
    let index = indexes.iter().find(is_asked).ok_or(Failure::Unknown)?;
    if package.version.is_some() {
        let url = index.join(&wanted);
        let release = gate.download(index, &package, url, "*/*");
        return Ok(release.await?.stream());
    }
    let accept = match asked.accept.contains("+json") {
        true => JSON_FIRST,
        false => HTML,
    };
    let (page, _) = read_page(gate, index, &normalized(&package.name), accept).await?;
    Ok(page.into_response())
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn normalized(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    join(words, "-").to_lowercase()
}

/// The project that a wheel, a source archive or the metadata of one belongs to.
fn project_of_file(name: &str) -> Option<String> {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        let wheel = r"([A-Za-z0-9][A-Za-z0-9._]{0,99})-[0-9].*\.whl";
        let source = format!(r"({NAME})-[0-9].*\.(?:tar\.gz|tar\.bz2|zip)");
        pattern(&format!(r"^(?:{wheel}|{source})(?:\.metadata)?$"))
    });
    let (_, [project]) = FILE.captures(name)?.extract();
    Some(normalized(project))
}

/// A lock file can name any host. The file comes from wherever the index says that it is.
async fn serve_file(gate: &Gate<'_>, project: &str, name: &str) -> Served {
    let (archive, suffix) = match name.strip_suffix(".metadata") {
        Some(archive) => (archive, ".metadata"),
        None => (name, ""),
    };
    for index in gate.indexes(Ecosystem::Python).await {
        let page = index.join(&format!("{project}/"));
        let files = match gate.packages.python_files.get(&page).await {
            Some(files) => files,
            None => match read_page(gate, &index, project, JSON_FIRST).await {
                Ok((_, files)) => files,
                Err(Failure::Missing) => continue,
                Err(failure) => return Err(failure),
            },
        };
        let is_wanted = |url: &&Url| decode(file_name(url.path())) == archive;
        if let Some(link) = files.iter().find(is_wanted) {
            let mut url = link.clone();
            url.set_path(&format!("{}{suffix}", link.path()));
            let package = Package::at(project, archive);
            return Ok(gate.download(&index, &package, url, "*/*").await?.stream());
        }
    }
    Err(Failure::Refused(format!(
        "the file {archive}, which the package index does not link to"
    )))
}

/// A project's page, and the files that it links to.
async fn read_page(
    gate: &Gate<'_>,
    index: &Index,
    project: &str,
    accept: &'static str,
) -> Result<(Page, Arc<Vec<Url>>), Failure> {
    let url = index.join(&format!("{project}/"));
    let package = Package::named(project);
    let download = gate.download(index, &package, url.clone(), accept).await?;
    let page = download.read().await?;
    let links = links(&page.body);
    let files: Arc<Vec<Url>> = Arc::new(links.iter().flat_map(|it| page.url.join(it)).collect());
    gate.packages.python_files.insert(url, files.clone()).await;
    Ok((page, files))
}

fn links(page: &[u8]) -> Vec<String> {
    if let Ok(json) = serde_json::from_slice::<Value>(page) {
        let files = json["files"].as_array().into_iter().flatten();
        return files
            .filter_map(|file| file["url"].as_str().map(str::to_owned))
            .collect();
    }
    let target = |token: Token| match token {
        Token::StartTag(tag) => {
            let href = tag.attributes.get(b"href".as_slice())?;
            Some(String::from_utf8_lossy(href).into_owned())
        }
        _ => None,
    };
    Tokenizer::new(page).flatten().filter_map(target).collect()
}

/// pip and uv both name theirs in their help.
pub(super) async fn built_in_index() -> Option<String> {
    let named = pattern(r"\((?:default|by default:) <?(https://[^\s)>]+)");
    let questions: [(&str, &[&str]); 3] = [
        ("python3", &["-m", "pip", "download", "--help"]),
        ("uv", &["help", "pip", "install"]),
        // Debian's Python has pip only as a wheel, from which it fills new virtual environments.
        ("sh", &["-c", BUNDLED_PIP_HELP]),
    ];
    for (program, arguments) in questions {
        let help = ask(program, arguments).await.unwrap_or_default();
        if let Some(found) = named.captures(&help) {
            return Some(found[1].to_owned());
        }
    }
    None
}

const BUNDLED_PIP_HELP: &str = r#"venv=$(mktemp -d); trap 'rm -rf "$venv"' EXIT
python3 -m venv "$venv" && "$venv/bin/pip" download --help"#;

pub(super) fn configure(machine: &Machine, mirrors: &mut Mirrors) {
    let mut settings = pip_settings(machine);
    settings.extend(uv_settings(machine));
    settings.extend(machine.variables.clone());
    settings.retain(|_, value| !value.trim().is_empty());
    // A machine that has a mirror for pip wants it used, whichever tool a repository prefers.
    let has_uv_index = ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        .iter()
        .any(|name| settings.contains_key(*name));
    if let Some(mirror) = settings.get("PIP_INDEX_URL").filter(|_| !has_uv_index) {
        settings.insert("UV_DEFAULT_INDEX".to_owned(), mirror.clone());
    }
    for (name, is_main) in INDEX_VARIABLES {
        let Some(list) = settings.get(name) else {
            continue;
        };
        let add = |entry: &str| match entry.split_once('=').filter(|it| !it.0.contains('/')) {
            Some((label, url)) => {
                format!("{label}={}", mirrors.add(Ecosystem::Python, url, is_main))
            }
            None => mirrors.add(Ecosystem::Python, entry, is_main),
        };
        let list = join(list.split_whitespace().map(add), " ");
        mirrors.variables.insert(name.to_owned(), list);
    }
    let others = OTHER_VARIABLES.map(|name| settings.remove_entry(name));
    mirrors.variables.extend(others.into_iter().flatten());
}

pub(super) fn certificate_file(machine: &Machine) -> Option<String> {
    pip_settings(machine).remove("PIP_CERT")
}

/// What pip's files say, by the variable that would say the same.
fn pip_settings(machine: &Machine) -> BTreeMap<String, String> {
    let files = [
        machine.read("/etc/xdg/pip/pip.conf"),
        machine.read("/etc/pip.conf"),
        machine.read("~/.pip/pip.conf"),
        machine.read_settings("pip/pip.conf"),
        machine.read(&machine.variable("PIP_CONFIG_FILE").unwrap_or_default()),
    ];
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?m)^([\w-]+)[ \t]*[=:](.*(?:\n[ \t]+\S.*)*)"));
    let mut settings = BTreeMap::new();
    for found in files.iter().flat_map(|text| ENTRY.captures_iter(text)) {
        let name = format!("PIP_{}", found[1].to_uppercase().replace('-', "_"));
        settings.insert(name, found[2].trim().to_owned());
    }
    settings
}

/// What uv's files say of indexes, by the variable that would say the same.
fn uv_settings(machine: &Machine) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for text in [
        machine.read("/etc/uv/uv.toml"),
        machine.read_settings("uv/uv.toml"),
    ] {
        let file: Value = toml::from_str(&text).unwrap_or_default();
        if let Some(url) = file["index-url"].as_str() {
            settings.insert("UV_DEFAULT_INDEX".to_owned(), url.to_owned());
        }
        for index in file["index"].as_array().into_iter().flatten() {
            let url = index["url"].as_str().unwrap_or_default();
            if index["default"] == true {
                settings.insert("UV_DEFAULT_INDEX".to_owned(), url.to_owned());
            } else {
                *settings.entry("UV_INDEX".to_owned()).or_default() += &format!(" {url}");
            }
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_names_its_project() {
        for (file, project) in [
            ("Foo_Bar-1.0-py3-none-any.whl", Some("foo-bar")),
            ("foo.bar-1.0-1-py3-none-any.whl.metadata", Some("foo-bar")),
            ("python-3parclient-4.2.tar.gz", Some("python-3parclient")),
            ("foo-bar-2!1.0+local.zip", Some("foo-bar")),
            ("secrets.tar.gz", None),
            ("left-pad-1.3.0.tgz", None),
        ] {
            assert_eq!(project_of_file(file).as_deref(), project, "{file}");
        }
    }
}
