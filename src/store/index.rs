//! Writing the derived tables, and reading back what was noted of one thread.

use std::collections::HashMap;

use rusqlite::params;

use super::columns::AsJson;
use super::{Db, Result, terms, text};
use crate::thread::transcript;
use crate::thread::{Digest, History, Phase, Sighting, Summary, Thread};
use crate::time::Time;

/// The fingerprint of a thread that must be indexed again.
pub const STALE: i64 = 0;

#[derive(Clone, Copy, Debug)]
pub struct IndexState {
    pub derivation: i64,
    pub was_complete: bool,
    pub is_current: bool,
    pub purges: i64,
}

/// What our file has on a thread id.
#[derive(Debug, Default)]
pub struct Noted {
    pub sighting: Option<Sighting>,
    pub digest: Option<Digest>,
    pub has_lives: bool,
    /// Its checkpoints up to this one are being erased.
    pub erased_through: Option<String>,
}

/// A thread, ready to be indexed.
pub struct Entry<'a> {
    pub thread: &'a Thread,
    pub fingerprint: Option<i64>,
    pub summary: &'a Summary,
    pub transcript: &'a [transcript::Entry],
}

struct Existing {
    n: i64,
    phase: Phase,
    terms: Vec<i64>,
    texts: Vec<text::Mark>,
}

impl Db<'_> {
    pub fn index_state(&self) -> Result<IndexState> {
        let sql = "SELECT derivation, was_complete, is_current, purges FROM index_state";
        let read = |row: &rusqlite::Row<'_>| {
            Ok(IndexState {
                derivation: row.get(0)?,
                was_complete: row.get(1)?,
                is_current: row.get(2)?,
                purges: row.get(3)?,
            })
        };
        Ok(self.connection.prepare_cached(sql)?.query_row([], read)?)
    }

    pub fn set_current(&self, is_current: bool) -> Result<()> {
        self.run("UPDATE index_state SET is_current = ?1, was_complete = was_complete OR ?1", [is_current])
            .map(drop)
    }

    /// Has every thread indexed again. Their phases stay, so that only real changes become events.
    pub fn mark_all_stale(&self, derivation: i64) -> Result<()> {
        self.run("UPDATE threads SET fingerprint = ?, sealed_digest = NULL, term_hashes = '[]', text_hashes = '[]'", [STALE])?;
        self.run("DELETE FROM terms", [])?;
        self.clear_texts()?;
        self.run("DELETE FROM histories", [])?;
        self.run("UPDATE index_state SET derivation = ?", [derivation]).map(drop)
    }

    pub fn noted(&self, thread_id: &str) -> Result<Noted> {
        let sql = "SELECT EXISTS (SELECT 1 FROM lives WHERE thread_id = ?1), (SELECT through FROM erasures WHERE thread_id = ?1),
                          seal, sealed_digest, head_id, phase, phase_since, written_at, situation, was_dead
                   FROM (SELECT 1) LEFT JOIN threads ON id = ?1";
        let noted = self.one(sql, [thread_id], |row| {
            let sighting = |head_id| -> rusqlite::Result<_> {
                Ok(Sighting {
                    head_id,
                    phase: row.get(5)?,
                    phase_since: row.get(6)?,
                    written_at: row.get(7)?,
                    situation: row.get(8)?,
                    was_dead: row.get(9)?,
                })
            };
            let sighting = row.get::<_, Option<String>>(4)?.map(sighting).transpose()?;
            Ok(Noted {
                has_lives: row.get(0)?,
                erased_through: row.get(1)?,
                digest: self.unseal(row, 2, 3)?,
                sighting,
            })
        })?;
        Ok(noted.unwrap_or_default())
    }

    /// Of the threads with ids from `from`, up to `through` if given.
    pub fn fingerprints(&self, from: &str, through: Option<&str>) -> Result<HashMap<String, Option<i64>>> {
        let sql = "SELECT id, fingerprint FROM threads INDEXED BY threads_fingerprints WHERE id BETWEEN ? AND ifnull(?, x'')";
        self.all(sql, params![from, through], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Has the thread indexed again, even if we are killed before that is done.
    pub fn mark_stale(&self, thread_id: &str) -> Result<()> {
        self.run("UPDATE threads SET fingerprint = ? WHERE id = ?", params![STALE, thread_id]).map(drop)
    }

    /// The threads that are running on the agent's own account, with the time of their last write.
    pub fn running(&self) -> Result<Vec<(String, Time)>> {
        let sql = "SELECT id, written_at FROM threads WHERE phase = ? AND NOT EXISTS (SELECT 1 FROM lives JOIN answers ON life = lives.n
                       WHERE thread_id = threads.id AND set_aside_at IS NULL AND stage IN ('queued', 'sending', 'delivered'))";
        self.all(sql, [Phase::Running], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    fn existing(&self, thread_id: &str) -> Result<Option<Existing>> {
        self.one("SELECT n, phase, term_hashes, text_hashes FROM threads WHERE id = ?", [thread_id], |row| {
            let (AsJson(terms), AsJson(texts)) = (row.get(2)?, row.get(3)?);
            Ok(Existing { n: row.get(0)?, phase: row.get(1)?, terms, texts })
        })
    }

    pub fn index(&self, entry: &Entry<'_>) -> Result<()> {
        let Entry { thread, fingerprint, summary, transcript } = entry;
        let old = self.existing(&thread.id)?;
        let (old_terms, old_texts) = old.as_ref().map_or((&[][..], &[][..]), |old| (&old.terms, &old.texts));
        let (terms, parts) = (terms::of_thread(thread), text::parts(thread, transcript, old_texts));
        let text_hashes: Vec<_> = parts.iter().map(text::Part::mark).collect();
        let digest = thread.run.as_ref().map(|run| self.seal(&run.digest, thread.is_encrypted()).bytes);
        let (summary, seen) = (self.seal(summary, thread.is_encrypted()), thread.sighting());
        // An upsert, since replacing the row would take its history with it.
        let sql = "INSERT INTO threads VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)
                   ON CONFLICT (id) DO UPDATE SET (fingerprint, phase, phase_since, created_at, updated_at, state_updated_at, written_at,
                       head_id, situation, was_dead, seal, sealed_digest, sealed_summary, metadata, term_hashes, text_hashes)
                     = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16, ?17)";
        self.run(
            sql,
            params![
                thread.id,
                fingerprint,
                seen.phase,
                seen.phase_since,
                thread.created_at,
                thread.updated_at,
                thread.state_updated_at.unwrap_or_default(),
                seen.written_at,
                seen.head_id,
                seen.situation,
                seen.was_dead,
                summary.format,
                digest,
                summary.bytes,
                AsJson(&thread.metadata),
                AsJson(&terms),
                AsJson(&text_hashes),
            ],
        )?;
        let n = old.as_ref().map_or_else(|| self.connection.last_insert_rowid(), |old| old.n);
        self.count_phase(old.as_ref().map(|old| old.phase), Some(thread.phase))?;
        self.replace_terms(n, old_terms, &terms)?;
        self.replace_texts(n, old_texts, &text_hashes, &parts)
    }

    /// Whether the thread was in the index.
    pub fn unindex(&self, thread_id: &str) -> Result<bool> {
        let Some(old) = self.existing(thread_id)? else {
            return Ok(false);
        };
        self.count_phase(Some(old.phase), None)?;
        self.replace_terms(old.n, &old.terms, &[])?;
        self.replace_texts(old.n, &old.texts, &[], &[])?;
        Ok(self.run("DELETE FROM threads WHERE n = ?", [old.n])? > 0)
    }

    fn count_phase(&self, left: Option<Phase>, entered: Option<Phase>) -> Result<()> {
        let sql = "INSERT INTO phase_counts VALUES (?1, ?2) ON CONFLICT DO UPDATE SET threads = threads + ?2";
        for (phase, change) in [(left, -1), (entered, 1)] {
            if let Some(phase) = phase.filter(|_| left != entered) {
                self.run(sql, params![phase, change])?;
            }
        }
        Ok(())
    }

    pub fn phase_counts(&self) -> Result<HashMap<Phase, i64>> {
        self.all("SELECT phase, threads FROM phase_counts", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// How many threads began on each UTC day from `since`, by days after it.
    pub fn created_per_day(&self, since: Time) -> Result<HashMap<i64, i64>> {
        let sql = "SELECT (created_at - ?1) / 86400000000 AS day, count(*) FROM threads INDEXED BY threads_by_created_at
                   WHERE phase IN (SELECT phase FROM phase_counts) AND created_at >= ?1 GROUP BY day";
        self.all(sql, [since], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn history(&self, thread_id: &str) -> Result<Option<History>> {
        let sql =
            "SELECT histories.seal, sealed_history FROM threads JOIN histories ON thread = n WHERE id = ?";
        Ok(self.one(sql, [thread_id], |row| self.unseal(row, 0, 1))?.flatten())
    }

    pub fn save_history(&self, thread_id: &str, history: &History) -> Result<()> {
        let sealed = self.seal(history, history.digest.encrypted);
        self.run(
            "REPLACE INTO histories SELECT n, ?, ? FROM threads WHERE id = ?",
            params![sealed.format, sealed.bytes, thread_id],
        )
        .map(drop)
    }

    /// Drops the thread's text at once, without waiting for whoever keeps the index to read it again.
    pub fn drop_text(&self, thread_id: &str) -> Result<()> {
        self.existing(thread_id)?
            .iter()
            .try_for_each(|old| self.replace_texts(old.n, &old.texts, &[], &[]))?;
        self.run(
            "UPDATE threads SET text_hashes = '[]', fingerprint = ? WHERE id = ?",
            params![STALE, thread_id],
        )?;
        self.count_purge()
    }

    pub(super) fn count_purge(&self) -> Result<()> {
        self.run("UPDATE index_state SET purges = purges + 1", []).map(drop)
    }

    pub fn drop_history(&self, thread_id: &str) -> Result<()> {
        self.run("DELETE FROM histories WHERE thread = (SELECT n FROM threads WHERE id = ?)", [thread_id])
            .map(drop)
    }
}
