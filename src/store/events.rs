//! The log of events. Recording one also queues it for every receiver that wants it.

use std::time::Duration;

use rusqlite::{Row, params};
use serde_json::{Value, json};

use super::{Db, Result};
use crate::config::EventKind;
use crate::thread::Thread;
use crate::time::Time;

/// An event that a receiver has not taken by then is given up.
const LONGEST_IN_OUTBOX: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Debug)]
pub struct Event {
    pub id: i64,
    pub thread_id: String,
    pub kind: EventKind,
    pub at: Time,
    pub data: Value,
    pub thread_created_at: Option<Time>,
}

impl Db<'_> {
    pub fn record_event(
        &self,
        thread_id: &str,
        kind: EventKind,
        data: &Value,
        thread: Option<&Thread>,
    ) -> Result<()> {
        let (sealed, now) = (self.seal(data, thread.is_some_and(Thread::is_encrypted)), Time::now());
        self.run(
            "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            params![
                thread_id,
                kind,
                now,
                sealed.format,
                sealed.bytes,
                thread.map(|thread| thread.created_at)
            ],
        )?;
        let sql = "INSERT INTO outbox (receiver, event, thread_id, due_at) SELECT n, ?, ?, ? FROM receivers WHERE instr(kinds, ?)";
        self.run(sql, params![self.connection.last_insert_rowid(), thread_id, now, kind]).map(drop)
    }

    /// Reads the columns of `events`, in their order.
    pub(super) fn read_event(&self, row: &Row<'_>) -> rusqlite::Result<Event> {
        let thread_id: String = row.get(1)?;
        let data = self.unseal(row, 4, 5)?.unwrap_or_else(|| json!({"thread_id": thread_id}));
        Ok(Event {
            id: row.get(0)?,
            thread_id,
            kind: row.get(2)?,
            at: row.get(3)?,
            data,
            thread_created_at: row.get(6)?,
        })
    }

    /// Oldest first.
    pub fn events_after(&self, id: i64, thread_id: Option<&str>, limit: i64) -> Result<Vec<Event>> {
        let sql = match thread_id {
            Some(_) => "SELECT * FROM events WHERE id > ?1 AND thread_id = ?2 ORDER BY id LIMIT +?3",
            None => "SELECT * FROM events WHERE id > ?1 ORDER BY id LIMIT +?3",
        };
        self.all(sql, params![id, thread_id, limit], |row| self.read_event(row))
    }

    pub fn newest_event_id(&self) -> Result<i64> {
        self.number("SELECT seq FROM sqlite_sequence WHERE name = 'events'", [])
    }

    pub fn sweep_events(&self, now: Time, keep_for: Duration) -> Result<()> {
        let sql = "DELETE FROM events WHERE at < ? AND (at < ? OR NOT EXISTS (SELECT 1 FROM outbox WHERE event = id))";
        self.run(sql, [now - keep_for, now - LONGEST_IN_OUTBOX]).map(drop)
    }
}
