//! The style sheet, the script and the icon. Each URL holds a hash of its content, so it can be cached for good.

use std::sync::LazyLock;

use actix_web::web::Path;
use actix_web::{HttpResponse, get};
use xxhash_rust::xxh3::xxh3_64;

use crate::http::refusal::{Refusal, Result};

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("../../../assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("../../../assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("../../../assets/icon.svg")),
];

static VERSION: LazyLock<u64> =
    LazyLock::new(|| xxh3_64(ASSETS.map(|(.., content)| content).concat().as_bytes()));

pub fn path(name: &str) -> String {
    format!("/admin/assets/{name}?v={:x}", *VERSION)
}

#[get("/admin/assets/{name}")]
pub async fn get_asset(name: Path<String>) -> Result<HttpResponse> {
    let (_, kind, content) =
        ASSETS.into_iter().find(|(known, ..)| *known == *name).ok_or(Refusal::NoRoute)?;
    Ok(HttpResponse::Ok()
        .content_type(kind)
        .insert_header(("cache-control", "public, max-age=31536000, immutable"))
        .body(content))
}
