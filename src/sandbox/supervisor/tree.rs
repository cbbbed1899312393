//! Watches a command's process tree, and kills it. Orphans are reparented to this process, so none is missed.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

use crate::sandbox::protocol::Limits;

const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

/// Waits until the command exits, is cancelled or exceeds a limit. Returns its exit code, or why it has none.
pub fn watch(command: &Child, limits: Limits, daemon: &UnixStream) -> Result<i32, String> {
    let start = Instant::now();
    loop {
        if is_cancelled(daemon, &POLL_INTERVAL) {
            return Err("it was cancelled".to_owned());
        }
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == Pid::from_child(command) {
                return exit_code(status, limits);
            }
        }
        check_limits(start, limits)?;
    }
}

fn exit_code(status: WaitStatus, limits: Limits) -> Result<i32, String> {
    if let Some(code) = status.exit_status() {
        return Ok(code);
    }
    Err(match status.terminating_signal() {
        Some(libc::SIGXFSZ) => format!(
            "it wrote a file larger than the limit of {} MiB",
            limits.file_size_mib
        ),
        signal => format!("it was ended by signal {}", signal.unwrap_or_default()),
    })
}

/// The tree's memory and size are measured here, because the kernel's own limits apply to one process, or exempt root.
fn check_limits(start: Instant, limits: Limits) -> Result<(), String> {
    let tree = descendants();
    if start.elapsed() >= limits.time {
        return Err(format!(
            "it timed out after {}",
            humantime::format_duration(limits.time)
        ));
    }
    if tree.len() as u64 > limits.processes {
        return Err(format!(
            "it went over the limit of {} processes",
            limits.processes
        ));
    }
    let memory_bytes: u64 = tree.into_iter().filter_map(private_bytes).sum();
    if memory_bytes > limits.memory_mib << 20 {
        return Err(format!(
            "it went over the limit of {} MiB of memory",
            limits.memory_mib
        ));
    }
    Ok(())
}

/// Whether the daemon has hung up, or does so within `wait`.
pub fn is_cancelled(daemon: &UnixStream, wait: &Timespec) -> bool {
    let ready = rustix::event::poll(&mut [PollFd::new(daemon, PollFlags::IN)], Some(wait));
    ready.is_ok_and(|ready| ready > 0)
}

/// Kills every descendant, and returns once this process has no child left.
pub fn kill_all() {
    loop {
        for pid in descendants().into_iter().filter_map(Pid::from_raw) {
            process::kill_process(pid, Signal::KILL).ok();
        }
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some(_reaped)) => {}
                Ok(None) => break,
                Err(_no_children) => return,
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn descendants() -> Vec<i32> {
    let folder_entries = |process: &str| {
        let threads = fs::read_dir(format!("/proc/{process}/task"))
            .into_iter()
            .flatten()
            .flatten();
        let lists: String = threads
            .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
            .collect();
        lists
            .split_whitespace()
            .filter_map(|pid| pid.parse().ok())
            .collect::<Vec<i32>>()
    };
    let mut all = folder_entries("self");
    let mut visited = 0;
    while let Some(pid) = all.get(visited) {
        all.extend(folder_entries(&pid.to_string()));
        visited += 1;
    }
    all
}

/// Returns the size of a process's resident memory that no file backs.
fn private_bytes(pid: i32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let sizes = status.lines().filter_map(|line| {
        line.strip_prefix("RssAnon:")
            .or(line.strip_prefix("RssShmem:"))
    });
    let kibibytes: u64 = sizes
        .filter_map(|size| size.trim_end_matches("kB").trim().parse::<u64>().ok())
        .sum();
    Some(kibibytes << 10)
}
