//! The key under which a store counts how often a job has undone one of its calls.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::{Serialize, Serializer};

/// Stands for one call of a step in all attempts of a job. Stores keep it as 32 hexadecimal digits, because neither
/// SQLite nor Lua has integers of this size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallKey(pub u128);

impl fmt::Display for CallKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl FromStr for CallKey {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(Self)
    }
}

impl Serialize for CallKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
