//! Draining the outbox of one receiver: at least once, and in order within each thread.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use super::{insist, signed};
use crate::desk::{Desk, Published};
use crate::store::Delivery;
use crate::time::Time;

const AT_ONCE: usize = 8;
const POLL: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);

pub async fn run(desk: Arc<Desk>, receiver: usize) {
    let mut events = desk.subscribe();
    let (mut sending, mut ids) = (JoinSet::new(), HashSet::new());
    loop {
        if sending.len() < AT_ONCE {
            let due = insist(&desk, move |desk| {
                desk.due_deliveries(desk.settings.webhooks[receiver].url.as_str(), AT_ONCE * 2)
            })
            .await;
            for delivery in due {
                if sending.len() < AT_ONCE && ids.insert(delivery.event.id) {
                    sending.spawn(send(desk.clone(), receiver, delivery));
                }
            }
        }
        tokio::select! {
            Some(Ok(id)) = sending.join_next() => drop(ids.remove(&id)),
            _ = events.recv() => while events.try_recv().is_ok() {},
            () = tokio::time::sleep(POLL) => {}
        }
    }
}

async fn send(desk: Arc<Desk>, receiver: usize, delivery: Delivery) -> i64 {
    let (hook, event) = (&desk.settings.webhooks[receiver], Published::from(&delivery.event));
    // With the time, the id stays unique even if the data folder is started afresh.
    let id = format!("evt_{}_{}", event.at.micros(), event.id);
    let sent =
        signed::post(&hook.url, &hook.secret, &id, event.body, desk.settings.limits.webhook_timeout).await;
    let retry = sent.err().map(|failure| {
        if delivery.attempts == 0 {
            tracing::warn!(
                receiver = hook.url.host_str(),
                event = event.id,
                "a webhook failed, and will be retried: {failure}"
            );
        }
        let backoff =
            FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(delivery.attempts)).min(LONGEST_BACKOFF);
        (Time::now() + backoff, failure.to_string())
    });
    insist(&desk, move |desk| desk.conclude_delivery(&delivery, retry.clone())).await;
    event.id
}
