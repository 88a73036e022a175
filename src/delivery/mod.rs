//! Everything that leaves the process unasked: webhooks, and answers on their way to the agent.

mod command;
mod courier;
mod signed;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::desk::{self, Desk};

/// How long to leave our file alone after it failed us.
const AFTER_TROUBLE: Duration = Duration::from_secs(1);

/// Runs until `stop`, and then for as long as hand-overs are under way.
pub async fn run(desk: Arc<Desk>, stop: CancellationToken) {
    let mut workers = JoinSet::new();
    if desk.settings.can_answer() {
        workers.spawn(courier::run(desk.clone(), stop.clone()));
    }
    for receiver in 0..desk.settings.webhooks.len() {
        workers
            .spawn(stop.clone().run_until_cancelled_owned(webhooks::run(desk.clone(), receiver)).map(drop));
    }
    workers.join_all().await;
}

/// Runs an operation of the desk until it succeeds: an outcome that we know must not go unrecorded.
async fn insist<T: Send + 'static>(
    desk: &Arc<Desk>,
    work: impl Fn(&Desk) -> desk::Result<T> + Clone + Send + 'static,
) -> T {
    loop {
        let (desk, work) = (desk.clone(), work.clone());
        match tokio::task::spawn_blocking(move || work(&desk)).await {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(error)) => tracing::warn!("{error}; trying again"),
            Err(panic) => tracing::error!("{panic}; trying again"),
        }
        tokio::time::sleep(AFTER_TROUBLE).await;
    }
}
