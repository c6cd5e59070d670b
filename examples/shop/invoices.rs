//! As a job: each order gets an invoice.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use pipeline::prelude::*;

use crate::order::{Order, Sale, price};

struct Folder(PathBuf);

pub fn pipeline(folder: PathBuf) -> anyhow::Result<Pipeline<Order>> {
    fs::create_dir_all(&folder)?;
    Ok(Pipeline::builder("invoices").state(Folder(folder)).step(price).sink(write_invoice.blocking()).build()?)
}

/// A job may run twice, and then writes the same file again.
#[sink]
fn write_invoice(#[input] order: &Order, #[current] sale: &Sale, #[state] folder: &Folder) -> io::Result<()> {
    let Order { id, item, quantity, at } = order;
    let mut file = File::create(folder.0.join(format!("{id}.txt")))?;
    writeln!(file, "Invoice {id}, {at}\n{quantity} × {item}\nTotal: {}.{:02}", sale.cents / 100, sale.cents % 100)?;
    file.sync_all()
}
