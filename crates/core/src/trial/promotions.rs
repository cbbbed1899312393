//! Accepted changes, which every daemon lays over the agents' folders until the folders have them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::harness::Texts;

/// By agent, and then by file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Promotions(BTreeMap<String, BTreeMap<String, Overlay>>);

/// The text that one file has in place of the folder's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    /// What the folder had then.
    base: String,
    text: String,
    /// What a rollback took back, which a folder may have been given meanwhile.
    undone: Option<String>,
    /// When a daemon found it in the folder. Whatever is read from there later is a person's last word.
    landed_at: Option<Timestamp>,
}

/// `text`, with the change from `before` to `after`. `None` if it has changed in the same lines.
pub fn merge(before: &str, after: &str, text: &str) -> Option<String> {
    diffy::merge(before, text, after).ok()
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

    /// `None` if `folder` has changed in the same lines.
    fn over(&self, folder: &str) -> Option<String> {
        let merged = merge(&self.base, &self.text, folder);
        let undone = self
            .undone
            .as_ref()
            .and_then(|undone| merge(undone, &self.text, merged.as_deref().unwrap_or(folder)));
        undone.or(merged)
    }
}

impl Promotions {
    pub fn set(&mut self, agent: &str, file: &str, overlay: Overlay) {
        self.0
            .entry(agent.to_owned())
            .or_default()
            .insert(file.to_owned(), overlay);
    }

    /// The texts of a `folder` that was read at `read_at`, and the files in which a person's edit displaces a promotion.
    pub fn over(&self, agent: &str, folder: &Texts, read_at: Timestamp) -> (Texts, Vec<String>) {
        let (mut texts, mut displaced) = (folder.clone(), Vec::new());
        let overlays = self.0.get(agent).into_iter().flatten();
        for (file, overlay) in overlays.filter(|(_, it)| it.landed_at.is_none_or(|at| read_at < at))
        {
            match overlay.over(text_of(folder, file)) {
                Some(merged) if merged.is_empty() => drop(texts.remove(file)),
                Some(merged) => drop(texts.insert(file.clone(), merged)),
                None => displaced.push(file.clone()),
            }
        }
        (texts, displaced)
    }

    /// Ends those that `folder` has.
    pub fn note_landings(&mut self, agent: &str, folder: &Texts, read_at: Timestamp) {
        for (file, overlay) in self.0.get_mut(agent).into_iter().flatten() {
            if overlay.over(text_of(folder, file)).as_deref() == Some(text_of(folder, file)) {
                overlay.landed_at.get_or_insert(read_at);
            }
        }
    }

    /// Gives up those that a person's edit of `folder` has displaced.
    pub fn give_way(&mut self, agent: &str, folder: &Texts) {
        if let Some(overlays) = self.0.get_mut(agent) {
            overlays.retain(|file, overlay| overlay.over(text_of(folder, file)).is_some());
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    #[test]
    fn a_promotion_lasts_until_the_folder_has_it_and_never_beats_a_persons_edit() {
        let (folder, now) = (
            |text: &str| Texts::from([("f".to_owned(), text.replace(' ', "\n"))]),
            Timestamp::UNIX_EPOCH,
        );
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

        promotions.note_landings("a", &folder("1 2 3 4 "), now);
        assert_eq!(
            promotions.over("a", &folder("1 2 3 4 "), now).0,
            folder("1 2 3 four ")
        );
        promotions.note_landings("a", &folder("1 2 3 four "), now);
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
