//! Per call: an order is accepted once all that has to follow it is stored.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use pipeline::jobs::{Durable, Queue};
use pipeline::prelude::*;
use pipeline::records::Time;
use reqwest::{Client, Url};

use crate::order::{Order, Refusal, Sale, price};

pub fn pipeline(queue: &Queue, webhook_url: Url) -> anyhow::Result<Pipeline<Order>> {
    let webhook = Webhook { client: Client::new(), url: webhook_url };
    Ok(Pipeline::builder("checkout")
        .state(queue.clone())
        .step(price)
        .sink(follow_up)
        .sink(webhook.wrap(Timeout::after(Duration::from_secs(10))).durable(queue))
        .build()?)
}

/// Both jobs are saved or neither, and an order that is sent again saves no more.
#[sink]
async fn follow_up(#[input] order: &Order, #[state] queue: &Queue) -> anyhow::Result<()> {
    let job = |job_type| queue.job(job_type, order).attempts(10).idempotency_key(order.id.to_string());
    let jobs = queue.save_all([job("invoice"), job("sale")]).await?;
    let first: Order = jobs[0].record().await?.data()?;
    anyhow::ensure!((&first.item, first.quantity) == (&order.item, order.quantity), Refusal::IdTaken(order.id));
    Ok(())
}

struct Webhook {
    client: Client,
    url: Url,
}

#[sink]
impl Webhook {
    async fn send(&self, #[current] sale: &Sale) -> reqwest::Result<()> {
        let request = self.client.post(self.url.clone()).header("idempotency-key", sale.order).json(sale);
        request.send().await?.error_for_status().map(drop)
    }
}

pub async fn place(
    State(checkout): State<Pipeline<Order>>,
    Json(order): Json<Order>,
) -> Result<(StatusCode, Json<Option<Sale>>), (StatusCode, String)> {
    match checkout.run(Order { at: Time::now(), ..order }).await {
        Ok(output) => Ok((StatusCode::CREATED, Json(output.results().current().cloned()))),
        Err(error) => Err(match error.downcast_ref::<Refusal>() {
            Some(refusal) => (StatusCode::UNPROCESSABLE_ENTITY, refusal.to_string()),
            None => (StatusCode::SERVICE_UNAVAILABLE, "send the order again".into()),
        }),
    }
}
