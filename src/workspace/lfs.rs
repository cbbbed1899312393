//! Git LFS: reads pointers, and gets the content that they stand for.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ratchetd_core::run::{File, Mode};
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::{Base, Remote, Workspace, git};
use crate::net;

const VERSION_LINE: &str = "version https://git-lfs.github.com/spec/v1";
const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const MAX_POINTER_BYTES: usize = 1024;
const BATCH_SIZE: usize = 100;
const MAX_PARALLEL_DOWNLOADS: usize = 8;
const MAX_TOTAL_GIB: u64 = 4;
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// What git stores in place of the content of an LFS file.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Pointer {
    /// The SHA-256 of the content.
    oid: String,
    size: u64,
}

#[derive(Deserialize)]
struct BatchResponse {
    objects: Vec<BatchObject>,
}

#[derive(Deserialize)]
struct BatchObject {
    oid: String,
    #[serde(default)]
    actions: HashMap<String, Action>,
}

#[derive(Deserialize)]
struct Action {
    href: Url,
    #[serde(default)]
    header: HashMap<String, String>,
}

impl Pointer {
    /// Returns `None` if `file` is not a pointer.
    pub fn parse(file: &File) -> Option<Self> {
        if file.mode == Mode::Link || file.content.len() > MAX_POINTER_BYTES {
            return None;
        }
        let text = file.text()?.strip_prefix(VERSION_LINE)?;
        let field = |start: &str| text.lines().find_map(|line| line.strip_prefix(start));
        let oid = hex::decode(field("oid sha256:")?).ok()?;
        (oid.len() == 32).then_some(Self {
            oid: hex::encode(oid),
            size: field("size ")?.parse().ok()?,
        })
    }

    pub fn for_content(content: &[u8]) -> Self {
        Self {
            oid: hex::encode(Sha256::digest(content)),
            size: content.len() as u64,
        }
    }

    pub fn as_file(&self, mode: Mode) -> File {
        let Self { oid, size } = self;
        let content = format!("{VERSION_LINE}\noid sha256:{oid}\nsize {size}\n").into();
        File { mode, content }
    }
}

/// Returns, for each of `pointers`, the file that holds its content, or why there is none. Downloads are kept in `store`.
pub async fn fetch(
    workspace: &Workspace<'_>,
    base: &Base,
    pointers: &[&Pointer],
    store: &Path,
) -> Vec<Result<PathBuf, String>> {
    if pointers.is_empty() {
        return Vec::new();
    }
    let Some(remote) = workspace.remote_of(base) else {
        return find_locally(base, pointers).await;
    };
    let mut failures = HashMap::new();
    let mut wanted = Vec::new();
    let mut total: u64 = 0;
    for pointer in pointers {
        total = total.saturating_add(pointer.size);
        if total > MAX_TOTAL_GIB << 30 {
            let reason = format!("the repository's LFS files are over {MAX_TOTAL_GIB} GiB");
            failures.insert(pointer.oid.clone(), reason);
        } else if !store.join(&pointer.oid).is_file() {
            wanted.push(*pointer);
        }
    }
    for batch in wanted.chunks(BATCH_SIZE) {
        failures.extend(download_batch(&remote, batch, store).await);
    }
    let outcome = |pointer: &&Pointer| match failures.get(&pointer.oid) {
        Some(reason) => Err(reason.clone()),
        None => Ok(store.join(&pointer.oid)),
    };
    pointers.iter().map(outcome).collect()
}

async fn find_locally(base: &Base, pointers: &[&Pointer]) -> Vec<Result<PathBuf, String>> {
    let objects = git::internal_path(&base.repository, "lfs/objects").await;
    let objects = objects.unwrap_or_default();
    let find = |Pointer { oid, .. }: &&Pointer| {
        let file = objects.join(&oid[..2]).join(&oid[2..4]).join(oid);
        if file.is_file() {
            Ok(file)
        } else {
            Err("this machine's copy of the repository lacks it".to_owned())
        }
    };
    pointers.iter().map(find).collect()
}

/// Returns the ID of each object that could not be downloaded, with the reason.
async fn download_batch(
    remote: &Remote<'_>,
    batch: &[&Pointer],
    store: &Path,
) -> Vec<(String, String)> {
    let objects = &request_links(remote, batch).await;
    let download_one = async |pointer: Pointer| {
        let downloaded = async {
            let objects = objects.as_ref().map_err(String::clone)?;
            let object = objects.iter().find(|object| object.oid == pointer.oid);
            let link = object.and_then(|object| object.actions.get("download"));
            let link = link.ok_or("the LFS server does not have it")?;
            let downloaded = download(link, &pointer, store).await;
            downloaded.map_err(|error| format!("its download failed: {error}"))
        };
        let reason = downloaded.await.err()?;
        Some((pointer.oid, reason))
    };
    let downloads: Vec<_> = batch
        .iter()
        .map(|&pointer| download_one(pointer.clone()))
        .collect();
    let outcomes = stream::iter(downloads).buffer_unordered(MAX_PARALLEL_DOWNLOADS);
    let outcomes: Vec<_> = outcomes.collect().await;
    outcomes.into_iter().flatten().collect()
}

async fn request_links(
    remote: &Remote<'_>,
    batch: &[&Pointer],
) -> Result<Vec<BatchObject>, String> {
    let send = async {
        let git_url = remote.client.git_url(&remote.repo.name);
        let url = Url::parse(&format!("{git_url}/info/lfs/objects/batch"))?;
        let token = remote.client.token(&remote.repo).await?;
        let body = json!({ "operation": "download", "transfers": ["basic"], "objects": batch });
        let request = net::client(&url)?
            .post(url)
            .timeout(READ_TIMEOUT)
            .header(ACCEPT, MEDIA_TYPE)
            .header(CONTENT_TYPE, MEDIA_TYPE)
            .header(AUTHORIZATION, git::credential(&token))
            .body(body.to_string());
        let response = net::send("the LFS server", request).await?;
        anyhow::ensure!(
            response.status.is_success(),
            "the LFS server answered {}",
            response.status
        );
        Ok(serde_json::from_slice::<BatchResponse>(&response.body)?.objects)
    };
    send.await.map_err(|error: anyhow::Error| error.to_string())
}

/// Puts the object in `store`, but only once its size and its hash have been checked.
async fn download(link: &Action, pointer: &Pointer, store: &Path) -> anyhow::Result<()> {
    let client = net::builder(&link.href).read_timeout(READ_TIMEOUT);
    let mut request = client.build()?.get(link.href.clone());
    for (name, value) in &link.header {
        request = request.header(name, value);
    }
    // The link is signed, so it is kept out of errors.
    let hide_url = reqwest::Error::without_url;
    let response = request.send().await.map_err(hide_url)?;
    let mut response = response.error_for_status().map_err(hide_url)?;
    tokio::fs::create_dir_all(store).await?;
    let partial = tempfile::NamedTempFile::new_in(store)?;
    let mut file = tokio::fs::File::from_std(partial.reopen()?);
    let mut hash = Sha256::new();
    let mut size = 0;
    while let Some(chunk) = response.chunk().await.map_err(hide_url)? {
        size += chunk.len() as u64;
        anyhow::ensure!(size <= pointer.size, "it is larger than its pointer says");
        hash.update(&chunk);
        file.write_all(&chunk).await?;
    }
    anyhow::ensure!(
        hex::encode(hash.finalize()) == pointer.oid,
        "it is not what its pointer says"
    );
    file.sync_all().await?;
    partial.persist(store.join(&pointer.oid))?;
    Ok(())
}
