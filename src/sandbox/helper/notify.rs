//! seccomp's notifications: some of a command's calls wait until the helper has answered them.

#![expect(
    unsafe_code,
    reason = "seccomp's listener and its requests have no safe wrappers"
)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

/// A system call that waits for its answer.
pub struct Call {
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

pub enum Answer {
    Return(i64),
    Fail(Errno),
    /// The kernel makes the call. The command may have changed its memory and descriptors since they were read.
    Continue,
}

pub struct Listener(pub OwnedFd);

/// The cure, if this machine does not let the helper answer a command's calls.
pub fn obstacle() -> Option<&'static str> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(scope.trim(), "2" | "3") {
        Some("run `sysctl kernel.yama.ptrace_scope=1`")
    } else if !is_offered() {
        Some("let the daemon make the `seccomp` system call")
    } else {
        None
    }
}

fn is_offered() -> bool {
    let action = libc::SECCOMP_RET_USER_NOTIF;
    // SAFETY: this operation reads one `u32`, which outlives the call.
    unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_GET_ACTION_AVAIL,
            0,
            &raw const action,
        ) == 0
    }
}

impl Call {
    /// Copies the caller's memory at `address`, as far as it has any.
    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<(), Errno> {
        let memory = File::open(format!("/proc/{}/mem", self.thread)).map_err(|_| Errno::PERM)?;
        memory.read_at(into, address).map_err(|_| Errno::FAULT)?;
        Ok(())
    }
}

impl Listener {
    /// Hands this process's `calls`, and its children's, to whoever holds the result.
    pub fn install(calls: &[libc::c_long]) -> io::Result<Self> {
        let step = |code: u32, jf: u8, k: u32| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf,
            k,
        };
        let mut steps = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
        for call in calls {
            steps.push(step(libc::BPF_JMP | libc::BPF_JEQ, 1, *call as u32));
            steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
        }
        steps.push(step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
        let program = libc::sock_fprog {
            len: steps.len() as u16,
            filter: steps.as_mut_ptr(),
        };
        // From Linux 5.19, the first choice keeps a signal from making the command repeat a call that was carried out.
        for flags in [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
            // SAFETY: the program and its steps outlive the call.
            let listener = unsafe {
                libc::syscall(
                    libc::SYS_seccomp,
                    libc::SECCOMP_SET_MODE_FILTER,
                    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | flags,
                    &raw const program,
                )
            };
            if listener >= 0 {
                // SAFETY: the descriptor is new, so nothing else owns it.
                return Ok(Self(unsafe { OwnedFd::from_raw_fd(listener as i32) }));
            }
        }
        Err(io::Error::last_os_error())
    }

    /// Waits for a call. `None` once the command has no process left.
    pub fn next(&self) -> Option<Call> {
        loop {
            let mut ready = [PollFd::new(&self.0, PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut ready, None)).ok()?;
            if !ready[0].revents().contains(PollFlags::IN) {
                return None;
            }
            // SAFETY: the struct holds only numbers, and the kernel wants it zeroed.
            let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
            // This fails if the caller was interrupted in the meantime.
            if self
                .request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
                .is_ok()
            {
                return Some(Call {
                    id: call.id,
                    thread: call.pid,
                    number: call.data.nr.into(),
                    arguments: call.data.args,
                });
            }
        }
    }

    pub fn answer(&self, call: &Call, answer: Answer) {
        let mut response = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match answer {
            Answer::Return(value) => response.val = value,
            Answer::Fail(error) => response.error = -error.raw_os_error(),
            Answer::Continue => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        }
        // A caller that has ended needs no answer.
        self.request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response)
            .ok();
    }

    /// Gives the caller a copy of `descriptor`, and returns the number that it has there.
    pub fn give(
        &self,
        call: &Call,
        descriptor: BorrowedFd<'_>,
        closes_on_exec: bool,
    ) -> Result<i32, Errno> {
        let flags = if closes_on_exec { libc::O_CLOEXEC } else { 0 };
        let mut gift = libc::seccomp_notif_addfd {
            id: call.id,
            flags: 0,
            srcfd: descriptor.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: flags as u32,
        };
        self.request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut gift)
    }

    fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: each caller passes the struct that its request is defined with.
        let result =
            unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) };
        if result < 0 {
            return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO));
        }
        Ok(result)
    }
}

/// Ties a socket to the loopback device. Only a privileged process can undo that.
pub fn tie_to_loopback(socket: BorrowedFd<'_>) -> Result<(), Errno> {
    let name = c"lo".to_bytes_with_nul();
    // SAFETY: the name outlives the call, and its length is given.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_BINDTODEVICE,
            name.as_ptr().cast(),
            name.len() as libc::socklen_t,
        )
    };
    if result < 0 { Err(Errno::PERM) } else { Ok(()) }
}
