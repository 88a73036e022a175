//! Events: what they say, and how they reach streams and webhook receivers.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::broadcast;

use super::{Desk, Result, page_path};
use crate::config::EventKind;
use crate::store::{self, Backlog, Db, Delivery, Durability, Event};
use crate::thread::{Answer, Phase, Thread};
use crate::time::Time;

/// A reader that falls further behind than this reads from the log instead.
const IN_MEMORY: usize = 256;

/// An event, serialized once for all its readers.
#[derive(Debug)]
pub struct Published {
    pub id: i64,
    pub thread_id: String,
    pub kind: EventKind,
    pub at: Time,
    pub thread_created_at: Option<Time>,
    pub body: String,
}

impl From<&Event> for Published {
    fn from(event: &Event) -> Self {
        let body = json!({"type": event.kind, "timestamp": event.at, "data": event.data}).to_string();
        Self {
            id: event.id,
            thread_id: event.thread_id.clone(),
            kind: event.kind,
            at: event.at,
            thread_created_at: event.thread_created_at,
            body,
        }
    }
}

pub struct Feed {
    sender: broadcast::Sender<Arc<Published>>,
    newest_id: AtomicI64,
    publishing: Mutex<()>,
}

impl Default for Feed {
    fn default() -> Self {
        Self {
            sender: broadcast::Sender::new(IN_MEMORY),
            newest_id: AtomicI64::new(0),
            publishing: Mutex::default(),
        }
    }
}

impl Feed {
    pub fn start_after(&self, id: i64) {
        self.newest_id.store(id, SeqCst);
    }
}

pub fn record_deletion(db: &Db<'_>, thread_id: &str) -> store::Result<()> {
    db.record_event(thread_id, EventKind::Deleted, &json!({"thread_id": thread_id}), None)
}

impl Desk {
    pub(super) fn record_phase(&self, db: &Db<'_>, thread: &Thread) -> store::Result<()> {
        let kind = match thread.phase {
            Phase::Waiting => EventKind::Waiting,
            Phase::Failed | Phase::Unreadable => EventKind::Failed,
            Phase::Stopped => EventKind::Stopped,
            Phase::Running => EventKind::Running,
            Phase::Finished => EventKind::Finished,
        };
        db.record_event(&thread.id, kind, &self.describe(thread), Some(thread))
    }

    /// `thread` is as it was before the answer.
    pub(super) fn record_answer(&self, db: &Db<'_>, thread: &Thread, answer: &Answer) -> store::Result<()> {
        let mut data = self.describe(thread);
        data["phase"] = json!(Phase::Running);
        data["status"] = json!(Phase::Running.status());
        data["error"] = Value::Null;
        data["interrupts"] = json!(
            thread
                .interrupts()
                .filter(|interrupt| !answer.resume.contains_key(&interrupt.id))
                .collect::<Vec<_>>()
        );
        data["answer"] = json!({"id": answer.id, "answered_by": answer.answered_by, "resume": answer.resume});
        db.record_event(&thread.id, EventKind::Answered, &data, Some(thread))
    }

    fn describe(&self, thread: &Thread) -> Value {
        json!({
            "thread_id": thread.id,
            "phase": thread.phase,
            "status": thread.phase.status(),
            "title": thread.title,
            "interrupts": thread.interrupts().collect::<Vec<_>>(),
            "error": thread.error(),
            "url": self.settings.base_url() + &page_path(&thread.id),
        })
    }

    /// Sends out the events that were committed since the last call, in order.
    pub(super) fn publish_events(&self) -> Result<()> {
        let _publishing = self.feed.publishing.lock();
        loop {
            let events = self.events_after(self.newest_event_id(), None)?;
            if events.is_empty() {
                return Ok(());
            }
            for event in events {
                self.feed.newest_id.store(event.id, SeqCst);
                // Having no listener is no fault.
                let _ = self.feed.sender.send(event);
            }
        }
    }

    /// Whatever happens after a caller has read this has a greater id.
    pub fn newest_event_id(&self) -> i64 {
        self.feed.newest_id.load(SeqCst)
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Arc<Published>> {
        self.feed.sender.subscribe()
    }

    /// One page of the log.
    pub fn events_after(&self, id: i64, thread_id: Option<&str>) -> Result<Vec<Arc<Published>>> {
        let events = self.read(|db| db.events_after(id, thread_id, IN_MEMORY as i64))?;
        Ok(events.iter().map(|event| Arc::new(event.into())).collect())
    }

    pub fn due_deliveries(&self, url: &str, limit: usize) -> Result<Vec<Delivery>> {
        self.read(|db| db.due_deliveries(url, Time::now(), limit as i64))
    }

    /// `retry` is when to try again and why, or `None` if the receiver took the event.
    pub fn conclude_delivery(&self, delivery: &Delivery, retry: Option<(Time, String)>) -> Result<()> {
        self.write(Durability::Derived, |db| match &retry {
            Some((until, problem)) => db.put_off(delivery, *until, problem),
            None => db.delivered(delivery),
        })
    }

    pub fn retry_deliveries(&self) -> Result<()> {
        self.write(Durability::Derived, |db| db.make_all_due(Time::now()))
    }

    pub fn backlogs(&self) -> Result<Vec<Backlog>> {
        self.read(|db| db.backlogs())
    }
}
