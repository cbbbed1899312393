//! Fetches a `nats-server` without root: Debian's signed package, or the official release with a pinned hash.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};
use tokio::process::Command;

use super::version::{PROGRAM, check_binary};
use crate::os::process::run;

/// The oldest Debian release whose package is new enough. It runs on earlier ones too.
const DEBIAN_SUITE: &str = "trixie";
const DEBIAN_KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";

const RELEASE: &str = "v2.12.11";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(300);

/// An archive of [`RELEASE`] for Linux.
struct Archive {
    rust_arch: &'static str,
    release_arch: &'static str,
    sha256: &'static str,
}

const ARCHIVES: [Archive; 2] = [
    Archive {
        rust_arch: "x86_64",
        release_arch: "amd64",
        sha256: "5921d9d18c404e9565170d4fe29478dc11c164efdb3933f63001650f7c01e26f",
    },
    Archive {
        rust_arch: "aarch64",
        release_arch: "arm64",
        sha256: "5789a9319a2ff637a24d5b11513c901515e06d7b35349651e812e5f947a04852",
    },
];

/// Leaves a working server at `path`, or nothing.
pub async fn install(path: &Path) -> anyhow::Result<()> {
    let scratch = tempfile::tempdir_in(path.parent().context("the cache has no folder")?)?;
    // The machine's own mirror comes first, because it works behind firewalls that block GitHub.
    let fetched = match checked(from_debian(scratch.path())).await {
        Ok(fetched) => fetched,
        Err(debian) => match checked(from_github(scratch.path())).await {
            Ok(fetched) => fetched,
            Err(github) => bail!("from Debian: {debian:#}; from GitHub: {github:#}"),
        },
    };
    std::fs::rename(fetched, path)?;
    tracing::info!("saved {}", path.display());
    Ok(())
}

/// Awaits `fetch`, and checks that what it fetched runs here and is new enough.
async fn checked(fetch: impl Future<Output = anyhow::Result<PathBuf>>) -> anyhow::Result<PathBuf> {
    let fetched = fetch.await?;
    check_binary(&fetched).await?;
    Ok(fetched)
}

/// Tries each Debian mirror that this machine's apt uses.
async fn from_debian(scratch: &Path) -> anyhow::Result<PathBuf> {
    ensure!(
        Path::new(DEBIAN_KEYRING).exists(),
        "this machine does not have Debian's keyring"
    );
    let targets = run(Command::new("apt-get").args([
        "indextargets",
        "--no-release-info",
        "--format",
        "$(REPO_URI)",
    ]))
    .await?;
    let is_archive = |uri: &&str| {
        uri.trim_end_matches('/')
            .trim_end_matches(".list")
            .ends_with("/debian")
    };
    let mut mirrors: Vec<&str> = targets.lines().filter(is_archive).collect();
    mirrors.sort_unstable();
    mirrors.dedup();
    let mut failure = anyhow::anyhow!("apt has no Debian mirror");
    for mirror in mirrors {
        match from_mirror(scratch, mirror).await {
            Ok(server) => return Ok(server),
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Points apt at a private list and private folders, so that nothing on the system changes.
async fn from_mirror(scratch: &Path, mirror: &str) -> anyhow::Result<PathBuf> {
    tracing::info!(
        "fetching {PROGRAM}, once: Debian's signed package for {DEBIAN_SUITE}, through this machine's apt mirror"
    );
    std::fs::write(
        scratch.join("sources.list"),
        format!("deb [signed-by={DEBIAN_KEYRING}] {mirror} {DEBIAN_SUITE} main\n"),
    )?;
    std::fs::create_dir_all(scratch.join("lists/partial"))?;
    // apt reads these after the system's settings, whose proxy must still apply and whose hooks must not.
    let folder = scratch.display();
    let settings = format!(
        "Dir::Etc::SourceList \"{folder}/sources.list\";\nDir::Etc::SourceParts \"-\";\nDir::State::Lists \"{folder}/lists\";\n\
         Dir::Cache \"{folder}\";\nAPT::Default-Release \"\";\nAcquire::Languages \"none\";\n\
         #clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    );
    std::fs::write(scratch.join("apt.conf"), settings)?;
    for step in [&["update"][..], &["download", PROGRAM]] {
        run(Command::new("apt-get")
            .args(["-c", "apt.conf"])
            .args(step)
            .current_dir(scratch))
        .await?;
    }
    let mut files = std::fs::read_dir(scratch)?
        .flatten()
        .map(|entry| entry.path());
    let package = files
        .find(|file| file.extension().is_some_and(|extension| extension == "deb"))
        .context("apt fetched no package")?;
    run(Command::new("dpkg-deb")
        .arg("--extract")
        .arg(package)
        .arg(scratch.join("package")))
    .await?;
    Ok(scratch.join("package/usr/sbin").join(PROGRAM))
}

async fn from_github(scratch: &Path) -> anyhow::Result<PathBuf> {
    let archive = ARCHIVES
        .iter()
        .find(|archive| archive.rust_arch == std::env::consts::ARCH);
    let archive = archive.context("no release is pinned for this processor")?;
    let arch = archive.release_arch;
    let url = format!(
        "https://github.com/nats-io/nats-server/releases/download/{RELEASE}/{PROGRAM}-{RELEASE}-linux-{arch}.tar.gz"
    );
    tracing::info!("fetching {PROGRAM}, once: {url}");
    // The daemon's own client is not used, because the download is redirected. The hash vouches for what arrives.
    let response = reqwest::Client::builder()
        .timeout(DOWNLOAD_TIMEOUT)
        .build()?
        .get(url)
        .send()
        .await?
        .error_for_status()?;
    unpack(&response.bytes().await?, archive.sha256, scratch).await
}

async fn unpack(archive: &[u8], sha256: &str, scratch: &Path) -> anyhow::Result<PathBuf> {
    let found = hex::encode(Sha256::digest(archive));
    ensure!(
        found == sha256,
        "the download has the SHA-256 {found}, not the pinned {sha256}"
    );
    std::fs::write(scratch.join("release.tar.gz"), archive)?;
    run(Command::new("tar")
        .args(["-xzf", "release.tar.gz", "--strip-components=1"])
        .current_dir(scratch))
    .await?;
    Ok(scratch.join(PROGRAM))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_archive_is_unpacked_only_if_its_hash_is_the_pinned_one() {
        let source = tempfile::tempdir().unwrap();
        let scratch = tempfile::tempdir().unwrap();
        std::fs::create_dir(source.path().join("release")).unwrap();
        std::fs::write(source.path().join("release/nats-server"), "the server").unwrap();
        run(Command::new("tar")
            .args(["-czf", "a.tar.gz", "release"])
            .current_dir(&source))
        .await
        .unwrap();
        let archive = std::fs::read(source.path().join("a.tar.gz")).unwrap();

        let refusal = unpack(&archive, ARCHIVES[0].sha256, scratch.path())
            .await
            .unwrap_err();
        assert!(refusal.to_string().contains("not the pinned"));
        assert_eq!(std::fs::read_dir(&scratch).unwrap().count(), 0);

        let server = unpack(
            &archive,
            &hex::encode(Sha256::digest(&archive)),
            scratch.path(),
        )
        .await
        .unwrap();
        assert_eq!(std::fs::read_to_string(server).unwrap(), "the server");
    }
}
