//! The built-in aggregations of workflow files.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::Error;
use crate::records::aggregate::{Share, SortKey};
use crate::records::{Audience, ExactAmount, Number, Value};
use crate::stream::config::aggregation::{AggregationArguments, JsonAggregation, Reads, builtin};
use crate::stream::config::registry::Registry;
use crate::stream::operators::aggregation::{
    AggregationExt, CountDistinct, End, ExtremeKey, FirstOrLast, Quantiles, Ranked, TimeReading, average, conj, count,
    ranking_length, shares, sum,
};

type Created = Result<Box<dyn JsonAggregation>, Error>;

pub(super) fn add_aggregations(registry: Registry) -> Registry {
    use Ordering::{Greater, Less};
    use Reads::{AllFields, NamedField};
    registry
        .json_aggregation("count", |arguments| arguments.expect_none().map(|()| builtin(count(), NamedField)))
        .json_aggregation("conj", |arguments| arguments.expect_none().map(|()| builtin(conj(), AllFields)))
        .json_aggregation("sum", |arguments| Ok(builtin(sum(amount_in(arguments.only_field("sum")?)), NamedField)))
        .json_aggregation("average", |arguments| mean("average", arguments))
        .json_aggregation("mean", |arguments| mean("mean", arguments))
        .json_aggregation("min", |arguments| extreme("min", Less, arguments))
        .json_aggregation("max", |arguments| extreme("max", Greater, arguments))
        .json_aggregation("first", |arguments| first_or_last(End::First, arguments))
        .json_aggregation("last", |arguments| first_or_last(End::Last, arguments))
        .json_aggregation("min-by", |arguments| best_record("min-by", Less, arguments))
        .json_aggregation("max-by", |arguments| best_record("max-by", Greater, arguments))
        .json_aggregation("bottom", |arguments| best_records("bottom", Less, arguments))
        .json_aggregation("top", |arguments| best_records("top", Greater, arguments))
        .json_aggregation("count-distinct", count_distinct)
        .json_aggregation("median", |arguments| Ok(one_quantile(vec![Share::HALF], arguments.only_field("median")?)))
        .json_aggregation("quantile", quantile)
}

/// Creates `average`, which also has the name that queries use for it.
fn mean(name: &str, arguments: AggregationArguments<'_>) -> Created {
    Ok(builtin(average(amount_in(arguments.only_field(name)?)), Reads::NamedField))
}

/// Creates `min` or `max`.
fn extreme(name: &'static str, wanted: Ordering, arguments: AggregationArguments<'_>) -> Created {
    let field = AggregationArguments { init: None, ..arguments }.only_field(name)?;
    let init = arguments.init.map(|init| init.as_number().ok_or("`init` must be a number")).transpose()?;
    let sort_key = sort_key_in(field.clone(), arguments.times.clone());
    let key = move |segment: &Value| match init {
        // An extent that starts with a number can take no time.
        Some(_) => read_field(segment, &field, Value::to_amount).map(|amount| amount.map(SortKey::Amount)),
        None => sort_key(segment),
    };
    let init = init.map(|init| SortKey::Amount(init.into()));
    Ok(builtin(ExtremeKey { name, wanted, key, init }, Reads::NamedField))
}

/// Creates `first` or `last`, which keep the whole record unless they are given a field.
fn first_or_last(end: End, arguments: AggregationArguments<'_>) -> Created {
    arguments.expect_no_init()?;
    arguments.expect_no_parameter()?;
    fn kept<'a>(segment: &'a Value, field: Option<&str>) -> Option<&'a Value> {
        match field {
            Some(field) => Some(segment.at(field)).filter(|value| !value.is_null()),
            None => Some(segment),
        }
    }
    let (field, tested_field) = (arguments.field.map(String::from), arguments.field.map(String::from));
    let aggregation = FirstOrLast::new(end, move |segment: &Value| kept(segment, field.as_deref()).cloned())
        .taking(move |segment| kept(segment, tested_field.as_deref()).is_some());
    Ok(builtin(aggregation, if arguments.field.is_some() { Reads::NamedField } else { Reads::AllFields }))
}

/// Creates `min-by` or `max-by`.
fn best_record(name: &str, wanted: Ordering, arguments: AggregationArguments<'_>) -> Created {
    let key = sort_key_in(arguments.only_field(name)?, arguments.times.clone());
    Ok(builtin(Ranked::new(name.into(), wanted, 1, key).map(|best| best?.pop()), Reads::AllFields))
}

/// Creates `top` or `bottom`.
fn best_records(name: &str, wanted: Ordering, arguments: AggregationArguments<'_>) -> Created {
    arguments.expect_no_init()?;
    let n = arguments.parameter.and_then(|n| n.as_number()?.as_i64()?.try_into().ok());
    let (Some(field), Some(n)) = (arguments.field, n) else {
        return Err(format!("this aggregation needs a field and a count, as in [\"{name}\", \"price\", 3]").into());
    };
    let key = sort_key_in(field.into(), arguments.times.clone());
    Ok(builtin(Ranked::new(name.into(), wanted, ranking_length(n)?, key), Reads::AllFields))
}

/// Creates `count-distinct`.
fn count_distinct(arguments: AggregationArguments<'_>) -> Created {
    let field = arguments.only_field("count-distinct")?;
    Ok(builtin(CountDistinct::new(move |segment: &Value| Ok(Cow::Borrowed(segment.at(&field)))), Reads::NamedField))
}

/// Creates `quantile`, which fires a list if it is given a list of shares.
fn quantile(arguments: AggregationArguments<'_>) -> Created {
    const USAGE: &str =
        "this aggregation needs a field and a share or a list of shares, as in [\"quantile\", \"latency\", 0.99]";
    arguments.expect_no_init()?;
    let (field, parameter) = arguments.field.zip(arguments.parameter).ok_or(USAGE)?;
    let list = parameter.as_array();
    let numbers = list.unwrap_or(std::slice::from_ref(parameter)).iter().map(Value::as_number);
    let numbers: Vec<_> = numbers.map(|share| share.map(Number::as_f64)).collect::<Option<_>>().ok_or(USAGE)?;
    let shares = shares(&numbers)?;
    match list {
        Some(_) => Ok(builtin(Quantiles { shares, amount: amount_in(field.into()) }, Reads::NamedField)),
        None => Ok(one_quantile(shares, field.into())),
    }
}

/// Creates an aggregation that fires the quantile of its only share.
fn one_quantile(shares: Vec<Share>, field: String) -> Box<dyn JsonAggregation> {
    builtin(Quantiles { shares, amount: amount_in(field) }.map(|quantiles| quantiles?.pop()), Reads::NamedField)
}

/// Returns a function that reads the amount in a field.
fn amount_in(field: String) -> impl Fn(&Value) -> Result<Option<ExactAmount>, String> {
    #[inline(always)]
    move |segment| match segment.at(&field) {
        Value::Number(number) => Ok(Some((*number).into())),
        _ => read_field(segment, &field, Value::to_amount),
    }
}

/// Returns a function that reads the number or time in a field.
fn sort_key_in(field: String, times: TimeReading) -> impl Fn(&Value) -> Result<Option<SortKey>, String> {
    move |segment| read_field(segment, &field, |value, audience| value.to_sort_key(audience, &times))
}

/// Reads a field of a segment, and names the field in the reason for a rejection.
#[inline]
fn read_field<R>(
    segment: &Value,
    field: &str,
    read: impl Fn(&Value, Audience) -> Result<R, String>,
) -> Result<R, String> {
    read(segment.at(field), Audience::WorkflowFile).map_err(|reason| format!("field {field:?}: {reason}"))
}

impl AggregationArguments<'_> {
    /// Fails if the window gives any argument.
    fn expect_none(self) -> Result<(), Error> {
        if self.field.is_some() {
            return Err("this aggregation takes no field".into());
        }
        self.expect_no_init()
    }

    fn expect_no_init(self) -> Result<(), Error> {
        if self.init.is_some() {
            return Err("this aggregation takes no `init`".into());
        }
        Ok(())
    }

    /// Returns the field, and fails if there is none or there is another argument. `name` is that of the aggregation.
    fn only_field(self, name: &str) -> Result<String, Error> {
        self.expect_no_init()?;
        self.expect_no_parameter()?;
        let field =
            self.field.ok_or_else(|| format!("this aggregation needs a field, as in [\"{name}\", \"amount\"]"))?;
        Ok(field.into())
    }
}
