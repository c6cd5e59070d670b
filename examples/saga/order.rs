//! The pipeline for one order.

use std::sync::Arc;
use std::time::Duration;

use pipeline::BuildError;
use pipeline::jobs::{Job, Resumable, sleep, wait_for};
use pipeline::prelude::*;
use serde::{Deserialize, Serialize};

use crate::payments::{Charge, Payments};

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Serialize, Deserialize)]
pub struct Order {
    pub customer: String,
    pub item: String,
    pub cents: u64,
}

#[derive(Serialize, Deserialize)]
struct Reservation {
    item: String,
}

/// The value of the signal with which the bank confirms a payment.
#[derive(Serialize, Deserialize)]
pub struct Paid {
    pub reference: String,
}

/// An invoice is quick to make again, so it is not saved.
struct Invoice(String);

pub fn pipeline(payments: Arc<Payments>) -> Result<Pipeline<Order>, BuildError> {
    Pipeline::<Order>::builder("order")
        .state(payments)
        .step(reserve.undo_with(release))
        .step(charge.undo_with(refund))
        .step(wait_for::<Paid>("paid").timeout(HOUR))
        .step(sleep("cooling-off", DAY))
        .step(render_invoice.rerun())
        .sink(mail)
        .resumable()
        .build()
}

#[step]
async fn reserve(#[input] order: &Order) -> Reservation {
    println!("  reserved a {}", order.item);
    Reservation { item: order.item.clone() }
}

#[sink]
async fn release(#[current] reservation: &Reservation) {
    println!("  released the {}", reservation.item);
}

/// A crash just after the charge would repeat this step, so its uid is the idempotency key.
#[step]
async fn charge(#[input] order: &Order, #[state] payments: &Arc<Payments>, call: &ComponentTag) -> Charge {
    payments.charge(call.uid(), order.cents)
}

#[sink]
async fn refund(#[current] charge: &Charge, #[state] payments: &Arc<Payments>) {
    payments.refund(charge);
}

#[step]
fn render_invoice(#[input] order: &Order, #[current] paid: &Paid) -> Invoice {
    Invoice(format!("one {} for {} cents, paid by {}", order.item, order.cents, paid.reference))
}

/// This stands in for a mail server that is down during the first two attempts.
#[sink]
async fn mail(#[input] order: &Order, #[current] invoice: &Invoice, job: &Job) -> Result<(), &'static str> {
    if job.attempt() <= 2 {
        return Err("the mail server is down");
    }
    println!("  mailed {}: {}", order.customer, invoice.0);
    Ok(())
}
