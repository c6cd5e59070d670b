//! The page and its assets. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::get;

use super::hub::Hub;

macro_rules! assets {
    ($($kind:literal: $($name:literal)*,)*) => { [$($(($name, $kind, include_str!(concat!("assets/", $name))),)*)*] };
}

pub(super) fn routes() -> Router<Arc<Hub>> {
    let assets = assets! {
        "text/css": "style.css",
        "image/svg+xml": "icon.svg",
        "text/javascript": "app.js" "api.js" "dom.js" "parts.js" "chart.js" "graph.js",
        "text/javascript": "overview.js" "pipelines.js" "run.js" "jobs.js" "job.js" "streams.js" "query.js",
    };
    let router = assets.into_iter().fold(Router::new(), |router, (name, kind, text)| {
        router.route(
            &format!("/assets/{name}"),
            get(async move || ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], text)),
        )
    });
    router.route("/", get(index))
}

/// Its links are relative, so that it works under any prefix, also a proxy's.
async fn index(OriginalUri(uri): OriginalUri) -> Html<String> {
    let last = uri.path().rsplit('/').next().unwrap_or_default();
    let escaped = String::from_iter(last.chars().map(|letter| format!("&#{};", u32::from(letter))));
    Html(
        include_str!("assets/index.html")
            .replace("{root}", &if last.is_empty() { ".".into() } else { format!("./{escaped}") }),
    )
}
