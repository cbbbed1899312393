//! Wraps seccomp's user notifications, by which a command's system call waits until the supervisor has answered it.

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
pub struct Syscall {
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

pub enum Response {
    Return(i64),
    Fail(Errno),
    /// The kernel makes the call. The command may have changed its memory and descriptors since they were read.
    Continue,
}

/// The descriptor on which a command's diverted system calls arrive.
pub struct Listener(pub OwnedFd);

/// Returns what the operator must do, if this machine does not let the supervisor answer a command's calls.
pub fn unavailable_remedy() -> Option<&'static str> {
    let scope = fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    if matches!(scope.trim(), "2" | "3") {
        Some("run `sysctl kernel.yama.ptrace_scope=1`")
    } else if !kernel_supports_notifications() {
        Some("let the daemon make the `seccomp` system call")
    } else {
        None
    }
}

fn kernel_supports_notifications() -> bool {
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

impl Syscall {
    /// Copies the caller's memory at `address` into `buffer`, as far as it is mapped.
    pub fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        let memory = File::open(format!("/proc/{}/mem", self.thread)).map_err(|_| Errno::PERM)?;
        memory.read_at(buffer, address).map_err(|_| Errno::FAULT)?;
        Ok(())
    }
}

impl Listener {
    /// Diverts the given `calls` of this process and its descendants to the returned listener.
    pub fn install(calls: &[libc::c_long]) -> io::Result<Self> {
        let instruction = |code: u32, jf: u8, k: u32| libc::sock_filter {
            code: code as u16,
            jt: 0,
            jf,
            k,
        };
        let mut instructions = vec![instruction(
            libc::BPF_LD | libc::BPF_W | libc::BPF_ABS,
            0,
            0,
        )];
        for call in calls {
            instructions.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, 1, *call as u32));
            instructions.push(instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
        }
        instructions.push(instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
        let program = libc::sock_fprog {
            len: instructions.len() as u16,
            filter: instructions.as_mut_ptr(),
        };
        // From Linux 5.19, the first choice keeps a signal from making the command repeat a call that was carried out.
        for flags in [libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, 0] {
            // SAFETY: the program and its instructions outlive the call.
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

    /// Waits for the next call. Returns `None` once the command has no process left.
    pub fn next(&self) -> Option<Syscall> {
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
                .ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call)
                .is_ok()
            {
                return Some(Syscall {
                    id: call.id,
                    thread: call.pid,
                    number: call.data.nr.into(),
                    arguments: call.data.args,
                });
            }
        }
    }

    pub fn respond(&self, call: &Syscall, response: Response) {
        let mut raw = libc::seccomp_notif_resp {
            id: call.id,
            val: 0,
            error: 0,
            flags: 0,
        };
        match response {
            Response::Return(value) => raw.val = value,
            Response::Fail(error) => raw.error = -error.raw_os_error(),
            Response::Continue => raw.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        }
        // A caller that has ended needs no answer.
        self.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut raw).ok();
    }

    /// Gives the caller a copy of `descriptor`, and returns the number that it has there.
    pub fn add_descriptor(
        &self,
        call: &Syscall,
        descriptor: BorrowedFd<'_>,
        closes_on_exec: bool,
    ) -> Result<i32, Errno> {
        let flags = if closes_on_exec { libc::O_CLOEXEC } else { 0 };
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: 0,
            srcfd: descriptor.as_raw_fd() as u32,
            newfd: 0,
            newfd_flags: flags as u32,
        };
        self.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request)
    }

    fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<i32, Errno> {
        // SAFETY: each caller passes the struct that its request is defined with.
        let result =
            unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) };
        if result < 0 {
            return Err(Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO));
        }
        Ok(result)
    }
}

/// Binds a socket to the loopback device. Only a privileged process can undo that.
pub fn bind_to_loopback_device(socket: BorrowedFd<'_>) -> Result<(), Errno> {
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
