use std::io::Write;

use pipeline::query::Query;
use pipeline::records::{Time, TimeSpelling, TimeUnit, Value, parse_duration};

use crate::support::*;

fn read(value: impl Into<Value>, format: Option<&str>, unit: Option<TimeUnit>) -> String {
    let time = TimeSpelling { format: format.map(String::from), unit }.read(&value.into());
    time.map_or_else(|error| error.to_string(), |time| time.to_string())
}

#[test]
fn year_first_spellings_read_the_same() {
    for text in [
        "2001-02-03T16:05:00Z",
        "2001-02-03t16:05:00.0009z",
        " 2001/02/03 16:05 ",
        "2001.2.3 4:05 PM",
        "2001-02-03 16:05:00,000 UTC",
        "2001-02-03T21:35:00+05:30",
        "2001-02-03 11:05 -0500",
        "2001-02-03T17:05:00+01",
        "2001-02-03T17:05:00+01:00[+01:00]",
        "20010203T160500Z",
        "981216300000",
    ] {
        assert_eq!(read(text, None, None), "2001-02-03T16:05:00.000Z", "{text}");
    }
    assert_eq!("1969-12-31".parse(), Ok(Time::from_millis(-86_400_000)));
    assert_eq!(read(-0.5, None, None), "1969-12-31T23:59:59.999Z");
}

#[test]
fn an_ambiguous_time_names_the_option_that_settles_it() {
    assert_has(&read("03/04/2024", None, None), &["\"03/04/2024\"", "--time-format"]);
    assert_eq!(read("03/04/2024", Some("%d/%m/%Y"), None), "2024-04-03T00:00:00.000Z");
    assert_eq!(read("03/04/2024 01:00 +0100", Some("%m/%d/%Y %H:%M %z"), None), "2024-03-04T00:00:00.000Z");
    assert_eq!(read(20240403, Some("%Y%m%d"), None), "2024-04-03T00:00:00.000Z");
    assert_has(&read(1714521600, None, None), &["--time-unit"]);
    assert_has(&read(1714521600000000i64, None, None), &["--time-unit"]);
    assert_eq!(read(1714521600.001, None, Some(TimeUnit::Seconds)), "2024-05-01T00:00:00.001Z");
    assert_eq!(read(1714521600001999999i64, None, Some(TimeUnit::Nanoseconds)), "2024-05-01T00:00:00.001Z");
    assert_eq!(read(45413.5, None, Some(TimeUnit::SerialDays)), "2024-05-01T12:00:00.000Z");
    for text in ["2024-02-30", "2024-01-01 25:00", "2024-01-01 10:00 EST", "2024", "soon"] {
        assert_has(&read(text, None, None), &["not a valid time"]);
    }
}

#[test]
fn a_duration_is_a_whole_number_of_milliseconds() {
    let millis = |text| parse_duration(text).ok().map(|duration| duration.as_millis());
    assert_eq!(["1.1s", "1e3ms", "0.5d", "0s"].map(millis), [1100, 1000, 43_200_000, 0].map(Some));
    assert_eq!(["1", "s", "-1s", "1.5ms", "1.0000001s", "1w", "infs", "1e30d"].map(millis), [None; 8]);
}

/// Each answer as `value@time`, for messages with the value 1 at these times in milliseconds.
fn labelled(query: &str, times: &[i64]) -> String {
    let mut evaluation = query.parse::<Query>().unwrap().start();
    for time in times {
        evaluation.push(message(values(&format!(r#"{{"t":{time},"v":1,"odd":{}}}"#, time % 2)).remove(0)));
    }
    let answers = evaluation.finish().map(Result::unwrap);
    Vec::from_iter(answers.map(|answer| format!("{}@{}", answer.value, answer.time.millis()))).join(" ")
}

#[test]
fn a_period_is_labelled_by_its_start() {
    for (query, expected) in [
        (".v.sum(10ms)", "2@10 0@20 1@30"),
        (".v.sum(10ms).where(_ > 0).scale(2)", "4@10 2@30"),
        (".v.partition-every(10ms).concat()", "1@10 1@10 1@30"),
        (".group-by(odd).v.sum(10ms)", r#"{"0":1,"1":1}@10 {"1":1}@30"#),
        (".v.sum(10ms).group-by(_ > 0).rate(20ms)", r#"{"true":1}@0 {"false":1,"true":1}@20"#),
        (".v.zip(a: sum(10ms), b: sum(20ms))", r#"{"a":2,"b":2}@10 {"a":0,"b":null}@20 {"a":1,"b":1}@30"#),
        (".v.merge(sum(10ms), sum(20ms)).where(_ > 0).add(1)", "3@10 3@0 2@30 2@20"),
        (".v.sum(10ms).max(20ms)", "2@0 1@20"),
        (".v.sum(10ms).max()", "2@12"),
        (".v.sum()", "3@12"),
        (".group-by(odd).v.sum()", r#"{"0":1,"1":2}@12"#),
        (".v", "1@12 1@15 1@31"),
        (".v.after(5ms)", "[1,1]@17 [1]@31"),
    ] {
        assert_eq!(labelled(query, &[12, 15, 31]), expected, "{query}");
    }
    assert_eq!(labelled(".v.sum()", &[31, 12, 15]), "3@12");
    assert_eq!(labelled(".v.sum(10ms)", &[-11, -10, -1, 0]), "1@-20 2@-10 1@0");
}

#[test]
fn times_before_1970_are_read_in_every_spelling() {
    let expected = "1931-03-04T12:00:00.000Z";
    for text in
        ["1931-03-04T12:00:00Z", "1931/3/4 12:00", "1931-03-04 13:00:00.0009+01", "19310304T120000Z", "-1225368000000"]
    {
        assert_eq!(read(text, None, None), expected, "{text}");
    }
    assert_eq!(read("04/03/1931 12", Some("%d/%m/%Y %H"), None), expected);
    assert_eq!(read("-1225368000", Some("%s"), None), expected);
    assert_eq!(read(-1_225_368_000, None, Some(TimeUnit::Seconds)), expected);
    assert_eq!(read(-1_225_367_999_999_999i64, None, Some(TimeUnit::Microseconds)), expected);
    assert_eq!(read(11386.5, None, Some(TimeUnit::SerialDays)), expected);
    assert_has(&read(-1_225_368_000, None, None), &["--time-unit s"]);

    let arguments = [".v.sum(1d)", "--format", "csv", "--time", "t", "--with-time", "-o", "csv"];
    let days = run(&arguments, "t,v\n1969-12-31 01:00,1\n-1,2\n1970-01-01,4\n");
    assert_eq!(days.stdout, "time,value\n1969-12-31T00:00:00.000Z,3\n1970-01-01T00:00:00.000Z,4\n", "{days:?}");
}

#[test]
fn dates_that_would_be_taken_for_milliseconds_are_refused_before_any_result() {
    let ask = |times: &str, options: &[&str]| {
        let arguments = [&[".v", "--format", "csv", "--time", "t", "--skip-invalid"], options].concat();
        run(&arguments, format!("t,v\n{}", String::from_iter(times.split(' ').map(|time| format!("{time},1\n")))))
    };
    for (times, option) in [
        ("45413 45414.5", "--time-unit serial"),
        (&*["45413"; 1500].join(" "), "--time-unit serial"),
        ("45000 45003 2958465", "--time-unit serial"),
        ("45413 2024-05-02", "--time-unit serial"),
        ("20240501 20240502", "--time-format %Y%m%d"),
        ("20240501120000", "--time-format %Y%m%d%H%M%S"),
    ] {
        let refused = ask(times, &[]);
        assert_eq!((refused.is_ok, &*refused.stdout), (false, ""));
        assert_has(&refused.stderr, &["line 2: field \"t\"", option, "--time-unit ms"]);
    }
    for (times, options) in [
        ("45413 45414", &["--time-unit", "ms"][..]),
        ("45413 45414", &["--time-unit", "serial"]),
        ("1500 45413", &[]),
        ("0 30000", &[]),
        ("30000 90000", &[]),
        ("1970-01-01T00:00:30Z 1970-01-01T00:00:40Z", &[]),
    ] {
        let taken = ask(times, options);
        assert_eq!((&*taken.stdout, &*taken.stderr), ("1\n1\n", ""), "{times}");
    }
}

#[test]
fn a_serial_date_is_refused_while_the_pipe_is_open() {
    let mut child = command(&[".rate(1d)", "--time", "t"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"{\"t\":45413}\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(!output.status.success());
    assert_has(&String::from_utf8_lossy(&output.stderr), &["--time-unit serial"]);
}

#[test]
fn a_serial_date_is_refused_after_an_empty_date_and_among_real_dates() {
    for first in ["0", "2024-05-01"] {
        let ran = run(&[".rate(1d)", "--format", "csv", "--time", "t"], format!("t,v\n{first},1\n45414,1\n45415,1\n"));
        assert_eq!((ran.is_ok, &*ran.stdout), (false, ""));
        assert_has(&ran.stderr, &["line 3", "--time-unit serial"]);
    }
}
