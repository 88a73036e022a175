//! A look at every thread of the file, for `doctor`. It needs no index and writes nothing.

use std::collections::BTreeMap;

use serde::Serialize;

use super::load::Effort;
use super::{Desk, Result};
use crate::source::{Holder, Reader, Sizes};

const THREADS_PER_PAGE: i64 = 500;

#[derive(Debug, Default, Serialize)]
pub struct Checkup {
    #[serde(flatten)]
    pub sizes: Sizes,
    pub free_bytes: i64,
    /// `None` where the platform cannot tell.
    pub is_held: Option<bool>,
    pub is_writable: bool,
    pub threads: usize,
    /// Threads, by the language and the format of their newest checkpoint.
    pub formats: BTreeMap<String, usize>,
    /// Checkpoints, by their serializer.
    pub serializers: BTreeMap<String, i64>,
    /// The cause, by thread id.
    pub unreadable: BTreeMap<String, String>,
    /// Threads, by the delta channel that is left out of their values.
    pub omitted_channels: BTreeMap<String, usize>,
    /// Thread ids that have checkpoints, but none in the root namespace.
    pub rootless_threads: usize,
    pub orphaned_writes: i64,
    /// `ok`, a fault, or `None` if our own file does not exist yet.
    pub own_file: Option<String>,
}

impl Desk {
    pub fn check_up(&self, progress: impl Fn(usize, usize)) -> Result<Checkup> {
        let holder = self.source.holder();
        let mut checkup = Checkup {
            sizes: self.source.sizes(),
            free_bytes: self.source.read(0)?.free_bytes()?,
            is_held: (holder != Holder::Unknown).then_some(holder.is_present()),
            is_writable: self.source.check_writable().is_ok(),
            own_file: self.store.get().map(|store| store.check().unwrap_or_else(|error| error.to_string())),
            orphaned_writes: self.paged(Reader::orphaned_writes)?.iter().map(|(_, rows)| rows).sum(),
            ..Checkup::default()
        };
        let ids = self.ids_in_file()?;
        let all = ids.len();
        for id in ids {
            for (serializer, rows) in self.source.read(0)?.formats(&id)? {
                *checkup.serializers.entry(serializer).or_default() += rows;
            }
            let Some(run) = self.load(&id, Effort::Full)?.thread.and_then(|thread| thread.run) else {
                checkup.rootless_threads += 1;
                continue;
            };
            checkup.threads += 1;
            progress(checkup.threads, all);
            match run.state {
                Ok(state) => {
                    *checkup
                        .formats
                        .entry(format!("{:?}, format {}", state.language, state.format))
                        .or_default() += 1;
                    state
                        .omitted_channels
                        .into_iter()
                        .for_each(|name| *checkup.omitted_channels.entry(name).or_default() += 1);
                }
                Err(cause) => drop(checkup.unreadable.insert(id, cause)),
            }
        }
        Ok(checkup)
    }

    /// From the file itself, in order.
    pub fn ids_in_file(&self) -> Result<Vec<String>> {
        Ok(self.paged(Reader::fingerprints)?.into_iter().map(|(id, _)| id).collect())
    }

    fn paged<'a, T>(
        &'a self,
        page: impl Fn(&Reader<'a>, &str, i64) -> crate::source::Result<Vec<(String, T)>>,
    ) -> Result<Vec<(String, T)>> {
        let mut all = Vec::new();
        loop {
            let from = all.last().map(|(id, _)| format!("{id}\0")).unwrap_or_default();
            let next = page(&self.source.read(0)?, &from, THREADS_PER_PAGE)?;
            let is_last = (next.len() as i64) < THREADS_PER_PAGE;
            all.extend(next);
            if is_last {
                return Ok(all);
            }
        }
    }
}
