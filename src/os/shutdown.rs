//! Stops a group of tasks in two stages.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const LAST_WORDS: Duration = Duration::from_secs(3);

#[derive(Clone, Default)]
pub struct Shutdown {
    /// Take no more work, and finish the step in hand.
    pub stop: CancellationToken,
    /// Drop the step in hand too.
    pub abandon: CancellationToken,
    pub tasks: TaskTracker,
}

impl Shutdown {
    /// For a task that can be dropped at any point.
    pub fn spawn_until_stop(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks
            .spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    /// Gives the tasks until `impatience` to finish, and then a moment to record where they stopped.
    pub async fn drain(&self, impatience: impl Future<Output = ()>) {
        self.stop.cancel();
        self.tasks.close();
        tokio::select! {
            () = self.tasks.wait() => return,
            () = impatience => self.abandon.cancel(),
        }
        tokio::time::timeout(LAST_WORDS, self.tasks.wait())
            .await
            .ok();
    }
}
