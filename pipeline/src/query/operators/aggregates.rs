//! The operators that give a result for each period.

use std::cmp::Ordering;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::{Aggregate, Operators, Unfit};
use crate::query::compile::Flow;
use crate::query::engine::{Machine, Periodic, number};
use crate::query::{Arguments, QueryError};
use crate::records::{ArithmeticError, Currency, Exact, Number, Object, Quantity, Value};

pub(super) fn add(operators: Operators) -> Operators {
    operators
        .periodic("rate", |_| Ok(Rate(0)))
        .periodic("sum", |_| Ok(Sum::<false>(Quantity::default())))
        .periodic("rolling-sum", |_| Ok(Sum::<true>(Quantity::default())))
        .periodic("min", |_| Ok(Extreme { wins: Ordering::Less, best: None }))
        .periodic("max", |_| Ok(Extreme { wins: Ordering::Greater, best: None }))
        .periodic("mean", |_| Ok(Mean::default()))
        .periodic("partition-every", |_| Ok(Partition(Vec::new())))
        .periodic("sample-every", |_| Ok(Sample(None)))
        .periodic("sample", |_| Ok(Sample(None)))
        .periodic("moving-average", MovingAverage::new)
        .periodic("quantiles", Quantiles::new)
        .flow(Flow::Consumes, &["sum", "rolling-sum", "min", "max", "mean", "moving-average", "quantiles"])
        .flow(Flow::Computes, &["rate"])
        .flow(Flow::Collects, &["partition-every"])
        .flow(Flow::Passes, &["sample-every", "sample"])
}

/// What ends a branch that gathers nothing itself.
pub fn partition_every(period: Option<Duration>) -> Box<dyn Machine> {
    Box::new(Periodic::new("partition-every", period, Partition(Vec::new())))
}

type Closed = Result<Option<Value>, Unfit>;

#[derive(Clone)]
struct Rate(u64);

impl Aggregate for Rate {
    fn add(&mut self, _: Value) -> Result<(), Unfit> {
        self.0 += 1;
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(Some(mem::take(&mut self.0).into()))
    }

    fn remembers(&self) -> bool {
        false
    }
}

#[inline(always)]
fn add_to(total: &mut Quantity, message: Value) -> Result<(), Unfit> {
    // A plain number, which most messages are, has no currency to compare.
    if let Value::Number(number) = message {
        return Ok(total.exact.add(&Exact::Number(number))?);
    }
    Ok(total.add(&number(&message)?)?)
}

#[derive(Clone)]
struct Sum<const IS_ROLLING: bool>(Quantity);

impl<const IS_ROLLING: bool> Aggregate for Sum<IS_ROLLING> {
    #[inline]
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        add_to(&mut self.0, message)
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        let total = self.0.to_value();
        if !IS_ROLLING {
            self.0 = Quantity::default();
        }
        Ok(Some(total))
    }

    fn remembers(&self) -> bool {
        !self.0.is_blank()
    }
}

#[derive(Clone)]
struct Extreme {
    wins: Ordering,
    best: Option<Quantity>,
}

impl Aggregate for Extreme {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        let number = number(&message)?;
        match &mut self.best {
            Some(best) => best.keep_extreme(number, self.wins)?,
            None => self.best = Some(number),
        }
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(self.best.take().map(|best| best.to_value()))
    }

    fn remembers(&self) -> bool {
        false
    }
}

#[derive(Clone, Default)]
struct Mean {
    total: Quantity,
    count: u64,
}

impl Mean {
    fn take(&mut self) -> Option<Number> {
        let Self { total, count } = mem::take(self);
        total.exact.mean(count)
    }
}

impl Aggregate for Mean {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        add_to(&mut self.total, message)?;
        self.count += 1;
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        let Self { total, count } = mem::take(self);
        Ok(total.exact.mean(count).map(|mean| total.with_number(Exact::Number(mean)).to_value()))
    }

    fn remembers(&self) -> bool {
        false
    }
}

#[derive(Clone)]
struct Partition(Vec<Value>);

impl Aggregate for Partition {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.0.push(message);
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(Some(mem::take(&mut self.0).into()))
    }

    fn remembers(&self) -> bool {
        false
    }
}

#[derive(Clone)]
struct Sample(Option<Value>);

impl Aggregate for Sample {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.0 = Some(message);
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(self.0.clone())
    }

    fn remembers(&self) -> bool {
        self.0.is_some()
    }
}

#[derive(Clone)]
struct MovingAverage {
    window: Duration,
    mean: Mean,
    average: Option<Number>,
}

impl MovingAverage {
    fn new(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let window = arguments.named("window")?.unwrap_or(Duration::from_secs(5 * 60));
        Ok(Self { window, mean: Mean::default(), average: None })
    }
}

impl Aggregate for MovingAverage {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.mean.add(message)
    }

    fn close(&mut self, period: Option<Duration>) -> Closed {
        self.average = match (self.average, self.mean.take(), period) {
            (Some(previous), Some(mean), Some(period)) => {
                Some(between(previous, mean, 1.0 - (-period.div_duration_f64(self.window)).exp())?)
            }
            (previous, mean, _) => mean.or(previous),
        };
        Ok(self.average.map(Value::from))
    }

    fn remembers(&self) -> bool {
        self.average.is_some()
    }
}

fn between(from: Number, to: Number, share: f64) -> Result<Number, Unfit> {
    if share == 0.0 || from == to {
        return Ok(from);
    }
    Ok(Number::from_f64(from.as_f64() + (to.as_f64() - from.as_f64()) * share).ok_or(ArithmeticError::NotFinite)?)
}

#[derive(Clone)]
struct Quantiles {
    quantiles: Arc<[Number]>,
    numbers: Vec<Number>,
    /// The few that a [`Number`] would round. They are kept apart, so that the others take less memory.
    long_numbers: Vec<Exact>,
    currency: Option<Currency>,
}

impl Quantiles {
    fn new(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let given = arguments.named("quantiles")?.unwrap_or_else(|| Value::from_iter([0.5, 0.75, 0.95, 0.99, 0.999]));
        let are_fit = |quantiles: &Vec<Number>| {
            let distinct = HashSet::from_iter(quantiles.iter().filter(|q| (0.0..=1.0).contains(&q.as_f64())));
            !quantiles.is_empty() && distinct.len() == quantiles.len()
        };
        let quantiles = given.to().ok().filter(are_fit);
        let quantiles =
            quantiles.ok_or_else(|| arguments.reject("expected a list of different numbers from 0 to 1"))?;
        Ok(Self { quantiles: quantiles.into(), numbers: Vec::new(), long_numbers: Vec::new(), currency: None })
    }

    /// Gives the quantiles of so many numbers, which `sorted` returns by their position.
    fn pick(&self, count: usize, sorted: impl Fn(usize) -> Exact) -> Closed {
        let Some(last) = count.checked_sub(1) else { return Ok(None) };
        let entries = self.quantiles.iter().map(|quantile| {
            let position = quantile.as_f64() * last as f64;
            let (below, above) = (sorted(position as usize), sorted(position.ceil() as usize));
            let value = match below.compare(&above) {
                Ordering::Equal => below.to_value(),
                _ => between(below.nearest()?, above.nearest()?, position.fract())?.into(),
            };
            Ok((quantile.to_string(), value))
        });
        entries.collect::<Result<Object, _>>().map(|object| Some(object.into()))
    }
}

impl Aggregate for Quantiles {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        let quantity = number(&message)?;
        self.currency = quantity.currency_with(self.currency)?;
        match quantity.exact.as_number() {
            Some(number) => self.numbers.push(number),
            None => self.long_numbers.push(quantity.exact),
        }
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        self.currency = None;
        let (mut numbers, mut all) = (mem::take(&mut self.numbers), mem::take(&mut self.long_numbers));
        if all.is_empty() {
            numbers.sort_unstable();
            return self.pick(numbers.len(), |index| Exact::Number(numbers[index]));
        }
        all.extend(numbers.into_iter().map(Exact::Number));
        all.sort_unstable_by(Exact::compare);
        self.pick(all.len(), |index| all[index].clone())
    }

    fn remembers(&self) -> bool {
        false
    }
}
