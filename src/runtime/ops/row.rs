//! Reads what a list shows of a run without reading its journal: from its outline if it has ended, and otherwise from
//! its thread's last record.

use ratchetd_core::event::Request;
use ratchetd_core::run::{Outline, Run, Standing};

use super::Summary;
use crate::store::{Error, Store, Stored};

pub(super) struct Row {
    pub summary: Summary,
    /// The request and the reply, which a search looks in.
    pub text: String,
}

pub(super) enum Lookup {
    Found(Box<Row>),
    /// Retention has removed the run.
    Removed,
    /// Only its journal tells, as for a run that an earlier release stored, or one whose outline is not filed yet.
    NeedsJournal,
}

impl Row {
    pub fn of(run: &Run) -> Self {
        Self {
            summary: Summary::of(run),
            text: run.searchable_text(),
        }
    }

    /// `outline` is the run's latest. Unless `needs_text`, the row's text may be empty.
    pub async fn look_up(
        store: &Store,
        request: &Stored<Request>,
        outline: Option<Outline>,
        needs_text: bool,
    ) -> Result<Lookup, Error> {
        let found = |standing: Standing, stop, text| {
            let summary = Summary::new(&request.value, standing, stop);
            Lookup::Found(Box::new(Self { summary, text }))
        };
        let has_outline = outline.is_some();
        let details = outline.and_then(|outline| outline.details);
        if let Some(details) = &details
            && let Some(stop) = &details.stop
        {
            if needs_text && details.text.is_none() {
                return Ok(Lookup::NeedsJournal);
            }
            let text = details.text.clone().unwrap_or_default();
            return Ok(found(details.standing.clone(), Some(stop), text));
        }

        let run = request.value.run_id();
        let thread = request.value.thread.key();
        let last = store.journal().last_record(&thread).await?;
        let head = last.map(|last| last.value.head).unwrap_or_default();
        if request.sequence <= head.swept {
            return Ok(Lookup::Removed);
        }
        let standing = if let Some(standing) = head.standing_of(&run) {
            standing.clone()
        } else if let Some(details) = &details
            && head.reopened.iter().any(|reopened| reopened.id == run)
        {
            details.standing.clone()
        } else if !has_outline && head.has_not_reached(&run, request.sequence) {
            Standing::of(&Run::new(request.value.clone()))
        } else {
            return Ok(Lookup::NeedsJournal);
        };
        Ok(found(standing, None, request.value.text.clone()))
    }
}
