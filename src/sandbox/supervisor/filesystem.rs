//! Uses Landlock to limit which files a command can open, and to keep it from signalling or tracing other processes.

use anyhow::ensure;
use landlock::{
    ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};

use super::{SocketAccess, namespaces, uses_broker};
use crate::sandbox::gap::Gap;
use crate::sandbox::protocol::Confinement;

/// The newest version of Landlock that the rules were written for. An older kernel enforces the part that it knows.
const TARGET_ABI: ABI = ABI::V9;
const DEVICES: [&str; 5] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
];
/// A command starts in a new session, so `/dev/tty` can only be a terminal that it has opened itself.
const TERMINAL_DEVICES: [&str; 3] = ["/dev/ptmx", namespaces::TERMINALS, "/dev/tty"];

#[expect(
    unsafe_code,
    reason = "the crate tells the version only after restricting the process"
)]
fn kernel_abi() -> libc::c_long {
    const CREATE_RULESET_VERSION: libc::c_uint = 1;
    // SAFETY: with this flag the call reads no memory.
    unsafe {
        libc::syscall(
            libc::SYS_landlock_create_ruleset,
            std::ptr::null::<u8>(),
            0usize,
            CREATE_RULESET_VERSION,
        )
    }
}

/// Whether the kernel refuses a TCP connection that a command makes for itself, bypassing the broker.
pub fn confines_tcp() -> bool {
    kernel_abi() >= 4
}

/// Whether the kernel keeps a command from Unix sockets outside its own folders.
pub fn confines_unix_sockets() -> bool {
    kernel_abi() >= 9
}

pub(super) fn ruleset(
    confinement: &Confinement,
    sockets: &SocketAccess,
    has_own_terminals: bool,
) -> anyhow::Result<RulesetCreated> {
    ensure!(kernel_abi() >= 1, "the kernel does not offer Landlock");
    let read = AccessFs::from_read(TARGET_ABI);
    let write = AccessFs::from_all(TARGET_ABI) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(TARGET_ABI))?
        .scope(Scope::from_all(TARGET_ABI))?;
    if matches!(sockets, SocketAccess::Brokered) {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let writable = confinement.writable.iter().map(|folder| &folder.seen_at);
    let shared_memory = confinement.namespaces.then_some(namespaces::SHARED_MEMORY);
    // The machine's own terminals may be a person's, so they stay closed.
    let terminals = TERMINAL_DEVICES.into_iter().filter(|_| has_own_terminals);
    Ok(ruleset
        .create()?
        .add_rules(path_beneath_rules(&confinement.readable, read))?
        // Another process's memory, environment and open files stay closed: Landlock counts that as tracing.
        .add_rules(path_beneath_rules(["/proc"], read))?
        .add_rules(path_beneath_rules(DEVICES, write))?
        .add_rules(path_beneath_rules(terminals, write))?
        .add_rules(path_beneath_rules(shared_memory, write))?
        .add_rules(path_beneath_rules(writable, write))?)
}

/// Returns what a command can still do to other files and processes on this machine.
pub fn gaps(confinement: &Confinement) -> Vec<Gap> {
    let mut gaps = Vec::new();
    if confinement.namespaces {
        // In a container or a systemd unit that masks parts of /proc, the machine's /proc stays mounted.
        let has_own_proc = std::fs::read_link("/proc/self")
            .is_ok_and(|pid| pid == *std::process::id().to_string());
        if !has_own_proc {
            gaps.push(Gap::ProcessList);
        }
        return gaps;
    }
    if !uses_broker(confinement) {
        gaps.push(Gap::FileMetadata);
    }
    gaps.push(Gap::ProcessList);
    if kernel_abi() < 3 {
        gaps.push(Gap::FileTruncation);
    }
    if kernel_abi() < 6 {
        gaps.push(Gap::Signals);
    }
    gaps
}
