//! Noticing what changed in the file, with nothing added to it.
//!
//! While an agent is writing, `PRAGMA data_version` tells that something did; once the file is quiet,
//! `stat` does. Which threads changed is read from the ends of the two tables. Rowids are reused after a
//! delete, so we remember the newest rows themselves, as anchors, and not just a high-water mark.

use std::time::{Duration, Instant, SystemTime};

use rusqlite::Connection;

use super::files::{Holder, Stamp};
use super::lease::Purpose;
use super::reader::text;
use super::{Error, Result, Source};

const ANCHORS: usize = 16;
/// With more new rows than this, comparing the whole file is the quicker way.
const MOST_NEW_ROWS: usize = 4096;
/// File times move in ticks, so two writes within one may leave the same stamp.
const FINE_TICK: Duration = Duration::from_millis(20);
const COARSE_TICK: Duration = Duration::from_millis(2100);

const TAILS: [&str; 2] = [
    "SELECT rowid, thread_id, checkpoint_ns || checkpoint_id FROM checkpoints ORDER BY rowid DESC",
    "SELECT rowid, thread_id, checkpoint_id || task_id || idx FROM writes ORDER BY rowid DESC",
];

#[derive(Debug, PartialEq)]
pub enum Change {
    /// These threads got new rows, and those lost some. Older rows of any thread may be gone as well.
    Threads { written: Vec<String>, cut: Vec<String> },
    /// Something other than new rows: a delete, an edit in place or a checkpoint of the WAL.
    Unexplained,
    /// Nothing that we knew of the file can be relied on.
    Everything,
}

#[derive(Clone, PartialEq)]
struct Anchor {
    rowid: i64,
    thread_id: String,
    key: String,
}

#[derive(Default)]
pub struct Watch {
    /// The newest rows of each table, and the schema's version. `None` while there is no file.
    known: Option<([Vec<Anchor>; 2], i64)>,
    stamp: Stamp,
    stamp_since: Option<Instant>,
    scanned_at: Option<Instant>,
    /// The stamp alone now proves that nothing was committed.
    is_settled: bool,
    is_held: bool,
    was_being_written: bool,
}

impl Source {
    /// Reports what was committed since the last look. `report` runs before any other look can
    /// return, so no caller goes on with a change that is found but not yet applied.
    pub fn look(&self, report: impl FnOnce(Change)) -> Result<()> {
        let mut watch = self.watch.lock();
        if watch.is_settled && watch.stamp == self.connections.files.stamp() {
            return Ok(());
        }
        let outcome = self.scan(&mut watch);
        if outcome.is_err() {
            (watch.is_held, watch.is_settled) = (false, false);
        }
        match outcome {
            Err(Error::Absent) => watch.known.take().map(|_| Change::Everything),
            other => other?,
        }
        .map(report);
        Ok(())
    }

    /// Like [`Self::look`], and also visits a file whose agent was killed: closing it folds the WAL
    /// in, which makes it safe to delete or restore.
    pub fn patrol(&self, report: impl FnOnce(Change)) -> Result<()> {
        let mut watch = self.watch.lock();
        watch.is_settled &= !watch.is_held || self.holder().is_present();
        drop(watch);
        self.look(report)
    }

    /// Whether the last look found a file with the saver's tables.
    pub fn is_present(&self) -> bool {
        self.watch.lock().known.is_some()
    }

    fn scan(&self, watch: &mut Watch) -> Result<Option<Change>> {
        let mut moved = None;
        if watch.is_held && watch.scanned_at.is_some_and(|at| at.elapsed() < FINE_TICK) {
            let mut lease = self.connections.lend(Purpose::Watch)?;
            moved = lease.has_moved()?.filter(|_| !lease.is_frozen);
            if moved == Some(false) {
                return Ok(None);
            }
        }
        // In this order: a commit shows in the stamp before it is visible, by as long as its fsync takes.
        let stamp = self.connections.files.stamp();
        let (holder, is_being_written) = self.connections.holder_and_writer();
        let (is_new_stamp, stays_held) = (stamp != watch.stamp, watch.is_held && holder.is_present());
        // A connection does not notice that the file under it was overwritten.
        if is_new_stamp && !stays_held {
            self.connections.retire();
        }
        let mut lease = self.connections.lend(Purpose::Watch)?;
        lease.run("BEGIN")?;
        let schema: i64 = lease.prepare_cached("PRAGMA schema_version")?.query_row([], |row| row.get(0))?;
        let was_folded = watch.stamp.wal.is_some() && stamp.wal.is_none() && !watch.was_being_written;
        // A writer moves both signs before it commits: the stamp always, the version when it restarts the WAL.
        let has_changed =
            moved.or(lease.has_moved()?).unwrap_or(is_new_stamp && !was_folded) && !is_being_written;
        let change = watch.compare(&lease, schema, has_changed)?;
        if change == Change::Everything {
            self.connections.retire();
        }

        let now = Instant::now();
        let since = *watch.stamp_since.insert(watch.stamp_since.filter(|_| !is_new_stamp).unwrap_or(now));
        (watch.stamp, watch.scanned_at, watch.was_being_written) = (stamp, Some(now), is_being_written);
        watch.is_held = holder.is_present() && !lease.is_frozen;
        watch.is_settled = holder != Holder::Unknown && !is_being_written && now - since > tick_of(stamp);
        Ok(Some(change))
    }
}

fn tick_of(stamp: Stamp) -> Duration {
    let since_epoch = stamp.main.and_then(|file| file.changed_at.duration_since(SystemTime::UNIX_EPOCH).ok());
    if since_epoch.is_some_and(|time| time.subsec_nanos() == 0) { COARSE_TICK } else { FINE_TICK }
}

impl Watch {
    fn compare(&mut self, connection: &Connection, schema: i64, has_changed: bool) -> Result<Change> {
        let known = self
            .known
            .as_ref()
            .filter(|(_, known_schema)| *known_schema == schema)
            .map(|(anchors, _)| anchors);
        let (mut written, mut cut, mut is_lost) = (Vec::new(), Vec::new(), known.is_none());
        let mut newest = [Vec::new(), Vec::new()];
        for (table, sql) in TAILS.iter().enumerate() {
            let old = known.map_or(&[][..], |anchors| &anchors[table]);
            let mut statement = connection.prepare_cached(sql)?;
            let mut rows = statement.query([])?;
            let (mut tail, mut survivor) = (Vec::new(), None);
            let most = if known.is_some() { MOST_NEW_ROWS } else { ANCHORS };
            while let Some(row) = rows.next()?.filter(|_| tail.len() < most) {
                let anchor = Anchor { rowid: row.get(0)?, thread_id: text(row, 1)?, key: text(row, 2)? };
                survivor = survivor
                    .or_else(|| old.iter().position(|old| *old == anchor).map(|lost| (tail.len(), lost)));
                tail.push(anchor);
                if survivor.is_some() && tail.len() >= ANCHORS {
                    break;
                }
            }
            is_lost |= survivor.is_none() && (!old.is_empty() || tail.len() == most);
            let (new, lost) = survivor.unwrap_or((tail.len(), 0));
            written.extend(tail[..new].iter().map(|anchor| anchor.thread_id.clone()));
            // An anchor below the survivor may be gone too, and its rowid soon reused.
            let floor = tail.last().map_or(i64::MAX, |oldest| oldest.rowid);
            let gone = old
                .iter()
                .enumerate()
                .filter(|(index, anchor)| *index < lost || anchor.rowid >= floor && !tail.contains(anchor));
            cut.extend(gone.map(|(_, anchor)| anchor.thread_id.clone()));
            tail.truncate(ANCHORS);
            newest[table] = tail;
        }
        self.known = Some((newest, schema));
        Ok(match written.is_empty() {
            _ if is_lost => Change::Everything,
            true if has_changed && cut.is_empty() => Change::Unexplained,
            _ => Change::Threads { written, cut },
        })
    }
}
