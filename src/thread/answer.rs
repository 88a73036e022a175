//! An answer that was accepted, on its way to the agent's code.

use serde::Serialize;
use serde_json::{Map, Value};
use strum::{Display, EnumString, IntoStaticStr};

use super::phase::Handing;
use crate::time::Time;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumString, IntoStaticStr, utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Stage {
    /// On disk, and surely not with the agent yet.
    Queued,
    /// The command is running, or the request is out.
    Sending,
    /// The agent's code took it, but the file still shows the question.
    Delivered,
    /// It may or may not have arrived. It stays so until the file moves or an admin acts.
    Unknown,
    /// The thread has moved past the question.
    Done,
    /// It did not take effect, or an admin gave up on it; the question is open again.
    Failed,
    /// The question was gone before its turn came.
    Dropped,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub id: String,
    pub thread_id: String,
    /// The checkpoint whose tasks asked.
    pub checkpoint_id: String,
    /// See [`super::Question::key`].
    pub question_keys: Vec<String>,
    /// The values, by interrupt id.
    pub resume: Map<String, Value>,
    pub answered_by: String,
    pub asked_at: Time,
    pub answered_at: Time,
    pub stage: Stage,
    pub stage_since: Time,
    /// What went wrong with the hand-over.
    pub problem: Option<String>,
}

pub fn handing(open: &[Answer], is_asked: impl Fn(&str) -> bool) -> Handing {
    let unmoved = |stage| {
        open.iter()
            .any(|answer| answer.stage == stage && answer.question_keys.iter().any(|key| is_asked(key)))
    };
    let any = |stage| open.iter().any(|answer| answer.stage == stage);
    if any(Stage::Sending) || unmoved(Stage::Delivered) {
        Handing::UnderWay
    } else if unmoved(Stage::Unknown) {
        Handing::Lost
    } else if any(Stage::Queued) {
        Handing::UnderWay
    } else {
        Handing::Nothing
    }
}
