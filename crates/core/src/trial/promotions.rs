//! Accepted changes, which every daemon applies on top of the agents' folders until the folders contain them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::harness::Texts;
use crate::merge::three_way;

/// The overlays, keyed by agent and then by file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Promotions(BTreeMap<String, BTreeMap<String, Overlay>>);

/// The text that one file has in place of the folder's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    /// The folder's text when the overlay was made.
    base: String,
    text: String,
    /// The text that a rollback withdrew. A person may have copied it to the folder meanwhile.
    undone: Option<String>,
    /// When a daemon found the change in the folder. A folder that is read after that is used as it is.
    landed_at: Option<Timestamp>,
}

/// Applies the change from `before` to `after` to `text`. Returns `None` if that conflicts with an edit in `text`.
pub fn merge(before: &str, after: &str, text: &str) -> Option<String> {
    three_way(before, text, after)
}

fn text_of<'a>(texts: &'a Texts, file: &str) -> &'a str {
    texts.get(file).map_or("", String::as_str)
}

impl Overlay {
    pub fn new(folder: &Texts, file: &str, text: String, undone: Option<String>) -> Self {
        Self {
            base: text_of(folder, file).to_owned(),
            text,
            undone,
            landed_at: None,
        }
    }

    /// Returns `None` if the overlay conflicts with an edit in `folder_text`.
    fn apply_to(&self, folder_text: &str) -> Option<String> {
        let merged = merge(&self.base, &self.text, folder_text);
        let Some(undone) = &self.undone else {
            return merged;
        };
        let current = merged.as_deref().unwrap_or(folder_text);
        merge(undone, &self.text, current).or(merged)
    }
}

impl Promotions {
    pub fn set(&mut self, agent: &str, file: &str, overlay: Overlay) {
        self.0
            .entry(agent.to_owned())
            .or_default()
            .insert(file.to_owned(), overlay);
    }

    /// Applies the agent's overlays to a `folder` that was read at `read_at`.
    ///
    /// Also returns the files in which a person's edit conflicts with an overlay. Those keep the person's text.
    pub fn over(&self, agent: &str, folder: &Texts, read_at: Timestamp) -> (Texts, Vec<String>) {
        let mut texts = folder.clone();
        let mut displaced = Vec::new();
        for (file, overlay) in self.0.get(agent).into_iter().flatten() {
            if overlay
                .landed_at
                .is_some_and(|landed_at| landed_at <= read_at)
            {
                continue;
            }
            match overlay.apply_to(text_of(folder, file)) {
                Some(merged) if merged.is_empty() => {
                    texts.remove(file);
                }
                Some(merged) => {
                    texts.insert(file.clone(), merged);
                }
                None => displaced.push(file.clone()),
            }
        }
        (texts, displaced)
    }

    /// Marks the overlays that `folder` already contains as landed.
    pub fn mark_landed(&mut self, agent: &str, folder: &Texts, read_at: Timestamp) {
        for (file, overlay) in self.0.get_mut(agent).into_iter().flatten() {
            let text = text_of(folder, file);
            if overlay.apply_to(text).as_deref() == Some(text) {
                overlay.landed_at.get_or_insert(read_at);
            }
        }
    }

    /// Drops the overlays that conflict with a person's edit of `folder`.
    pub fn drop_conflicting(&mut self, agent: &str, folder: &Texts) {
        if let Some(overlays) = self.0.get_mut(agent) {
            overlays.retain(|file, overlay| overlay.apply_to(text_of(folder, file)).is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_promotion_lasts_until_the_folder_has_it_and_never_beats_a_persons_edit() {
        let folder = |text: &str| Texts::from([("f".to_owned(), text.replace(' ', "\n"))]);
        let now = Timestamp::UNIX_EPOCH;
        let mut promotions = Promotions::default();
        promotions.set(
            "a",
            "f",
            Overlay::new(&folder("1 2 3 4 "), "f", "1\n2\n3\nfour\n".to_owned(), None),
        );
        assert_eq!(
            promotions.over("a", &folder("one 2 3 4 "), now),
            (folder("one 2 3 four "), vec![])
        );
        assert_eq!(
            promotions.over("a", &folder("1 2 3 IV "), now),
            (folder("1 2 3 IV "), vec!["f".to_owned()])
        );

        promotions.mark_landed("a", &folder("1 2 3 4 "), now);
        assert_eq!(
            promotions.over("a", &folder("1 2 3 4 "), now).0,
            folder("1 2 3 four ")
        );
        promotions.mark_landed("a", &folder("1 2 3 four "), now);
        assert_eq!(
            promotions.over("a", &folder("1 2 3 4 "), now).0,
            folder("1 2 3 4 ")
        );
        assert_eq!(
            promotions
                .over("a", &folder("1 2 3 4 "), now - TimeDelta::hours(1))
                .0,
            folder("1 2 3 four ")
        );

        promotions.set(
            "a",
            "f",
            Overlay::new(
                &folder("1 2 3 4 "),
                "f",
                "1\n2\n3\n4\n".to_owned(),
                Some("1\n2\n3\nfour\n".to_owned()),
            ),
        );
        assert_eq!(
            promotions.over("a", &folder("one 2 3 four "), now).0,
            folder("one 2 3 4 ")
        );
    }
}
