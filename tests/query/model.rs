//! The engine's lazy timers against a model that visits every period.

use std::collections::BTreeMap;
use std::time::Duration;

use pipeline::query::Query;
use pipeline::records::{Object, Value};
use proptest::prelude::*;

use crate::support::*;

#[derive(Debug, Clone, Copy)]
struct Sale {
    time: i64,
    shop: u8,
    amount: Option<i64>,
}

fn sales() -> impl Strategy<Value = Vec<Sale>> {
    let sale = (-40..60i64, 0..4u8, proptest::option::weighted(0.8, -9..9i64));
    proptest::collection::vec(sale.prop_map(|(time, shop, amount)| Sale { time, shop, amount }), 1..30).prop_map(
        |mut sales| {
            sales.sort_by_key(|sale| sale.time);
            sales
        },
    )
}

fn record(sale: &Sale) -> Value {
    Object::from_iter([("t", sale.time.into()), ("k", u32::from(sale.shop).into()), ("v", Value::from(sale.amount))])
        .into()
}

/// An operator's result for a period, given all sales up to its end and those in it.
fn result(operator: &str, so_far: &[Sale], period: &[Sale]) -> Option<Value> {
    let amounts = |sales: &[Sale]| Vec::from_iter(sales.iter().filter_map(|sale| sale.amount));
    match operator {
        "rate" => Some(period.len().into()),
        "sum" => Some(amounts(period).iter().sum::<i64>().into()),
        "rolling-sum" => Some(amounts(so_far).iter().sum::<i64>().into()),
        "max" => amounts(period).into_iter().max().map(Value::from),
        "sample" => so_far.last().map(|sale| sale.amount.into()),
        _ => Some(period.iter().map(|sale| sale.amount).collect()),
    }
}

fn joined(values: impl Iterator<Item = Value>) -> String {
    Vec::from_iter(values.map(|value| value.to_string())).join(" ")
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn periods_close_as_in_the_model(
        sales in sales(),
        length in 1..30i64,
        operator in proptest::sample::select(&["rate", "sum", "rolling-sum", "max", "sample", "partition-every"][..]),
    ) {
        let periods = sales[0].time.div_euclid(length)..=sales[sales.len() - 1].time.div_euclid(length);
        let close = |index: i64, shop: Option<u8>| {
            let is_known = |sale: &&Sale| sale.time < (index + 1) * length && shop.is_none_or(|shop| sale.shop == shop);
            let so_far = Vec::from_iter(sales.iter().filter(is_known).copied());
            let period = &so_far[so_far.partition_point(|sale| sale.time < index * length)..];
            result(operator, &so_far, period).filter(|_| shop.is_none() || !period.is_empty())
        };
        let ask = |query: String| answers(&query.parse().unwrap(), sales.iter().map(record));
        prop_assert_eq!(ask(format!(".v.{operator}({length}ms)")), joined(periods.clone().filter_map(|index| close(index, None))));

        let grouped = periods.map(|index| Object::from_iter((0..4).filter_map(|shop| Some((shop.to_string(), close(index, Some(shop))?)))));
        let expected = joined(grouped.filter(|groups| !groups.is_empty()).map(Value::from));
        prop_assert_eq!(ask(format!(".group-by(k, period: {length}ms).v.{operator}()")), expected);
    }

    #[test]
    fn windows_end_as_in_the_model(sales in sales(), length in 1..30i64) {
        let last = sales[sales.len() - 1].time;
        let mut ends = BTreeMap::<i64, Object>::new();
        for shop in 0..4 {
            let own = Vec::from_iter(sales.iter().filter(|sale| sale.shop == shop));
            let mut rest = &own[..];
            while let Some(trigger) = rest.iter().position(|sale| sale.amount > Some(0)) {
                let end = rest[trigger].time + length;
                let window;
                (window, rest) = rest[trigger..].split_at(rest[trigger..].partition_point(|sale| sale.time < end));
                ends.entry(end.min(last + 1)).or_default().insert(&shop.to_string(), Value::from_iter(window.iter().map(|sale| sale.time)));
            }
        }
        let query = format!(".group-by(k).after({length}ms, v > 0).map(t)").parse().unwrap();
        prop_assert_eq!(answers(&query, sales.iter().map(record)), joined(ends.into_values().map(Value::from)));
    }

    #[test]
    fn input_shuffled_within_the_delay_gives_the_same_totals(
        sales in sales(),
        lags in proptest::collection::vec(0..=20i64, 30),
        length in 1..30u64,
    ) {
        let mut shuffled = Vec::from_iter(sales.iter().zip(lags));
        shuffled.sort_by_key(|(sale, lag)| (sale.time + lag, -sale.time));
        for query in [".v.zip(sum(), rate(), min(), rolling-sum(), quantiles())", ".group-by(k).v.mean().max(40ms)"] {
            let query = query.parse::<Query>().unwrap().period(Duration::from_millis(length)).delay(Duration::from_millis(20));
            let in_order = answers(&query, sales.iter().map(record));
            prop_assert!(!in_order.contains('<'));
            prop_assert_eq!(answers(&query, shuffled.iter().map(|(sale, _)| record(sale))), in_order);
        }
    }
}
