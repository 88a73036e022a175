use actix_web::{HttpRequest, HttpResponse, HttpResponseBuilder, http::StatusCode, web};
pub fn routes(_: &mut web::ServiceConfig) {}
pub fn refuse(
    _: &super::App,
    _: &HttpRequest,
    _: StatusCode,
    detail: &str,
    mut response: HttpResponseBuilder,
) -> HttpResponse {
    response.body(detail.to_owned())
}
