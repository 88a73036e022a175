//! The record of answers, which is also the queue that they are handed over from.

use rusqlite::{Row, params};
use serde_json::{Map, Value};

use super::columns::AsJson;
use super::{Db, Result};
use crate::thread::{Answer, Stage};
use crate::time::Time;

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, thread_id, checkpoint_id, question_keys, answered_by, asked_at, answered_at, stage, stage_since, answers.seal, sealed_content
             FROM answers JOIN lives ON lives.n = life ",
            $rest
        )
    };
}

impl Db<'_> {
    fn read_answer(&self, row: &Row<'_>) -> rusqlite::Result<Answer> {
        let content: Option<(Map<String, Value>, Option<String>)> = self.unseal(row, 9, 10)?;
        let (resume, problem) = content.unwrap_or_default();
        Ok(Answer {
            id: row.get(0)?,
            thread_id: row.get(1)?,
            checkpoint_id: row.get(2)?,
            question_keys: row.get::<_, AsJson<_>>(3)?.0,
            resume,
            answered_by: row.get(4)?,
            asked_at: row.get(5)?,
            answered_at: row.get(6)?,
            stage: row.get(7)?,
            stage_since: row.get(8)?,
            problem,
        })
    }

    pub fn add_answer(&self, life: i64, answer: &Answer, encrypted: bool) -> Result<()> {
        let content = self.seal(&(&answer.resume, &answer.problem), encrypted);
        self.run(
            "INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                answer.id,
                life,
                answer.checkpoint_id,
                AsJson(&answer.question_keys),
                answer.answered_by,
                answer.asked_at,
                answer.answered_at,
                answer.stage,
                answer.stage_since,
                content.format,
                content.bytes,
            ],
        )
        .map(drop)
    }

    /// Moves an answer on from the stage that the caller saw. False if it is no longer there.
    pub fn move_answer(&self, answer: &Answer, to: Stage, problem: Option<&str>) -> Result<bool> {
        let encrypted = self.number("SELECT seal != 'json' FROM answers WHERE id = ?", [&answer.id])? > 0;
        // Without its key the content read as empty, and must stay as it is.
        let content =
            (!answer.resume.is_empty()).then(|| self.seal(&(&answer.resume, problem), encrypted).bytes);
        let sql = "UPDATE answers SET stage = ?, stage_since = ?, sealed_content = ifnull(?, sealed_content) WHERE id = ? AND stage = ?";
        Ok(self.run(sql, params![to, Time::now(), content, answer.id, answer.stage])? > 0)
    }

    /// Oldest first.
    pub fn answers(&self, life: i64) -> Result<Vec<Answer>> {
        self.all(select!("WHERE life = ? ORDER BY answers.n"), [life], |row| self.read_answer(row))
    }

    /// Oldest first.
    pub fn open_answers(&self, life: i64) -> Result<Vec<Answer>> {
        let sql = select!(
            "WHERE life = ? AND stage IN ('queued', 'sending', 'delivered', 'unknown') ORDER BY answers.n"
        );
        self.all(sql, [life], |row| self.read_answer(row))
    }

    /// Of all threads, oldest first.
    pub fn answers_at(&self, stage: Stage) -> Result<Vec<Answer>> {
        self.all(select!("WHERE stage = ? ORDER BY answers.n"), [stage], |row| self.read_answer(row))
    }

    /// The newest answers that are stuck, and the failed ones that no later answer has replaced.
    pub fn troubled_answers(&self, limit: i64) -> Result<Vec<Answer>> {
        let sql = select!(
            "WHERE set_aside_at IS NULL AND (stage = 'unknown' OR stage = 'failed'
                AND NOT EXISTS (SELECT 1 FROM answers AS later WHERE later.life = answers.life AND later.n > answers.n)
                AND EXISTS (SELECT 1 FROM threads WHERE threads.id = thread_id AND head_id = checkpoint_id))
             ORDER BY answers.n DESC LIMIT ?"
        );
        self.all(sql, [limit], |row| self.read_answer(row))
    }

    /// How long each question answered since then had waited, in microseconds.
    pub fn answer_waits(&self, since: Time) -> Result<Vec<i64>> {
        self.all(
            "SELECT max(answered_at - asked_at, 0) FROM answers WHERE answered_at >= ? ORDER BY 1",
            [since],
            |row| row.get(0),
        )
    }
}
