//! Lets a command download packages, and nothing else.
//!
//! A read can carry data too. So a request is reduced to a package's name and version, and the daemon builds its own
//! from those, for the index that the machine is configured for. Each ecosystem's file knows its URLs and settings.

mod allowance;
mod cargo;
mod go;
mod index;
mod mirrors;
mod npm;
mod python;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

pub use allowance::Allowance;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::{Request, StatusCode, header};
use index::{Ecosystem, Index};
pub use mirrors::{CERTIFICATE_VARIABLES, Mirrors};
use moka::future::Cache;
use ratchetd_core::harness::HostRule;
use regex::Regex;
use upstream::{Download, Upstream};
use url::Url;

use super::traffic::{Traffic, host_of};

/// A version as npm and Cargo write it.
const SEMVER: &str = r"[0-9]{1,16}\.[0-9]{1,16}\.[0-9]{1,16}(?:[-+][A-Za-z0-9.+-]{1,64})?";
const REMEMBERED_FOR: Duration = Duration::from_secs(600);

/// What all of a daemon's commands share.
pub struct Packages {
    upstream: Upstream,
    /// Each package manager's own index, which it is asked for when it is first needed.
    built_in: Cache<Ecosystem, Option<Index>>,
    /// The files that a Python project's page links to, by the page's URL.
    python_files: Cache<Url, Arc<Vec<Url>>>,
    /// The npm tarballs that an index keeps at a URL of its own choosing.
    npm_tarballs: Cache<Url, Arc<npm::Tarball>>,
    /// Where each Cargo index keeps its crates.
    cargo_templates: Cache<Url, String>,
}

/// One command's way to the indexes.
pub struct Gate<'a> {
    pub packages: &'a Packages,
    pub mirrors: &'a Mirrors,
    pub allowance: &'a Allowance,
    pub hosts: &'a [HostRule],
    pub traffic: &'a Traffic,
}

/// All that is kept of a command's request.
struct Asked {
    is_read: bool,
    url: Url,
    /// It only chooses among the formats that an ecosystem has, and is not passed on.
    accept: String,
}

/// A name that is valid in its ecosystem, and perhaps a version or the file of one.
#[derive(Clone, Debug, PartialEq)]
struct Package {
    name: String,
    version: Option<String>,
}

enum Failure {
    /// The request is not one of this ecosystem's.
    Unknown,
    /// This completes "the sandbox refused".
    Refused(String),
    /// The index has no such package.
    Missing,
    Unreachable(String),
}

type Served = Result<Response, Failure>;

impl Packages {
    pub fn new() -> Self {
        Self {
            upstream: Upstream::new(),
            built_in: Cache::builder().time_to_live(REMEMBERED_FOR).build(),
            python_files: Cache::builder()
                .weigher(|_, files: &Arc<Vec<Url>>| files.len() as u32)
                .max_capacity(100_000)
                .time_to_live(REMEMBERED_FOR)
                .build(),
            npm_tarballs: Cache::new(100_000),
            cargo_templates: Cache::builder().time_to_live(REMEMBERED_FOR).build(),
        }
    }
}

impl Gate<'_> {
    /// The machine's indexes that are on the host of `url`.
    fn indexes_at(&self, url: &Url) -> impl Iterator<Item = &Index> {
        self.mirrors.indexes.iter().filter(|index| {
            index.url.host() == url.host()
                && index.url.port_or_known_default() == url.port_or_known_default()
        })
    }

    pub fn has_index_at(&self, url: &Url) -> bool {
        self.indexes_at(url).next().is_some()
    }

    /// Whether `url` is on the host of an index whose token only the daemon has.
    pub fn has_token_for(&self, url: &Url) -> bool {
        self.indexes_at(url).any(|it| it.authorization.is_some())
    }

    /// `url` has no query. If the command `may_reach_host`, a request that is for no package is passed on too.
    pub async fn answer(
        &self,
        url: Url,
        request: Request<Incoming>,
        may_reach_host: bool,
    ) -> Response {
        let accept = request.headers().get(header::ACCEPT);
        let asked = &Asked {
            is_read: request.method().is_safe(),
            url,
            accept: String::from_utf8_lossy(accept.map_or(&[], |it| it.as_bytes())).into_owned(),
        };
        let has_own_token = request.headers().contains_key(header::AUTHORIZATION);
        let mut served = match may_reach_host && has_own_token {
            true => Err(Failure::Unknown),
            false => self.serve(asked).await,
        };
        // A forge's host serves packages, and git and plain files too.
        if may_reach_host && matches!(served, Err(Failure::Unknown | Failure::Refused(_))) {
            let mut url = asked.url.clone();
            url.set_query(request.uri().query());
            served = self.packages.upstream.forward(url, request).await;
        }
        let (status, what) = match served {
            Ok(response) => return response,
            Err(Failure::Missing) => return StatusCode::NOT_FOUND.into_response(),
            Err(Failure::Unknown) => (
                StatusCode::FORBIDDEN,
                format!(
                    "{}, since the request is not for a package and the host is not in commands.hosts",
                    host_of(&asked.url)
                ),
            ),
            Err(Failure::Refused(what)) => (StatusCode::FORBIDDEN, what),
            Err(Failure::Unreachable(what)) => (StatusCode::BAD_GATEWAY, what),
        };
        let body = format!("ratchetd refused {what}\n");
        self.traffic.note_refusal(what);
        (status, body).into_response()
    }

    async fn serve(&self, asked: &Asked) -> Served {
        if !asked.is_read {
            return Err(Failure::Unknown);
        }
        // npm is last, since almost any path can be the name of one of its packages.
        for ecosystem in [
            Ecosystem::Python,
            Ecosystem::Go,
            Ecosystem::Cargo,
            Ecosystem::Npm,
        ] {
            let served = match ecosystem {
                Ecosystem::Python => python::serve(self, asked).await,
                Ecosystem::Go => go::serve(self, asked).await,
                Ecosystem::Cargo => cargo::serve(self, asked).await,
                Ecosystem::Npm => npm::serve(self, asked).await,
            };
            if !matches!(served, Err(Failure::Unknown)) {
                return served;
            }
        }
        Err(Failure::Unknown)
    }

    /// The machine's, the package manager's own unless one of those replaces it, and the repository's.
    async fn indexes(&self, ecosystem: Ecosystem) -> Vec<Index> {
        let configured = self.mirrors.indexes.iter();
        let mut indexes: Vec<Index> = configured
            .filter(|index| index.ecosystem == ecosystem)
            .cloned()
            .collect();
        if !indexes.iter().any(|index| index.is_main) {
            let ask = async {
                let url = match ecosystem {
                    Ecosystem::Python => python::built_in_index().await,
                    Ecosystem::Go => go::built_in_index().await,
                    Ecosystem::Cargo => cargo::built_in_index().await,
                    Ecosystem::Npm => npm::built_in_index().await,
                };
                Index::parse(ecosystem, &url?, true)
            };
            indexes.extend(self.packages.built_in.get_with(ecosystem, ask).await);
        }
        indexes.extend(Index::all_in(&self.allowance.sources(), ecosystem));
        // The machine may hold a token for an index that it does not choose.
        for index in indexes.iter_mut().filter(|it| it.authorization.is_none()) {
            let covers = |known: &&Index| {
                known.authorization.is_some() && known.relative(&index.url).is_some()
            };
            if let Some(known) = self.mirrors.indexes.iter().find(covers) {
                index.authorization.clone_from(&known.authorization);
                index.may_be_private = true;
            }
        }
        indexes
    }

    /// Counts and notes a request for `package`, and then makes it. `url` is never the caller's own.
    async fn download(
        &self,
        index: &Index,
        package: &Package,
        url: Url,
        accept: &'static str,
    ) -> Result<Download, Failure> {
        let mut label = format!("{} {}", index.ecosystem.name(), package.name);
        if let Some(version) = &package.version {
            label += &format!(" {version}");
        }
        self.allowance.spend().map_err(Failure::Refused)?;
        self.traffic.note_download(label.clone());
        let download = self.packages.upstream.get(index, url, accept).await;
        // Some indexes answer 401 or 403 for a name that they do not know.
        match &download {
            Ok(_) => self.allowance.note_found(label),
            Err(_) => self.allowance.note_missing(label),
        }
        download
    }
}

impl Package {
    fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: None,
        }
    }

    fn at(name: &str, version: &str) -> Self {
        Self {
            name: name.to_owned(),
            version: Some(version.to_owned()),
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// What a package manager prints, when it is run away from any project.
async fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).current_dir("/");
    // A narrow help text breaks a URL in two.
    command.env("COLUMNS", "1000");
    crate::os::process::run(&mut command).await.ok()
}
