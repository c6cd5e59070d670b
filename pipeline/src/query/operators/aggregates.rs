//! The operators that give a result for each period.

use std::cmp::Ordering;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use super::{Aggregate, Operators, Unfit};
use crate::query::compile::Flow;
use crate::query::engine::{Machine, Periodic};
use crate::query::engine::{finite, number};
use crate::query::{Arguments, QueryError};
use crate::records::{Number, Object, Value};

pub(super) fn add(operators: Operators) -> Operators {
    operators
        .periodic("rate", |_| Ok(Rate(0)))
        .periodic("sum", |_| Ok(Sum::<false>(Number::default())))
        .periodic("rolling-sum", |_| Ok(Sum::<true>(Number::default())))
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

#[derive(Clone)]
struct Sum<const IS_ROLLING: bool>(Number);

impl<const IS_ROLLING: bool> Aggregate for Sum<IS_ROLLING> {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.0 = finite(self.0.checked_add(number(&message)?))?;
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(Some(if IS_ROLLING { self.0 } else { mem::take(&mut self.0) }.into()))
    }

    fn remembers(&self) -> bool {
        self.0 != Number::default()
    }
}

#[derive(Clone)]
struct Extreme {
    wins: Ordering,
    best: Option<Number>,
}

impl Aggregate for Extreme {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        let number = number(&message)?;
        self.best = self.best.filter(|best| number.cmp(best) != self.wins).or(Some(number));
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(self.best.take().map(Value::from))
    }

    fn remembers(&self) -> bool {
        false
    }
}

#[derive(Clone, Default)]
struct Mean {
    total: Number,
    count: u64,
}

impl Mean {
    fn take(&mut self) -> Option<Number> {
        let Self { total, count } = mem::take(self);
        total.checked_div(count.into())
    }
}

impl Aggregate for Mean {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        *self = Self { total: finite(self.total.checked_add(number(&message)?))?, count: self.count + 1 };
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        Ok(self.take().map(Value::from))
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
    finite(Number::from_f64(from.as_f64() + (to.as_f64() - from.as_f64()) * share))
}

#[derive(Clone)]
struct Quantiles {
    quantiles: Arc<[Number]>,
    numbers: Vec<Number>,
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
        Ok(Self { quantiles: quantiles.into(), numbers: Vec::new() })
    }
}

impl Aggregate for Quantiles {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.numbers.push(number(&message)?);
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> Closed {
        let mut numbers = mem::take(&mut self.numbers);
        let Some(last) = numbers.len().checked_sub(1) else { return Ok(None) };
        numbers.sort_unstable();
        let entries = self.quantiles.iter().map(|quantile| {
            let position = quantile.as_f64() * last as f64;
            let (below, above) = (numbers[position as usize], numbers[position.ceil() as usize]);
            Ok((quantile.to_string(), between(below, above, position.fract())?))
        });
        entries.collect::<Result<Object, _>>().map(|object| Some(object.into()))
    }

    fn remembers(&self) -> bool {
        false
    }
}
