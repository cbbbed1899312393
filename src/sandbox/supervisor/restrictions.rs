//! Applies limits and confinement to the command's process, between `fork` and `exec`.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::broker::{self, Broker, BrokerFilter};
use super::{SocketAccess, filesystem, syscalls, uses_broker};
use crate::sandbox::protocol::{Confinement, Limits};

/// The rules that a command takes on just before it starts. None of them can be undone.
pub struct Restrictions {
    filesystem: landlock::RulesetCreated,
    syscalls: Vec<seccompiler::BpfProgram>,
    broker: Option<Broker>,
    broker_filter: Option<BrokerFilter>,
}

impl Restrictions {
    pub(super) fn prepare(
        confinement: &Confinement,
        sockets: &SocketAccess,
        has_own_terminals: bool,
    ) -> anyhow::Result<Self> {
        let halves = if uses_broker(confinement) {
            let writable = confinement
                .writable
                .iter()
                .map(|folder| folder.path.clone());
            let brokers_sockets = matches!(sockets, SocketAccess::Brokered);
            Some(broker::prepare(writable.collect(), brokers_sockets)?)
        } else {
            None
        };
        let (broker, broker_filter) = halves.unzip();
        Ok(Self {
            filesystem: filesystem::ruleset(confinement, sockets, has_own_terminals)?,
            syscalls: syscalls::filters(confinement, sockets)?,
            broker,
            broker_filter,
        })
    }

    /// Takes out the part that stays in the supervisor, which starts it once the command is running.
    pub fn take_broker(&mut self) -> Option<Broker> {
        self.broker.take()
    }

    /// Confines the calling process.
    fn apply(self) -> io::Result<()> {
        // Without this, root would get its capabilities back from `exec`. Other users have none to drop.
        for capability in CapabilitySet::all().iter() {
            rustix::thread::remove_capability_from_bounding_set(capability).ok();
        }
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(
            None,
            CapabilitySets {
                effective: none,
                permitted: none,
                inheritable: none,
            },
        )?;
        self.filesystem.restrict_self().map_err(io::Error::other)?;
        if let Some(filter) = &self.broker_filter {
            filter.install()?;
        }
        self.syscalls
            .iter()
            .try_for_each(|filter| seccompiler::apply_filter(filter).map_err(io::Error::other))
    }
}

/// Makes `command` start in a new session, with its resource limits and its `restrictions`.
#[expect(
    unsafe_code,
    reason = "the restrictions must bind the child and not its supervisor"
)]
pub fn apply_before_exec(
    command: &mut Command,
    limits: Limits,
    mut restrictions: Option<Restrictions>,
) {
    let in_child = move || {
        rustix::process::setsid()?;
        lower_limit(Resource::Core, 0)?;
        if limits.limits_reserved_memory {
            lower_limit(Resource::Data, limits.memory_mib << 20)?;
        }
        lower_limit(Resource::Fsize, limits.file_size_mib << 20)?;
        restrictions.take().map_or(Ok(()), Restrictions::apply)
    };
    // SAFETY: this process has one thread, so the child of its fork may do anything that it could.
    unsafe { command.pre_exec(in_child) };
}

/// Sets both the soft and the hard limit to `limit`, or to the present hard limit if that is lower.
fn lower_limit(resource: Resource, limit: u64) -> rustix::io::Result<()> {
    let hard_limit = rustix::process::getrlimit(resource).maximum;
    let limit = hard_limit.map_or(limit, |hard_limit| hard_limit.min(limit));
    rustix::process::setrlimit(
        resource,
        Rlimit {
            current: Some(limit),
            maximum: Some(limit),
        },
    )
}
