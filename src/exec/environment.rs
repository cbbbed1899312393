//! What a command gets from the machine: a few variables, and the system's programs and toolchains to read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Place;

const SYSTEM: &str =
    "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /sys/devices/system/cpu /sys/fs/cgroup";
/// Not all of `/etc`, which holds keys that a daemon's user may be able to read.
const IN_ETC: &str = "alternatives ca-certificates crypto-policies fonts gai.conf group host.conf hosts ld.so.cache \
    ld.so.conf ld.so.conf.d localtime mime.types nsswitch.conf os-release passwd perl pki/ca-trust pki/tls/certs \
    protocols resolv.conf services ssl/certs ssl/openssl.cnf timezone";
/// Beside a `bin` folder on `PATH`.
const BESIDE_BIN: &str = "lib lib64 libexec include pkg conf pyvenv.cfg";
/// Version managers: the variable that names each one's folder, and its usual place in the home folder.
const TOOLCHAINS: [(&str, &str); 6] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
];
const INHERITED: [&str; 6] = ["PATH", "LANG", "LC_ALL", "TZ", "JAVA_HOME", "GOROOT"];

fn toolchains() -> impl Iterator<Item = (&'static str, PathBuf)> {
    let place = |(name, usual): (&'static str, &str)| {
        let folder = std::env::var_os(name)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(usual)))?;
        folder.is_dir().then_some((name, folder))
    };
    TOOLCHAINS.into_iter().filter_map(place)
}

pub fn variables(place: &Place) -> BTreeMap<String, String> {
    let inherited = INHERITED
        .into_iter()
        .filter_map(|name| Some((name, std::env::var(name).ok()?)));
    // Python finds packages installed with `--user` by the home folder, which is now another.
    let python = std::env::home_dir().map(|home| ("PYTHONUSERBASE", home.join(".local")));
    let folders = toolchains()
        .chain(python)
        .chain([("HOME", place.home()), ("TMPDIR", place.tmp())]);
    let fixed = [("CI", "true"), ("NO_COLOR", "1"), ("TERM", "dumb")]
        .map(|(name, value)| (name, value.to_owned()));
    let all = inherited
        .chain(folders.map(|(name, path)| (name, path.display().to_string())))
        .chain(fixed);
    all.map(|(name, value)| (name.to_owned(), value)).collect()
}

/// The system, the toolchains and what the operator `listed`, less whatever of them is `private`.
pub fn readable(listed: &[PathBuf], private: &[PathBuf]) -> Vec<PathBuf> {
    let mut wanted: Vec<PathBuf> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    wanted.extend(
        IN_ETC
            .split_whitespace()
            .map(|name| Path::new("/etc").join(name)),
    );
    let versioned = |path: &PathBuf| {
        path.file_name().is_some_and(|name| {
            ["java-", "python3"]
                .iter()
                .any(|start| name.to_string_lossy().starts_with(start))
        })
    };
    wanted.extend(children(Path::new("/etc")).filter(versioned));
    wanted.extend(toolchains().map(|(_, folder)| folder));
    let is_shared = |folder: &PathBuf| {
        [
            std::env::home_dir().unwrap_or_default(),
            std::env::temp_dir(),
        ]
        .iter()
        .any(|shared| shared.starts_with(folder))
    };
    for folder in std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute() && !is_shared(folder))
    {
        if folder.ends_with("bin") {
            wanted.extend(
                BESIDE_BIN
                    .split_whitespace()
                    .map(|name| folder.with_file_name(name)),
            );
        }
        wanted.push(folder);
    }
    wanted.extend_from_slice(listed);

    let real = |paths: &[PathBuf]| {
        paths
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect::<Vec<_>>()
    };
    let private = real(private);
    let mut readable: Vec<PathBuf> = real(&wanted)
        .into_iter()
        .flat_map(|path| without(path, &private))
        .collect();
    readable.sort();
    readable.dedup_by(|later, earlier| later.starts_with(earlier));
    readable
}

/// Landlock can only allow, so a folder that holds something private is allowed child by child.
fn without(path: PathBuf, private: &[PathBuf]) -> Vec<PathBuf> {
    if private.contains(&path) {
        Vec::new()
    } else if private.iter().any(|inner| inner.starts_with(&path)) {
        children(&path)
            .filter(|child| !child.is_symlink())
            .flat_map(|child| without(child, private))
            .collect()
    } else {
        vec![path]
    }
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
