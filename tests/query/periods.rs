//! Periods of days, weeks and months, and time zones.

use std::collections::BTreeMap;
use std::time::Duration;

use pipeline::query::{Aggregate, Message, Operators, Query, Unfit};
use pipeline::records::{Period, Time, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

#[test]
fn the_command_labels_each_period_in_its_zone() {
    let input = ["2024-03-30T22:59Z", "2024-03-30T23:00Z", "2024-03-31T21:59Z", "2024-03-31T22:00Z"]
        .map(|time| format!("{{\"t\":\"{time}\"}}\n"))
        .concat();
    let count = |period, zone| {
        let arguments = [".rate()", "--time", "t", "--period", period, "--time-zone", zone, "--with-time", "-o", "csv"];
        let ran = run(&arguments, &*input);
        assert_eq!(ran.stderr, "");
        ran.stdout.replace("T00:00:00.000", " ").replace("time,value\n", "")
    };
    assert_eq!(count("1d", "Europe/Berlin"), "2024-03-30 +01:00,1\n2024-03-31 +01:00,2\n2024-04-01 +02:00,1\n");
    assert_eq!(count("1w", "Europe/Berlin"), "2024-03-25 +01:00,3\n2024-04-01 +02:00,1\n");
    assert_eq!(count("3mo", "Europe/Berlin"), "2024-01-01 +01:00,3\n2024-04-01 +02:00,1\n");
    assert_eq!(count("1mo", "UTC"), "2024-03-01 Z,4\n");
}

#[test]
fn an_unknown_zone_is_pointed_out() {
    assert_has(&run(&[".rate(1d)", "--time-zone", "Berlin"], "").stderr, &["did you mean `Europe/Berlin`?"]);
}

#[test]
fn a_time_without_an_offset_is_local_to_the_zone() {
    let in_new_york = |time: &str, options: &[&str]| {
        let arguments = [&[".x", "--time", "t", "--time-zone", "America/New_York", "--with-time"], options].concat();
        let ran = run(&arguments, format!(r#"{{"t":{time},"x":1}}"#));
        assert_eq!(ran.stderr, "");
        values(&ran.stdout)[0]["time"].text().replace(":00.000", " ")
    };
    for (time, options, expected) in [
        (r#""2024-03-31""#, &[][..], "2024-03-31T00:00 -04:00"),
        (r#""20240131T1200""#, &[], "2024-01-31T12:00 -05:00"),
        (r#""31/03/2024 08:00""#, &["--time-format", "%d/%m/%Y %H:%M"], "2024-03-31T08:00 -04:00"),
        ("45382.5", &["--time-unit", "serial"], "2024-03-31T12:00 -04:00"),
        // The clock skips the first of these times, and shows the second twice.
        (r#""2024-03-10 02:30""#, &[], "2024-03-10T03:30 -04:00"),
        (r#""2024-11-03 01:30""#, &[], "2024-11-03T01:30 -04:00"),
        // These are the same instant in every zone.
        (r#""2024-03-31T00:00:00Z""#, &[], "2024-03-30T20:00 -04:00"),
        (r#""2024-03-31 02:00+02""#, &[], "2024-03-30T20:00 -04:00"),
        ("1711843200000", &[], "2024-03-30T20:00 -04:00"),
        ("1711843200", &["--time-format", "%s"], "2024-03-30T20:00 -04:00"),
    ] {
        assert_eq!(in_new_york(time, options), expected, "{time}");
    }
}

#[test]
fn times_without_an_offset_are_compared_in_the_zone() {
    let times = "\"2024-05-01 12:00\"\n\"2024-05-01T14:00Z\"\n";
    for query in [".max()", ".sort(. desc).limit(1)"] {
        assert_eq!(run(&[query], times).stdout, "\"2024-05-01T14:00Z\"\n");
        assert_eq!(run(&[query, "--time-zone", "America/New_York"], times).stdout, "\"2024-05-01 12:00\"\n");
    }
}

#[test]
fn a_zone_that_the_system_lacks_comes_from_the_program() {
    let database = tempfile::tempdir().unwrap();
    std::fs::write(database.path().join("Other"), "TZif").unwrap();
    let mut command = command(&[".limit(0)", "--time-zone", "Europe/Berlin"]);
    let output = command.env("TZDIR", database.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Gives the hours of each period.
#[derive(Clone)]
struct Hours;

impl Aggregate for Hours {
    fn add(&mut self, _: Value) -> Result<(), Unfit> {
        Ok(())
    }

    fn close(&mut self, period: Option<Duration>) -> Result<Option<Value>, Unfit> {
        Ok(period.map(|period| (period.as_secs() / 3600).into()))
    }
}

#[test]
fn an_aggregate_is_told_how_long_each_period_lasted() {
    let operators = Operators::default().periodic("hours", |_| Ok(Hours));
    let query = Query::parse_with(".hours(1d).partition-every(1w)", &operators).unwrap();
    let mut evaluation = query.time_zone("Europe/Berlin".parse().unwrap()).start();
    for time in ["2024-10-25T12:00Z", "2024-10-28T12:00Z"] {
        evaluation.push(Message::new(0).at(time.parse::<Time>().unwrap()));
    }
    assert_eq!(Vec::from_iter(evaluation.finish().map(|answer| answer.unwrap().value)), values("[24,24,25] [24]"));
}

const ZONES: &[&str] = &["Europe/Berlin", "America/Sao_Paulo", "Pacific/Apia", "Australia/Lord_Howe", "Asia/Kathmandu"];
/// Each period, with a `strftime` pattern that gives all its times the same label.
const PERIODS: &[(Period, &str)] =
    &[(Period::Days(1), "%F"), (Period::Weeks(1), "%G-%V"), (Period::Months(1), "%Y-%m")];

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn each_message_is_counted_in_its_local_day_week_or_month(
        zone in select(ZONES),
        (period, label) in select(PERIODS),
        quarter_hours in vec(0..40_000i64, 1..200),
    ) {
        let label = |millis| {
            jiff::Timestamp::from_millisecond(millis).unwrap().in_tz(zone).unwrap().strftime(label).to_string()
        };
        let query = ".rate().where(_ > 0)".parse::<Query>().unwrap();
        let mut evaluation = query.period(period).time_zone(zone.parse().unwrap()).delay(Duration::MAX).start();
        let mut expected = BTreeMap::<String, u64>::new();
        for quarter_hour in quarter_hours {
            // The times start in March 2011, and Samoa skipped a day in that year.
            let millis = 1_299_999_600_000 + quarter_hour * 900_000;
            evaluation.push(Message::new(0).at(millis));
            *expected.entry(label(millis)).or_default() += 1;
        }
        let answers = evaluation.finish().map(Result::unwrap);
        let found = answers.map(|answer| (label(answer.time.millis()), answer.value.to().unwrap()));
        prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    }
}
