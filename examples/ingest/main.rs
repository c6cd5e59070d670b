//! A document-ingestion endpoint: `cargo run --example ingest [PORT]`. It prints some requests to try.

mod embeddings;
mod ingest;
mod storage;

use std::env;
use std::net::Ipv4Addr;

use anyhow::Context as _;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use ingest::{Doc, NoText, Receipt};
use pipeline::prelude::*;
use storage::{Db, OverQuota, Quotas};
use tokio::net::TcpListener;

async fn upload(
    State(ingest): State<Pipeline<Doc, Receipt>>,
    Json(doc): Json<Doc>,
) -> Result<Json<Receipt>, (StatusCode, String)> {
    ingest.invoke(doc).await.map(Json).map_err(refusal)
}

/// Tells the client of its own mistakes, and logs every other error.
fn refusal(error: RunError) -> (StatusCode, String) {
    if let Some(no_text) = error.downcast_ref::<NoText>() {
        return (StatusCode::UNPROCESSABLE_ENTITY, no_text.to_string());
    }
    if let Some(over_quota) = error.downcast_ref::<OverQuota>() {
        return (StatusCode::PAYLOAD_TOO_LARGE, over_quota.to_string());
    }
    tracing::warn!(%error, "a document failed");
    (StatusCode::SERVICE_UNAVAILABLE, "try again later".into())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let ingest = ingest::pipeline(embeddings::start().await?, Quotas::default(), Db)?;
    let app = Router::new().route("/documents", post(upload)).with_state(ingest.clone());

    let port = env::args().nth(1).map_or(Ok(3000), |port| port.parse()).context("the port is not a number")?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.with_context(|| format!("port {port}"))?;
    let url = format!("http://{}", listener.local_addr()?);
    println!("Listening on {url}");
    println!(r#"  curl {url}/documents --json '{{"tenant": 1, "name": "a", "content": "<p>Hello. Goodbye.</p>"}}'"#);
    println!(r#"  curl {url}/documents --json '{{"tenant": 2, "name": "b", "content": "%PDF Page one.|Page two."}}'"#);
    println!("{}", embeddings::QUIRKS);

    axum::serve(listener, app).with_graceful_shutdown(pipeline::stop_signal()?).await?;
    ingest.close().await?;
    println!("All documents are stored");
    Ok(())
}
