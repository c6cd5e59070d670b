//! Orders, through services that are slow and fail now and then.

use std::time::{Duration, SystemTime};

use pipeline::jobs::{Durable, Queue};
use pipeline::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{one_in, pause};

#[derive(Debug)]
pub struct Order {
    customer: u32,
    quantity: u64,
}

struct Customer(u32);
struct Stock(u64);
struct Discount(u64);
struct Price(u64);

#[derive(Serialize, Deserialize)]
struct Receipt {
    customer: u32,
    cents: u64,
}

#[step]
async fn customer(#[input] order: &Order) -> Customer {
    pause(5, 25).await;
    Customer(order.customer)
}

#[step]
async fn stock(#[input] order: &Order) -> Result<Stock, &'static str> {
    pause(10, 40).await;
    if one_in(8) { Err("the warehouse answered 503") } else { Ok(Stock(order.quantity)) }
}

/// Asks a made-up discount service, which hangs for a quarter of each minute.
#[step]
async fn discount(#[input] _order: &Order) -> Option<Discount> {
    let is_down = SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs() % 60 < 15);
    pause(5, if is_down { 2000 } else { 30 }).await;
    Some(Discount(10))
}

#[step]
fn price(#[current] stock: &Stock, #[current] discount: Option<&Discount>) -> Price {
    Price(stock.0 * 25 * (100 - discount.map_or(0, |discount| discount.0)))
}

#[step]
async fn charge(#[current] customer: &Customer, #[current] price: &Price) -> Result<Receipt, &'static str> {
    pause(30, 120).await;
    if one_in(25) { Err("the card was declined") } else { Ok(Receipt { customer: customer.0, cents: price.0 }) }
}

#[sink]
async fn webhook(#[current] _receipt: &Receipt) -> Result<(), &'static str> {
    pause(20, 200).await;
    if one_in(10) { Err("connection reset") } else { Ok(()) }
}

pub fn pipeline(queue: &Queue) -> Result<Pipeline<Order>, pipeline::BuildError> {
    let breaker = CircuitBreaker::new().window(20).open_for(Duration::from_secs(5));
    Pipeline::builder("checkout")
        .concurrently(|group| {
            group
                .step(customer)
                .step(stock.wrap(Retry::attempts(2)))
                .step(discount.wrap(Timeout::after(Duration::from_millis(150))).wrap(breaker).on_error(|_| Ok(None)))
        })
        .step(price)
        .step(charge)
        .sink(webhook.durable(queue))
        .build()
}

pub async fn traffic(checkout: Pipeline<Order>) {
    loop {
        let (checkout, order) =
            (checkout.clone(), Order { customer: fastrand::u32(1..500), quantity: fastrand::u64(1..5) });
        tokio::spawn(async move { checkout.run(order).await });
        pause(20, 180).await;
    }
}
