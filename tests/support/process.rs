//! Runs, signals and looks for processes.

use std::fs;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};
use tokio::process::Command;

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs `command` to its end.
pub async fn output(command: &mut Command) -> Output {
    let output = command.output().await.unwrap();
    Output {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Sends `signal`. For `STOP`, it returns only once the whole process is frozen.
pub fn kill(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
    if signal == Signal::STOP {
        // The other threads keep running until the one that takes the signal has been scheduled.
        while has_running_thread(pid) {
            std::thread::yield_now();
        }
    }
}

fn has_running_thread(pid: u32) -> bool {
    let Ok(threads) = fs::read_dir(format!("/proc/{pid}/task")) else {
        return false;
    };
    threads
        .flatten()
        .filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok())
        .any(|status| !status.contains("State:\tT") && !status.contains("State:\tZ"))
}

/// Whether any process has `word` among its arguments.
pub fn is_running(word: &str) -> bool {
    let has_word = |command_line: Vec<u8>| {
        let mut arguments = command_line.split(|byte| *byte == 0);
        arguments.any(|argument| argument == word.as_bytes())
    };
    fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|process| fs::read(process.path().join("cmdline")).ok())
        .any(has_word)
}
