//! Keeps a command that has no mount namespace from changing the mode and times of files outside its own folders.
//!
//! Landlock does not confine these calls, and another run's verdict can depend on both. So the supervisor opens the
//! file that a call names, checks where it really is, and changes that same file.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::notify::{Response, Syscall};

#[cfg(target_arch = "x86_64")]
const CHMOD: libc::c_long = libc::SYS_chmod;
/// Newer architectures have no `chmod` call.
#[cfg(not(target_arch = "x86_64"))]
const CHMOD: libc::c_long = libc::SYS_fchmodat;

pub const SYSCALLS: [libc::c_long; 5] = [
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchmodat2,
    libc::SYS_utimensat,
    CHMOD,
];

/// A file, as the arguments of a system call name it.
struct Target {
    /// One of the command's descriptors, or `AT_FDCWD`.
    dirfd: i32,
    /// The address of a path relative to `dirfd`. Zero means the descriptor's own file.
    path_address: u64,
    flags: i32,
}

/// Makes the change that `call` asks for, if the file is in one of the `writable` folders or only in memory.
pub fn answer(call: &Syscall, writable: &[PathBuf]) -> Result<Response, Errno> {
    let [first, second, third, fourth, ..] = call.arguments;
    let target = |dirfd: u64, path_address: u64, flags: u64| Target {
        dirfd: dirfd as i32,
        path_address,
        flags: flags as i32,
    };
    let (target, mode) = match call.number {
        libc::SYS_fchmod => (target(first, 0, 0), Some(second)),
        libc::SYS_fchmodat => (target(first, second, 0), Some(third)),
        libc::SYS_fchmodat2 => (target(first, second, fourth), Some(third)),
        libc::SYS_utimensat => (target(first, second, fourth), None),
        _ => (target(libc::AT_FDCWD as u64, first, 0), Some(second)),
    };
    let file = target.open(call)?;
    let descriptor_path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let real_path = fs::read_link(&descriptor_path).map_err(|_| Errno::PERM)?;
    let is_in_memory =
        real_path.is_relative() || real_path.as_os_str().as_bytes().starts_with(b"/memfd:");
    if !is_in_memory && !writable.iter().any(|folder| real_path.starts_with(folder)) {
        return Err(Errno::PERM);
    }
    let is_link = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_symlink();
    match mode {
        Some(_) if is_link => return Err(Errno::OPNOTSUPP),
        Some(mode) => rustix::fs::chmod(descriptor_path, Mode::from_raw_mode(mode as u32))?,
        None => rustix::fs::utimensat(&file, "", &read_times(call, third)?, AtFlags::EMPTY_PATH)?,
    }
    Ok(Response::Return(0))
}

impl Target {
    fn open(&self, call: &Syscall) -> Result<OwnedFd, Errno> {
        let process = PathBuf::from(format!("/proc/{}", call.thread));
        let start = match self.dirfd {
            libc::AT_FDCWD => process.join("cwd"),
            descriptor => process.join(format!("fd/{descriptor}")),
        };
        let mut bytes = [0; libc::PATH_MAX as usize];
        if self.path_address != 0 {
            call.read(self.path_address, &mut bytes)?;
        }
        let path = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |from, path: &Path, flags| rustix::fs::openat(from, path, flags, Mode::empty());
        if path.as_os_str().is_empty() {
            let means_descriptor = self.path_address == 0 || self.flags & libc::AT_EMPTY_PATH != 0;
            if !means_descriptor {
                return Err(Errno::NOENT);
            }
            return open(CWD, &start, flags);
        }
        let flags = match self.flags & libc::AT_SYMLINK_NOFOLLOW {
            0 => flags,
            _ => flags | OFlags::NOFOLLOW,
        };
        // The C library names open files by `/proc/self`, which here would mean the supervisor and not the command.
        match path.strip_prefix("/proc/self") {
            Ok(rest) => open(CWD, &process.join(rest), flags),
            Err(_) => open(CWD, &start.join(path), flags),
        }
    }
}

/// Reads the access and modification times at `address`. A null address means the current time.
fn read_times(call: &Syscall, address: u64) -> Result<Timestamps, Errno> {
    let mut numbers = [0, rustix::fs::UTIME_NOW, 0, rustix::fs::UTIME_NOW];
    if address != 0 {
        let mut bytes = [0; 32];
        call.read(address, &mut bytes)?;
        for (number, bytes) in numbers.iter_mut().zip(bytes.as_chunks().0) {
            *number = i64::from_ne_bytes(*bytes);
        }
    }
    let time = |tv_sec, tv_nsec| Timespec { tv_sec, tv_nsec };
    Ok(Timestamps {
        last_access: time(numbers[0], numbers[1]),
        last_modification: time(numbers[2], numbers[3]),
    })
}
