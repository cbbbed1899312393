//! What a command gets from the machine: a few variables, and the system's programs and toolchains to read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Place;

const SYSTEM: &str =
    "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /sys/devices/system/cpu /sys/fs/cgroup";
/// Not all of `/etc`, which holds keys that a daemon's user may be able to read.
const IN_ETC: &str = "alternatives ca-certificates crypto-policies fonts gai.conf group host.conf hosts ld.so.cache \
    ld.so.conf ld.so.conf.d locale.alias localtime magic mailcap mime.types apache2/mime.types nsswitch.conf passwd \
    perl pki/ca-trust pki/tls/certs protocols resolv.conf services shells ssl/cert.pem ssl/certs ssl/openssl.cnf \
    terminfo timezone";
/// Programs that are often links into an installation somewhere else.
const LINKED_PROGRAMS: &str = "python3 uv poetry node npm pnpm yarn cargo go mdbook git make";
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
const INHERITED: &str = "PATH LANG LC_ALL TZ JAVA_HOME GOROOT PYENV_VERSION";
/// `NO_COLOR` is not among them, since projects' own tests depend on it. Colours are taken out of the output instead.
const FIXED: [(&str, &str); 5] = [
    ("CI", "true"),
    // These programs stop at a file of the system's settings that they may not read.
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("UV_NO_SYSTEM_CONFIG", "1"),
    // The home folder and the tree can be different mounts, between which no hard link is possible.
    ("UV_LINK_MODE", "copy"),
];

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
        .split(' ')
        .filter_map(|name| Some((name, std::env::var(name).ok()?)));
    // Python finds packages installed with `--user` by the home folder, which is now another.
    let python = std::env::home_dir().map(|home| ("PYTHONUSERBASE", home.join(".local")));
    let folders = toolchains()
        .chain(python)
        .chain([("HOME", place.home()), ("TMPDIR", place.tmp())]);
    let fixed = FIXED.map(|(name, value)| (name, value.to_owned()));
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
    wanted.extend(children(Path::new("/etc")).filter(|path| describes_system(path)));
    wanted.extend(toolchains().map(|(_, folder)| folder));
    let is_shared = |folder: &PathBuf| {
        [
            std::env::home_dir().unwrap_or_default(),
            std::env::temp_dir(),
        ]
        .iter()
        .any(|shared| shared.starts_with(folder))
    };
    let linked = LINKED_PROGRAMS
        .split_whitespace()
        .filter_map(find_program)
        .filter_map(|program| program.parent().map(Path::to_owned));
    for folder in search_path().into_iter().chain(linked) {
        if is_shared(&folder) {
            continue;
        }
        // Go compiles its standard library from the source that lies beside it.
        if folder.with_file_name("src/runtime").is_dir() {
            wanted.extend(folder.parent().map(Path::to_owned));
        }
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
    public(&wanted, private)
}

/// Those of `wanted` that exist, less whatever of them is `private`.
pub fn public(wanted: &[PathBuf], private: &[PathBuf]) -> Vec<PathBuf> {
    let real = |paths: &[PathBuf]| {
        paths
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect::<Vec<_>>()
    };
    let private = real(private);
    let mut readable: Vec<PathBuf> = real(wanted)
        .into_iter()
        .flat_map(|path| without(path, &private))
        .collect();
    readable.sort();
    readable.dedup_by(|later, earlier| later.starts_with(earlier));
    readable
}

/// Whether a file in `/etc` names the distribution, or holds a language's settings.
fn describes_system(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let starts = ["java-", "python3"];
    let ends = ["-release", "-version", "_version"];
    starts.iter().any(|start| name.starts_with(start)) || ends.iter().any(|end| name.ends_with(end))
}

fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// The file that `name` runs on this machine, with links followed.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let mut candidates = search_path().into_iter().map(|folder| folder.join(name));
    candidates.find(|path| path.is_file())?.canonicalize().ok()
}

/// Text that changes when a toolchain is installed, upgraded or removed.
pub fn toolchain_fingerprint() -> String {
    let mut files: Vec<PathBuf> = LINKED_PROGRAMS
        .split_whitespace()
        .filter_map(find_program)
        .collect();
    // A version manager keeps its choice in one of these, behind a program that does not change.
    for (_, folder) in toolchains() {
        files.extend(["settings.toml", "version"].map(|name| folder.join(name)));
    }
    let describe = |file: &PathBuf| {
        let modified = file.metadata().and_then(|found| found.modified());
        format!("{} {:?}\n", file.display(), modified.ok())
    };
    files.iter().map(describe).collect()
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

/// It is empty if `folder` cannot be read.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
