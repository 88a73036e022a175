//! Deletions under way, and removing all that we hold of a thread.

use rusqlite::params;

use super::{Db, Result};

/// See the table `erasures`.
#[derive(Clone, Debug)]
pub struct Erasure {
    pub thread_id: String,
    pub oldest: String,
    pub fingerprint: Option<i64>,
    pub through: String,
    pub actor: String,
}

impl Db<'_> {
    pub fn begin_erasure(&self, erasure: &Erasure) -> Result<()> {
        let Erasure { thread_id, oldest, fingerprint, through, actor } = erasure;
        self.run(
            "REPLACE INTO erasures VALUES (?, ?, ?, ?, ?)",
            params![thread_id, oldest, fingerprint, through, actor],
        )
        .map(drop)
    }

    /// Counts as a purge even if the thread was spared, since the index left it alone meanwhile.
    pub fn end_erasure(&self, thread_id: &str) -> Result<()> {
        self.run("DELETE FROM erasures WHERE thread_id = ?", [thread_id])?;
        self.count_purge()
    }

    pub fn erasures(&self) -> Result<Vec<Erasure>> {
        self.all("SELECT * FROM erasures", [], |row| {
            Ok(Erasure {
                thread_id: row.get(0)?,
                oldest: row.get(1)?,
                fingerprint: row.get(2)?,
                through: row.get(3)?,
                actor: row.get(4)?,
            })
        })
    }

    pub fn expect_wal_traces(&self) -> Result<()> {
        self.run("UPDATE index_state SET wal_traces = wal_traces + 1", []).map(drop)
    }

    pub fn wal_traces(&self) -> Result<i64> {
        self.number("SELECT wal_traces FROM index_state", [])
    }

    /// Unless more were expected since [`Self::wal_traces`] gave `cleared`.
    pub fn forget_wal_traces(&self, cleared: i64) -> Result<()> {
        self.run("UPDATE index_state SET wal_traces = 0 WHERE wal_traces = ?", [cleared]).map(drop)
    }

    /// Removes all that we hold of a thread id, in any life. Tells whether it was in the index.
    pub fn purge(&self, thread_id: &str) -> Result<bool> {
        self.run("DELETE FROM lives WHERE thread_id = ?", [thread_id])?;
        self.run("DELETE FROM events WHERE thread_id = ? AND kind != 'deleted'", [thread_id])?;
        self.count_purge()?;
        self.unindex(thread_id)
    }
}
