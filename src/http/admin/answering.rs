//! The forms that answer a question, and that resend an answer or reopen its question.

use actix_web::web::{Bytes, Path};
use actix_web::{HttpResponse, ResponseError, post};
use serde_json::json;

use super::form::Fields;
use super::thread_page::{self, Refused};
use super::{frame, questions};
use crate::config::Role;
use crate::desk::{self, page_path};
use crate::http::Shared;
use crate::http::access::Caller;
use crate::http::refusal::{Refusal, Result};

#[post("/admin/threads/{id}/answer")]
pub async fn post_answer(app: Shared, caller: Caller, id: Path<String>, body: Bytes) -> Result<HttpResponse> {
    let typed = Fields::checked(&caller, Role::Approver, &body)?;
    let (thread_id, fields, actor) = (id.clone(), typed.clone(), caller.name.clone());
    let outcome = app.run(move |desk| {
        let cached = desk.existing(&thread_id)?;
        let stale =
            "Nothing was sent: that question has been answered or replaced since the page was loaded.";
        let question = cached
            .thread
            .questions()
            .find(|question| question.tag() == fields.get("question"))
            .ok_or(desk::Error::Conflict(stale.into()))?;
        let value = questions::answer(question, &fields).map_err(desk::Error::Invalid)?;
        desk.answer(
            &thread_id,
            json!({&question.interrupt.id: value}),
            Some(&[cached.thread.questions_tag()]),
            &actor,
        )
    });
    match outcome.await {
        Ok(_) => Ok(frame::redirect(&app, &page_path(&id)).finish()),
        Err(refusal @ Refusal::Desk(desk::Error::NoThread(_))) => Err(refusal),
        Err(refusal) => {
            let refused = Refused { status: refusal.status_code(), why: refusal.to_string(), typed };
            thread_page::respond(&app, &caller, id.into_inner(), Default::default(), Some(refused)).await
        }
    }
}

#[post("/admin/threads/{id}/answers/{answer_id}/{action:resend|reopen}")]
pub async fn post_overrule(
    app: Shared,
    caller: Caller,
    path: Path<(String, String, String)>,
    body: Bytes,
) -> Result<HttpResponse> {
    Fields::checked(&caller, Role::Admin, &body)?;
    let (id, answer_id, action) = path.into_inner();
    let back = page_path(&id);
    app.run(move |desk| {
        if action == "resend" {
            desk.resend(&id, &answer_id, &caller.name)
        } else {
            desk.reopen(&id, &answer_id, &caller.name)
        }
    })
    .await?;
    Ok(frame::redirect(&app, &back).finish())
}
