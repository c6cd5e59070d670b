//! The commands of `pipeline`, with a step of our own for workflow files to name:
//! `cargo run --example workflow run examples/workflow/sales.toml`.

use pipeline::records::Time;
use pipeline::step;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
struct Sale {
    time: Time,
    shop: String,
    cents: u64,
    currency: String,
}

#[derive(Serialize)]
struct Revenue {
    time: Time,
    shop: String,
    euro_cents: u64,
}

/// Converts a sale to euros, at made-up rates.
#[step]
fn in_euros(#[input] sale: &Sale) -> Result<Revenue, String> {
    let percent = match &*sale.currency {
        "EUR" => 100,
        "GBP" => 120,
        other => return Err(format!("there is no rate for {other}")),
    };
    Ok(Revenue { time: sale.time, shop: sale.shop.clone(), euro_cents: sale.cents * percent / 100 })
}

fn main() {
    pipeline::cli::main()
}
