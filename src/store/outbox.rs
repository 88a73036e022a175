//! The events that webhook receivers have yet to take.

use rusqlite::params;

use super::columns::AsJson;
use super::{Db, Event, Result};
use crate::config::Webhook;
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct Delivery {
    pub receiver: i64,
    pub event: Event,
    pub attempts: u32,
}

/// How one receiver is doing.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub url: String,
    pub waiting: i64,
    pub failing: i64,
    pub problem: Option<String>,
}

impl Db<'_> {
    /// Makes these the receivers. One that is no longer named loses its queue.
    pub fn set_receivers(&self, webhooks: &[Webhook]) -> Result<()> {
        let urls: Vec<_> = webhooks.iter().map(|hook| hook.url.as_str()).collect();
        self.run("DELETE FROM receivers WHERE url NOT IN (SELECT value FROM json_each(?))", [AsJson(urls)])?;
        let sql = "INSERT INTO receivers VALUES (NULL, ?1, ?2) ON CONFLICT DO UPDATE SET kinds = ?2";
        webhooks
            .iter()
            .try_for_each(|hook| self.run(sql, params![hook.url.as_str(), AsJson(&hook.events)]).map(drop))
    }

    /// Only a thread's oldest event is ever due, which keeps each thread's events in order.
    pub fn due_deliveries(&self, url: &str, now: Time, limit: i64) -> Result<Vec<Delivery>> {
        let receiver = self.number("SELECT n FROM receivers WHERE url = ?", [url])?;
        let sql = "SELECT events.*, attempts FROM outbox INDEXED BY outbox_by_due_at JOIN events ON id = event
                   WHERE receiver = ?1 AND due_at <= ?2 AND NOT EXISTS (SELECT 1 FROM outbox AS earlier
                       WHERE earlier.receiver = ?1 AND earlier.thread_id = outbox.thread_id AND earlier.event < outbox.event)
                   ORDER BY due_at LIMIT +?3";
        self.all(sql, params![receiver, now, limit], |row| {
            Ok(Delivery { receiver, event: self.read_event(row)?, attempts: row.get("attempts")? })
        })
    }

    pub fn delivered(&self, delivery: &Delivery) -> Result<()> {
        self.run(
            "DELETE FROM outbox WHERE event = ? AND receiver = ?",
            [delivery.event.id, delivery.receiver],
        )
        .map(drop)
    }

    pub fn put_off(&self, delivery: &Delivery, until: Time, problem: &str) -> Result<()> {
        let sql = "UPDATE outbox SET attempts = attempts + 1, due_at = ?, problem = ? WHERE event = ? AND receiver = ?";
        self.run(sql, params![until, problem, delivery.event.id, delivery.receiver]).map(drop)
    }

    pub fn make_all_due(&self, now: Time) -> Result<()> {
        self.run("UPDATE outbox SET due_at = ?1 WHERE due_at > ?1", [now]).map(drop)
    }

    pub fn backlogs(&self) -> Result<Vec<Backlog>> {
        let sql = "SELECT url, count(event), count(problem), max(problem) FROM receivers LEFT JOIN outbox ON receiver = n GROUP BY n";
        self.all(sql, [], |row| {
            Ok(Backlog { url: row.get(0)?, waiting: row.get(1)?, failing: row.get(2)?, problem: row.get(3)? })
        })
    }
}
