//! Serves Python packages from a simple index, to pip, uv and Poetry.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::response::Response;
use html5gum::{Token, Tokenizer};
use ratchetd_core::text::join;
use regex::Regex;
use serde_json::Value;
use url::Url;

use super::index::{Ecosystem, Index, percent_decode};
use super::machine::MachineSettings;
use super::mirrors::Mirrors;
use super::request::{Failure, Package, PackageRequest};
use super::upstream::Page;
use super::{Gateway, compile_regex, past, program_output};

pub(super) const ACCEPT_JSON: &str = "application/vnd.pypi.simple.v1+json, text/html;q=0.1";
const ACCEPT_HTML: &str = "text/html";
const NAME: &str = "[A-Za-z0-9][A-Za-z0-9._-]{0,99}";
/// The variables that list indexes, each with whether it replaces the default one.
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

pub(super) async fn serve(
    gateway: &Gateway<'_>,
    request: &PackageRequest,
) -> Result<Response, Failure> {
    static PROJECT: LazyLock<Regex> = LazyLock::new(|| compile_regex(&format!("/({NAME})/$")));
    // Poetry reads a release's dependencies from this, which lies beside the index.
    static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(&format!(
            "/pypi/({NAME})/([0-9][A-Za-z0-9.!+_-]{{0,39}})/json$"
        ))
    });
    let path = percent_decode(request.url.path());
    if let Some(project) = project_of_file(file_name(&path)) {
        return serve_file(gateway, &project, file_name(&path)).await;
    }
    let (package, index_path) = if let Some(captures) = RELEASE.captures(&path) {
        let (_, [name, version]) = captures.extract();
        let index_path = format!("../pypi/{name}/{version}/json");
        (Package::at(name, version), index_path)
    } else if let Some(captures) = PROJECT.captures(&path) {
        (Package::named(&captures[1]), format!("{}/", &captures[1]))
    } else {
        return Err(Failure::NotAPackage);
    };
    let indexes = gateway.indexes(Ecosystem::Python).await;
    let is_requested = |index: &&Index| {
        percent_decode(index.join(&index_path).as_str()) == percent_decode(request.url.as_str())
    };
    let index = indexes
        .iter()
        .find(is_requested)
        .ok_or(Failure::NotAPackage)?;
    let wants_json = request.accept.contains("+json");
    if let Some(past) = gateway.quota.past() {
        if package.version.is_none() {
            let project = &package.name;
            return past::python::serve_page(gateway, &past, index, project, wants_json).await;
        }
        past::python::check_release(gateway, &past, index, &package).await?;
    }
    if package.version.is_some() {
        let url = index.join(&index_path);
        let release = gateway.download(index, &package, url, "*/*");
        return Ok(release.await?.stream());
    }
    let accept = if wants_json { ACCEPT_JSON } else { ACCEPT_HTML };
    let (page, _) = read_page(gateway, index, &normalize_name(&package.name), accept).await?;
    Ok(page.into_response())
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

pub(super) fn normalize_name(name: &str) -> String {
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    join(words, "-").to_lowercase()
}

/// Returns the project that a wheel, a source archive or the metadata of either belongs to.
fn project_of_file(name: &str) -> Option<String> {
    static FILE: LazyLock<Regex> = LazyLock::new(|| {
        let wheel = r"([A-Za-z0-9][A-Za-z0-9._]{0,99})-[0-9].*\.whl";
        let source = format!(r"({NAME})-[0-9].*\.(?:tar\.gz|tar\.bz2|zip)");
        compile_regex(&format!(r"^(?:{wheel}|{source})(?:\.metadata)?$"))
    });
    let (_, [project]) = FILE.captures(name)?.extract();
    Some(normalize_name(project))
}

/// A lock file can name any host, so the host is ignored. The file is fetched from where the index links to it.
async fn serve_file(gateway: &Gateway<'_>, project: &str, name: &str) -> Result<Response, Failure> {
    let (archive, suffix) = match name.strip_suffix(".metadata") {
        Some(archive) => (archive, ".metadata"),
        None => (name, ""),
    };
    for index in gateway.indexes(Ecosystem::Python).await {
        let files = match linked_files(gateway, &index, project).await {
            Err(Failure::NotFound) => continue,
            files => files?,
        };
        let is_wanted = |url: &&Url| percent_decode(file_name(url.path())) == archive;
        if let Some(link) = files.iter().find(is_wanted) {
            let mut url = link.clone();
            url.set_path(&format!("{}{suffix}", link.path()));
            let package = Package::at(project, archive);
            return Ok(gateway
                .download(&index, &package, url, "*/*")
                .await?
                .stream());
        }
    }
    Err(Failure::Refused(format!(
        "the file {archive}, which the package index does not link to"
    )))
}

/// Returns the files of `project` that the command may download.
async fn linked_files(
    gateway: &Gateway<'_>,
    index: &Index,
    project: &str,
) -> Result<Arc<Vec<Url>>, Failure> {
    if let Some(past) = gateway.quota.past() {
        let files = past::python::files(gateway, &past, index, project).await?;
        return Ok(Arc::new(files.into_iter().map(|file| file.url).collect()));
    }
    let page = index.join(&format!("{project}/"));
    if let Some(files) = gateway.cache.python_files.get(&page).await {
        return Ok(files);
    }
    let (_, files) = read_page(gateway, index, project, ACCEPT_JSON).await?;
    Ok(files)
}

/// Fetches a project's page, and caches and returns the files that it links to.
async fn read_page(
    gateway: &Gateway<'_>,
    index: &Index,
    project: &str,
    accept: &'static str,
) -> Result<(Page, Arc<Vec<Url>>), Failure> {
    let url = index.join(&format!("{project}/"));
    let package = Package::named(project);
    let download = gateway
        .download(index, &package, url.clone(), accept)
        .await?;
    let page = download.read().await?;
    let links = links(&page.body);
    let files: Arc<Vec<Url>> =
        Arc::new(links.iter().flat_map(|link| page.url.join(link)).collect());
    gateway.cache.python_files.insert(url, files.clone()).await;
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

/// pip and uv both name their default index in their help text.
pub(super) async fn default_index() -> Option<String> {
    let named = compile_regex(r"\((?:default|by default:) <?(https://[^\s)>]+)");
    let help_commands: [(&str, &[&str]); 3] = [
        ("python3", &["-m", "pip", "download", "--help"]),
        ("uv", &["help", "pip", "install"]),
        // Debian's Python has pip only as a wheel, from which it fills new virtual environments.
        ("sh", &["-c", BUNDLED_PIP_HELP]),
    ];
    for (program, arguments) in help_commands {
        let help = program_output(program, arguments).await.unwrap_or_default();
        if let Some(captures) = named.captures(&help) {
            return Some(captures[1].to_owned());
        }
    }
    None
}

const BUNDLED_PIP_HELP: &str = r#"venv=$(mktemp -d); trap 'rm -rf "$venv"' EXIT
python3 -m venv "$venv" && "$venv/bin/pip" download --help"#;

pub(super) fn configure(machine: &MachineSettings, mirrors: &mut Mirrors) {
    let mut settings = pip_settings(machine);
    settings.extend(uv_settings(machine));
    settings.extend(machine.variables.clone());
    settings.retain(|_, value| !value.trim().is_empty());
    // A machine that has a mirror for pip wants it used, whichever tool a repository prefers.
    let has_uv_index = ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        .iter()
        .any(|name| settings.contains_key(*name));
    if !has_uv_index && let Some(mirror) = settings.get("PIP_INDEX_URL") {
        settings.insert("UV_DEFAULT_INDEX".to_owned(), mirror.clone());
    }
    for (name, replaces_default) in INDEX_VARIABLES {
        let Some(list) = settings.get(name) else {
            continue;
        };
        let add = |entry: &str| match entry.split_once('=') {
            // uv lets an index have a name, as in `name=url`.
            Some((label, url)) if !label.contains('/') => {
                format!(
                    "{label}={}",
                    mirrors.add(Ecosystem::Python, url, replaces_default)
                )
            }
            _ => mirrors.add(Ecosystem::Python, entry, replaces_default),
        };
        let list = join(list.split_whitespace().map(add), " ");
        mirrors.variables.insert(name.to_owned(), list);
    }
    let others = OTHER_VARIABLES.map(|name| settings.remove_entry(name));
    mirrors.variables.extend(others.into_iter().flatten());
}

pub(super) fn certificate_file(machine: &MachineSettings) -> Option<String> {
    pip_settings(machine).remove("PIP_CERT")
}

/// Reads pip's files. Each setting is keyed by its equivalent variable.
fn pip_settings(machine: &MachineSettings) -> BTreeMap<String, String> {
    let files = [
        machine.read("/etc/xdg/pip/pip.conf"),
        machine.read("/etc/pip.conf"),
        machine.read("~/.pip/pip.conf"),
        machine.read_config_file("pip/pip.conf"),
        machine.read(&machine.variable("PIP_CONFIG_FILE").unwrap_or_default()),
    ];
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?m)^([\w-]+)[ \t]*[=:](.*(?:\n[ \t]+\S.*)*)"));
    let mut settings = BTreeMap::new();
    for captures in files.iter().flat_map(|text| ENTRY.captures_iter(text)) {
        let name = format!("PIP_{}", captures[1].to_uppercase().replace('-', "_"));
        settings.insert(name, captures[2].trim().to_owned());
    }
    settings
}

/// Reads the indexes in uv's files. Each setting is keyed by its equivalent variable.
fn uv_settings(machine: &MachineSettings) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    for text in [
        machine.read("/etc/uv/uv.toml"),
        machine.read_config_file("uv/uv.toml"),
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
