//! Namespaces, where they are allowed, close what Landlock leaves open: every other mount is read-only, so
//! `chmod` and `utime` fail; no other process exists; and the network is a loopback of the command's own.

#![expect(
    unsafe_code,
    reason = "fork, unshare, mount_setattr and this ioctl have no safe wrappers"
)]

use std::ffi::CString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{self, Signal, WaitOptions};
use rustix::thread::UnshareFlags;

use crate::sandbox::protocol::{Confinement, WritableFolder};

pub const SHARED_MEMORY: &str = "/dev/shm";
pub const TERMINALS: &str = "/dev/pts";
const TMP: &str = "/tmp";

/// Creates the namespaces and forks. Only the child returns, as their process 1. The parent waits for it, and exits.
pub fn enter(confinement: &Confinement) -> io::Result<()> {
    let user = process::geteuid().as_raw();
    let group = process::getegid().as_raw();
    let mut flags =
        UnshareFlags::NEWUSER | UnshareFlags::NEWNS | UnshareFlags::NEWPID | UnshareFlags::NEWIPC;
    flags.set(UnshareFlags::NEWNET, !confinement.direct_network);
    // SAFETY: the table of descriptors is not unshared, and there is no other thread.
    unsafe { rustix::thread::unshare_unsafe(flags) }?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;

    // SAFETY: this process has one thread.
    if check_errno(unsafe { libc::fork() }.into())? != 0 {
        process::wait(WaitOptions::empty())?;
        std::process::exit(0);
    }
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    set_up_mounts(confinement)?;
    if !confinement.direct_network {
        bring_up_loopback()?;
    }
    Ok(())
}

/// Makes every mount read-only, except the command's own folders and its shared memory.
fn set_up_mounts(confinement: &Confinement) -> io::Result<()> {
    mount::mount_change(
        "/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    for WritableFolder { path, seen_at } in &confinement.writable {
        mount::mount_bind(path, seen_at)?;
    }
    for path in &confinement.hidden {
        cover(path)?;
    }
    let no_suid_or_devices = MountFlags::NOSUID | MountFlags::NODEV;
    // A container that masks parts of /proc forbids a new one. The old one still shows no process's secrets.
    mount::mount(
        "proc",
        "/proc",
        "proc",
        no_suid_or_devices | MountFlags::NOEXEC,
        None,
    )
    .ok();
    set_read_only(Path::new("/"), true)?;
    for writable in &confinement.writable {
        set_read_only(&writable.seen_at, false)?;
    }
    if let Some(tmp) = private_tmp(confinement) {
        mount::mount_bind(tmp, TMP)?;
    }
    if Path::new(SHARED_MEMORY).exists() {
        mount::mount(
            "tmpfs",
            SHARED_MEMORY,
            "tmpfs",
            no_suid_or_devices,
            Some(c"size=64m"),
        )?;
    }
    Ok(())
}

/// Makes a file or a folder appear empty.
fn cover(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        mount::mount("tmpfs", path, "tmpfs", MountFlags::RDONLY, None)?;
    } else if path.exists() {
        mount::mount_bind("/dev/null", path)?;
    }
    Ok(())
}

/// Hides the machine's pseudo-terminals behind an empty set of the command's own. Returns whether that worked.
pub fn mount_terminals() -> bool {
    let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
    let options = c"newinstance,ptmxmode=0666,mode=0600,max=64";
    mount::mount("devpts", TERMINALS, "devpts", flags, Some(options)).is_ok()
}

/// Returns the folder to mount at `/tmp`, a path that many tests hard-code. It is `None` if the mount would hide
/// something that the command needs.
fn private_tmp(confinement: &Confinement) -> Option<&PathBuf> {
    let folders = || confinement.writable.iter().map(|folder| &folder.seen_at);
    let mut needed = folders().chain(&confinement.readable);
    if needed.any(|path| path.starts_with(TMP)) || !Path::new(TMP).is_dir() {
        return None;
    }
    folders().find(|folder| folder.ends_with("tmp"))
}

fn check_errno(result: libc::c_long) -> io::Result<libc::c_long> {
    if result < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Sets or clears the read-only flag of `path` and of every mount under it.
fn set_read_only(path: &Path, is_read_only: bool) -> io::Result<()> {
    let (attr_set, attr_clr) = if is_read_only {
        (libc::MOUNT_ATTR_RDONLY, 0)
    } else {
        (0, libc::MOUNT_ATTR_RDONLY)
    };
    let change = libc::mount_attr {
        attr_set,
        attr_clr,
        propagation: 0,
        userns_fd: 0,
    };
    let path = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: both pointers outlive the call, and the size is that of the struct.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            path.as_ptr(),
            libc::AT_RECURSIVE,
            &raw const change,
            size_of_val(&change),
        )
    };
    check_errno(result).map(drop)
}

/// Enables the loopback device, because many test suites start a server of their own.
fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(
        rustix::net::AddressFamily::INET,
        rustix::net::SocketType::DGRAM,
        None,
    )?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    let request = libc::ifreq {
        ifr_name,
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_flags: libc::IFF_UP as _,
        },
    };
    // SAFETY: this request reads one `ifreq`, which outlives the call.
    let result = unsafe {
        libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &raw const request,
        )
    };
    check_errno(result.into()).map(drop)
}
