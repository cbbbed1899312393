//! Watches a command's process tree, and ends it. Orphans are handed to this process, so none is missed.

use std::fs;
use std::os::unix::net::UnixStream;
use std::process::Child;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::Limits;

const TICK: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 20_000_000,
};

/// The command's exit code, or why it has none.
///
/// The tree's memory and size are measured, because the kernel's own limits are for one process, or spare root.
pub fn watch(command: &Child, limits: Limits, daemon: &UnixStream) -> Result<i32, String> {
    let began = Instant::now();
    loop {
        if is_cancelled(daemon, &TICK) {
            return Err("it was cancelled".to_owned());
        }
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == Pid::from_child(command) {
                return status
                    .exit_status()
                    .ok_or_else(|| match status.terminating_signal() {
                        Some(libc::SIGXFSZ) => {
                            format!(
                                "it wrote a file larger than the limit of {} MiB",
                                limits.file_size_mib
                            )
                        }
                        signal => format!("it was ended by signal {}", signal.unwrap_or_default()),
                    });
            }
        }
        let tree = descendants();
        if began.elapsed() >= limits.time {
            return Err(format!(
                "it timed out after {}",
                humantime::format_duration(limits.time)
            ));
        } else if tree.len() as u64 > limits.processes {
            return Err(format!(
                "it went over the limit of {} processes",
                limits.processes
            ));
        } else if tree
            .iter()
            .filter_map(|pid| private_bytes(*pid))
            .sum::<u64>()
            > limits.memory_mib << 20
        {
            return Err(format!(
                "it went over the limit of {} MiB of memory",
                limits.memory_mib
            ));
        }
    }
}

/// Whether the daemon has hung up, or does so within `wait`.
pub fn is_cancelled(daemon: &UnixStream, wait: &Timespec) -> bool {
    let ready = rustix::event::poll(&mut [PollFd::new(daemon, PollFlags::IN)], Some(wait));
    ready.is_ok_and(|ready| ready > 0)
}

/// Returns once this process has no child left.
pub fn end() {
    loop {
        for pid in descendants().into_iter().filter_map(Pid::from_raw) {
            process::kill_process(pid, Signal::KILL).ok();
        }
        match std::iter::repeat_with(|| process::wait(WaitOptions::NOHANG))
            .find(|reaped| !matches!(reaped, Ok(Some(_))))
        {
            Some(Ok(None)) => std::thread::sleep(Duration::from_millis(1)),
            _ => return,
        }
    }
}

fn descendants() -> Vec<i32> {
    let children = |process: &str| {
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
    let (mut all, mut visited) = (children("self"), 0);
    while let Some(pid) = all.get(visited) {
        all.extend(children(&pid.to_string()));
        visited += 1;
    }
    all
}

/// Resident memory that no file backs.
fn private_bytes(pid: i32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let sizes = status.lines().filter_map(|line| {
        line.strip_prefix("RssAnon:")
            .or(line.strip_prefix("RssShmem:"))
    });
    Some(
        sizes
            .filter_map(|size| size.trim_end_matches("kB").trim().parse::<u64>().ok())
            .sum::<u64>()
            << 10,
    )
}
