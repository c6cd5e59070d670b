//! The operators that give a result for each period.

use std::cmp::Ordering;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use crate::query::compile::FieldUse;
use crate::query::engine::{Collect, PeriodState};
use crate::query::unfit::require_number;
use crate::query::{Aggregate, Arguments, Moment, Operators, QueryError, Unfit};
use crate::records::aggregate::{Average, Mean, QuantityReduction, Sum};
use crate::records::{ArithmeticError, Currency, Exact, ExactAmount, Number, Object, PackedAmount, Value};

/// Adds the periodic operators.
pub(super) fn register(operators: Operators) -> Operators {
    operators
        .periodic_state("rate", |_| Ok(Rate(0)))
        .periodic_state("sum", |_| Ok(Reduced::new(Sum)))
        .periodic("rolling-sum", |_| Ok(RollingSum(PackedAmount::default())))
        .periodic("count-distinct", |_| Ok(CountDistinct::default()))
        .periodic_state("mean", |_| Ok(Reduced::new(Average)))
        .periodic("partition-every", |_| Ok(Collect::default()))
        .periodic("sample-every", |_| Ok(Sample(None)))
        .periodic("sample", |_| Ok(Sample(None)))
        .periodic("moving-average", MovingAverage::new)
        .periodic("quantiles", Quantiles::new)
        .declare_field_use(
            FieldUse::ReadsAll,
            &["sum", "rolling-sum", "count-distinct", "mean", "moving-average", "quantiles"],
        )
        .declare_field_use(FieldUse::Computes, &["rate"])
        .declare_field_use(FieldUse::Collects, &["partition-every"])
        .declare_field_use(FieldUse::Passes, &["sample-every", "sample"])
}

type PeriodResult = Result<Option<Value>, Unfit>;

/// `rate`: the number of messages in the period.
#[derive(Clone)]
struct Rate(u64);

impl PeriodState for Rate {
    #[inline]
    fn add(&mut self, _: &mut Value, _: &Moment<'_>) -> Result<(), Unfit> {
        self.0 += 1;
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        results.push(mem::take(&mut self.0).into());
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
}

/// `count-distinct`: the number of different messages in the period. The period's distinct messages bound the set.
#[derive(Clone, Default)]
struct CountDistinct(HashSet<Value>);

impl Aggregate for CountDistinct {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        // As for the keys of `group-by`, the string "7" is the number 7, and "007" is not.
        match message.as_str() {
            Some(text) => self.0.insert(Value::key_with_text(text)),
            None => !message.is_null() && self.0.insert(message.to_key()),
        };
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> PeriodResult {
        Ok(Some(mem::take(&mut self.0).len().into()))
    }

    fn remembers(&self) -> bool {
        false
    }
}

/// Adds a message, which must be a number, to the state of a reduction.
#[inline(always)]
fn add_to<R: QuantityReduction>(reduction: &R, state: &mut R::State, message: &Value) -> Result<(), Unfit> {
    // A plain number, which most messages are, has no currency to compare.
    if let Some(number) = message.simple_number() {
        return Ok(reduction.add_number(state, number)?);
    }
    Ok(reduction.merge(state, R::single(require_number(message)?))?)
}

/// `sum` or `mean`: a reduction that starts afresh in each period.
#[derive(Clone)]
struct Reduced<R: QuantityReduction> {
    reduction: R,
    state: R::State,
}

impl<R: QuantityReduction> Reduced<R> {
    fn new(reduction: R) -> Self {
        Self { reduction, state: R::State::default() }
    }
}

impl<R> PeriodState for Reduced<R>
where
    R: QuantityReduction<State: Send + Sync> + Clone + Send + Sync + 'static,
{
    #[inline(always)]
    fn add(&mut self, message: &mut Value, _: &Moment<'_>) -> Result<(), Unfit> {
        add_to(&self.reduction, &mut self.state, message)
    }

    fn close(&mut self, _: Option<Duration>, results: &mut Vec<Value>) -> Result<(), Unfit> {
        results.extend(R::result(mem::take(&mut self.state)).map(|result| result.to_value()));
        Ok(())
    }

    fn remembers(&self) -> bool {
        false
    }
}

/// `rolling-sum`: the total of all periods so far.
#[derive(Clone)]
struct RollingSum(PackedAmount);

impl Aggregate for RollingSum {
    #[inline]
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        add_to(&Sum, &mut self.0, &message)
    }

    fn close(&mut self, _: Option<Duration>) -> PeriodResult {
        Ok(Some(self.0.unpack().to_value()))
    }

    fn remembers(&self) -> bool {
        !self.0.is_plain_zero()
    }
}

/// `sample`: the latest message so far, which an empty period repeats.
#[derive(Clone)]
struct Sample(Option<Value>);

impl Aggregate for Sample {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.0 = Some(message);
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> PeriodResult {
        Ok(self.0.clone())
    }

    fn remembers(&self) -> bool {
        self.0.is_some()
    }
}

/// `moving-average`: an exponentially weighted average of the periods' means.
#[derive(Clone)]
struct MovingAverage {
    /// The time after which the weight of a period has fallen to 1/e.
    window: Duration,
    mean: Mean,
    average: Option<Number>,
    /// The currency of all amounts so far, since the average blends every period with the earlier ones.
    currency: Option<Currency>,
}

impl MovingAverage {
    fn new(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let window = arguments.named("window")?.unwrap_or(Duration::from_secs(5 * 60));
        Ok(Self { window, mean: Mean::default(), average: None, currency: None })
    }
}

impl Aggregate for MovingAverage {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        self.currency = require_number(&message)?.currency_with(self.currency)?;
        add_to(&Average, &mut self.mean, &message)
    }

    fn close(&mut self, period: Option<Duration>) -> PeriodResult {
        self.average = match (self.average, mem::take(&mut self.mean).number(), period) {
            (Some(previous), Some(mean), Some(period)) => {
                Some(interpolate(previous, mean, 1.0 - (-period.div_duration_f64(self.window)).exp())?)
            }
            (previous, mean, _) => mean.or(previous),
        };
        Ok(self.average.map(|average| ExactAmount::in_currency(Exact::Number(average), self.currency).to_value()))
    }

    fn remembers(&self) -> bool {
        self.average.is_some()
    }
}

/// Returns the number that lies `share` of the way from one number to another.
fn interpolate(from: Number, to: Number, share: f64) -> Result<Number, Unfit> {
    if share == 0.0 || from == to {
        return Ok(from);
    }
    Ok(Number::from_f64(from.as_f64() + (to.as_f64() - from.as_f64()) * share).ok_or(ArithmeticError::NotFinite)?)
}

/// `quantiles`: keeps all numbers of the period, and interpolates between the nearest ranks.
#[derive(Clone)]
struct Quantiles {
    quantiles: Arc<[Number]>,
    numbers: Vec<Number>,
    /// The few numbers that a [`Number`] would round. They are kept apart, so that the others take less memory.
    long_numbers: Vec<Exact>,
    currency: Option<Currency>,
}

impl Quantiles {
    fn new(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let requested =
            arguments.named("quantiles")?.unwrap_or_else(|| Value::from_iter([0.5, 0.75, 0.95, 0.99, 0.999]));
        let are_valid = |quantiles: &Vec<Number>| {
            let distinct: HashSet<_> = quantiles.iter().filter(|q| (0.0..=1.0).contains(&q.as_f64())).collect();
            !quantiles.is_empty() && distinct.len() == quantiles.len()
        };
        let quantiles = requested.to().ok().filter(are_valid);
        let quantiles =
            quantiles.ok_or_else(|| arguments.reject("expected a list of different numbers from 0 to 1"))?;
        Ok(Self { quantiles: quantiles.into(), numbers: Vec::new(), long_numbers: Vec::new(), currency: None })
    }

    /// Returns the quantiles of `count` numbers, which `sorted` gives by their rank.
    fn pick(&self, count: usize, currency: Option<Currency>, sorted: impl Fn(usize) -> Exact) -> PeriodResult {
        let Some(last) = count.checked_sub(1) else { return Ok(None) };
        let entries = self.quantiles.iter().map(|quantile| {
            let position = quantile.as_f64() * last as f64;
            let (below, above) = (sorted(position as usize), sorted(position.ceil() as usize));
            let exact = match below.compare(&above) {
                Ordering::Equal => below,
                _ => Exact::Number(interpolate(below.nearest()?, above.nearest()?, position.fract())?),
            };
            Ok((quantile.to_string(), ExactAmount::in_currency(exact, currency).to_value()))
        });
        entries.collect::<Result<Object, _>>().map(|object| Some(object.into()))
    }
}

impl Aggregate for Quantiles {
    fn add(&mut self, message: Value) -> Result<(), Unfit> {
        let quantity = require_number(&message)?;
        self.currency = quantity.currency_with(self.currency)?;
        match quantity.exact.as_number() {
            Some(number) => self.numbers.push(number),
            None => self.long_numbers.push(quantity.exact),
        }
        Ok(())
    }

    fn close(&mut self, _: Option<Duration>) -> PeriodResult {
        let currency = self.currency.take();
        let mut numbers = mem::take(&mut self.numbers);
        let mut all = mem::take(&mut self.long_numbers);
        if all.is_empty() {
            numbers.sort_unstable();
            return self.pick(numbers.len(), currency, |index| Exact::Number(numbers[index]));
        }
        all.extend(numbers.into_iter().map(Exact::Number));
        all.sort_unstable_by(Exact::compare);
        self.pick(all.len(), currency, |index| all[index].clone())
    }

    fn remembers(&self) -> bool {
        false
    }
}
