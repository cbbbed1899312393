//! Runs a helper program to its end, for what it prints. An agent's commands go through `exec`.

use std::io;
use std::process::{Command, Output};
use std::time::Duration;

use ratchetd_core::text::tail;

const TIMEOUT: Duration = Duration::from_secs(300);

pub async fn run(command: &mut tokio::process::Command) -> io::Result<String> {
    let output = tokio::time::timeout(TIMEOUT, command.kill_on_drop(true).output()).await;
    let printed = printed(
        command.as_std(),
        output.unwrap_or_else(|elapsed| Err(elapsed.into())),
    )?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}

/// For work on local files, which takes as long as they are many.
pub fn run_blocking(command: &mut Command) -> io::Result<Vec<u8>> {
    let output = command.output();
    printed(command, output)
}

fn printed(command: &Command, output: io::Result<Output>) -> io::Result<Vec<u8>> {
    let program = command.get_program().display();
    Err(io::Error::other(match output {
        Ok(output) if output.status.success() => return Ok(output.stdout),
        Ok(output) => {
            format!(
                "{program} failed: {}",
                tail(String::from_utf8_lossy(&output.stderr).trim(), 400)
            )
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            format!("cannot run {program}; install it")
        }
        Err(error) => format!("cannot run {program}: {error}"),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_program_and_its_complaint() {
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
