//! Keeps a command that has no mount namespace from changing the mode and times of files outside its own folders.
//!
//! Landlock does not confine these calls, and another run's verdict can depend on both. So the helper opens the file
//! that a call names, sees where it really is, and changes that same file.

use std::ffi::{CStr, OsStr};
use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::notify::{Answer, Call};

#[cfg(target_arch = "x86_64")]
const CHMOD: libc::c_long = libc::SYS_chmod;
/// Newer processors have no such call.
#[cfg(not(target_arch = "x86_64"))]
const CHMOD: libc::c_long = libc::SYS_fchmodat;

pub const CALLS: [libc::c_long; 5] = [
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchmodat2,
    libc::SYS_utimensat,
    CHMOD,
];

/// A file as a call names it.
struct Target {
    /// A descriptor of the command's, or `AT_FDCWD`.
    from: i32,
    /// The address of a path from there. Zero means the descriptor's own file.
    path: u64,
    flags: i32,
}

pub fn answer(call: &Call, writable: &[PathBuf]) -> Result<Answer, Errno> {
    let [first, second, third, fourth, ..] = call.arguments;
    let target = |from: u64, path: u64, flags: u64| Target {
        from: from as i32,
        path,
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
    let own_path = format!("/proc/self/fd/{}", file.as_raw_fd());
    let real = fs::read_link(&own_path).map_err(|_| Errno::PERM)?;
    let is_in_memory = real.is_relative() || real.as_os_str().as_bytes().starts_with(b"/memfd:");
    if !is_in_memory && !writable.iter().any(|folder| real.starts_with(folder)) {
        return Err(Errno::PERM);
    }
    let is_link = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_symlink();
    match mode {
        Some(_) if is_link => return Err(Errno::OPNOTSUPP),
        Some(mode) => rustix::fs::chmod(own_path, Mode::from_raw_mode(mode as u32))?,
        None => rustix::fs::utimensat(&file, "", &times(call, third)?, AtFlags::EMPTY_PATH)?,
    }
    Ok(Answer::Return(0))
}

impl Target {
    fn open(&self, call: &Call) -> Result<OwnedFd, Errno> {
        let process = PathBuf::from(format!("/proc/{}", call.thread));
        let start = match self.from {
            libc::AT_FDCWD => process.join("cwd"),
            descriptor => process.join(format!("fd/{descriptor}")),
        };
        let mut bytes = [0; libc::PATH_MAX as usize];
        if self.path != 0 {
            call.read(self.path, &mut bytes)?;
        }
        let path = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        let path = Path::new(OsStr::from_bytes(path.to_bytes()));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let open = |from, path: &Path, flags| rustix::fs::openat(from, path, flags, Mode::empty());
        if path.as_os_str().is_empty() {
            let means_descriptor = self.path == 0 || self.flags & libc::AT_EMPTY_PATH != 0;
            return match means_descriptor {
                true => open(CWD, &start, flags),
                false => Err(Errno::NOENT),
            };
        }
        let flags = match self.flags & libc::AT_SYMLINK_NOFOLLOW {
            0 => flags,
            _ => flags | OFlags::NOFOLLOW,
        };
        // The C library names an open file in this way, and here that would be one of the helper's.
        match path.strip_prefix("/proc/self") {
            Ok(rest) => open(CWD, &process.join(rest), flags),
            Err(_) => open(CWD, &start.join(path), flags),
        }
    }
}

/// The two times at `address`, or now if it is zero.
fn times(call: &Call, address: u64) -> Result<Timestamps, Errno> {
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
