//! Builds the seccomp filters, which refuse the system calls that would get past the other layers.

use std::collections::BTreeMap;

use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use super::{SocketAccess, filesystem};
use crate::sandbox::protocol::Confinement;

/// For each system call, the cases in which it is refused. A call with an empty list is always refused.
type Rules = BTreeMap<c_long, Vec<SeccompRule>>;

const FORBIDDEN: [c_long; 19] = [
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_open_by_handle_at,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_mount_setattr,
    libc::SYS_move_mount,
    libc::SYS_open_tree,
    libc::SYS_fsopen,
    libc::SYS_syslog,
];
/// These pass their arguments in memory, which a filter cannot read. They fail with `ENOSYS`, so programs fall back
/// to older calls.
const UNIMPLEMENTED: [c_long; 4] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_clone3,
];
/// These could change who may read a file outside the sandbox. Programs cope without them, since many file systems
/// lack them too.
const EXTENDED_ATTRIBUTES: [c_long; 8] = [
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
    SETXATTRAT,
    REMOVEXATTRAT,
];
const SETXATTRAT: c_long = 463;
const REMOVEXATTRAT: c_long = 466;
/// These can be refused, because the C library sets times with `utimensat`, which the broker answers.
#[cfg(target_arch = "x86_64")]
const OLD_TIME_CALLS: [c_long; 3] = [libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat];
#[cfg(not(target_arch = "x86_64"))]
const OLD_TIME_CALLS: [c_long; 0] = [];
const SYSTEM_V_IPC: [c_long; 11] = [
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
];

pub(super) fn filters(
    confinement: &Confinement,
    sockets: &SocketAccess,
) -> anyhow::Result<Vec<BpfProgram>> {
    let compile = |rules: Rules, errno: i32| -> anyhow::Result<BpfProgram> {
        let refusal = SeccompAction::Errno(errno as u32);
        Ok(SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            refusal,
            std::env::consts::ARCH.try_into()?,
        )?
        .try_into()?)
    };
    let mut filters = vec![
        compile(eperm_rules(confinement, sockets)?, libc::EPERM)?,
        compile(always(&UNIMPLEMENTED).collect(), libc::ENOSYS)?,
        x32_filter(),
    ];
    if !confinement.namespaces {
        filters.push(compile(
            always(&EXTENDED_ATTRIBUTES).collect(),
            libc::EOPNOTSUPP,
        )?);
    }
    Ok(filters)
}

/// Returns rules that refuse `calls` whatever their arguments.
fn always(calls: &[c_long]) -> impl Iterator<Item = (c_long, Vec<SeccompRule>)> {
    calls.iter().map(|call| (*call, Vec::new()))
}

/// Returns a rule that matches if all `conditions` hold. Each is an argument's index, a comparison and a value.
fn when(
    conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, i32)>,
) -> anyhow::Result<SeccompRule> {
    let condition = |(index, comparison, value)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)
    };
    Ok(SeccompRule::new(
        conditions
            .into_iter()
            .map(condition)
            .collect::<Result<_, _>>()?,
    )?)
}

/// Returns the rules for the calls that fail with `EPERM`.
fn eperm_rules(confinement: &Confinement, sockets: &SocketAccess) -> anyhow::Result<Rules> {
    let mut rules: Rules = always(&FORBIDDEN).collect();

    rules.insert(libc::SYS_prlimit64, vec![another_process()?]);
    rules.insert(
        libc::SYS_clone,
        vec![when([(
            0,
            MaskedEq(libc::CLONE_NEWUSER as u64),
            libc::CLONE_NEWUSER,
        )])?],
    );

    // A terminal's line discipline is a kernel module, which this request would load with no privilege.
    let sets_line_discipline = when([(1, Eq, libc::TIOCSETD as i32)])?;
    rules.insert(libc::SYS_ioctl, vec![sets_line_discipline]);

    restrict_sockets(&mut rules, sockets)?;
    if !confinement.namespaces {
        restrict_shared_resources(&mut rules)?;
    }
    Ok(rules)
}

/// Matches a call whose first argument names a process other than the caller.
fn another_process() -> anyhow::Result<SeccompRule> {
    when([(0, Ne, 0)])
}

fn restrict_sockets(rules: &mut Rules, sockets: &SocketAccess) -> anyhow::Result<()> {
    let mut allowed_families = match sockets {
        SocketAccess::Direct | SocketAccess::Namespaced | SocketAccess::Brokered => {
            vec![libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]
        }
        SocketAccess::Closed { .. } => Vec::new(),
    };
    // A Unix socket can reach the machine's servers by path from any namespace. So can either end of a datagram pair.
    if filesystem::confines_unix_sockets() {
        allowed_families.push(libc::AF_UNIX);
    }
    let refused_sockets = if allowed_families.is_empty() {
        Vec::new()
    } else {
        vec![when(
            allowed_families.iter().map(|family| (0, Ne, *family)),
        )?]
    };
    rules.insert(libc::SYS_socket, refused_sockets);
    let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| when([(1, MaskedEq(0xf), kind)]));
    rules.insert(
        libc::SYS_socketpair,
        datagrams.into_iter().collect::<Result<_, _>>()?,
    );

    if matches!(sockets, SocketAccess::Brokered) {
        // This flag opens a connection with no call of `connect`.
        let fast_open = libc::MSG_FASTOPEN;
        for (call, flags) in [
            (libc::SYS_sendto, 3),
            (libc::SYS_sendmsg, 2),
            (libc::SYS_sendmmsg, 3),
        ] {
            let is_set = when([(flags, MaskedEq(fast_open as u64), fast_open)])?;
            rules.insert(call, vec![is_set]);
        }
    }
    Ok(())
}

/// Protects what a command without namespaces shares with other processes: IPC objects, file times and scheduling.
fn restrict_shared_resources(rules: &mut Rules) -> anyhow::Result<()> {
    rules.extend(always(&SYSTEM_V_IPC).chain(always(&OLD_TIME_CALLS)));
    for call in [
        libc::SYS_sched_setaffinity,
        libc::SYS_sched_setscheduler,
        libc::SYS_sched_setparam,
        libc::SYS_sched_setattr,
    ] {
        rules.insert(call, vec![another_process()?]);
    }
    // The first argument says whether the second names a process, a group or a user, counted from 0 or from 1.
    for (call, user) in [(libc::SYS_setpriority, 2), (libc::SYS_ioprio_set, 3)] {
        rules.insert(call, vec![when([(1, Ne, 0)])?, when([(0, Eq, user)])?]);
    }
    Ok(())
}

/// Refuses the x32 ABI. On x86-64 it gives every call a second number, with bit 30 set, that the other filters
/// would not recognise.
fn x32_filter() -> BpfProgram {
    let instruction = |code: u32, jf, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, 1 << 30),
        instruction(
            libc::BPF_RET | libc::BPF_K,
            0,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
        ),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ]
}
