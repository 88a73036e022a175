//! Bringing a thread's history up to its newest checkpoint, reading only what is new.

use std::collections::HashSet;

use super::load::Effort;
use super::{Desk, Error, Result};
use crate::checkpoint::Link;
use crate::source::{Namespace, Reader};
use crate::thread::history::{self, NewDeltaChannels};
use crate::thread::transcript::Entry;
use crate::thread::{Digest, History, Thread};

impl Desk {
    /// Gives `work` the thread and everything said in it, oldest first.
    pub fn with_transcript<T>(&self, id: &str, work: impl Fn(&Thread, &[Entry]) -> T) -> Result<T> {
        let cached = self.existing(id)?;
        if let Some(done) = self.with_history_at_hand(&cached.thread, |history| {
            work(&cached.thread, history.transcript.entries())
        }) {
            return Ok(done);
        }
        let found = self.load(id, Effort::Thorough)?;
        let thread = found.thread.ok_or_else(|| Error::NoThread(id.into()))?;
        Ok(work(&thread, found.history.unwrap_or_default().lock().transcript.entries()))
    }

    /// Gives `work` the history that is in memory, if it is the one that this reading of the thread came from.
    pub(super) fn with_history_at_hand<T>(
        &self,
        thread: &Thread,
        work: impl FnOnce(&History) -> T,
    ) -> Option<T> {
        let (shared, _) = self.cache.histories.get(&thread.id)?;
        let history = shared.lock();
        let extent = |digest: &Digest| (digest.through.clone(), digest.checkpoints);
        (extent(&history.digest) == extent(&thread.run.as_ref()?.digest)).then(|| work(&history))
    }

    pub(super) fn extend(
        &self,
        reader: &mut Reader<'_>,
        id: &str,
        root: &Namespace,
        origin: Option<&Digest>,
        out: &mut History,
    ) -> Result<()> {
        let mut start = origin.cloned().unwrap_or_default();
        // Taken out, so that an error cannot leave half a step behind.
        let mut history = std::mem::take(out);
        if !is_intact(reader, id, &history)? {
            history = match self.read(|db| db.history(id))? {
                Some(saved) if is_intact(reader, id, &saved)? => saved,
                _ => History::after(start.clone()),
            };
        }
        while history.digest.through != root.head_id {
            let writes = if history.deltas.is_empty() {
                Default::default()
            } else {
                reader.writes_before(id, &root.head_id)?
            };
            let links = reader.links(id, &history.digest.through, &root.head_id)?;
            if self.walk(reader, id, &links, &mut history)? {
                (history.digest.checkpoints, history.writes) = (root.checkpoints, writes);
                history.digest.through.clone_from(&root.head_id);
            } else {
                start.delta_channels = history.digest.delta_channels;
                history = History::after(start.clone());
            }
        }
        *out = history;
        Ok(())
    }

    /// False if the history has to start over: the thread forked, or has delta channels after all.
    fn walk(&self, reader: &mut Reader<'_>, id: &str, links: &[Link], history: &mut History) -> Result<bool> {
        let mut lineage = history::ancestry(links, links.len().saturating_sub(1));
        let mut parent = Some(history.digest.through.clone()).filter(|through| !through.is_empty());
        if parent.is_some() && lineage.last().map(|oldest| &links[*oldest].1) != Some(&parent) {
            return Ok(false);
        }
        let is_on_lineage: HashSet<_> = lineage.iter().copied().collect();
        for index in 0..links.len() {
            // Ids follow the clock, which can step back; the lineage is walked by its parents.
            let next_on_lineage = if is_on_lineage.contains(&index) { lineage.pop() } else { None };
            let checkpoint_id = &links[next_on_lineage.unwrap_or(index)].0;
            reader.breathe()?;
            let Some(row) = reader.checkpoint(id, "", checkpoint_id)? else { continue };
            let writes = match next_on_lineage.map(|_| parent.replace(checkpoint_id.clone())) {
                Some(Some(parent)) if !history.deltas.is_empty() => Some(reader.writes(id, "", &parent)?),
                on_lineage => on_lineage.map(|_| Vec::new()),
            };
            if let Err(NewDeltaChannels) = history.take_in(row, writes.as_deref(), self.key.as_deref()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Whether the rows that a history was built from are still the ones in the file.
fn is_intact(reader: &Reader<'_>, id: &str, history: &History) -> Result<bool> {
    let through = &history.digest.through;
    Ok(!through.is_empty()
        && reader.first_checkpoint(id, through)?.as_ref() == Some(through)
        && reader.checkpoints_through(id, through)? == history.digest.checkpoints
        && (history.deltas.is_empty() || reader.writes_before(id, through)? == history.writes))
}
