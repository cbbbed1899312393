//! What we record about our own posts, so that a reply to one can be understood. Each fact is written once.

use ratchetd_core::id::{QuestionId, ThreadId};

use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct Posts<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Posts<'_> {
    /// Makes a reply to `post`, which began a conversation of its own, continue `thread`.
    pub async fn link_thread(self, post: &str, thread: &ThreadId) -> Result<(), Error> {
        self.store
            .state()
            .write_once(&keys::PostThread { post }, thread)
            .await?;
        Ok(())
    }

    pub async fn thread(self, post: &str) -> Result<Option<ThreadId>, Error> {
        self.store.state().get(&keys::PostThread { post }).await
    }

    /// Keeps what the readers of `post` can see, so that a reply can be answered from that alone.
    pub async fn save_text(self, post: &str, text: &str) -> Result<(), Error> {
        let key = keys::PostText { post };
        self.store
            .state()
            .write_once(&key, &text.to_owned())
            .await?;
        Ok(())
    }

    pub async fn text(self, post: &str) -> Result<Option<String>, Error> {
        self.store.state().get(&keys::PostText { post }).await
    }

    /// Makes a decision under `post` apply to `question`, and not to a later one.
    pub async fn link_question(
        self,
        post: &str,
        thread: &ThreadId,
        question: &QuestionId,
    ) -> Result<(), Error> {
        let link = (thread.clone(), question.clone());
        self.store
            .state()
            .write_once(&keys::PostQuestion { post }, &link)
            .await?;
        Ok(())
    }

    pub async fn question(self, post: &str) -> Result<Option<(ThreadId, QuestionId)>, Error> {
        self.store.state().get(&keys::PostQuestion { post }).await
    }
}
