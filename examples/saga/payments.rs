//! A stand-in for a payment service. Like a real one, it answers a repeated idempotency key with the first charge.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Charge {
    number: usize,
    cents: u64,
}

#[derive(Default)]
pub struct Payments(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    requests: usize,
    /// The charges, by their idempotency keys.
    charges: HashMap<String, Charge>,
    /// The numbers of the charges that were refunded.
    refunds: HashSet<usize>,
}

impl Payments {
    pub fn charge(&self, idempotency_key: &str, cents: u64) -> Charge {
        let mut accounts = self.0.lock().unwrap();
        accounts.requests += 1;
        let number = accounts.charges.len() + 1;
        let charge = accounts.charges.entry(idempotency_key.to_owned()).or_insert(Charge { number, cents });
        println!("  charge {} of {} cents", charge.number, charge.cents);
        charge.clone()
    }

    pub fn refund(&self, charge: &Charge) {
        self.0.lock().unwrap().refunds.insert(charge.number);
        println!("  refunded charge {}", charge.number);
    }
}

impl fmt::Display for Payments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Accounts { requests, charges, refunds } = &*self.0.lock().unwrap();
        write!(
            f,
            "The payment service saw {requests} requests, {} charges and {} refunds",
            charges.len(),
            refunds.len()
        )
    }
}
