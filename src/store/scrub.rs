//! Getting the words of many deleted threads out of the search index.
//!
//! FTS5's secure deletion rewrites a page for each word, which suits a few threads. For many it is
//! turned off, so that their words stay, unfindable, until the whole index is merged.

use std::thread::sleep;
use std::time::Duration;

use uuid::Uuid;

use super::{Db, Durability, Result, Store};

/// Merging an index costs about as much as deleting one in this many of its threads securely.
const BREAK_EVEN: i64 = 200;
const FEWEST_IN_BULK: i64 = 100;
/// One long transaction would hold up our other writers, and its sync the agent's own.
const PAGES_PER_STEP: i64 = 500;
const PAUSE: Duration = Duration::from_millis(20);

impl Store {
    /// Does nothing unless [`Db::expect_removals`] has turned secure deletion off.
    pub fn scrub(&self) -> Result<()> {
        let due @ 1.. = self.read(|db| db.scrub_due())? else { return Ok(()) };
        let canary = Uuid::new_v4().simple().to_string();
        self.write(Durability::Derived, |db| {
            db.delete_securely(false)?;
            db.run("INSERT INTO texts (rowid, text) VALUES (0, ?)", [&canary])?;
            db.run("DELETE FROM texts WHERE rowid = 0", [])?;
            db.delete_securely(true)?;
            // Or a merge of two or three segments is not taken up again once newer ones have come.
            db.run("INSERT INTO texts (texts, rank) VALUES ('usermerge', 2)", [])?;
            db.merge(-PAGES_PER_STEP)
        })?;
        while self.write(Durability::Derived, |db| db.merge(PAGES_PER_STEP))? {
            self.fold_wal()?;
            sleep(PAUSE);
        }
        // Merging a small index can keep its delete markers, and those hold the words. A word is
        // stored without the start that it shares with the one before.
        let sql = "SELECT count(*) FROM texts_data WHERE instr(block, ?)";
        let has_markers = self.read(|db| db.number(sql, [&canary.as_bytes()[12..]]))? > 0;
        self.write(Durability::Derived, |db| {
            if has_markers {
                db.run("INSERT INTO texts (texts) VALUES ('rebuild')", [])?;
            }
            db.run("UPDATE index_state SET scrub_due = 0 WHERE scrub_due = ?", [due]).map(drop)
        })
    }
}

impl Db<'_> {
    /// Says that the text of this many threads is about to go. [`Store::scrub`] must follow.
    pub fn expect_removals(&self, threads: usize) -> Result<()> {
        let all: i64 = self.phase_counts()?.values().sum();
        if threads as i64 >= FEWEST_IN_BULK.max(all / BREAK_EVEN) {
            self.delete_securely(false)?;
            self.run("UPDATE index_state SET purges = purges + 1, scrub_due = purges + 1", [])?;
        }
        Ok(())
    }

    pub fn scrub_due(&self) -> Result<i64> {
        self.number("SELECT scrub_due FROM index_state", [])
    }

    pub(super) fn delete_securely(&self, is_on: bool) -> Result<()> {
        self.run("INSERT INTO texts (texts, rank) VALUES ('secure-delete', ?)", [is_on]).map(drop)
    }

    /// A negative number of pages begins to merge everything. False once there was nothing to do.
    fn merge(&self, pages: i64) -> Result<bool> {
        let before = self.connection.total_changes();
        self.run("INSERT INTO texts (texts, rank) VALUES ('merge', ?)", [pages])?;
        Ok(self.connection.total_changes() - before >= 2)
    }
}
