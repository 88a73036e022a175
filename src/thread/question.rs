//! What an interrupt asks for, and whether an answer fits it. A misfit must never reach the agent:
//! LangGraph keeps it, and it then fails the correct answer too.

use serde_json::Value;
use xxhash_rust::xxh3::xxh3_64;

use super::approval::Approval;
use super::schema::fits_schema;
use super::shorten;
use crate::checkpoint::Interrupt;
use crate::codec;

#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub interrupt: Interrupt,
    pub task_id: String,
    pub node: String,
    /// Unlike the interrupt's id, this tells successive questions of one task apart on every version.
    pub key: String,
}

impl Question {
    pub fn check(&self, answer: &Value) -> Result<(), String> {
        if let Some(approval) = Approval::of(&self.interrupt) {
            approval.check(answer)?;
        }
        self.interrupt.response_schema.iter().try_for_each(|schema| fits_schema(schema, answer))
    }

    /// Stands for the question as a reader saw it, so that an answer can be pinned to it.
    pub fn tag(&self) -> String {
        format!("{:016x}", xxh3_64(&codec::to_bytes(&(&self.key, &self.interrupt.value))))
    }

    /// One line per thing asked, such as `refund(order=A-1001, amount=980)`.
    pub fn gists_of(interrupt: &Interrupt) -> Vec<String> {
        if let Some(approval) = Approval::of(interrupt) {
            return approval.actions.iter().map(|action| call_line(action.name, action.args)).collect();
        }
        vec![shorten(
            &Self::prompt_of(interrupt).map_or_else(|| interrupt.value.to_string(), String::from),
            160,
        )]
    }

    /// The sentence that the interrupt asks, if it is one or has one.
    pub fn prompt_of(interrupt: &Interrupt) -> Option<&str> {
        let value = &interrupt.value;
        value
            .as_str()
            .or_else(|| ["question", "prompt", "message", "title"].iter().find_map(|key| value[key].as_str()))
    }
}

pub fn call_line(name: &str, args: &Value) -> String {
    let argument = |(key, value): (&String, &Value)| format!("{key}={}", shorten(&super::plain(value), 40));
    let arguments: Vec<_> = args.as_object().into_iter().flatten().map(argument).collect();
    shorten(&format!("{name}({})", arguments.join(", ")), 160)
}
