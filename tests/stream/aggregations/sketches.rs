//! The errors and the memory of distinct counts and quantiles are as the manual states them.

use pipeline::records::Value;
use pipeline::stream::aggregation::*;

use super::{output_of, saved, state_of};
use crate::support::values;

fn own(number: &u64) -> u64 {
    *number
}

#[test]
fn distinct_counts_are_exact_up_to_2048() {
    for distinct in [1, 2, 100, 2047, 2048] {
        assert_eq!(output_of(&count_distinct(own), &Vec::from_iter((0..distinct).chain(0..distinct))), distinct);
    }
}

#[test]
fn larger_distinct_counts_have_the_stated_error_and_size() {
    let aggregation = count_distinct(own);
    let mut errors = Vec::new();
    for trial in 0..12 {
        let mut state = aggregation.start();
        for added in 1..=150_000 {
            aggregation.add(&mut state, &(trial << 32 | added)).unwrap();
            if [2049, 10_000, 40_000, 80_000, 150_000].contains(&added) {
                errors.push(aggregation.output(&state) as f64 / added as f64 - 1.0);
            }
        }
        assert!(saved(&state).len() < 16 * 1024 + 32);
    }
    let standard_error = (errors.iter().map(|error| error * error).sum::<f64>() / errors.len() as f64).sqrt();
    assert!(standard_error < 0.0081, "{standard_error}");
    assert!(errors.iter().all(|error| error.abs() < 0.025), "{errors:?}");
}

#[test]
fn equal_json_values_count_once() {
    let distinct = |json| output_of(&count_distinct(Value::clone), &values(json));
    assert_eq!(distinct("7 7.0 70e-1 null"), 1);
    assert_eq!(distinct(r#"{"a":1,"b":[2]} {"b":[2.0],"a":1}"#), 1);
    assert_eq!(distinct("12345678901234567890123 12345678901234567890123.0 12345678901234567890124"), 2);
    assert_eq!(distinct(r#"7 "7" [7] [[7]] [1,2] [2,1] {"a":1,"b":2} {"a":2,"b":1} true 1 "" [] {}"#), 13);
}

/// Checkpoints hold these hashes and registers, so a change here would count the same values twice after an upgrade.
#[test]
fn hashes_and_saved_sketches_never_change() {
    let segments = values(r#"7 18446744073709551615 0.5 12345678901234567890123 "tea" true [null] {"a":7}"#);
    let hashes = serde_json::to_string(&state_of(&count_distinct(Value::clone), &segments)).unwrap();
    let expected: [u64; 8] = [
        4879085353355146935,
        7398882342375878460,
        7416870624966122261,
        8500996911936838642,
        8886810816356500160,
        12576337090905591708,
        14635635999413294319,
        15657667344666449360,
    ];
    assert_eq!(hashes, format!(r#"{{"Hashes":{expected:?}}}"#).replace(' ', ""));
    assert_eq!(output_of(&count_distinct(own), &Vec::from_iter(0..100_000)), 99_383);
    let buckets = serde_json::to_string(&state_of(&median(Value::clone), &values(r#"2 "$1.5" 2"#))).unwrap();
    assert_eq!(buckets, r#"{"sketch":{"buckets":[[1.5,1],[2,2]],"precision":"Exact","greatest":2},"unit":"$"}"#);
}

#[test]
fn quantiles_are_exact_for_1024_distinct_amounts() {
    let hundred = Vec::from_iter(1..=100);
    assert_eq!(output_of(&quantiles([0.0, 0.07, 0.5, 0.991, 1.0], own), &hundred).unwrap(), [1, 7, 50, 100, 100]);
    let large = Vec::from_iter((0..10_240).map(|index| u64::MAX - index % 1024));
    assert_eq!(output_of(&median(own), &large), Some(u64::MAX - 512));
}

/// Returns the greatest relative error of the percentiles of the amounts, and the size of their saved state.
fn worst_error_and_size(mut amounts: Vec<f64>) -> (f64, usize) {
    let shares: [f64; 100] = std::array::from_fn(|index| (index + 1) as f64 / 100.0);
    let aggregation = quantiles(shares, |amount: &f64| *amount);
    let state = state_of(&aggregation, &amounts);
    amounts.sort_by(f64::total_cmp);
    let mut worst = 0f64;
    for (index, found) in aggregation.output(&state).unwrap().into_iter().enumerate() {
        let exact = amounts[(amounts.len() * (index + 1)).div_ceil(100) - 1];
        assert!(found <= exact && amounts.binary_search_by(|amount| amount.total_cmp(&found)).is_ok());
        worst = worst.max((exact - found) / exact.abs());
    }
    (worst, saved(&state).len())
}

/// Returns 50,000 amounts in a scrambled order, whose logarithms are spread evenly over so many orders of magnitude.
fn spread_over(orders: f64) -> Vec<f64> {
    Vec::from_iter((0..50_000).map(|index| 0.003 * 10f64.powf(f64::from(index * 7919 % 50_000) / 50_000.0 * orders)))
}

#[test]
fn larger_quantiles_have_the_stated_error_and_size() {
    let negated = |amounts: Vec<f64>| Vec::from_iter(amounts.iter().map(|amount| -amount));
    let both_signs = [spread_over(4.0), negated(spread_over(4.0))].concat();
    let cases = [
        (spread_over(0.1), 0.008),
        (spread_over(9.0), 0.008),
        (negated(spread_over(9.0)), 0.008),
        (both_signs, 0.008),
        (spread_over(18.0), 0.016),
        (spread_over(300.0), 0.25),
    ];
    for (amounts, bound) in cases {
        let (error, size) = worst_error_and_size(amounts);
        assert!(error < bound, "{error} is not below {bound}");
        assert!(size < 4096 * 14, "{size}");
    }
}
