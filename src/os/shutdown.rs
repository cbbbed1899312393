//! Stops a group of tasks in two stages.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long tasks have to record where they stopped, once they are told to abandon their work.
const ABANDON_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Tells tasks to take no more work, and to finish their current step.
    pub stop: CancellationToken,
    /// Tells tasks to drop their current step too.
    pub abandon: CancellationToken,
    pub tasks: TaskTracker,
}

impl Shutdown {
    /// Spawns a task that is safe to drop at any point, and drops it at the first stage.
    pub fn spawn_until_stop(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks
            .spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Stops the tasks and waits for them. Those still running at `deadline` are told to abandon their work.
    pub async fn drain(&self, deadline: impl Future<Output = ()>) {
        self.stop.cancel();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => return,
            () = deadline => self.abandon.cancel(),
        }
        tokio::time::timeout(ABANDON_TIMEOUT, self.tasks.wait())
            .await
            .ok();
    }
}
