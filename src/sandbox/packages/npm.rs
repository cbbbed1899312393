//! npm's registry, as npm, pnpm and Yarn read it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use secrecy::SecretString;
use serde::Deserialize;
use url::{Position, Url};

use super::index::{self, decode};
use super::mirrors::Machine;
use super::{
    Asked, Ecosystem, Failure, Gate, Index, Mirrors, Package, SEMVER, Served, ask, pattern,
};

const ABBREVIATED: &str = "application/vnd.npm.install-v1+json, application/json;q=0.8";
const FULL: &str = "application/json";
const NAME: &str =
    r"(?:@[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,63}/)?[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,127}";

/// One that an index linked to.
pub(super) struct Tarball {
    index: Url,
    package: Package,
    url: Url,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Packument {
    versions: BTreeMap<String, Release>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Release {
    dist: Distribution,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Distribution {
    tarball: String,
}

pub(super) async fn serve(gate: &Gate<'_>, asked: &Asked) -> Served {
    static METADATA: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!("^({NAME})(?:/({SEMVER}|latest))?$")));
    let indexes = gate.indexes(Ecosystem::Npm).await;
    if let Some(linked) = gate.packages.npm_tarballs.get(&asked.url).await
        && let Some(index) = indexes.iter().find(|it| it.url == linked.index)
    {
        let tarball = gate.download(index, &linked.package, linked.url.clone(), "*/*");
        return Ok(tarball.await?.stream());
    }
    // A lock file can name any host. The tarball comes from a configured index.
    if let Some(package) = package_of_tarball(&decode(asked.url.path())) {
        let is_asked = |index: &&Index| index.join(&usual_path(&package)) == asked.url;
        let index = match indexes.iter().find(is_asked) {
            Some(index) => index,
            None => index_for(&indexes, &package.name)?,
        };
        let url = index.join(&usual_path(&package));
        return Ok(gate.download(index, &package, url, "*/*").await?.stream());
    }
    for index in &indexes {
        let path = index.relative(&asked.url).unwrap_or_default();
        let Some(found) = METADATA.captures(&path) else {
            continue;
        };
        let name = &found[1];
        let escaped = name.replace('/', "%2f");
        let Some(version) = found.get(2).map(|version| version.as_str()) else {
            let accept = match asked.accept.contains("install-v1") {
                true => ABBREVIATED,
                false => FULL,
            };
            return serve_packument(gate, index, name, index.join(&escaped), accept).await;
        };
        let url = index.join(&format!("{escaped}/{version}"));
        let package = Package::at(name, version);
        return Ok(gate.download(index, &package, url, FULL).await?.stream());
    }
    Err(Failure::Unknown)
}

async fn serve_packument(
    gate: &Gate<'_>,
    index: &Index,
    name: &str,
    url: Url,
    accept: &'static str,
) -> Served {
    let package = Package::named(name);
    let download = gate.download(index, &package, url, accept).await?;
    let page = download.read().await?;
    let packument: Packument = serde_json::from_slice(&page.body).unwrap_or_default();
    for (version, release) in packument.versions {
        let package = Package::at(name, &version);
        let usual = index.join(&usual_path(&package));
        if let Some(url) = release.dist.tarball.parse().ok().filter(|it| *it != usual) {
            let tarball = Arc::new(Tarball {
                index: index.url.clone(),
                package,
                url,
            });
            let mut as_asked = tarball.url.clone();
            as_asked.set_query(None);
            gate.packages.npm_tarballs.insert(as_asked, tarball).await;
        }
    }
    Ok(page.into_response())
}

fn index_for<'a>(indexes: &'a [Index], name: &str) -> Result<&'a Index, Failure> {
    let scope = name.split_once('/').map(|(scope, _)| scope);
    let for_scope = indexes
        .iter()
        .rfind(|it| scope.is_some() && it.scope.as_deref() == scope);
    let for_all = indexes.iter().find(|it| it.is_main);
    for_scope.or(for_all).ok_or(Failure::Unknown)
}

fn without_scope(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}

fn usual_path(package: &Package) -> String {
    let name = &package.name;
    let version = package.version.as_deref().unwrap_or_default();
    format!("{name}/-/{}-{version}.tgz", without_scope(name))
}

fn package_of_tarball(path: &str) -> Option<Package> {
    static TARBALL: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r"/({NAME})/-/(?:@[^/]+/)?([^/]+)\.tgz$")));
    static IS_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{SEMVER}$")));
    let (_, [name, file]) = TARBALL.captures(path)?.extract();
    let version = file.strip_prefix(without_scope(name))?.strip_prefix('-')?;
    IS_VERSION
        .is_match(version)
        .then(|| Package::at(name, version))
}

pub(super) async fn built_in_index() -> Option<String> {
    ask("npm", &["config", "get", "registry"]).await
}

pub(super) fn configure(machine: &Machine, mirrors: &mut Mirrors) {
    let settings = settings(machine);
    let mut npmrc = String::new();
    for (key, value) in &settings {
        let scope = key.strip_suffix(":registry");
        if key == "nodedir" {
            npmrc += &format!("{key}={value}\n");
        } else if (key == "registry" || scope.is_some())
            && let Some(mut index) = Index::parse(Ecosystem::Npm, value, scope.is_none())
        {
            index.scope = scope.map(str::to_owned);
            index.authorization = authorization(&settings, &index.url).or(index.authorization);
            npmrc += &format!("{key}={}\n", index.url);
            if index.is_main {
                for name in [
                    "YARN_REGISTRY",
                    "YARN_NPM_REGISTRY_SERVER",
                    "COREPACK_NPM_REGISTRY",
                ] {
                    let url = index.url.as_str().trim_end_matches('/');
                    mirrors.variables.insert(name.to_owned(), url.to_owned());
                }
            }
            mirrors.indexes.push(index);
        }
    }
    // A token for the usual registry, or for one that a repository names, is kept under that registry's address.
    for (address, _) in settings.keys().filter_map(|key| key.rsplit_once(":_")) {
        if address.starts_with("//")
            && let Some(mut index) =
                Index::parse(Ecosystem::Npm, &format!("https:{address}"), false)
        {
            index.authorization = authorization(&settings, &index.url);
            mirrors.indexes.push(index);
        }
    }
    if !npmrc.is_empty() {
        mirrors.files.insert(".npmrc", npmrc);
    }
}

pub(super) fn certificate_file(machine: &Machine) -> Option<String> {
    settings(machine).remove("cafile")
}

/// What npm's files and variables say.
fn settings(machine: &Machine) -> BTreeMap<String, String> {
    let mut from_variables = BTreeMap::new();
    for (name, value) in &machine.variables {
        if let Some(key) = name.to_lowercase().strip_prefix("npm_config_") {
            from_variables.insert(key.to_owned(), value.clone());
        }
    }
    let user_file = from_variables.get("userconfig");
    let files = [
        "/etc/npmrc",
        "/usr/etc/npmrc",
        "/usr/local/etc/npmrc",
        user_file.map_or("~/.npmrc", String::as_str),
    ];
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{(\w+)\??\}"));
    let mut settings = BTreeMap::new();
    for text in files.map(|file| machine.read(file)) {
        let text = REFERENCE.replace_all(&text, |found: &regex::Captures| {
            machine.variable(&found[1]).unwrap_or_default()
        });
        let lines = text.lines().filter(|it| !it.trim().starts_with(['#', ';']));
        for (key, value) in lines.filter_map(|line| line.split_once('=')) {
            let value = value.trim().trim_matches(['"', '\'']);
            settings.insert(key.trim().to_owned(), value.to_owned());
        }
    }
    settings.extend(from_variables);
    settings
}

/// npm keeps credentials under the longest start of the index's URL that has any, as in `//host/path/:_authToken`.
fn authorization(settings: &BTreeMap<String, String>, index: &Url) -> Option<SecretString> {
    let address = format!("//{}", &index[Position::BeforeHost..]);
    for (end, _) in address.rmatch_indices('/') {
        let start = &address[..end];
        let field = |name: &str| {
            let with_slash = settings.get(&format!("{start}/:{name}"));
            with_slash.or(settings.get(&format!("{start}:{name}")))
        };
        if let Some(token) = field("_authToken") {
            return Some(format!("Bearer {token}").into());
        } else if let Some(encoded) = field("_auth") {
            return Some(format!("Basic {encoded}").into());
        } else if let Some((user, encoded)) = field("username").zip(field("_password")) {
            let password = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
            return Some(index::basic(user, &password));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_and_a_version_make_a_tarball() {
        for (path, package) in [
            ("/pad/-/pad-1.3.0.tgz", Some(("pad", "1.3.0"))),
            ("/x/@a/b/-/b-1.0.0-rc.1.tgz", Some(("@a/b", "1.0.0-rc.1"))),
            ("/@a/b/-/@a/b-2.0.0.tgz", Some(("@a/b", "2.0.0"))),
            ("/pad/-/pad-secret.tgz", None),
            ("/pad/-/other-1.0.0.tgz", None),
            ("/../-/..-1.0.0.tgz", None),
        ] {
            let expected = package.map(|(name, version)| Package::at(name, version));
            assert_eq!(package_of_tarball(path), expected, "{path}");
        }
    }
}
