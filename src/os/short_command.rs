//! Runs a program that the operator configured, which is expected to print a little and to end soon.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, Signal, kill_process_group};

const MAX_OUTPUT_BYTES: usize = 64 << 10;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("was not found; install it, or give its whole path")]
    NotFound,
    #[error("did not end within {0:?}; it must not wait for input")]
    TimedOut(Duration),
    #[error("printed more than {} KiB", MAX_OUTPUT_BYTES >> 10)]
    TooMuchOutput,
    #[error("cannot be run: {0}")]
    Io(#[from] io::Error),
}

/// Blocks until `command` has ended. If it goes past a limit, it is killed with all that it started.
pub fn run(command: &mut Command, timeout: Duration) -> Result<Output, Error> {
    let spawned = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn();
    let mut child = match spawned {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(Error::NotFound),
        spawned => spawned?,
    };
    let output = collect_output(&mut child, timeout);
    if output.is_err() {
        kill_process_group(Pid::from_child(&child), Signal::KILL).ok();
        child.wait().ok();
    }
    output
}

/// Waits for the program and not for its pipes, which a process that it leaves in the background can keep open.
fn collect_output(child: &mut Child, timeout: Duration) -> Result<Output, Error> {
    let deadline = Instant::now() + timeout;
    let (Some(mut stdout_pipe), Some(mut stderr_pipe)) = (child.stdout.take(), child.stderr.take())
    else {
        return Err(io::Error::other("it has no pipes").into());
    };
    ioctl_fionbio(&stdout_pipe, true).map_err(io::Error::from)?;
    ioctl_fionbio(&stderr_pipe, true).map_err(io::Error::from)?;
    let mut stdout = Vec::new();
    let mut stderr = Vec::new();
    loop {
        let status = child.try_wait()?;
        read_available(&mut stdout_pipe, &mut stdout)?;
        read_available(&mut stderr_pipe, &mut stderr)?;
        if let Some(status) = status {
            return Ok(Output {
                status,
                stdout,
                stderr,
            });
        }
        if Instant::now() >= deadline {
            return Err(Error::TimedOut(timeout));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn read_available(pipe: &mut impl Read, into: &mut Vec<u8>) -> Result<(), Error> {
    if let Err(error) = pipe.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(into)
        && error.kind() != io::ErrorKind::WouldBlock
    {
        return Err(error.into());
    }
    if into.len() > MAX_OUTPUT_BYTES {
        return Err(Error::TooMuchOutput);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Duration) -> Result<Output, Error> {
        run(Command::new("sh").args(["-c", script]), timeout)
    }

    #[test]
    fn a_program_that_goes_past_a_limit_is_ended() {
        let slow = shell("sleep 600", Duration::from_millis(50));
        assert!(matches!(slow, Err(Error::TimedOut(_))), "{slow:?}");
        let endless = shell("yes", Duration::from_secs(60));
        assert!(matches!(endless, Err(Error::TooMuchOutput)), "{endless:?}");
    }

    #[test]
    fn a_process_that_is_left_in_the_background_is_not_waited_for() {
        // The loop ends when nobody reads its pipe any more.
        let script = "echo out; while echo . >&2; do sleep 0.1; done &";
        let output = shell(script, Duration::from_secs(60)).unwrap();
        assert_eq!(output.stdout, b"out\n");
    }
}
