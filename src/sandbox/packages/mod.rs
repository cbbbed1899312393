//! Lets a command download packages, and nothing else.
//!
//! Even a GET can carry data out, in its path, query or headers. So the [`Gateway`] reduces each request to a package's
//! name and version, and builds a request of its own from those, for the index that the machine is configured for.
//!
//! Each ecosystem has one file, with these functions:
//!
//! - `serve` recognises its requests, and answers them.
//! - `default_index` asks its package manager for the index that it uses by default.
//! - `configure` reads the machine's settings for it into [`Mirrors`].

mod cargo;
mod discovery;
mod go;
mod index;
mod machine;
mod mirrors;
mod npm;
mod past;
mod python;
mod quota;
mod request;
mod upstream;

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
pub use discovery::{CERTIFICATE_VARIABLES, trusted_certificates_pem};
use hyper::body::Incoming;
use hyper::{Request, StatusCode, header};
use index::{Ecosystem, Index};
pub use mirrors::Mirrors;
use moka::future::Cache;
pub use quota::DownloadQuota;
use ratchetd_core::harness::HostRule;
use regex::Regex;
use request::{Failure, Package, PackageRequest};
use upstream::{Download, IndexClient};
use url::Url;

use super::traffic::{TrafficLog, host_of};

/// The pattern of a version, as npm and Cargo write it.
const SEMVER: &str = r"[0-9]{1,16}\.[0-9]{1,16}\.[0-9]{1,16}(?:[-+][A-Za-z0-9.+-]{1,64})?";
const CACHE_TTL: Duration = Duration::from_secs(600);
/// npm is last, since almost any path can be the name of one of its packages.
const ECOSYSTEMS: [Ecosystem; 4] = [
    Ecosystem::Python,
    Ecosystem::Go,
    Ecosystem::Cargo,
    Ecosystem::Npm,
];

/// Answers one command's requests for packages.
pub struct Gateway<'a> {
    pub cache: &'a GatewayCache,
    pub mirrors: &'a Mirrors,
    pub quota: &'a DownloadQuota,
    /// The hosts that the command was granted.
    pub hosts: &'a [HostRule],
    pub traffic: &'a TrafficLog,
}

/// What the gateways of all commands share.
pub struct GatewayCache {
    client: IndexClient,
    /// Each package manager's default index. The program is asked for it when it is first needed.
    default_indexes: Cache<Ecosystem, Option<Index>>,
    /// The files that a Python project's page links to, by the page's URL.
    python_files: Cache<Url, Arc<Vec<Url>>>,
    /// The same with their dates, for commands that run in the past.
    dated_python_files: Cache<Url, Arc<Vec<past::python::File>>>,
    /// The npm tarballs that an index keeps at a URL other than the standard one.
    npm_tarballs: Cache<Url, Arc<npm::LinkedTarball>>,
    /// The template of each Cargo index's download URLs.
    cargo_templates: Cache<Url, String>,
}

impl GatewayCache {
    pub fn new() -> Self {
        Self {
            client: IndexClient::new(discovery::extra_certificates),
            default_indexes: Cache::builder().time_to_live(CACHE_TTL).build(),
            python_files: Cache::builder()
                .weigher(|_, files: &Arc<Vec<Url>>| files.len() as u32)
                .max_capacity(100_000)
                .time_to_live(CACHE_TTL)
                .build(),
            dated_python_files: Cache::builder()
                .weigher(|_, files: &Arc<Vec<past::python::File>>| files.len() as u32)
                .max_capacity(50_000)
                .time_to_live(CACHE_TTL)
                .build(),
            npm_tarballs: Cache::new(100_000),
            cargo_templates: Cache::builder().time_to_live(CACHE_TTL).build(),
        }
    }
}

impl Gateway<'_> {
    /// Returns the machine's indexes that are on the host and port of `url`.
    fn indexes_at(&self, url: &Url) -> impl Iterator<Item = &Index> {
        let indexes = self.mirrors.indexes.iter();
        indexes.filter(|index| index.is_on_host_of(url))
    }

    pub fn has_index_at(&self, url: &Url) -> bool {
        self.indexes_at(url).next().is_some()
    }

    /// Whether the command runs in the past, and `url` is on the host of an index. Only the gateway can hide that
    /// host's later releases, so no grant opens it.
    pub async fn must_filter(&self, url: &Url) -> bool {
        if self.quota.past().is_none() {
            return false;
        }
        for ecosystem in ECOSYSTEMS {
            let indexes = self.indexes(ecosystem).await;
            if indexes.iter().any(|index| index.is_on_host_of(url)) {
                return true;
            }
        }
        false
    }

    /// Whether `url` is on the host of an index whose token only the daemon has.
    pub fn has_token_for(&self, url: &Url) -> bool {
        self.indexes_at(url)
            .any(|index| index.authorization.is_some())
    }

    /// Answers a command's `request` for `url`, which has no query.
    ///
    /// If the command `may_reach_host`, a request that is not for a package is forwarded as it is.
    pub async fn answer(
        &self,
        url: Url,
        request: Request<Incoming>,
        may_reach_host: bool,
    ) -> Response {
        let accept = request.headers().get(header::ACCEPT);
        let accept = accept.map_or(&[][..], |value| value.as_bytes());
        let reduced = PackageRequest {
            is_read: request.method().is_safe(),
            url,
            accept: String::from_utf8_lossy(accept).into_owned(),
        };
        let has_own_token = request.headers().contains_key(header::AUTHORIZATION);
        let mut served = if may_reach_host && has_own_token {
            Err(Failure::NotAPackage)
        } else {
            self.serve(&reduced).await
        };
        // A forge's host serves packages, and git and plain files too.
        if may_reach_host && matches!(served, Err(Failure::NotAPackage | Failure::Refused(_))) {
            let mut url = reduced.url.clone();
            url.set_query(request.uri().query());
            served = self.cache.client.forward(url, request).await;
        }
        let (status, what) = match served {
            Ok(response) => return response,
            Err(Failure::NotFound) => return StatusCode::NOT_FOUND.into_response(),
            Err(Failure::NotAPackage) => (
                StatusCode::FORBIDDEN,
                format!(
                    "{}, since the request is not for a package and the host is not in commands.hosts",
                    host_of(&reduced.url)
                ),
            ),
            Err(Failure::Refused(what)) => (StatusCode::FORBIDDEN, what),
            Err(Failure::Unreachable(what)) => (StatusCode::BAD_GATEWAY, what),
        };
        let body = format!("ratchetd refused {what}\n");
        self.traffic.note_refusal(what);
        (status, body).into_response()
    }

    async fn serve(&self, request: &PackageRequest) -> Result<Response, Failure> {
        if !request.is_read {
            return Err(Failure::NotAPackage);
        }
        for ecosystem in ECOSYSTEMS {
            let served = match ecosystem {
                Ecosystem::Python => python::serve(self, request).await,
                Ecosystem::Go => go::serve(self, request).await,
                Ecosystem::Cargo => cargo::serve(self, request).await,
                Ecosystem::Npm => npm::serve(self, request).await,
            };
            if !matches!(served, Err(Failure::NotAPackage)) {
                return served;
            }
        }
        Err(Failure::NotAPackage)
    }

    /// Returns the indexes to consult, in order: the machine's, the package manager's default unless one of those
    /// replaces it, and the repository's.
    async fn indexes(&self, ecosystem: Ecosystem) -> Vec<Index> {
        let configured = self.mirrors.indexes.iter();
        let mut indexes: Vec<Index> = configured
            .filter(|index| index.ecosystem == ecosystem)
            .cloned()
            .collect();
        if !indexes.iter().any(|index| index.replaces_default) {
            let discover = async {
                let url = match ecosystem {
                    Ecosystem::Python => python::default_index().await,
                    Ecosystem::Go => go::default_index().await,
                    Ecosystem::Cargo => cargo::default_index().await,
                    Ecosystem::Npm => npm::default_index().await,
                };
                Index::parse(ecosystem, &url?, true)
            };
            indexes.extend(
                self.cache
                    .default_indexes
                    .get_with(ecosystem, discover)
                    .await,
            );
        }
        indexes.extend(Index::from_repository(&self.quota.sources(), ecosystem));
        // The machine may hold a token for the default index, or for one that the repository names.
        for index in indexes
            .iter_mut()
            .filter(|index| index.authorization.is_none())
        {
            let covers = |configured: &&Index| {
                configured.authorization.is_some() && configured.relative_path(&index.url).is_some()
            };
            if let Some(configured) = self.mirrors.indexes.iter().find(covers) {
                index.authorization.clone_from(&configured.authorization);
                index.may_be_private = true;
            }
        }
        indexes
    }

    /// Counts and logs a request for `package`, and then makes it. `url` must be one that we built or that the index
    /// linked to, and never the command's own.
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
        self.quota.count_request().map_err(Failure::Refused)?;
        self.traffic.note_download(label.clone());
        let download = self.cache.client.get(index, url, accept).await;
        // Some indexes answer 401 or 403 for a name that they do not know.
        match &download {
            Ok(_) => self.quota.record_found(label),
            Err(_) => self.quota.record_missing(label),
        }
        download
    }
}

fn compile_regex(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Runs a package manager outside any project, and returns what it prints.
async fn program_output(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).current_dir("/");
    // A narrow help text breaks a URL in two.
    command.env("COLUMNS", "1000");
    crate::os::process::run(&mut command).await.ok()
}
