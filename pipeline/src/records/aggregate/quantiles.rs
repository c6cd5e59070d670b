//! Finds quantiles in bounded memory: exactly while there are few distinct numbers, and then within a relative error.
//!
//! The sketch is a histogram whose buckets grow with the size of their numbers, as in DDSketch. A number's bucket is
//! the leading bits of its double. If there are too many buckets, all of them are widened alike, as in UDDSketch.
//!
//! The crates for this do not fit a window. `sketches-ddsketch` takes logarithms, which may round differently on
//! another platform, is never exact, and allocates 128 buckets for one number. `hdrhistogram` takes only unsigned
//! integers, and the results of a t-digest or a KLL sketch depend on the order of the numbers.

use serde::{Deserialize, Serialize};

use crate::records::Number;

/// The most distinct numbers that are kept exactly.
const EXACT_LIMIT: usize = 1024;
/// How many bits of a double's fraction tell its bucket at first. The numbers of a bucket then differ by less than one
/// part in 128.
const FRACTION_BITS: u8 = 7;
/// The most buckets. Doubles have fewer combinations of a sign and an exponent, so widening always reaches this limit.
const BUCKET_LIMIT: usize = 4096;

/// A share of all numbers, from 0 to 1. It is kept in billionths, so that 7% of 100 numbers are exactly 7.
#[derive(Clone, Copy)]
pub struct Share(u32);

impl Share {
    const WHOLE: u32 = 1_000_000_000;
    pub const HALF: Self = Self(Self::WHOLE / 2);

    /// Returns the share, or `None` if the number is not from 0 to 1.
    pub fn new(share: f64) -> Option<Self> {
        (0.0..=1.0).contains(&share).then(|| Self((share * f64::from(Self::WHOLE)).round() as u32))
    }

    /// Returns the share as a number from 0 to 1.
    pub fn as_f64(self) -> f64 {
        f64::from(self.0) / f64::from(Self::WHOLE)
    }

    /// Returns this share of a count, rounded up.
    fn of(self, count: u64) -> u64 {
        (u128::from(count) * u128::from(self.0)).div_ceil(Self::WHOLE.into()) as u64
    }
}

/// Which numbers share a bucket. The variants are ordered from the coarsest to the finest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Precision {
    /// Numbers share a bucket if their doubles agree in the sign, the exponent and so many bits of the fraction.
    Bits(u8),
    /// Only equal numbers share a bucket.
    #[default]
    Exact,
}

impl Precision {
    #[inline]
    fn is_one_bucket(self, a: Number, b: Number) -> bool {
        const SIGN_AND_EXPONENT_BITS: u32 = 12;
        match self {
            Self::Exact => a == b,
            Self::Bits(bits) => {
                let difference = a.as_f64().to_bits() ^ b.as_f64().to_bits();
                difference.leading_zeros() >= SIGN_AND_EXPONENT_BITS + u32::from(bits)
            }
        }
    }

    #[inline]
    fn bucket_limit(self) -> usize {
        if self == Self::Exact { EXACT_LIMIT } else { BUCKET_LIMIT }
    }

    fn coarser(self) -> Self {
        match self {
            Self::Exact => Self::Bits(FRACTION_BITS),
            Self::Bits(bits) => Self::Bits(bits - 1),
        }
    }
}

/// The least number that a bucket has had, and how many it has had.
type Bucket = (Number, u64);

/// A summary of numbers. The summary depends only on the numbers, and not on how they were put together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct QuantileSketch {
    /// The buckets that are in use, in ascending order.
    buckets: Vec<Bucket>,
    /// The finest precision at which the numbers fit the limit of buckets.
    precision: Precision,
    greatest: Option<Number>,
}

impl QuantileSketch {
    /// Adds a number.
    #[inline]
    pub fn insert(&mut self, number: Number) {
        self.greatest = self.greatest.max(Some(number));
        // The number's bucket, if it is in use, is on one side or the other of this place.
        let place = self.buckets.partition_point(|(least, _)| *least <= number);
        for (least, count) in self.buckets.iter_mut().skip(place.saturating_sub(1)).take(2) {
            if self.precision.is_one_bucket(*least, number) {
                *least = number.min(*least);
                *count += 1;
                return;
            }
        }
        self.buckets.insert(place, (number, 1));
        self.keep_within_limit();
    }

    /// Adds the numbers of another sketch.
    pub fn merge(&mut self, other: Self) {
        self.greatest = self.greatest.max(other.greatest);
        self.precision = self.precision.min(other.precision);
        self.buckets.extend(other.buckets);
        // The stable sort merges two sorted runs in linear time.
        self.buckets.sort_by_key(|(least, _)| *least);
        self.join_buckets();
        self.keep_within_limit();
    }

    /// Returns the least number that at least this share of all numbers does not exceed, or `None` if there are none.
    /// The result is one of the numbers that were added. Unless it is exact, it is a lesser one from the same bucket.
    pub fn quantile(&self, share: Share) -> Option<Number> {
        let total = self.buckets.iter().map(|(_, count)| count).sum();
        let rank = share.of(total);
        if rank == total {
            return self.greatest;
        }
        let mut passed = 0;
        for &(least, count) in &self.buckets {
            passed += count;
            if passed >= rank {
                return Some(least);
            }
        }
        None
    }

    /// Widens the buckets until there are few enough.
    #[inline]
    fn keep_within_limit(&mut self) {
        while self.buckets.len() > self.precision.bucket_limit() {
            self.precision = self.precision.coarser();
            self.join_buckets();
        }
    }

    /// Joins the neighbouring buckets that are one at the present precision.
    fn join_buckets(&mut self) {
        self.buckets.dedup_by(|(later_least, later_count), (least, count)| {
            let is_one_bucket = self.precision.is_one_bucket(*least, *later_least);
            if is_one_bucket {
                *count += *later_count;
            }
            is_one_bucket
        });
        self.buckets.shrink_to_fit();
    }
}
