//! Serves Go modules. A module's name is the address that Go's proxy fetches it from, so only known modules pass.

use std::sync::LazyLock;

use axum::response::{IntoResponse, Response};
use hyper::StatusCode;
use ratchetd_core::text::join;
use regex::Regex;
use url::Url;

use super::index::Ecosystem;
use super::machine::MachineSettings;
use super::mirrors::Mirrors;
use super::request::{Failure, Package, PackageRequest};
use super::{Gateway, compile_regex, past, program_output};

const OTHER_VARIABLES: &str =
    "GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOTOOLCHAIN CGO_ENABLED CC CXX";

pub(super) async fn serve(
    gateway: &Gateway<'_>,
    request: &PackageRequest,
) -> Result<Response, Failure> {
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        let module = r"[a-z0-9][a-z0-9.-]*(?:/[a-z0-9!_~-][a-z0-9!._~-]*)*";
        let version = r"v[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}[a-z0-9!.+-]{0,64}";
        compile_regex(&format!(
            r"^({module})/@(?:latest|v/list|v/({version})\.(?:info|mod|zip))$"
        ))
    });
    if !request.url.path().contains("/@v/") && !request.url.path().ends_with("/@latest") {
        return Err(Failure::NotAPackage);
    }
    for index in gateway.indexes(Ecosystem::Go).await {
        let path = index.relative_path(&request.url).unwrap_or_default();
        let Some(captures) = REQUEST.captures(&path) else {
            continue;
        };
        let package = Package {
            name: unescape(&captures[1]),
            version: captures.get(2).map(|version| version.as_str().to_owned()),
        };
        if !is_allowed(gateway, &package.name) {
            let what = format!(
                "the new Go module {}, whose host is not among this agent's",
                package.name
            );
            gateway.traffic.note_refusal(what.clone());
            // Go tries each prefix of an import path as a module's name, and gives up on any status but 404.
            return Ok((StatusCode::NOT_FOUND, format!("ratchetd refused {what}")).into_response());
        }
        let url = index.join(&path);
        if let Some(past) = gateway.quota.past() {
            return past::go::serve(gateway, &past, &index, &package, url).await;
        }
        return Ok(gateway
            .download(&index, &package, url, "*/*")
            .await?
            .stream());
    }
    Err(Failure::NotAPackage)
}

fn is_allowed(gateway: &Gateway<'_>, module: &str) -> bool {
    let address = Url::parse(&format!("https://{module}"));
    let is_granted = address.is_ok_and(|url| gateway.hosts.iter().any(|rule| rule.names(&url)));
    is_granted || gateway.quota.sources().go_modules.contains(module)
}

/// Restores capital letters, which a URL writes as `!` and the lower-case letter.
fn unescape(module: &str) -> String {
    let mut parts = module.split('!');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for (first, rest) in parts.filter_map(|part| part.split_at_checked(1)) {
        name += &first.to_uppercase();
        name += rest;
    }
    name
}

pub(super) async fn default_index() -> Option<String> {
    let list = program_output("go", &["env", "GOPROXY"]).await?;
    list.split([',', '|']).next().map(str::to_owned)
}

pub(super) fn configure(machine: &MachineSettings, mirrors: &mut Mirrors) {
    let file = machine.read_config_file("go/env");
    let setting = |name: &str| {
        let mut entries = file.lines().filter_map(|line| line.split_once('='));
        let stored = entries.find(|(key, _)| *key == name);
        machine
            .variable(name)
            .or(stored.map(|(_, value)| value.to_owned()))
    };
    if let Some(list) = setting("GOPROXY") {
        let add = |entry: &str| mirrors.add(Ecosystem::Go, entry, true);
        let list = join(list.split([',', '|']).map(add), ",");
        mirrors.variables.insert("GOPROXY".to_owned(), list);
    }
    for name in OTHER_VARIABLES.split(' ') {
        if let Some(value) = setting(name) {
            mirrors.variables.insert(name.to_owned(), value);
        }
    }
}
