//! The console. Pages are rendered here and work without the script; handlers build finished view
//! structs, and the templates escape whatever is in them.

mod answering;
mod assets;
mod explain;
mod form;
mod frame;
mod inbox;
mod markdown;
mod overview;
mod questions;
mod schema_form;
mod sign_in;
mod steps;
mod storage;
mod thread_page;
mod transcript;
mod tree;

use actix_web::http::{StatusCode, header};
use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, web};
use askama::Template;

use self::frame::Frame;
use super::access::Caller;
use super::{App, Shared};
use crate::desk::url_part;

pub fn routes(config: &mut web::ServiceConfig) {
    config.service(inbox::get_inbox).service(inbox::get_waiting_count).service(thread_page::get_thread);
    config.service(answering::post_answer).service(answering::post_overrule);
    config.service(overview::get_overview).service(overview::post_retry);
    config
        .service(storage::get_storage)
        .service(storage::post_measure)
        .service(storage::get_confirmation)
        .service(storage::post_erasure);
    config
        .service(sign_in::get_sign_in)
        .service(sign_in::post_sign_in)
        .service(sign_in::post_sign_out)
        .service(assets::get_asset);
    config.service(
        web::resource(["/", "/admin/"]).get(async |app: Shared| frame::redirect(&app, "/admin").finish()),
    );
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct RefusalPage<'a> {
    frame: Frame,
    detail: &'a str,
}

pub fn refuse(
    app: &App,
    request: &HttpRequest,
    status: StatusCode,
    detail: &str,
    mut response: HttpResponseBuilder,
) -> HttpResponse {
    let has_tried_a_key =
        request.headers().contains_key("x-api-key") || request.headers().contains_key(header::AUTHORIZATION);
    if status == StatusCode::UNAUTHORIZED && !has_tried_a_key {
        let back = request
            .uri()
            .path_and_query()
            .filter(|_| request.method() == "GET")
            .map_or("/admin", |target| target.as_str());
        return frame::redirect(app, &format!("/admin/sign-in?next={}", url_part(back))).finish();
    }
    let title = status.canonical_reason().unwrap_or("Refused");
    let frame = Frame::new(
        app,
        Caller::identify(app, request).ok().filter(|caller| caller.token.is_none()).as_ref(),
        title,
    );
    frame::page(&mut response, &RefusalPage { frame, detail })
}
