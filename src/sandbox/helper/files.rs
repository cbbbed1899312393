//! Landlock: which files a command can open, and that it cannot signal or trace a process outside.

use anyhow::ensure;
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};

use super::{Confinement, Network};

/// The newest that the rules were written for. An older kernel enforces what it knows.
const TARGET: ABI = ABI::V9;
const SEEING: &str = "seeing the names and arguments of other processes";
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];

#[expect(
    unsafe_code,
    reason = "the crate tells the version only after restricting the process"
)]
fn kernel_abi() -> libc::c_long {
    const ASK_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            ASK_VERSION,
        )
    }
}

/// Whether the kernel refuses a TCP connection that a supervised command makes for itself.
pub fn confines_tcp() -> bool {
    kernel_abi() >= 4
}

/// Whether the kernel keeps a command from Unix sockets outside its own folders.
pub fn confines_unix_sockets() -> bool {
    kernel_abi() >= 9
}

pub fn ruleset(confinement: &Confinement, network: &Network) -> anyhow::Result<RulesetCreated> {
    ensure!(kernel_abi() >= 1, "the kernel does not offer Landlock");
    let (read, write) = (
        AccessFs::from_read(TARGET),
        AccessFs::from_all(TARGET) & !(AccessFs::MakeChar | AccessFs::MakeBlock),
    );
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(TARGET))?
        .scope(Scope::from_all(TARGET))?;
    if matches!(network, Network::Supervised) {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let writable = confinement.writable.iter().map(|it| &it.seen_at);
    Ok(ruleset
        .create()?
        .add_rules(path_beneath_rules(&confinement.readable, read))?
        // Another process's memory, environment and open files stay closed: Landlock counts that as tracing.
        .add_rules(path_beneath_rules(["/proc"], read))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .add_rules(path_beneath_rules(
            confinement
                .namespaces
                .then_some(super::namespaces::SHARED_MEMORY),
            write,
        ))?
        .add_rules(path_beneath_rules(writable, write))?)
}

/// What is left open on this machine.
pub fn gaps(confinement: &Confinement) -> Vec<String> {
    let all = [
        (
            !super::is_supervised(confinement),
            "changing the mode, times and attributes of this user's other files",
        ),
        (true, SEEING),
        (kernel_abi() < 3, "truncating this user's other files"),
        (kernel_abi() < 6, "signalling this user's other processes"),
    ];
    if confinement.namespaces {
        // A container or a unit that masks parts of /proc leaves the old one in place.
        let has_own_proc = std::fs::read_link("/proc/self")
            .is_ok_and(|own| own == *std::process::id().to_string());
        return (!has_own_proc)
            .then(|| SEEING.to_owned())
            .into_iter()
            .collect();
    }
    all.into_iter()
        .filter(|(is_open, _)| *is_open)
        .map(|(_, gap)| gap.to_owned())
        .collect()
}
