//! Stand-ins for the tenants' quotas and for a vector database.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use serde::Serialize;
use tokio::time::sleep;

use crate::embeddings::Vector;

const BYTES_PER_TENANT: usize = 10_000;

/// The bytes that each tenant has left.
#[derive(Default)]
pub struct Quotas(Mutex<HashMap<u32, usize>>);

/// The part of a tenant's quota that one document takes.
pub struct Reservation {
    tenant: u32,
    bytes: usize,
    pub bytes_left: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the quota has only {0} bytes left")]
pub struct OverQuota(usize);

impl Quotas {
    pub fn reserve(&self, tenant: u32, bytes: usize) -> Result<Reservation, OverQuota> {
        let mut quotas = self.0.lock().unwrap();
        let left = quotas.entry(tenant).or_insert(BYTES_PER_TENANT);
        *left = left.checked_sub(bytes).ok_or(OverQuota(*left))?;
        Ok(Reservation { tenant, bytes, bytes_left: *left })
    }

    pub fn release(&self, reservation: &Reservation) {
        self.0.lock().unwrap().entry(reservation.tenant).and_modify(|left| *left += reservation.bytes);
    }
}

#[derive(Serialize)]
pub struct Row {
    pub tenant: u32,
    pub document: String,
    pub text: String,
    pub vector: Vector,
}

/// A database that prints what it is given.
pub struct Db;

impl Db {
    pub async fn insert(&self, rows: &[&Row]) -> anyhow::Result<()> {
        sleep(Duration::from_millis(100)).await;
        println!("Inserted {}", serde_json::to_string(rows)?);
        Ok(())
    }
}
