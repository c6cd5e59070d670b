//! The order in which `sort` puts values of any type.

use std::cmp::Ordering;
use std::sync::Arc;

use super::{Expression, Moment, Unfit};
use crate::records::{Currency, Exact, NotANumber, Text, Time, Value};

/// Which way a key sorts.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Ascending,
    Descending,
}

/// The expressions that values are sorted by. A later one decides only where the earlier ones tie.
pub(super) type SortKeys = Arc<[(Expression, Direction)]>;

/// The value of a key, in a form that has a total order. The variants are in ascending order.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Bool(bool),
    Number(ExactRank),
    Time(Time),
    Text(Text),
    Array(Vec<Rank>),
    /// The entries of an object, in the order of their keys.
    Object(Vec<(Text, Rank)>),
    Missing,
}

/// A number that is ordered by its exact value.
#[derive(Clone)]
struct ExactRank(Exact);

impl Ord for ExactRank {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.compare(&other.0)
    }
}

impl PartialOrd for ExactRank {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ExactRank {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for ExactRank {}

impl Rank {
    /// Ranks a value. `currency` is that of the numbers that the same key has given so far.
    fn of(value: &Value, currency: &mut Option<Currency>, now: &Moment<'_>) -> Result<Self, Unfit> {
        match value {
            Value::Bool(boolean) => Ok(Self::Bool(*boolean)),
            Value::Array(elements) => {
                let ranks = elements.iter().map(|element| Self::of(element, currency, now));
                ranks.collect::<Result<_, _>>().map(Self::Array)
            }
            Value::Object(object) => {
                let mut entries = Vec::new();
                for (key, value) in object.iter() {
                    entries.push((key.into(), Self::of(value, currency, now)?));
                }
                entries.sort_unstable();
                Ok(Self::Object(entries))
            }
            _ => match value.quantity() {
                Ok(quantity) => {
                    *currency = quantity.currency_with(*currency)?;
                    Ok(Self::Number(ExactRank(quantity.exact)))
                }
                Err(NotANumber::Missing) => Ok(Self::Missing),
                Err(why) => match now.recognize_time(&value.text()) {
                    Some(time) => Ok(Self::Time(time)),
                    None if why == NotANumber::Ambiguous => Err(Unfit::not_a_number(why, value)),
                    None => Ok(Self::Text(value.text().into())),
                },
            },
        }
    }
}

/// Collects items, and gives them back in a stable order.
#[derive(Clone)]
pub(super) struct Sorter<T> {
    keys: SortKeys,
    /// How many of the first items are wanted. At most twice as many are held.
    limit: usize,
    items: Vec<(Box<[Rank]>, T)>,
    /// The currency that each key has had.
    currencies: Vec<Option<Currency>>,
}

impl<T> Sorter<T> {
    /// Makes a sorter that keeps the first `limit` items, or else all.
    pub fn new(keys: SortKeys, limit: Option<usize>) -> Self {
        Self { keys, limit: limit.unwrap_or(usize::MAX), items: Vec::new(), currencies: Vec::new() }
    }

    /// Adds an item, whose keys are evaluated on the value that `value_of` finds in it.
    pub fn push(&mut self, item: T, value_of: fn(&T) -> &Value, now: &Moment<'_>) -> Result<(), Unfit> {
        let mut currencies = self.currencies.clone();
        currencies.resize(self.keys.len(), None);
        let mut ranks = Vec::with_capacity(self.keys.len());
        for ((key, _), currency) in self.keys.iter().zip(&mut currencies) {
            ranks.push(Rank::of(&*key.evaluate(value_of(&item), now)?, currency, now)?);
        }
        self.currencies = currencies;
        self.items.push((ranks.into(), item));
        if self.items.len() >= self.limit.saturating_mul(2) {
            self.sort_and_truncate();
        }
        Ok(())
    }

    /// Removes the items, in their order.
    pub fn take(&mut self) -> impl Iterator<Item = T> + use<T> {
        self.sort_and_truncate();
        self.currencies.clear();
        std::mem::take(&mut self.items).into_iter().map(|(_, item)| item)
    }

    fn sort_and_truncate(&mut self) {
        self.items.sort_by(|(left, _), (right, _)| compare(&self.keys, left, right));
        self.items.truncate(self.limit);
    }
}

/// Compares the ranks of two items. A missing value comes last in either direction.
fn compare(keys: &SortKeys, left: &[Rank], right: &[Rank]) -> Ordering {
    for ((left, right), (_, direction)) in left.iter().zip(right).zip(keys.iter()) {
        let has_missing = matches!(left, Rank::Missing) || matches!(right, Rank::Missing);
        let order = if *direction == Direction::Descending && !has_missing { right.cmp(left) } else { left.cmp(right) };
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}
