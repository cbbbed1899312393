//! Go's module proxy. It fetches a module from the address that is its name, so only known modules pass.

use std::sync::LazyLock;

use axum::response::IntoResponse;
use hyper::StatusCode;
use ratchetd_core::text::join;
use regex::Regex;
use url::Url;

use super::mirrors::Machine;
use super::{Asked, Ecosystem, Failure, Gate, Mirrors, Package, Served, ask, pattern};

const OTHER_VARIABLES: &str =
    "GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOTOOLCHAIN CGO_ENABLED CC CXX";

pub(super) async fn serve(gate: &Gate<'_>, asked: &Asked) -> Served {
    static REQUEST: LazyLock<Regex> = LazyLock::new(|| {
        let module = r"[a-z0-9][a-z0-9.-]*(?:/[a-z0-9!_~-][a-z0-9!._~-]*)*";
        let version = r"v[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}[a-z0-9!.+-]{0,64}";
        pattern(&format!(
            r"^({module})/@(?:latest|v/list|v/({version})\.(?:info|mod|zip))$"
        ))
    });
    if !asked.url.path().contains("/@v/") && !asked.url.path().ends_with("/@latest") {
        return Err(Failure::Unknown);
    }
    for index in gate.indexes(Ecosystem::Go).await {
        let path = index.relative(&asked.url).unwrap_or_default();
        let Some(found) = REQUEST.captures(&path) else {
            continue;
        };
        let package = Package {
            name: unescaped(&found[1]),
            version: found.get(2).map(|version| version.as_str().to_owned()),
        };
        if !is_allowed(gate, &package.name) {
            let what = format!(
                "the new Go module {}, whose host is not among this agent's",
                package.name
            );
            gate.traffic.note_refusal(what.clone());
            // Go tries each start of an import path as a module's name, and gives up at any other status.
            return Ok((StatusCode::NOT_FOUND, format!("ratchetd refused {what}")).into_response());
        }
        let url = index.join(&path);
        return Ok(gate.download(&index, &package, url, "*/*").await?.stream());
    }
    Err(Failure::Unknown)
}

fn is_allowed(gate: &Gate<'_>, module: &str) -> bool {
    let address = Url::parse(&format!("https://{module}"));
    let is_granted = address.is_ok_and(|url| gate.hosts.iter().any(|rule| rule.names(&url)));
    is_granted || gate.allowance.sources().go_modules.contains(module)
}

/// In a URL, a capital letter is written as `!` and the small one.
fn unescaped(module: &str) -> String {
    let mut parts = module.split('!');
    let mut name = parts.next().unwrap_or_default().to_owned();
    for (first, rest) in parts.filter_map(|part| part.split_at_checked(1)) {
        name += &first.to_uppercase();
        name += rest;
    }
    name
}

pub(super) async fn built_in_index() -> Option<String> {
    let list = ask("go", &["env", "GOPROXY"]).await?;
    list.split([',', '|']).next().map(str::to_owned)
}

pub(super) fn configure(machine: &Machine, mirrors: &mut Mirrors) {
    let file = machine.read_settings("go/env");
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
