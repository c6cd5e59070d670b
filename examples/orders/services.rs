//! Stand-ins for the services that a shop calls, on a free loopback port, and a client for them.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::routing::{get, put};
use axum::{Json, Router};
use reqwest::{Client, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::sleep;

pub const QUIRKS: &str = "Customer 1 has a discount, and the discount service hangs for customer 2.\n\
    The stock service knows `kettle`, fails every other time for `teapot`, always for `anvil`, and hangs for `glacier`.";

pub struct Services {
    client: Client,
    base: Url,
}

impl Services {
    /// `None` if the service does not know the key.
    pub async fn get<T: DeserializeOwned>(&self, service: &str, key: impl Display) -> reqwest::Result<Option<T>> {
        let response = self.client.get(self.url(service, key)).send().await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        response.error_for_status()?.json().await
    }

    /// Safe to repeat.
    pub async fn put(&self, service: &str, key: impl Display, value: &impl Serialize) -> reqwest::Result<()> {
        self.client.put(self.url(service, key)).json(value).send().await?.error_for_status().map(drop)
    }

    fn url(&self, service: &str, key: impl Display) -> Url {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an http URL has a path").extend([service, &key.to_string()]);
        url
    }
}

pub async fn start() -> anyhow::Result<Services> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let base = format!("http://{}", listener.local_addr()?).parse()?;
    let routes = Router::new()
        .route("/customers/{id}", get(customer))
        .route("/stock/{item}", get(stock))
        .route("/discounts/{id}", get(discount))
        .route("/ledger/{id}", put(ledger));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(Services { client: Client::builder().no_proxy().build()?, base })
}

type Answer = Result<Json<Value>, StatusCode>;

async fn after(millis: u64, answer: Result<Value, StatusCode>) -> Answer {
    sleep(Duration::from_millis(millis)).await;
    answer.map(Json)
}

async fn customer(Path(id): Path<u32>) -> Answer {
    let known = (1..=3).contains(&id).then(|| json!({ "name": format!("Customer {id}") }));
    after(40, known.ok_or(StatusCode::NOT_FOUND)).await
}

async fn stock(Path(item): Path<String>) -> Answer {
    static FAILED_LAST_TIME: AtomicBool = AtomicBool::new(false);
    match item.as_str() {
        "teapot" if !FAILED_LAST_TIME.fetch_not(Ordering::Relaxed) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        "kettle" | "teapot" => after(40, Ok(json!({ "available": 5, "cents": 2500 }))).await,
        "anvil" => Err(StatusCode::INTERNAL_SERVER_ERROR),
        "glacier" => after(60_000, Err(StatusCode::NOT_FOUND)).await,
        _ => Err(StatusCode::NOT_FOUND),
    }
}

async fn discount(Path(id): Path<u32>) -> Answer {
    match id {
        1 => after(40, Ok(json!({ "percent": 10 }))).await,
        2 => after(60_000, Ok(json!({ "percent": 50 }))).await,
        _ => Err(StatusCode::NOT_FOUND),
    }
}

async fn ledger(Json(receipt): Json<Value>) {
    sleep(Duration::from_millis(300)).await;
    println!("Booked {receipt}");
}
