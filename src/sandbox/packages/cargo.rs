//! Serves crates, from a sparse index.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Json;
use axum::response::{IntoResponse, Response};
use regex::Regex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use url::Url;

use super::index::{Ecosystem, Index, percent_decode};
use super::machine::MachineSettings;
use super::mirrors::Mirrors;
use super::request::{Failure, Package, PackageRequest};
use super::{Gateway, SEMVER, compile_regex, past};

const CONFIG: &str = "config.json";
const NAME: &str = "[A-Za-z0-9_-]{1,64}";
/// The placeholders of a download URL's template, each with the pattern of its values.
const MARKERS: [(&str, &str); 5] = [
    ("{crate}", NAME),
    ("{version}", SEMVER),
    ("{prefix}", "[^/]+(?:/[^/]+)?"),
    ("{lowerprefix}", "[^/]+(?:/[^/]+)?"),
    ("{sha256-checksum}", "[0-9a-f]{64}"),
];

pub(super) async fn serve(
    gateway: &Gateway<'_>,
    request: &PackageRequest,
) -> Result<Response, Failure> {
    static HAS_VERSION: LazyLock<Regex> = LazyLock::new(|| compile_regex(SEMVER));
    let path = percent_decode(request.url.path());
    let name = path.rsplit('/').next().unwrap_or_default();
    let entry = index_entry(&path, name);
    // This spares other ecosystems' requests from waiting for Cargo to name its index.
    let may_be_crate = HAS_VERSION.is_match(&path) && !path.ends_with(".tgz");
    if name != CONFIG && entry.is_none() && !may_be_crate {
        return Err(Failure::NotAPackage);
    }
    for index in gateway.indexes(Ecosystem::Cargo).await {
        let relative_path = index.relative_path(&request.url);
        if relative_path.as_deref() == Some(CONFIG) {
            // The index's own file may say that it needs a token, and Cargo would then demand one. So we write our own.
            let template = download_template(gateway, &index).await?;
            return Ok(Json(json!({ "dl": template })).into_response());
        }
        let target = match &entry {
            Some(entry) if relative_path.as_ref() == Some(entry) => {
                Some((Package::named(name), index.join(entry)))
            }
            _ if may_be_crate => match download_template(gateway, &index).await {
                Ok(template) => crate_at(&template, &request.url),
                Err(_) => None,
            },
            _ => None,
        };
        if let Some((package, url)) = target {
            if let Some(past) = gateway.quota.past() {
                if package.version.is_none() {
                    return past::cargo::serve_entry(gateway, &past, &index, name).await;
                }
                past::cargo::check_download(gateway, &past, &index, &package).await?;
            }
            return Ok(gateway
                .download(&index, &package, url, "*/*")
                .await?
                .stream());
        }
    }
    Err(Failure::NotAPackage)
}

/// Returns the path of the crate `name` within an index, if `path` ends with that.
fn index_entry(path: &str, name: &str) -> Option<String> {
    static IS_NAME: LazyLock<Regex> = LazyLock::new(|| compile_regex(&format!("^{NAME}$")));
    if !IS_NAME.is_match(name) {
        return None;
    }
    let entry = format!("{}/{name}", prefix(name));
    path.ends_with(&entry).then_some(entry)
}

/// Returns the folders in which an index keeps the crate `name`, which must be ASCII.
pub(super) fn prefix(name: &str) -> String {
    match name.len() {
        length @ ..3 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}

async fn download_template(gateway: &Gateway<'_>, index: &Index) -> Result<String, Failure> {
    let templates = &gateway.cache.cargo_templates;
    if let Some(cached) = templates.get(&index.url).await {
        return Ok(cached);
    }
    let download = gateway.cache.client.get(index, index.join(CONFIG), "*/*");
    let page = download.await?.read().await?;
    let config: Value = serde_json::from_slice(&page.body).unwrap_or_default();
    let mut template = config["dl"].as_str().ok_or(Failure::NotFound)?.to_owned();
    if !MARKERS.iter().any(|(marker, _)| template.contains(marker)) {
        template += "/{crate}/{version}/download";
    }
    templates.insert(index.url.clone(), template.clone()).await;
    Ok(template)
}

/// Returns the crate that `requested` points to, and its URL rebuilt from `template`.
fn crate_at(template: &str, requested: &Url) -> Option<(Package, Url)> {
    // Both URLs are compared in normalised form, without a default port.
    let mut pattern = regex::escape(&percent_decode(Url::parse(template).ok()?.as_str()));
    for (number, (marker, form)) in MARKERS.iter().enumerate() {
        let marker = regex::escape(marker);
        pattern = pattern.replacen(&marker, &format!("(?<m{number}>{form})"), 1);
        pattern = pattern.replace(&marker, form);
    }
    let requested = percent_decode(requested.as_str());
    let captures = Regex::new(&format!("^{pattern}$"))
        .ok()?
        .captures(&requested)?;
    let name = captures.name("m0")?.as_str();
    let version = captures.name("m1")?.as_str();
    let checksum = captures.name("m4").map_or("", |checksum| checksum.as_str());
    let prefix = prefix(name);
    let values = [name, version, &prefix, &prefix.to_lowercase(), checksum];
    let mut url = template.to_owned();
    for ((marker, _), value) in MARKERS.iter().zip(values) {
        url = url.replace(marker, value);
    }
    Some((Package::at(name, version), url.parse().ok()?))
}

/// Cargo has no command that prints its index. So it is run against a dummy proxy, which sees the host that it
/// asks for.
pub(super) async fn default_index() -> Option<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await.ok()?;
    let project = tempfile::tempdir().ok()?;
    let manifest = "package = { name = 'a', version = '0.0.0' }\nlib.path = 'a.rs'\ndependencies.b = '1'\n[workspace]";
    std::fs::write(project.path().join("Cargo.toml"), manifest).ok()?;
    let mut cargo = tokio::process::Command::new("cargo");
    cargo
        .arg("generate-lockfile")
        .current_dir(&project)
        .env("CARGO_HOME", project.path())
        .env("CARGO_HTTP_PROXY", listener.local_addr().ok()?.to_string())
        .env_remove("CARGO_NET_OFFLINE")
        .env_remove("no_proxy")
        .env_remove("NO_PROXY");
    let listen = async {
        let mut request = String::new();
        let mut connection = BufReader::new(listener.accept().await.ok()?.0);
        connection.read_line(&mut request).await.ok()?;
        Some(format!("https://{}", request.split(' ').nth(1)?))
    };
    tokio::select! {
        index = listen => index,
        _ = tokio::time::timeout(Duration::from_secs(30), crate::os::process::run(&mut cargo)) => None,
    }
}

pub(super) fn configure(machine: &MachineSettings, mirrors: &mut Mirrors) {
    let config = read_home_file(machine, "config");
    let credentials = read_home_file(machine, "credentials");
    let replacement = config["source"]["crates-io"]["replace-with"].as_str();

    let sources = urls_by_name(&config["source"], "registry");
    let mut registries = urls_by_name(&config["registries"], "index");
    let overrides = registries_in_variables(machine);
    registries.retain(|(name, _)| !overrides.iter().any(|(overridden, _)| overridden == name));
    registries.extend(overrides);

    let mut text = String::new();
    for (table, key, urls) in [
        ("source", "registry", sources),
        ("registries", "index", registries),
    ] {
        for (name, url) in urls {
            let replaces_default = replacement == Some(&name);
            let sparse = url.strip_prefix("sparse+").unwrap_or_default();
            let Some(mut index) = Index::parse(Ecosystem::Cargo, sparse, replaces_default) else {
                continue;
            };
            if let Some(token) = registry_token(machine, &credentials, &name) {
                index.authorization = Some(token.into());
            }
            // A JSON string is a TOML string too.
            let name = json!(name);
            text += &format!("{table}.{name}.{key} = \"sparse+{}\"\n", index.url);
            if replaces_default {
                text += &format!("source.crates-io.replace-with = {name}\n");
            }
            mirrors.indexes.push(index);
        }
    }
    if !text.is_empty() {
        mirrors.files.insert(".cargo/config.toml", text);
    }
}

/// Returns the name of each entry in `table`, with the URL that it has under `key`.
fn urls_by_name(table: &Value, key: &str) -> Vec<(String, String)> {
    let entries = table.as_object().into_iter().flatten();
    entries
        .filter_map(|(name, entry)| Some((name.clone(), entry[key].as_str()?.to_owned())))
        .collect()
}

fn registry_token(machine: &MachineSettings, credentials: &Value, name: &str) -> Option<String> {
    let variable = format!(
        "CARGO_REGISTRIES_{}_TOKEN",
        name.to_uppercase().replace('-', "_")
    );
    let stored = credentials["registries"][name]["token"].as_str();
    machine.variable(&variable).or(stored.map(str::to_owned))
}

/// Reads `http.cainfo` from Cargo's settings. The variable of that name is one of `CERTIFICATE_VARIABLES`.
pub(super) fn certificate_file(machine: &MachineSettings) -> Option<String> {
    let config = read_home_file(machine, "config");
    config["http"]["cainfo"].as_str().map(str::to_owned)
}

fn registries_in_variables(machine: &MachineSettings) -> Vec<(String, String)> {
    let registry = |(variable, url): (&String, &String)| {
        let name = variable
            .strip_prefix("CARGO_REGISTRIES_")?
            .strip_suffix("_INDEX")?;
        Some((name.to_lowercase().replace('_', "-"), url.clone()))
    };
    machine.variables.iter().filter_map(registry).collect()
}

/// Reads a TOML file in Cargo's home folder. Its name may lack the extension.
fn read_home_file(machine: &MachineSettings, name: &str) -> Value {
    let home = machine.variable("CARGO_HOME");
    let path = format!("{}/{name}", home.as_deref().unwrap_or("~/.cargo"));
    let mut text = machine.read(&path);
    if text.is_empty() {
        text = machine.read(&format!("{path}.toml"));
    }
    toml::from_str(&text).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crates_url_is_rebuilt_from_its_name_and_version() {
        let url_for = |template: &str, requested: &str| {
            crate_at(template, &requested.parse().unwrap()).map(|(_, url)| url.to_string())
        };
        let template = "https://RS.test:443/{prefix}/{crate}/{crate}-{version}.crate";
        assert_eq!(
            url_for(template, "https://rs.test/hush/hush/serde/hush-1.0.0.crate").unwrap(),
            "https://rs.test/se/rd/serde/serde-1.0.0.crate"
        );
        assert_eq!(url_for(template, "https://rs.test/1/a/a-hush.crate"), None);
        assert_eq!(url_for(template, "https://x.test/1/a/a-1.0.0.crate"), None);
    }
}
