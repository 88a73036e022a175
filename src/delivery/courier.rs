//! Taking accepted answers to the agent's code, a bounded number at once.

use std::sync::Arc;
use std::time::Duration;

use reqwest::StatusCode;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::signed::{self, Failure};
use super::{command, insist};
use crate::config::{EventKind, Settings};
use crate::desk::{Desk, Handover, Outcome};

const POLL_WHILE_OPEN: Duration = Duration::from_millis(100);
const POLL_WHILE_IDLE: Duration = Duration::from_secs(1);

pub async fn run(desk: Arc<Desk>, stop: CancellationToken) {
    let mut events = desk.subscribe();
    let mut under_way = JoinSet::new();
    while !stop.is_cancelled() {
        let free = desk.settings.agent.max_resumes - under_way.len();
        let (claimed, are_others_open) = insist(&desk, move |desk| desk.claim_handovers(free)).await;
        for handover in claimed {
            under_way.spawn(hand_over(desk.clone(), handover));
        }
        let answered =
            async { while events.recv().await.is_ok_and(|event| event.kind != EventKind::Answered) {} };
        tokio::select! {
            Some(_) = under_way.join_next() => {}
            () = answered => {}
            () = stop.cancelled() => {}
            () = tokio::time::sleep(if are_others_open { POLL_WHILE_OPEN } else { POLL_WHILE_IDLE }) => {}
        }
    }
    under_way.join_all().await;
}

async fn hand_over(desk: Arc<Desk>, Handover { answer, body }: Handover) {
    let outcome = send(&desk.settings, &answer.id, body.to_string()).await;
    if !matches!(outcome, Outcome::Taken) {
        // The command's own output may quote the thread, so it goes to the console and not to the log.
        tracing::warn!(
            thread_id = answer.thread_id,
            answer_id = answer.id,
            "an answer was not taken; the thread's page says why"
        );
    }
    insist(&desk, move |desk| desk.conclude_handover(&answer, &outcome)).await;
}

async fn send(settings: &Settings, answer_id: &str, body: String) -> Outcome {
    let agent = &settings.agent;
    let Some((url, secret)) = agent.resume_url.as_ref().zip(agent.resume_secret.as_ref()) else {
        return command::run(agent.resume_command.as_deref().unwrap_or_default(), &settings.folder, body)
            .await;
    };
    match signed::post(url, secret, answer_id, body, agent.resume_timeout).await {
        Ok(()) => Outcome::Taken,
        Err(failure @ Failure::NotConnected(_)) => Outcome::NotSent(failure.to_string()),
        // A proxy's word says nothing of what the agent behind it did.
        Err(
            failure @ (Failure::NoReply(_)
            | Failure::Status(StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT)),
        ) => Outcome::Unknown(failure.to_string()),
        Err(failure) => Outcome::Refused(failure.to_string()),
    }
}
