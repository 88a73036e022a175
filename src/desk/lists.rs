//! Lists, searches and counts, from the index.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::load::Effort;
use super::{Cached, Desk, Result};
use crate::codec;
use crate::store::{AuditEntry, Filter, Listed, Page};
use crate::thread::{Phase, diff, is_scalar, metadata};
use crate::time::Time;

impl Desk {
    /// What the index itself has on each match, which is all that a list shows.
    pub fn list(&self, filter: &Filter, page: Page) -> Result<Vec<Listed>> {
        self.require_index()?;
        self.read(|db| {
            db.find(filter, page)?.into_iter().filter_map(|(n, _)| db.listed(n).transpose()).collect()
        })
    }

    pub fn ids(&self, filter: &Filter, page: Page) -> Result<Vec<String>> {
        self.require_index()?;
        Ok(self.read(|db| db.find(filter, page))?.into_iter().map(|(_, id)| id).collect())
    }

    /// Gives `each` the whole threads of one page, and returns how many match in all.
    pub fn search(
        &self,
        filter: &Filter,
        page: Page,
        mut each: impl FnMut(&Cached) -> Result<()>,
    ) -> Result<i64> {
        self.look()?;
        let (ids, total) = match self.checked_ids(filter, page)? {
            Some(all) => {
                let total = all.len() as i64;
                let (offset, limit) =
                    (page.offset as usize, page.limit.map_or(usize::MAX, |limit| limit as usize));
                (all.into_iter().skip(offset).take(limit).collect(), total)
            }
            None => (self.ids(filter, page)?, self.read(|db| db.count(filter))?),
        };
        // The index is a moment behind, and a thread may have left the phase that was asked for.
        let is_still_a_match = |cached: &Arc<Cached>| {
            filter.phases.as_ref().is_none_or(|phases| phases.contains(&cached.thread.phase))
        };
        for id in ids {
            self.fetch(&id, Effort::Full)?
                .filter(is_still_a_match)
                .iter()
                .try_for_each(|cached| each(cached))?;
        }
        Ok(total)
    }

    pub fn count(&self, filter: &Filter) -> Result<i64> {
        self.require_index()?;
        match self.checked_ids(filter, Page::default())? {
            Some(all) => Ok(all.len() as i64),
            None => self.read(|db| db.count(filter)),
        }
    }

    /// Leaves a filter on values aside.
    pub fn count_by_phase(&self, filter: &Filter) -> Result<HashMap<Phase, i64>> {
        self.require_index()?;
        self.read(|db| db.count_by_phase(filter))
    }

    /// Every match, where the index cannot decide a filter on values and the threads must be read.
    fn checked_ids(&self, filter: &Filter, page: Page) -> Result<Option<Vec<String>>> {
        if filter.values.is_empty()
            || filter.values.values().all(is_scalar) && !self.read(|db| db.has_encrypted())?
        {
            return Ok(None);
        }
        self.look()?;
        let mut matches = Vec::new();
        for id in self.ids(filter, Page { offset: 0, limit: None, ..page })? {
            let cached = self.fetch(&id, Effort::Full)?;
            let Some(values) = cached
                .as_ref()
                .and_then(|cached| cached.thread.values())
                .filter(|values| values.get().starts_with('{'))
            else {
                continue;
            };
            let channels = diff::channels(values);
            let holds = |(name, wanted): (&String, &Value)| {
                channels.get(name).is_some_and(|held| metadata::contains(&codec::to_value(held), wanted))
            };
            matches.extend(filter.values.iter().all(holds).then_some(id));
        }
        Ok(Some(matches))
    }

    /// Of the threads indexed so far.
    pub fn phase_counts(&self) -> Result<HashMap<Phase, i64>> {
        self.read(|db| db.phase_counts())
    }

    pub fn snippet(&self, listed: &Listed, typed: &str) -> Result<Option<String>> {
        self.read(|db| db.snippet(listed.n, typed))
    }

    pub fn created_per_day(&self, since: Time) -> Result<HashMap<i64, i64>> {
        self.read(|db| db.created_per_day(since))
    }

    pub fn audit_trail(&self, offset: i64, limit: i64) -> Result<Vec<AuditEntry>> {
        self.read(|db| db.audit_trail(offset, limit))
    }
}
