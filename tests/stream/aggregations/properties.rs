//! Merging and saving states gives what a plain computation gives.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use pipeline::records::{Time, Value};
use pipeline::stream::aggregation::*;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::{output_of, restored, state_of};

/// Checks the promise of `copy_state`. The segments are dealt out to four states, which are merged in the given order.
fn assert_order_is_irrelevant<T: Clone, A: Aggregation<T>>(aggregation: A, dealt: &[(T, usize)], order: &[usize]) {
    assert!(aggregation.can_merge());
    let mut merged = aggregation.copy_state(&aggregation.start()).unwrap();
    for &pane in order {
        let own = dealt.iter().filter(|(_, owner)| *owner == pane).map(|(segment, _)| segment.clone());
        let state = state_of(&aggregation, &Vec::from_iter(own));
        let state = if pane == 0 { restored(&state) } else { state };
        aggregation.merge(&mut merged, aggregation.copy_state(&state).unwrap()).unwrap();
    }
    let all = Vec::from_iter(dealt.iter().map(|(segment, _)| segment.clone()));
    let json = |output| Value::of(&output).unwrap();
    assert_eq!(json(aggregation.output(&merged)), json(output_of(&aggregation, &all)));
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() }
}

fn orders() -> impl Strategy<Value = Vec<usize>> {
    Just(vec![0, 1, 2, 3]).prop_shuffle()
}

fn doubles() -> impl Strategy<Value = f64> {
    prop_oneof![select(&[0.0, -0.0, 0.1, 0.7, 1e-10, 1e30, -1e30][..]), -1e3..1e3]
}

fn amounts() -> impl Strategy<Value = Value> {
    let texts = select(&["$1.10", "1.1", "n/a", "12345678901234567890123", "($20.00)", "0.001"][..]);
    prop_oneof![texts.prop_map(Value::from), doubles().prop_map(Value::from), Just(Value::Null)]
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn integers_and_times_merge_in_any_order(
        dealt in vec((option::of(-20..20i64), 0..4usize), 0..30),
        order in orders(),
    ) {
        let number = |number: &Option<i64>| *number;
        let time = |number: &Option<i64>| number.map(Time::from_millis);
        let exact = (count(), sum(number), min(number).init(3), max(number).optional(), average(number));
        let others = (earliest(time), latest(time), count_distinct(number), quantiles([0.0, 0.3, 1.0], number));
        assert_order_is_irrelevant((exact, others.named("others")).map(|output| output), &dealt, &order);
    }

    #[test]
    fn doubles_merge_in_any_order(dealt in vec((doubles(), 0..4usize), 0..8), order in orders()) {
        let own = |number: &f64| *number;
        let members = (sum(own), min(own), max(own), average(own), median(own), count_distinct(own));
        assert_order_is_irrelevant(members, &dealt, &order);
    }

    #[test]
    fn json_amounts_merge_in_any_order(dealt in vec((amounts(), 0..4usize), 0..12), order in orders()) {
        let own = Value::clone;
        let members = (sum(own), min(own), max(own), average(own), median(own), count_distinct(own));
        assert_order_is_irrelevant(members, &dealt, &order);
    }

    #[test]
    fn merged_sessions_give_what_sorting_gives(
        keys in vec(option::of(0..6u8), 0..30),
        cut in 0..30usize,
        n in 1..6usize,
    ) {
        type Segment = (usize, Option<u8>);
        let segments = Vec::from_iter(keys.iter().copied().enumerate());
        let key = |segment: &Segment| segment.1;
        let members = (
            (first(), last(), first_of(key), last_of(key)),
            (top(n, key), bottom(n, key), max_by(key), min_by(key)),
            (count_distinct(key), median(key)),
        );
        let (earlier, later) = segments.split_at(cut.min(segments.len()));
        let mut merged = restored(&state_of(&members, earlier));
        members.merge(&mut merged, state_of(&members, later)).unwrap();

        let present = Vec::from_iter(segments.iter().copied().filter(|segment| segment.1.is_some()));
        let (mut rising, mut falling) = (present.clone(), present.clone());
        rising.sort_by_key(key);
        falling.sort_by_key(|segment| Reverse(segment.1));
        let best = |sorted: &[Segment]| (!sorted.is_empty()).then(|| sorted[..n.min(sorted.len())].to_vec());
        let distinct = BTreeSet::from_iter(present.iter().map(key)).len() as u64;
        let middle = rising.get(rising.len().saturating_sub(1) / 2).and_then(key).map(u64::from);
        let (first_key, last_key) = (present.first().and_then(key), present.last().and_then(key));
        let expected = (
            (segments.first().copied(), segments.last().copied(), first_key, last_key),
            (best(&falling), best(&rising), falling.first().copied(), rising.first().copied()),
            ((distinct > 0).then_some(distinct), middle),
        );
        prop_assert_eq!(&members.output(&merged), &expected);
        prop_assert_eq!(&output_of(&members, &segments), &expected);
    }
}

proptest! {
    #![proptest_config(seeded(16))]

    /// The sizes and spreads let some states be exact, some approximate, and some widened.
    #[test]
    fn sketches_merge_in_any_order(
        dealt in vec(((-1.0..1.0f64, 0..200i32), select(&[0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3][..])), 500..9000),
        spread in select(&[1, 10, 200][..]),
        order in orders(),
    ) {
        let number = |&(fraction, exponent): &(f64, i32)| fraction * 2f64.powi(exponent % spread);
        let dealt = Vec::from_iter(dealt.iter().map(|(parts, pane)| (number(parts), *pane)));
        let own = |number: &f64| *number;
        let shares: [f64; 51] = std::array::from_fn(|index| index as f64 / 50.0);
        assert_order_is_irrelevant((count_distinct(own), quantiles(shares, own)), &dealt, &order);
    }
}

#[test]
fn the_sign_of_an_extreme_zero_does_not_depend_on_the_order() {
    let own = |number: &f64| *number;
    for zeros in [[0.0, -0.0], [-0.0, 0.0]] {
        assert_eq!(format!("{:?}", output_of(&(min(own), max(own)), &zeros)), "(Some(-0.0), Some(0.0))");
    }
}

#[test]
fn a_mean_is_the_same_however_its_total_came_about() {
    let mean = average(|number: &f64| *number);
    for small in (1..200).map(|count| f64::from(count) / 1e10) {
        assert_eq!(output_of(&mean, &[1e30, small, -1e30]), output_of(&mean, &[1e30, -1e30, small]));
    }
}

#[test]
fn aggregations_that_depend_on_the_order_offer_no_copy_outside_a_sliding_window() {
    fn offers_copy(aggregation: impl Aggregation<u8>) -> bool {
        let states = [aggregation.start(), state_of(&aggregation, &[1])];
        states.iter().any(|state| aggregation.copy_state(state).is_some())
    }
    let own = |number: &u8| *number;
    let offers = [
        offers_copy(conj()),
        offers_copy(fold(0, |total, number| *total += number).merging(|total, more| *total += more)),
        offers_copy(first()),
        offers_copy(last()),
        offers_copy(max_by(own)),
        offers_copy(bottom(2, own)),
        offers_copy(conj().optional()),
        offers_copy((count(), first())),
    ];
    assert_eq!(offers, [false; 8]);
}
