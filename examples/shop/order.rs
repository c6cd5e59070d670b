//! An order, and the one step that the endpoint, the worker and the stream all use.

use pipeline::prelude::*;
use pipeline::records::Time;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Order {
    /// The client picks it, so that it can send an order again if it gets no answer.
    pub id: u64,
    pub item: String,
    pub quantity: u16,
    #[serde(default = "Time::now")]
    pub at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sale {
    pub order: u64,
    pub at: Time,
    pub cents: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("we do not sell {0:?}")]
    UnknownItem(String),
    #[error("the quantity must be at least 1")]
    NoQuantity,
    #[error("another order has the id {0}")]
    IdTaken(u64),
}

#[step]
pub fn price(#[input] order: &Order) -> Result<Sale, Refusal> {
    let each = match order.item.as_str() {
        _ if order.quantity == 0 => return Err(Refusal::NoQuantity),
        "kettle" => 2500,
        "teapot" => 1800,
        "cup" => 400,
        _ => return Err(Refusal::UnknownItem(order.item.clone())),
    };
    Ok(Sale { order: order.id, at: order.at, cents: each * u64::from(order.quantity) })
}
