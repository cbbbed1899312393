//! The daemon's side of one helper process.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use futures_util::FutureExt;

use super::capture::Capture;
use super::protocol::{self, Order, Report};
use super::proxy::Proxy;
use super::{HELPER_ARGUMENT, Pipes};

/// How long output may go on after the tree has ended. Only a wrapper's daemon can hold a pipe that long.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// Starts a helper and hears it out. Dropping this closes the helper's socket, which ends the command.
pub async fn converse(
    order: &Order,
    proxy: Option<&Proxy<'_>>,
    pipes: Option<&mut Pipes>,
    stdout: &mut Capture<'_>,
    stderr: &mut Capture<'_>,
) -> std::io::Result<Option<Report>> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    let mut helper = {
        // This path survives the binary being replaced by an upgrade.
        let mut command = tokio::process::Command::new(Path::new("/proc/self/exe"));
        command
            .arg0("ratchetd")
            .arg(HELPER_ARGUMENT)
            .env_clear()
            .process_group(0);
        command
            .stdin(std::os::fd::OwnedFd::from(theirs))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?
    };
    let (mut out, err) = helper
        .stdout
        .take()
        .zip(helper.stderr.take())
        .ok_or(std::io::ErrorKind::BrokenPipe)?;
    let mut output = std::pin::pin!(futures_util::future::maybe_done(async {
        let pass_on = async {
            match pipes {
                Some(pipes) => drop(tokio::io::copy(&mut out, &mut pipes.output).await),
                None => stdout.read(out).await,
            }
        };
        tokio::join!(pass_on, stderr.read(err))
    }));
    let ended = async {
        let serve = |sockets| match proxy {
            Some(proxy) => proxy.serve(sockets).boxed(),
            None => std::future::pending().boxed(),
        };
        let report = protocol::exchange(ours, order, serve).await;
        helper.wait().await.and(report)
    };
    let report = tokio::select! {
        report = ended => report,
        never = async { output.as_mut().await; std::future::pending().await } => never,
    };
    tokio::time::timeout(LAST_OUTPUT, output).await.ok();
    report
}
