//! The phase of a thread: derived here, and nowhere else.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use super::State;
use crate::checkpoint::Progress;
use crate::config::Checkpoints;
use crate::time::Time;

/// An agent can look absent for a moment while it is not, so a fresh write outweighs the lock probe.
const ABSENCE_GRACE: Duration = Duration::from_secs(3);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
    utoipa::ToSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Phase {
    Waiting,
    Failed,
    Stopped,
    Running,
    Finished,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Idle,
    Busy,
    Interrupted,
    Error,
}

impl Phase {
    pub fn status(self) -> Status {
        match self {
            Self::Running => Status::Busy,
            Self::Waiting | Self::Stopped => Status::Interrupted,
            Self::Failed | Self::Unreadable => Status::Error,
            Self::Finished => Status::Idle,
        }
    }
}

impl Status {
    /// The phases that it stands for.
    pub fn phases(self) -> Vec<Phase> {
        Phase::VARIANTS.iter().copied().filter(|phase| phase.status() == self).collect()
    }
}

/// What is known of the run beyond its rows.
#[derive(Clone, Copy, Debug)]
pub struct Signs {
    pub now: Time,
    pub written_at: Time,
    /// When no other process was last seen to hold the file.
    pub unheld_at: Time,
    /// The run was already found dead, and nothing has been written since.
    pub found_dead: bool,
}

/// Whether the rows show a run that has more to do and nobody to wait for.
pub fn is_busy(state: &State) -> bool {
    let any = |progress| state.tasks_that_are(progress).next().is_some();
    !any(Progress::Failed) && (any(Progress::Open) || any(Progress::Done) && !any(Progress::Asking))
}

pub fn is_manual_update(state: &State) -> bool {
    state.metadata.source == "update"
        && state.tasks.iter().all(|task| task.progress == Progress::Open && task.interrupts.is_empty())
}

pub fn is_at_breakpoint(state: &State, settings: &Checkpoints) -> bool {
    let mut open = state.tasks_that_are(Progress::Open).peekable();
    open.peek().is_some() && open.all(|task| settings.breakpoints.contains(&task.name))
}

impl Signs {
    /// Whether enough time has passed to call a busy run dead.
    pub fn have_lapsed(self, settings: &Checkpoints) -> bool {
        self.unheld_at.since(self.written_at) > ABSENCE_GRACE
            || self.now.since(self.written_at) > settings.stalled_after
    }

    pub fn is_alive(self, state: &State, settings: &Checkpoints) -> bool {
        !(self.found_dead
            || self.have_lapsed(settings)
            || is_at_breakpoint(state, settings)
            || is_manual_update(state))
    }
}

/// Where the answers given through us stand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handing {
    Nothing,
    UnderWay,
    /// Nobody knows whether the agent got the answer.
    Lost,
}

pub fn derive(state: &State, handing: Handing, is_run_active: bool) -> Phase {
    match handing {
        Handing::UnderWay => Phase::Running,
        _ if state.failure().is_some() => Phase::Failed,
        _ if is_run_active => Phase::Running,
        Handing::Lost => Phase::Stopped,
        _ if state.tasks_that_are(Progress::Asking).next().is_some() => Phase::Waiting,
        _ if state.tasks.is_empty() => Phase::Finished,
        _ => Phase::Stopped,
    }
}
