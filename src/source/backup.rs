//! A consistent copy of the agent's file, made while the agent goes on writing.

use std::path::Path;

use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};

use super::{Result, Source};

impl Source {
    /// Copies the file as it is at one moment, reporting pages done and pages in all.
    pub fn back_up(&self, destination: &Path, progress: impl Fn(u64, u64)) -> Result<()> {
        let reader = self.read(0)?;
        // The first read pins the transaction's snapshot, so the agent's commits do not restart the copy.
        reader.free_bytes()?;
        let mut copy = Connection::open(destination)?;
        let backup = Backup::new(reader.lease()?, &mut copy)?;
        while backup.step(4096)? != StepResult::Done {
            let pages = backup.progress();
            progress(
                (pages.pagecount - pages.remaining).unsigned_abs().into(),
                pages.pagecount.unsigned_abs().into(),
            );
        }
        Ok(())
    }
}
