//! The times at which cron expressions fire.

use std::collections::BTreeSet;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use pipeline::jobs::Cron;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

fn next_after(cron: &Cron, time: Timestamp) -> Timestamp {
    let next = cron.next_after(time.as_millisecond().unsigned_abs()).unwrap();
    Timestamp::from_millisecond(next.try_into().unwrap()).unwrap()
}

/// Checks the firings that follow `start`. Each is written as the day of the month, the local time and the offset.
#[track_caller]
fn assert_fires(expression: &str, zone: &str, start: &str, expected: &[&str]) {
    let cron = Cron::new(expression).in_zone(zone);
    let mut time: Timestamp = start.parse().unwrap();
    let mut firings = Vec::new();
    for _ in expected {
        time = next_after(&cron, time);
        firings.push(time.to_zoned_datetime(TimeZone::get(zone).unwrap()).strftime("%d %H:%M%:z").to_string());
    }
    assert_eq!(firings, expected, "{expression} in {zone}");
}

#[test]
fn a_skipped_time_fires_when_the_clocks_jump() {
    let (paris, start) = ("Europe/Paris", "2026-03-29T00:00+01:00");
    assert_fires("30 2,14 * * *", paris, start, &["29 03:00+02:00", "29 14:30+02:00", "30 02:30+02:00"]);
    assert_fires("30 2 * * *", paris, start, &["29 03:00+02:00", "30 02:30+02:00"]);
    assert_fires("0 */2 * * *", paris, start, &["29 03:00+02:00", "29 04:00+02:00"]);
    assert_fires("*/30 2-3 * * *", paris, start, &["29 03:00+02:00", "29 03:30+02:00", "30 02:00+02:00"]);
}

#[test]
fn a_repeated_time_fires_the_first_time() {
    let (paris, start) = ("Europe/Paris", "2026-10-25T00:00+02:00");
    assert_fires("30 2,14 * * *", paris, start, &["25 02:30+02:00", "25 14:30+01:00", "26 02:30+01:00"]);
    assert_fires("*/30 2 * * *", paris, start, &["25 02:00+02:00", "25 02:30+02:00", "26 02:00+01:00"]);
    assert_fires("30 2,14 * * *", paris, "2026-10-25T02:10+01:00", &["25 14:30+01:00"]);
}

#[test]
fn an_expression_for_every_hour_keeps_its_pace() {
    for expression in ["30 * * * *", "30 0-23 * * *"] {
        let spring = ["08 01:30-05:00", "08 03:30-04:00"];
        assert_fires(expression, "America/New_York", "2026-03-08T01:00-05:00", &spring);
        let autumn = ["01 01:30-04:00", "01 01:30-05:00", "01 02:30-05:00"];
        assert_fires(expression, "America/New_York", "2026-11-01T01:00-04:00", &autumn);
    }
}

#[test]
fn the_rule_holds_for_a_shift_of_half_an_hour() {
    let zone = "Australia/Lord_Howe";
    assert_fires("15 2,14 * * *", zone, "2026-10-04T00:00+10:30", &["04 02:30+11:00", "04 14:15+11:00"]);
    assert_fires("45 1,13 * * *", zone, "2026-04-05T00:00+11:00", &["05 01:45+11:00", "05 13:45+10:30"]);
}

#[test]
fn the_rule_holds_for_a_shift_at_midnight() {
    let santiago = "America/Santiago";
    assert_fires("0 0,12 * * *", santiago, "2025-09-06T13:00-04:00", &["07 01:00-03:00", "07 12:00-03:00"]);
    assert_fires("30 11,23 * * *", santiago, "2025-04-05T13:00-03:00", &["05 23:30-03:00", "06 11:30-04:00"]);
    // Samoa skipped the whole of Friday, 30 December 2011.
    assert_fires("0 9 * * FRI", "Pacific/Apia", "2011-12-29T12:00-10:00", &["31 00:00+14:00", "06 09:00+14:00"]);
}

#[test]
fn an_expression_with_a_year_ends_after_its_last_firing() {
    // The last hour of this day happens twice.
    let (expression, zone) = ("0 30 * 5 4 * 2025", "America/Santiago");
    assert_fires(expression, zone, "2025-04-05T23:00-03:00", &["05 23:30-03:00", "05 23:30-04:00"]);

    let last: Timestamp = "2025-04-05T23:30-04:00".parse().unwrap();
    let error = Cron::new(expression).in_zone(zone).next_after(last.as_millisecond().unsigned_abs()).unwrap_err();
    assert_eq!(
        error.to_string(),
        r#"the schedule "0 30 * 5 4 * 2025" has no next time: it names no date in the future"#
    );
}

/// Applies the rule by reading a clock once a minute, and returns the firings after `start` and up to `end`.
fn watch_the_clock(
    zone: &TimeZone,
    hours: &[i8],
    minutes: &BTreeSet<i8>,
    start: Timestamp,
    end: Timestamp,
) -> Vec<Timestamp> {
    let is_named = |local: DateTime| hours.contains(&local.hour()) && minutes.contains(&local.minute());
    let mut firings = Vec::new();
    let mut latest_local = zone.to_datetime(start);
    let mut now = start;
    while now < end {
        now = now.checked_add(MINUTE).unwrap();
        let local = zone.to_datetime(now);
        let mut passed_a_named_time = false;
        while latest_local < local {
            latest_local = latest_local.checked_add(MINUTE).unwrap();
            passed_a_named_time |= is_named(latest_local);
        }
        let fires = if hours.len() == 24 { is_named(local) } else { passed_a_named_time };
        if fires {
            firings.push(now);
        }
    }
    firings
}

fn list<'a>(numbers: impl IntoIterator<Item = &'a i8>) -> String {
    Vec::from_iter(numbers.into_iter().map(i8::to_string)).join(",")
}

const ZONES: &[&str] = &[
    "Europe/Paris",
    "America/New_York",
    "America/Santiago",
    "America/Havana",
    "America/Nuuk",
    "Australia/Lord_Howe",
    "Pacific/Chatham",
    "Antarctica/Troll",
];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn firings_around_any_change_of_the_clocks_follow_the_rule(
        zone_name in select(ZONES),
        change in 0..20_usize,
        hours in prop_oneof![1 => Just(Vec::from_iter(0..24)), 3 => subsequence(Vec::from_iter(0..24_i8), 1..24)],
        minutes in prop::collection::btree_set(prop_oneof![Just(0), Just(30), 0..60_i8], 1..4),
        seconds_from_change in prop::collection::vec(-7300..7300_i64, 10),
    ) {
        let zone = TimeZone::get(zone_name).unwrap();
        let change = zone.following("2016-01-01T00:00Z".parse().unwrap()).nth(change).unwrap().timestamp();
        let from_change = |seconds| change.checked_add(SignedDuration::from_secs(seconds)).unwrap();
        let start = from_change(-4 * 3600);
        let expected = watch_the_clock(&zone, &hours, &minutes, start, from_change(28 * 3600));
        let cron = Cron::new(format!("{} {} * * *", list(&minutes), list(&hours))).in_zone(zone_name);

        let mut time = start;
        for firing in &expected {
            time = next_after(&cron, time);
            prop_assert_eq!(time, *firing);
        }
        // A process can also start at any moment between two firings.
        for time in seconds_from_change.into_iter().chain([-1, 0]).map(from_change) {
            prop_assert_eq!(Some(&next_after(&cron, time)), expected.iter().find(|firing| **firing > time));
        }
    }
}
