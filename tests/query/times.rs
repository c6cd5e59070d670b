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
    assert_has(&run(&[".rate(1d)", "--time", "t"], "{\"t\":45413}").stderr, &["--time-unit serial"]);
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
