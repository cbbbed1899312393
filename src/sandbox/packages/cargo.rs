//! Cargo's sparse index.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Json;
use axum::response::IntoResponse;
use regex::Regex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use url::Url;

use super::index::decode;
use super::mirrors::Machine;
use super::{Asked, Ecosystem, Failure, Gate, Index, Mirrors, Package, SEMVER, Served, pattern};

const CONFIG: &str = "config.json";
const NAME: &str = "[A-Za-z0-9_-]{1,64}";
/// What the URL of a crate can be made of, each with its pattern.
const MARKERS: [(&str, &str); 5] = [
    ("{crate}", NAME),
    ("{version}", SEMVER),
    ("{prefix}", "[^/]+(?:/[^/]+)?"),
    ("{lowerprefix}", "[^/]+(?:/[^/]+)?"),
    ("{sha256-checksum}", "[0-9a-f]{64}"),
];

pub(super) async fn serve(gate: &Gate<'_>, asked: &Asked) -> Served {
    static IS_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{NAME}$")));
    static HAS_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(SEMVER));
    let path = decode(asked.url.path());
    let name = path.rsplit('/').next().unwrap_or_default();
    let entry = IS_NAME
        .is_match(name)
        .then(|| format!("{}/{name}", prefix(name)));
    let entry = entry.filter(|entry| path.ends_with(entry));
    // This spares other ecosystems' requests from waiting for Cargo to name its index.
    let may_be_crate = HAS_VERSION.is_match(&path) && !path.ends_with(".tgz");
    if name != CONFIG && entry.is_none() && !may_be_crate {
        return Err(Failure::Unknown);
    }
    for index in gate.indexes(Ecosystem::Cargo).await {
        let relative = index.relative(&asked.url);
        if relative.as_deref() == Some(CONFIG) {
            // It is built anew, since Cargo would want a token of its own for an index that says that it needs one.
            let template = download_template(gate, &index).await?;
            return Ok(Json(json!({ "dl": template })).into_response());
        }
        let found = match &entry {
            Some(entry) if relative.as_ref() == Some(entry) => {
                Some((Package::named(name), index.join(entry)))
            }
            _ if may_be_crate => match download_template(gate, &index).await {
                Ok(template) => crate_at(&template, &asked.url),
                Err(_) => None,
            },
            _ => None,
        };
        if let Some((package, url)) = found {
            return Ok(gate.download(&index, &package, url, "*/*").await?.stream());
        }
    }
    Err(Failure::Unknown)
}

/// The folders in which an index keeps the crate `name`, which is ASCII.
fn prefix(name: &str) -> String {
    match name.len() {
        length @ ..3 => length.to_string(),
        3 => format!("3/{}", &name[..1]),
        _ => format!("{}/{}", &name[..2], &name[2..4]),
    }
}

async fn download_template(gate: &Gate<'_>, index: &Index) -> Result<String, Failure> {
    let templates = &gate.packages.cargo_templates;
    if let Some(known) = templates.get(&index.url).await {
        return Ok(known);
    }
    let download = gate.packages.upstream.get(index, index.join(CONFIG), "*/*");
    let page = download.await?.read().await?;
    let config: Value = serde_json::from_slice(&page.body).unwrap_or_default();
    let mut template = config["dl"].as_str().ok_or(Failure::Missing)?.to_owned();
    if !MARKERS.iter().any(|(marker, _)| template.contains(marker)) {
        template += "/{crate}/{version}/download";
    }
    templates.insert(index.url.clone(), template.clone()).await;
    Ok(template)
}

/// The crate that `asked` is for, and its URL made anew from `template`.
fn crate_at(template: &str, asked: &Url) -> Option<(Package, Url)> {
    // Both are compared in their usual form, without a port that goes without saying.
    let mut pattern = regex::escape(&decode(Url::parse(template).ok()?.as_str()));
    for (number, (marker, form)) in MARKERS.iter().enumerate() {
        let marker = regex::escape(marker);
        pattern = pattern.replacen(&marker, &format!("(?<m{number}>{form})"), 1);
        pattern = pattern.replace(&marker, form);
    }
    let asked = decode(asked.as_str());
    let found = Regex::new(&format!("^{pattern}$")).ok()?.captures(&asked)?;
    let name = found.name("m0")?.as_str();
    let version = found.name("m1")?.as_str();
    let checksum = found.name("m4").map_or("", |checksum| checksum.as_str());
    let prefix = prefix(name);
    let values = [name, version, &prefix, &prefix.to_lowercase(), checksum];
    let mut url = template.to_owned();
    for ((marker, _), value) in MARKERS.iter().zip(values) {
        url = url.replace(marker, value);
    }
    Some((Package::at(name, version), url.parse().ok()?))
}

/// Cargo has no command that prints its index. So it is given a proxy that leads nowhere, and tells that.
pub(super) async fn built_in_index() -> Option<String> {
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

pub(super) fn configure(machine: &Machine, mirrors: &mut Mirrors) {
    let config = read(machine, "config");
    let credentials = read(machine, "credentials");
    let replacement = config["source"]["crates-io"]["replace-with"].as_str();
    let mut text = String::new();
    for (table, key) in [("source", "registry"), ("registries", "index")] {
        let mut urls: Vec<(String, String)> = Vec::new();
        for (name, entry) in config[table].as_object().into_iter().flatten() {
            urls.extend(
                entry[key]
                    .as_str()
                    .map(|url| (name.clone(), url.to_owned())),
            );
        }
        if table == "registries" {
            let from_variables = registries_in_variables(machine);
            urls.retain(|(name, _)| !from_variables.iter().any(|(its, _)| its == name));
            urls.extend(from_variables);
        }
        for (name, url) in urls {
            let is_main = replacement == Some(&name);
            let sparse = url.strip_prefix("sparse+").unwrap_or_default();
            let Some(mut index) = Index::parse(Ecosystem::Cargo, sparse, is_main) else {
                continue;
            };
            let variable = name.to_uppercase().replace('-', "_");
            let stored = credentials["registries"][&name]["token"].as_str();
            let token = machine.variable(&format!("CARGO_REGISTRIES_{variable}_TOKEN"));
            if let Some(token) = token.as_deref().or(stored) {
                index.authorization = Some(token.into());
            }
            // A JSON string is a TOML string too.
            let name = json!(name);
            text += &format!("{table}.{name}.{key} = \"sparse+{}\"\n", index.url);
            if is_main {
                text += &format!("source.crates-io.replace-with = {name}\n");
            }
            mirrors.indexes.push(index);
        }
    }
    if !text.is_empty() {
        mirrors.files.insert(".cargo/config.toml", text);
    }
}

pub(super) fn certificate_file(machine: &Machine) -> Option<String> {
    let config = read(machine, "config");
    config["http"]["cainfo"].as_str().map(str::to_owned)
}

fn registries_in_variables(machine: &Machine) -> Vec<(String, String)> {
    let registry = |(variable, url): (&String, &String)| {
        let name = variable
            .strip_prefix("CARGO_REGISTRIES_")?
            .strip_suffix("_INDEX")?;
        Some((name.to_lowercase().replace('_', "-"), url.clone()))
    };
    machine.variables.iter().filter_map(registry).collect()
}

/// One of the files in Cargo's home folder, whose names may lack `.toml`.
fn read(machine: &Machine, name: &str) -> Value {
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
    fn a_crates_url_is_made_anew_from_its_name_and_version() {
        let url_for = |template: &str, asked: &str| {
            crate_at(template, &asked.parse().unwrap()).map(|(_, url)| url.to_string())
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
