//! What happens to an order.

use std::time::Duration;

use pipeline::prelude::*;
use serde::{Deserialize, Serialize};

use crate::services::Services;

#[derive(Deserialize)]
pub struct Order {
    customer: u32,
    item: String,
    quantity: u32,
}

#[derive(Deserialize)]
struct Customer {
    name: String,
}

#[derive(Deserialize)]
struct Stock {
    available: u32,
    cents: u64,
}

#[derive(Deserialize)]
struct Discount {
    percent: u64,
}

#[derive(Serialize)]
pub struct Receipt {
    id: String,
    customer: String,
    cents: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error("the quantity must be at least 1")]
    Quantity,
    #[error("there is no such {0}")]
    Unknown(&'static str),
    #[error("only {0} left")]
    OutOfStock(u32),
}

#[step]
fn validate(#[input] order: &Order) -> Result<(), OrderError> {
    if order.quantity == 0 { Err(OrderError::Quantity) } else { Ok(()) }
}

#[step]
async fn customer(#[input] order: &Order, #[state] services: &Services) -> anyhow::Result<Customer> {
    Ok(services.get("customers", order.customer).await?.ok_or(OrderError::Unknown("customer"))?)
}

#[step]
async fn stock(#[input] order: &Order, #[state] services: &Services) -> anyhow::Result<Stock> {
    Ok(services.get("stock", &order.item).await?.ok_or(OrderError::Unknown("item"))?)
}

#[step]
async fn discount(#[input] order: &Order, #[state] services: &Services) -> reqwest::Result<Option<Discount>> {
    services.get("discounts", order.customer).await
}

#[step]
fn price(
    #[input] order: &Order,
    #[current] customer: &Customer,
    #[current] stock: &Stock,
    #[current] discount: Option<&Discount>,
    run: &PipelineTag,
) -> Result<Receipt, OrderError> {
    if stock.available < order.quantity {
        return Err(OrderError::OutOfStock(stock.available));
    }
    let percent = 100 - discount.map_or(0, |discount| discount.percent);
    let cents = stock.cents * u64::from(order.quantity) * percent / 100;
    Ok(Receipt { id: run.uid().to_owned(), customer: customer.name.clone(), cents })
}

#[sink(background)]
async fn book(#[current] receipt: &Receipt, #[state] services: &Services) -> reqwest::Result<()> {
    services.put("ledger", &receipt.id, receipt).await
}

pub fn pipeline(services: Services) -> Result<Pipeline<Order>, pipeline::BuildError> {
    // An answer that refuses the order comes from a healthy service: it is not retried, and opens no breaker.
    let is_outage = |error: &pipeline::Error| !error.is::<OrderError>();
    let timeout = Timeout::after(Duration::from_millis(500));
    let retry = Retry::attempts(3).only_if(is_outage);
    let breaker = || CircuitBreaker::new().window(10).open_for(Duration::from_secs(10)).only_if(is_outage);

    Pipeline::builder("checkout")
        .state(services)
        .step(validate)
        .concurrently(|group| {
            group
                .step(customer.wrap(timeout).wrap(breaker()).wrap(retry.clone()))
                .step(stock.wrap(timeout).wrap(breaker()).wrap(retry.clone()))
                .step(discount.wrap(timeout).wrap(breaker()).on_error(|_| Ok(None)))
        })
        .step(price)
        .sink(book.wrap(Timeout::after(Duration::from_secs(2))).wrap(retry))
        .deadline(Duration::from_secs(3))
        .build()
}
