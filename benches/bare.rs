//! The limit for the benchmark: actix-web sending fixed bytes, with no key check and no lookup.
//!
//! Usage: `bare THREAD_REPLY_FILE SNAPSHOT_REPLY_FILE LISTEN_ADDRESS`

use std::future::{Ready, ready};
use std::{env, fs, io};

use actix_web::http::header::{CONTENT_TYPE, HeaderValue};
use actix_web::{App, HttpResponse, HttpServer, web};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A handler for bytes that live for ever, so that a reply costs no copy and no reference count.
fn fixed(body: &'static [u8]) -> impl Fn() -> Ready<HttpResponse> + Clone {
    move || {
        let json = (CONTENT_TYPE, HeaderValue::from_static("application/json"));
        ready(HttpResponse::Ok().insert_header(json).body(body))
    }
}

#[actix_web::main]
async fn main() -> io::Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [thread, snapshot, listen] = arguments.as_slice() else {
        return Err(io::Error::other("usage: bare THREAD_REPLY_FILE SNAPSHOT_REPLY_FILE LISTEN_ADDRESS"));
    };
    let thread = fixed(fs::read(thread)?.leak());
    let snapshot = fixed(fs::read(snapshot)?.leak());
    HttpServer::new(move || {
        App::new()
            .route("/v1/fleet/threads/{id}", web::get().to(thread.clone()))
            .route("/v1/ai/workflow/chat/snapshot", web::get().to(snapshot.clone()))
            .route("/ok", web::get().to(HttpResponse::Ok))
    })
    .bind(listen)?
    .run()
    .await
}
