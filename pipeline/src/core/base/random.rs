//! Gives random numbers without a dependency.

use std::hash::{BuildHasher, RandomState};

/// Returns a random number. It is keyed by the system's randomness, so other processes get other numbers. It is not fit
/// for secrets.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}
