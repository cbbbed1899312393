//! Runs a fixed program that ratchetd itself needs, such as `tar` or `cp`, and returns what it prints.
//!
//! The program is trusted, so it is neither confined nor recorded. A command that an agent, a repository or a person
//! chose goes through the `sandbox` module instead.

use std::io;
use std::process::{Command, Output};
use std::time::Duration;

use ratchetd_core::text::tail;

const TIMEOUT: Duration = Duration::from_secs(300);

/// Returns the standard output of `command`. It is killed after [`TIMEOUT`], or if the future is dropped.
pub async fn run(command: &mut tokio::process::Command) -> io::Result<String> {
    let output = tokio::time::timeout(TIMEOUT, command.kill_on_drop(true).output())
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()));
    let stdout = stdout_or_error(command.as_std(), output)?;
    Ok(String::from_utf8_lossy(&stdout).into_owned())
}

/// Returns the standard output of `command`, with no time limit. It is meant for work on local files, whose duration
/// depends on how many there are.
pub fn run_blocking(command: &mut Command) -> io::Result<Vec<u8>> {
    let output = command.output();
    stdout_or_error(command, output)
}

fn stdout_or_error(command: &Command, output: io::Result<Output>) -> io::Result<Vec<u8>> {
    let program = command.get_program().display();
    let message = match output {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        Ok(output) => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            format!("{program} failed: {}", tail(stderr.trim(), 400))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            format!("cannot run {program}; install it")
        }
        Err(error) => format!("cannot run {program}: {error}"),
    };
    Err(io::Error::other(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_program_and_quotes_its_error_output() {
        let run = |program, script| {
            run_blocking(Command::new(program).args(["-c", script]))
                .map_err(|error| error.to_string())
        };
        assert_eq!(run("sh", "echo out"), Ok(b"out\n".to_vec()));
        assert_eq!(
            run("sh", "echo no >&2; exit 3").unwrap_err(),
            "sh failed: no"
        );
        assert_eq!(
            run("not-a-program", "").unwrap_err(),
            "cannot run not-a-program; install it"
        );
    }
}
