//! The storage page, and deleting and pruning behind a confirmation.

use actix_web::web::{Bytes, Path};
use actix_web::{HttpRequest, HttpResponse, get, post};
use askama::Template;
use bytesize::ByteSize;
use serde::Deserialize;

use super::form::Fields;
use super::frame::{self, Frame, When};
use crate::config::Role;
use crate::desk::{self, Desk, Job, Tally, Usage};
use crate::http::access::Caller;
use crate::http::refusal::Result;
use crate::http::{Shared, input};
use crate::store::{Filter, Page};
use crate::thread::{counted, shorten};

#[derive(Template)]
#[template(path = "storage.html")]
struct Storage {
    frame: Frame,
    file_bytes: i64,
    wal_bytes: i64,
    free_bytes: i64,
    /// `None` while the index is being built.
    usage: Option<(Usage, When)>,
    can_erase: bool,
}

fn size(bytes: &i64) -> ByteSize {
    ByteSize(bytes.unsigned_abs())
}

#[get("/admin/storage")]
pub async fn get_storage(app: Shared, caller: Caller) -> Result<HttpResponse> {
    let frame = Frame::for_role(&app, &caller, Role::Viewer, "Storage")?;
    let page = app.run(move |desk| {
        let usage = frame.readiness.is_ready().then(|| desk.usage(false)).transpose()?;
        let sizes = desk.source().sizes();
        Ok(Storage {
            file_bytes: sizes.file_bytes.cast_signed(),
            wal_bytes: sizes.wal_bytes.cast_signed(),
            free_bytes: desk.free_bytes()?,
            usage: usage.map(|usage| (usage.clone(), usage.measured_at.into())),
            can_erase: frame.is_admin() && !desk.settings.checkpoints.read_only,
            frame,
        })
    });
    Ok(frame::page(&mut HttpResponse::Ok(), &page.await?))
}

#[post("/admin/storage/measure")]
pub async fn post_measure(app: Shared, caller: Caller, body: Bytes) -> Result<HttpResponse> {
    Fields::checked(&caller, Role::Viewer, &body)?;
    app.run(|desk| desk.usage(true)).await?;
    Ok(frame::redirect(&app, "/admin/storage").finish())
}

#[derive(Clone, Copy, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Erasure {
    Delete,
    Prune,
}

#[derive(Deserialize)]
struct Scope {
    /// Without one, a prune takes every thread.
    thread: Option<String>,
}

/// Before the deed it asks; after it, it reports.
#[derive(Template)]
#[template(path = "erasure.html")]
struct ErasurePage {
    frame: Frame,
    erasure: Erasure,
    thread: Option<String>,
    tally: Tally,
    is_done: bool,
}

impl ErasurePage {
    fn run(
        desk: &Desk,
        frame: Frame,
        erasure: Erasure,
        thread: Option<String>,
        confirmed_by: Option<&str>,
    ) -> desk::Result<Self> {
        desk.check_changeable()?;
        let ids = match (&thread, erasure) {
            (Some(id), _) => vec![desk.existing(id)?.thread.id.clone()],
            (None, Erasure::Prune) => desk.ids(&Filter::default(), Page::default())?,
            (None, Erasure::Delete) => {
                return Err(desk::Error::Invalid("thread: say which one to delete".into()));
            }
        };
        let job = Job::on(&ids, confirmed_by.unwrap_or_default(), confirmed_by.is_some());
        let tally = match (erasure, desk.measured_prune().filter(|_| thread.is_none() && !job.is_confirmed)) {
            (Erasure::Delete, _) => desk.delete(&job)?,
            (Erasure::Prune, Some(measured)) => measured,
            (Erasure::Prune, None) => desk.prune(&job, 1)?,
        };
        Ok(Self { frame, erasure, thread, tally, is_done: job.is_confirmed })
    }
}

#[get("/admin/storage/{erasure:delete|prune}")]
pub async fn get_confirmation(
    app: Shared,
    caller: Caller,
    erasure: Path<Erasure>,
    request: HttpRequest,
) -> Result<HttpResponse> {
    let frame = Frame::for_role(&app, &caller, Role::Admin, "Confirm")?;
    let Scope { thread } = input::query(&request)?;
    Ok(frame::page(
        &mut HttpResponse::Ok(),
        &app.run(move |desk| ErasurePage::run(desk, frame, *erasure, thread, None)).await?,
    ))
}

#[post("/admin/storage/{erasure:delete|prune}")]
pub async fn post_erasure(
    app: Shared,
    caller: Caller,
    erasure: Path<Erasure>,
    body: Bytes,
) -> Result<HttpResponse> {
    // Percent-encoded in the form, since a browser would change any line break in the id.
    let thread = Fields::checked(&caller, Role::Admin, &body)?.0.swap_remove("thread");
    let thread = thread.map(|id| percent_encoding::percent_decode_str(&id).decode_utf8_lossy().into_owned());
    let frame = Frame::new(&app, Some(&caller), "Done");
    Ok(frame::page(
        &mut HttpResponse::Ok(),
        &app.run(move |desk| ErasurePage::run(desk, frame, *erasure, thread, Some(&caller.name))).await?,
    ))
}
