//! Decides what a command gets from the machine: a few variables, and read access to the system and its toolchains.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::folders::CommandFolders;

const SYSTEM_PATHS: &str =
    "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /sys/devices/system/cpu /sys/fs/cgroup";
/// The rest of `/etc` is left out, because it holds keys that the daemon's user may be able to read.
const ETC_PATHS: &str = "alternatives ca-certificates crypto-policies fonts gai.conf group host.conf hosts ld.so.cache \
    ld.so.conf ld.so.conf.d locale.alias localtime magic mailcap mime.types apache2/mime.types nsswitch.conf passwd \
    perl pki/ca-trust pki/tls/certs protocols resolv.conf services shells ssl/cert.pem ssl/certs ssl/openssl.cnf \
    terminfo timezone";
/// Programs that are often links into an installation somewhere else.
const LINKED_PROGRAMS: &str = "python3 uv poetry node npm pnpm yarn cargo go mdbook git make";
/// The parts of an installation that lie beside its `bin` folder.
const SIBLINGS_OF_BIN: &str = "lib lib64 libexec include pkg conf pyvenv.cfg";
/// For each version manager, the variable that names its folder, and its default path under the home folder.
const TOOLCHAINS: [(&str, &str); 6] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("NVM_DIR", ".nvm"),
    ("VOLTA_HOME", ".volta"),
    ("ASDF_DATA_DIR", ".asdf"),
];
const INHERITED_VARIABLES: &str = "PATH LANG LC_ALL TZ JAVA_HOME GOROOT PYENV_VERSION";
/// `NO_COLOR` is not set, because projects' own tests depend on it. Colours are stripped from the output instead.
const FIXED_VARIABLES: [(&str, &str); 5] = [
    ("CI", "true"),
    // These programs fail if a system-wide settings file exists and they may not read it.
    ("GIT_CONFIG_NOSYSTEM", "1"),
    ("GIT_ATTR_NOSYSTEM", "1"),
    ("UV_NO_SYSTEM_CONFIG", "1"),
    // The home folder and the tree can be different mounts, between which no hard link is possible.
    ("UV_LINK_MODE", "copy"),
];

/// Returns the variables that every sandboxed command gets.
pub fn base_variables(folders: &CommandFolders) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for name in INHERITED_VARIABLES.split(' ') {
        if let Ok(value) = std::env::var(name) {
            variables.insert(name.to_owned(), value);
        }
    }
    let mut paths: Vec<_> = toolchains().collect();
    // Python looks for packages installed with `--user` under `HOME`, which the command gets a new value for.
    if let Some(home) = std::env::home_dir() {
        paths.push(("PYTHONUSERBASE", home.join(".local")));
    }
    paths.push(("HOME", folders.home()));
    paths.push(("TMPDIR", folders.tmp()));
    // Claude Code ignores `TMPDIR`, and `/tmp` is not writable without namespaces.
    paths.push(("CLAUDE_CODE_TMPDIR", folders.tmp()));
    for (name, path) in paths {
        variables.insert(name.to_owned(), path.display().to_string());
    }
    for (name, value) in FIXED_VARIABLES {
        variables.insert(name.to_owned(), value.to_owned());
    }
    variables
}

/// Returns this process's own variables, except those that are not Unicode.
pub fn own_variables() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

/// Returns the paths of the system, the toolchains and those that the operator `listed`, except what is `private`.
pub fn readable_paths(listed: &[PathBuf], private: &[PathBuf]) -> Vec<PathBuf> {
    let mut wanted: Vec<PathBuf> = SYSTEM_PATHS.split_whitespace().map(PathBuf::from).collect();
    wanted.extend(
        ETC_PATHS
            .split_whitespace()
            .map(|name| Path::new("/etc").join(name)),
    );
    wanted.extend(folder_entries(Path::new("/etc")).filter(|path| describes_system(path)));
    wanted.extend(toolchains().map(|(_, folder)| folder));
    // A folder on `PATH` that holds the home or the temporary folder would expose far more than programs.
    let shared_folders = [
        std::env::home_dir().unwrap_or_default(),
        std::env::temp_dir(),
    ];
    let linked = LINKED_PROGRAMS
        .split_whitespace()
        .filter_map(find_program)
        .filter_map(|program| program.parent().map(Path::to_owned));
    for folder in search_path().into_iter().chain(linked) {
        if shared_folders
            .iter()
            .any(|shared| shared.starts_with(&folder))
        {
            continue;
        }
        // Go compiles its standard library from the source that lies beside it.
        if folder.with_file_name("src/runtime").is_dir() {
            wanted.extend(folder.parent().map(Path::to_owned));
        }
        // The programs that npm installs for one project are links into the packages beside them.
        if folder.ends_with("node_modules/.bin") {
            wanted.extend(folder.parent().map(Path::to_owned));
        }
        if folder.ends_with("bin") {
            wanted.extend(
                SIBLINGS_OF_BIN
                    .split_whitespace()
                    .map(|name| folder.with_file_name(name)),
            );
        }
        wanted.push(folder);
    }
    wanted.extend_from_slice(listed);
    public_paths(&wanted, private)
}

/// Returns what an operator's `command` must read in order to start: its program, and the npm packages that hold the
/// program or one of its `files`.
///
/// Only the daemon's own `PATH` is searched. A link in a workspace could lead anywhere, so none is followed.
pub fn program_paths(command: &[String], files: &[PathBuf]) -> Vec<PathBuf> {
    let program = command.first().and_then(|name| find_program(name));
    let files = files.iter().filter_map(|file| file.canonicalize().ok());
    let packages = files.chain(program.clone()).filter_map(|file| {
        // A package's dependencies lie beside it, or anywhere else under the outermost of these folders.
        let folders = file.ancestors();
        let outermost = folders.filter(|path| path.ends_with("node_modules")).last();
        outermost.map(Path::to_owned)
    });
    packages.chain(program).collect()
}

/// Returns the path of this program, or of the one that an upgrade has put in its place.
pub fn own_program() -> PathBuf {
    let path = std::env::current_exe().unwrap_or_else(|_| "ratchetd".into());
    match path
        .to_str()
        .and_then(|path| path.strip_suffix(" (deleted)"))
    {
        Some(replaced) => replaced.into(),
        None => path,
    }
}

/// Returns the real paths of those of `wanted` that exist, except what is `private`.
pub fn public_paths(wanted: &[PathBuf], private: &[PathBuf]) -> Vec<PathBuf> {
    let canonicalize = |paths: &[PathBuf]| {
        paths
            .iter()
            .filter_map(|path| path.canonicalize().ok())
            .collect::<Vec<_>>()
    };
    let private = canonicalize(private);
    let mut readable: Vec<PathBuf> = canonicalize(wanted)
        .into_iter()
        .flat_map(|path| exclude_private(path, &private))
        .collect();
    readable.sort();
    readable.dedup_by(|later, earlier| later.starts_with(earlier));
    readable
}

/// Whether a file in `/etc` names the distribution, or holds a language's settings.
fn describes_system(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let prefixes = ["java-", "python3"];
    let suffixes = ["-release", "-version", "_version"];
    prefixes.iter().any(|prefix| name.starts_with(prefix))
        || suffixes.iter().any(|suffix| name.ends_with(suffix))
}

/// Returns the variable and the folder of each version manager that is installed.
fn toolchains() -> impl Iterator<Item = (&'static str, PathBuf)> {
    TOOLCHAINS
        .into_iter()
        .filter_map(|(variable, default_path)| {
            let folder = match std::env::var_os(variable) {
                Some(folder) => PathBuf::from(folder),
                None => std::env::home_dir()?.join(default_path),
            };
            folder.is_dir().then_some((variable, folder))
        })
}

fn search_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// Finds `name` on `PATH`, and returns its real path.
pub fn find_program(name: &str) -> Option<PathBuf> {
    let mut candidates = search_path().into_iter().map(|folder| folder.join(name));
    candidates.find(|path| path.is_file())?.canonicalize().ok()
}

/// Returns text that changes when a toolchain is installed, upgraded or removed.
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
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        format!("{} {:?}\n", file.display(), modified.ok())
    };
    files.iter().map(describe).collect()
}

/// Returns paths that cover all of `path` that is not `private`.
///
/// Landlock has no rule that denies, so a folder that holds something private is allowed child by child.
fn exclude_private(path: PathBuf, private: &[PathBuf]) -> Vec<PathBuf> {
    if private.contains(&path) {
        Vec::new()
    } else if private.iter().any(|inner| inner.starts_with(&path)) {
        folder_entries(&path)
            .filter(|child| !child.is_symlink())
            .flat_map(|child| exclude_private(child, private))
            .collect()
    } else {
        vec![path]
    }
}

/// Returns the path of each entry in `folder`, or none if it cannot be read.
pub fn folder_entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
