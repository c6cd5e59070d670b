//! A stand-in for an embedding API, on a free loopback port, and a client for it.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use pipeline::RetryAfter;
use reqwest::Client;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::time::sleep;

pub const QUIRKS: &str = "The embedding API answers every other request of tenant 2 with 429, and fails for tenant 3.";

#[derive(Clone, Serialize, Deserialize)]
pub struct Vector(Vec<f32>);

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// `Retry` finds the source, and waits for as long as it says.
    #[error("too many requests")]
    TooManyRequests(#[source] RetryAfter),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

pub struct Api {
    client: Client,
    url: String,
}

impl Api {
    /// Returns one vector for each text, in order.
    pub async fn embed(&self, tenant: u32, texts: &[&str]) -> Result<Vec<Vector>, ApiError> {
        let response = self.client.post(format!("{}/{tenant}", self.url)).json(texts).send().await?;
        if response.status() == StatusCode::TOO_MANY_REQUESTS {
            let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            return Err(ApiError::TooManyRequests(RetryAfter(Duration::from_secs(seconds.unwrap_or(1)))));
        }
        Ok(response.error_for_status()?.json().await?)
    }
}

/// Starts the stand-in, and returns a client for it.
pub async fn start() -> anyhow::Result<Api> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let url = format!("http://{}/embeddings", listener.local_addr()?);
    let routes = Router::new().route("/embeddings/{tenant}", post(embeddings));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(Api { client: Client::builder().no_proxy().build()?, url })
}

async fn embeddings(Path(tenant): Path<u32>, Json(texts): Json<Vec<String>>) -> Response {
    static REFUSED_LAST_TIME: AtomicBool = AtomicBool::new(false);
    if tenant == 2 && !REFUSED_LAST_TIME.fetch_not(Ordering::Relaxed) {
        println!("Told tenant {tenant} to wait");
        return (StatusCode::TOO_MANY_REQUESTS, [(RETRY_AFTER, "1")]).into_response();
    }
    if tenant == 3 {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    }
    sleep(Duration::from_millis(40)).await;
    println!("Embedded {} chunk(s) for tenant {tenant}", texts.len());
    Json(texts.iter().map(|text| count_vowels(text)).collect::<Vec<_>>()).into_response()
}

fn count_vowels(text: &str) -> Vector {
    Vector("aeiou".chars().map(|vowel| text.matches(vowel).count() as f32).collect())
}
