//! Counts distinct values in bounded memory: exactly while they are few, and then with HyperLogLog.
//!
//! A window needs a sketch that is small and exact for a few values, whose estimate does not depend on the order of the
//! values or on the platform, and whose saved form never changes. No crate was found that promises all of that. The
//! `hyperloglog` crate has no exact form, and the usual estimate of `datasketches` depends on the order.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteArray;

/// The most distinct values that are counted exactly. Their hashes take as much memory as the registers do.
const EXACT_LIMIT: usize = 2048;
/// How many of a hash's leading bits choose its register.
const INDEX_BITS: u32 = 14;
/// The number of registers. The standard error of the estimate is 1.04 divided by its square root, or 0.81%.
const REGISTERS: usize = 1 << INDEX_BITS;
/// The greatest value of a register, which stands for a hash whose other bits are all zero.
const GREATEST_RANK: u8 = (u64::BITS - INDEX_BITS + 1) as u8;

/// A summary of a set of 64-bit hashes. The summary depends only on the set, and not on how it was put together.
#[derive(Clone, Serialize, Deserialize)]
pub enum DistinctSketch {
    /// The hashes themselves, in ascending order.
    Hashes(Vec<u64>),
    /// For each register, the greatest rank of its hashes. A rank is the place of the first 1 after the index bits.
    Registers(Box<ByteArray<REGISTERS>>),
}

impl Default for DistinctSketch {
    fn default() -> Self {
        Self::Hashes(Vec::new())
    }
}

impl DistinctSketch {
    /// Returns whether no hash has been added.
    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Hashes(hashes) if hashes.is_empty())
    }

    /// Adds the hash of a value.
    #[inline]
    pub fn insert(&mut self, hash: u64) {
        match self {
            Self::Registers(registers) => raise_register(registers, hash),
            Self::Hashes(hashes) => match hashes.binary_search(&hash) {
                Ok(_) => {}
                Err(index) if hashes.len() < EXACT_LIMIT => hashes.insert(index, hash),
                Err(_) => {
                    *self = Self::registers_of(hashes);
                    self.insert(hash);
                }
            },
        }
    }

    /// Adds the hashes of another sketch.
    pub fn merge(&mut self, mut other: Self) {
        if matches!(other, Self::Registers(_)) {
            std::mem::swap(self, &mut other);
        }
        match (&mut *self, other) {
            (Self::Hashes(hashes), Self::Hashes(more)) => {
                hashes.extend(more);
                // The stable sort merges two sorted runs in linear time.
                hashes.sort();
                hashes.dedup();
                hashes.shrink_to_fit();
                if hashes.len() > EXACT_LIMIT {
                    *self = Self::registers_of(hashes);
                }
            }
            (Self::Registers(registers), Self::Hashes(hashes)) => {
                for hash in hashes {
                    raise_register(registers, hash);
                }
            }
            (Self::Registers(registers), Self::Registers(more)) => {
                for (register, &rank) in registers.iter_mut().zip(more.iter()) {
                    *register = rank.max(*register);
                }
            }
            (Self::Hashes(_), Self::Registers(_)) => unreachable!("the sketch with registers was swapped to the front"),
        }
    }

    /// Returns the number of distinct hashes, or an estimate of it.
    pub fn count(&self) -> u64 {
        match self {
            Self::Hashes(hashes) => hashes.len() as u64,
            Self::Registers(registers) => (estimate(registers).round() as u64).max(EXACT_LIMIT as u64 + 1),
        }
    }

    #[cold]
    fn registers_of(hashes: &[u64]) -> Self {
        let mut registers = Box::new(ByteArray::new([0; REGISTERS]));
        for &hash in hashes {
            raise_register(&mut registers, hash);
        }
        Self::Registers(registers)
    }
}

/// Notes a hash in its register.
#[inline]
fn raise_register(registers: &mut [u8; REGISTERS], hash: u64) {
    let register = &mut registers[(hash >> (u64::BITS - INDEX_BITS)) as usize];
    let rank = ((hash << INDEX_BITS).leading_zeros() as u8 + 1).min(GREATEST_RANK);
    *register = rank.max(*register);
}

/// Estimates the number of distinct hashes with Otmar Ertl's improved estimator, which needs no tables of biases. Its
/// correction for full registers is left out, as that matters only near 2^64 values.
///
/// The estimate uses only the basic operations of IEEE 754, which round alike on every platform.
fn estimate(registers: &[u8; REGISTERS]) -> f64 {
    let mut registers_with_rank = [0u32; GREATEST_RANK as usize + 1];
    for &rank in registers {
        registers_with_rank[usize::from(rank.min(GREATEST_RANK))] += 1;
    }
    // Each register that is in use adds 2 to the power of minus its rank.
    let mut sum = 0.0;
    for &count in registers_with_rank[1..].iter().rev() {
        sum = (sum + f64::from(count)) / 2.0;
    }
    let size = REGISTERS as f64;
    sum += size * weight_of_unused(f64::from(registers_with_rank[0]) / size);
    size * size / (2.0 * std::f64::consts::LN_2 * sum)
}

/// Returns what the unused registers add to the estimator's sum. For a share `x` of unused registers, that is `x` plus
/// the sum of `x^(2^k) * 2^(k-1)` over all positive `k`.
fn weight_of_unused(share: f64) -> f64 {
    let (mut weight, mut power, mut factor) = (share, share, 1.0);
    // The share is at most 1 - 2^-14, so the terms have vanished long before the last round.
    for _ in 0..32 {
        power *= power;
        weight += power * factor;
        factor *= 2.0;
    }
    weight
}
