//! Serves npm packages, to npm, pnpm and Yarn.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use regex::Regex;
use secrecy::SecretString;
use serde::Deserialize;
use url::{Position, Url};

use super::index::{self, Ecosystem, Index, percent_decode};
use super::machine::MachineSettings;
use super::mirrors::Mirrors;
use super::request::{Failure, Package, PackageRequest};
use super::upstream::Page;
use super::{Gateway, SEMVER, compile_regex, past, program_output};

const ACCEPT_ABBREVIATED: &str = "application/vnd.npm.install-v1+json, application/json;q=0.8";
pub(super) const ACCEPT_FULL: &str = "application/json";
const NAME: &str =
    r"(?:@[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,63}/)?[A-Za-z0-9_~-][A-Za-z0-9._~-]{0,127}";

/// A tarball that an index linked to, at a URL other than the standard one.
pub(super) struct LinkedTarball {
    index: Url,
    package: Package,
    url: Url,
}

/// npm's name for the document that lists a package's versions.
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

pub(super) async fn serve(
    gateway: &Gateway<'_>,
    request: &PackageRequest,
) -> Result<Response, Failure> {
    static METADATA: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(&format!("^({NAME})(?:/({SEMVER}|latest))?$")));
    let indexes = gateway.indexes(Ecosystem::Npm).await;
    if let Some(linked) = gateway.cache.npm_tarballs.get(&request.url).await
        && let Some(index) = indexes.iter().find(|index| index.url == linked.index)
    {
        return serve_tarball(gateway, index, &linked.package, linked.url.clone()).await;
    }
    // A lock file can name any host. The tarball comes from a configured index.
    if let Some(package) = package_of_tarball(&percent_decode(request.url.path())) {
        let is_requested =
            |index: &&Index| index.join(&standard_tarball_path(&package)) == request.url;
        let index = match indexes.iter().find(is_requested) {
            Some(index) => index,
            None => index_for(&indexes, &package.name)?,
        };
        let url = index.join(&standard_tarball_path(&package));
        return serve_tarball(gateway, index, &package, url).await;
    }
    for index in &indexes {
        let path = index.relative_path(&request.url).unwrap_or_default();
        let Some(captures) = METADATA.captures(&path) else {
            continue;
        };
        let name = &captures[1];
        let version = captures.get(2).map(|version| version.as_str());
        if let Some(past) = gateway.quota.past() {
            return past::npm::serve_metadata(gateway, &past, index, name, version).await;
        }
        let Some(version) = version else {
            let accept = if request.accept.contains("install-v1") {
                ACCEPT_ABBREVIATED
            } else {
                ACCEPT_FULL
            };
            let page = read_packument(gateway, index, name, accept).await?;
            return Ok(page.into_response());
        };
        let url = index.join(&format!("{}/{version}", escape(name)));
        let package = Package::at(name, version);
        return Ok(gateway
            .download(index, &package, url, ACCEPT_FULL)
            .await?
            .stream());
    }
    Err(Failure::NotAPackage)
}

async fn serve_tarball(
    gateway: &Gateway<'_>,
    index: &Index,
    package: &Package,
    url: Url,
) -> Result<Response, Failure> {
    if let Some(past) = gateway.quota.past() {
        past::npm::check_download(gateway, &past, index, package).await?;
    }
    Ok(gateway.download(index, package, url, "*/*").await?.stream())
}

/// Fetches the list of a package's versions, and caches where their tarballs are.
pub(super) async fn read_packument(
    gateway: &Gateway<'_>,
    index: &Index,
    name: &str,
    accept: &'static str,
) -> Result<Page, Failure> {
    let url = index.join(&escape(name));
    let package = Package::named(name);
    let download = gateway.download(index, &package, url, accept).await?;
    let page = download.read().await?;
    let packument: Packument = serde_json::from_slice(&page.body).unwrap_or_default();
    for (version, release) in packument.versions {
        let package = Package::at(name, &version);
        let standard_url = index.join(&standard_tarball_path(&package));
        if let Ok(url) = Url::parse(&release.dist.tarball)
            && url != standard_url
        {
            let tarball = Arc::new(LinkedTarball {
                index: index.url.clone(),
                package,
                url,
            });
            let mut url_without_query = tarball.url.clone();
            url_without_query.set_query(None);
            gateway
                .cache
                .npm_tarballs
                .insert(url_without_query, tarball)
                .await;
        }
    }
    Ok(page)
}

fn escape(name: &str) -> String {
    name.replace('/', "%2f")
}

fn index_for<'a>(indexes: &'a [Index], name: &str) -> Result<&'a Index, Failure> {
    let scope = name.split_once('/').map(|(scope, _)| scope);
    let for_scope = indexes
        .iter()
        .rfind(|index| scope.is_some() && index.scope.as_deref() == scope);
    let for_all = indexes.iter().find(|index| index.replaces_default);
    for_scope.or(for_all).ok_or(Failure::NotAPackage)
}

fn without_scope(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or_default()
}

fn standard_tarball_path(package: &Package) -> String {
    let name = &package.name;
    let version = package.version.as_deref().unwrap_or_default();
    format!("{name}/-/{}-{version}.tgz", without_scope(name))
}

fn package_of_tarball(path: &str) -> Option<Package> {
    static TARBALL: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(&format!(r"/({NAME})/-/(?:@[^/]+/)?([^/]+)\.tgz$")));
    static IS_VERSION: LazyLock<Regex> = LazyLock::new(|| compile_regex(&format!("^{SEMVER}$")));
    let (_, [name, file]) = TARBALL.captures(path)?.extract();
    let version = file.strip_prefix(without_scope(name))?.strip_prefix('-')?;
    IS_VERSION
        .is_match(version)
        .then(|| Package::at(name, version))
}

pub(super) async fn default_index() -> Option<String> {
    program_output("npm", &["config", "get", "registry"]).await
}

pub(super) fn configure(machine: &MachineSettings, mirrors: &mut Mirrors) {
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
            if index.replaces_default {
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
    // A token for the default registry, or for one that a repository names, is kept under that registry's address.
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

pub(super) fn certificate_file(machine: &MachineSettings) -> Option<String> {
    settings(machine).remove("cafile")
}

/// Reads npm's settings. Variables override files, and the user's file overrides the system's.
fn settings(machine: &MachineSettings) -> BTreeMap<String, String> {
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
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\$\{(\w+)\??\}"));
    let mut settings = BTreeMap::new();
    for text in files.map(|file| machine.read(file)) {
        let text = REFERENCE.replace_all(&text, |captures: &regex::Captures| {
            machine.variable(&captures[1]).unwrap_or_default()
        });
        let lines = text
            .lines()
            .filter(|line| !line.trim().starts_with(['#', ';']));
        for (key, value) in lines.filter_map(|line| line.split_once('=')) {
            let value = value.trim().trim_matches(['"', '\'']);
            settings.insert(key.trim().to_owned(), value.to_owned());
        }
    }
    settings.extend(from_variables);
    settings
}

/// Finds the credentials for `index`. npm keys them by a prefix of its URL, as in `//host/path/:_authToken`, and the
/// longest prefix wins.
fn authorization(settings: &BTreeMap<String, String>, index: &Url) -> Option<SecretString> {
    let address = format!("//{}", &index[Position::BeforeHost..]);
    for (end, _) in address.rmatch_indices('/') {
        let prefix = &address[..end];
        let field = |name: &str| {
            let with_slash = settings.get(&format!("{prefix}/:{name}"));
            with_slash.or(settings.get(&format!("{prefix}:{name}")))
        };
        if let Some(token) = field("_authToken") {
            return Some(format!("Bearer {token}").into());
        }
        if let Some(encoded) = field("_auth") {
            return Some(format!("Basic {encoded}").into());
        }
        if let Some((user, encoded)) = field("username").zip(field("_password")) {
            let password = String::from_utf8(STANDARD.decode(encoded).ok()?).ok()?;
            return Some(index::basic_auth(user, &password));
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
