//! A cell keeps its text, and is converted by its use.

use std::collections::HashSet;
use std::io::Cursor;

use pipeline::query::Predicate;
use pipeline::records::{Decimal, Format, Options, Reader, Time, Value};
use serde::Deserialize;

use crate::support::*;

fn rows_with(table: &str, options: Options) -> Vec<Value> {
    let reader = Reader::new(Cursor::new(table.to_owned()), options.format(Format::Csv).header_line(1)).unwrap();
    reader.map(|record| record.unwrap().value).collect()
}

fn rows(table: &str) -> Vec<Value> {
    rows_with(table, Options::default())
}

/// Makes a table whose column `a` has these cells.
fn column(cells: &[&str]) -> Vec<Value> {
    rows(&format!("a,b\n{}", String::from_iter(cells.iter().map(|cell| format!("\"{cell}\",x\n")))))
}

fn query(text: &str, rows: Vec<Value>) -> String {
    answers(&text.parse().unwrap(), rows)
}

#[test]
fn every_case_of_a_file_passes_through_the_command() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("records.json")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut failures = Vec::new();
    for case in &cases {
        let path = folder.path().join(&*case["file"].text());
        std::fs::write(&path, &*case["text"].text()).unwrap();
        let mut arguments = vec![case["query"].as_str().unwrap(), path.to_str().unwrap()];
        arguments.extend(case["args"].to::<Vec<&str>>().unwrap());
        let ran = run(&arguments, "");
        let passes = match (case["error"].as_str(), case["printed"].as_str()) {
            (Some(error), _) => !ran.is_ok && ran.stderr.contains(error),
            (_, Some(printed)) => ran.is_ok && ran.stdout == printed,
            _ => ran.is_ok && Value::from(values(&ran.stdout)) == case["output"],
        };
        if !passes {
            failures.push(format!("{}: {ran:?}", case["name"]));
        }
    }
    assert!(cases.len() >= 20 && failures.is_empty(), "{failures:#?}");
}

#[test]
fn a_cell_prints_as_a_number_only_if_it_is_a_plain_one() {
    for text in ["007", "+4930123", "0E8", "1e1", "1.", "-", "NaN", "0x1F", "1,2", "1,234", "$5", "(2)", "true"] {
        assert_eq!(query(".a", column(&[text])), format!("{text:?}"));
    }
    for text in ["0", "-8", "1.5e-7", "0.10000000000000001", "18446744073709551615", "1234567890123456789012345"] {
        assert_eq!(query(".a", column(&[text])), text);
    }
    assert_eq!(query(".a", column(&["-.5", "1.50", "9007199254740993.0"])), "-0.5 1.50 9007199254740993");
    assert_eq!(query(".a", rows("a;b\n1.234,5;x\n192.168.100.200;x")), r#"1234.5 "192.168.100.200""#);
}

#[test]
fn csv_output_keeps_the_digits_of_cells_and_guards_against_formulas() {
    let ran = run(&[".", "--format", "csv", "--output", "csv"], "a;b;c\n2,50;007;=1+1\n");
    assert_eq!(ran.stdout, "a,b,c\n2.5,007,'=1+1\n");
    assert_eq!(run(&[".", "--format", "csv", "--output", "csv"], "a,b\n1.10,0E8\n").stdout, "a,b\n1.10,0E8\n");
}

#[test]
fn keys_are_the_text_as_written() {
    let codes = || column(&["1.1", "1.10", "7", "007", "0E0", "0E8", "7"]);
    assert_eq!(query(".group-by(a).rate()", codes()), r#"{"007":1,"0E0":1,"0E8":1,"1.1":1,"1.10":1,"7":2}"#);
    assert_eq!(values(&query(".group-by([a b]).rate()", codes()))[0].as_object().unwrap().len(), 6);
    let mut distinct = HashSet::<Value>::from_iter(codes().iter().map(|row| row["a"].clone()));
    distinct.extend(values(r#"7 1.1 "1.10" "007""#));
    assert_eq!(distinct.len(), 6);
}

#[test]
fn numbers_are_read_as_people_save_them() {
    for (text, number) in [
        ("007", "7"),
        ("+5", "5"),
        ("1E3", "1000"),
        ("−2.5", "-2.5"),
        ("$1,200.50", "1200.5"),
        ("$1,200", "1200"),
        ("($20.00)", "-20"),
        ("$(20.00)", "-20"),
        ("-$3", "-3"),
        ("$-3", "-3"),
        (" 5 EUR ", "5"),
        ("CHF 1'200.05", "1200.05"),
        ("1,234,567", "1234567"),
        ("₹12,34,567", "1234567"),
        ("1 234", "1234"),
        ("n/a", "0"),
        ("#N/A", "0"),
        ("NULL", "0"),
        ("-", "0"),
    ] {
        assert_eq!(query(".a.sum()", column(&[text])), number, "{text}");
        assert_eq!(ask(".sum()", &format!("{text:?}")), number, "{text} in JSON");
    }
    assert_eq!(query(".a.sum()", rows("a;b\n1.200,50 €;x\n(0,25 €);x")), "1200.25");
    for text in
        ["broken", "5 kg", "SKU 12", "50%", "65+", "1-2", "2024-05-01", "10.0.0.1", "--5", "(5", "$5€", "1,23,4"]
    {
        assert_has(&query(".a.sum()", column(&[text])), &["`sum` needs a number", text]);
        for test in ["a > 1", "a = 1", "a != 1", "not a < 1", "a in [1 2]", "a.scale(2) > 1"] {
            assert_has(&query(&format!(".where({test})"), column(&[text])), &["<message 1", "needs a number", text]);
        }
    }
    assert_eq!(query(".where(a < 5).a", column(&["n/a", "", "004"])), r#""004""#);
    assert_eq!(query(".a.mean()", column(&["n/a", "0.1", "0.2", "0"])), "0.1");
}

#[test]
fn an_ambiguous_number_names_the_option_that_settles_it() {
    for (table, point, comma) in [("a,b\n\"1,234\",x", "1234", "1.234"), ("a;b\n1.234;x", "1.234", "1234")] {
        for text in [".a.sum()", ".where(a > 2)", ".a.max()"] {
            assert_has(&query(text, rows(table)), &["more than one way", "--decimal"]);
        }
        assert_has(&rows(table)[0]["a"].to::<f64>().unwrap_err().to_string(), &["--decimal"]);
        assert_has(&query(".group-by(a).rate()", rows(table)), &["234\":1}"]);
        for (decimal, expected) in [(Decimal::Point, point), (Decimal::Comma, comma)] {
            assert_eq!(query(".a.sum()", rows_with(table, Options::default().decimal(decimal))), expected);
        }
    }
    for table in ["a\tb\n1,5\tx", "a,b\n€1.200,x", "a;b\n1.234;2,5", "a;b\n1,234;2.5"] {
        assert_has(&query(".a.sum()", rows(table)), &["--decimal"]);
    }
    assert_eq!(query(".a.sum()", rows("a;b\n1,234;2,5")), "1.234");
    assert_has(&ask(".sum()", r#""1,234""#), &["more than one way"]);
}

#[test]
fn mixed_currencies_are_an_error() {
    for text in [
        ".a.sum()",
        ".a.rolling-sum()",
        ".a.mean()",
        ".a.min()",
        ".a.max()",
        ".a.quantiles()",
        ".partition-every().group-counts(b, a)",
    ] {
        assert_has(&query(text, column(&["$5", "1", "9", "€2"])), &["mixes the currencies $ and €"]);
    }
    for text in [".where(a > b)", ".where(a = b)", ".top(1)"] {
        assert_has(&query(text, rows("a,b\n$5,€5")), &["mixes the currencies $ and €"]);
    }
    assert_eq!(query(".group-by(b).a.sum()", rows("a,b\n$5,us\n€2,eu\n1,us")), r#"{"eu":2,"us":6}"#);
}

#[test]
fn two_cells_compare_as_numbers_unless_they_are_words_or_codes() {
    let table = || rows("a,b,n\n10,9,1\n5.0,$5.00,2\n0E0,0E8,3\npear,apple,4\nn/a,3,5\n007,7,6");
    assert_eq!(query(".where(a > b).n", table()), "1 4");
    assert_eq!(query(".where(a = b).n", table()), "2");
    assert_has(&query(".where(a > b)", rows("a,b\nbroken,3")), &["needs a number", "broken"]);
    assert_eq!(query(".where(a in ['10' '007'] or a contains 'E').n", table()), "1 3 6");
}

#[test]
fn a_cell_as_a_condition_is_a_boolean() {
    let flags = || column(&["true", "FALSE", "Yes", "no", "1", "0", "n/a", ""]);
    assert_eq!(query(".where(a).a", flags()), r#""true" "Yes" 1"#);
    assert_eq!(query(".where(a = false).a", flags()), r#""FALSE" "no" 0"#);
    assert_eq!(query(".a.not()", flags()), "false true false true false true true true");
    assert_has(&query(".where(a)", column(&["maybe"])), &["needs true or false", "maybe", "exists?()"]);
}

#[test]
fn a_predicate_can_report_what_is_invalid() {
    let (rule, row) = ("a >= 500".parse::<Predicate>().unwrap(), column(&["broken"]).remove(0));
    assert_has(&rule.try_test(&row).unwrap_err().to_string(), &["needs a number", "broken"]);
    assert!(!rule.test(&row));
    assert_eq!(rule.try_test(&column(&["0503"])[0]), Ok(true));
}

#[test]
fn a_typed_record_follows_the_types_of_its_fields() {
    #[derive(Debug, PartialEq, Deserialize)]
    enum Size {
        #[serde(rename = "10")]
        Ten,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Rest {
        count: u8,
        is_new: bool,
        town: String,
    }
    #[derive(Debug, PartialEq, Deserialize)]
    struct Order {
        zip: String,
        paid: bool,
        price: f64,
        id: u128,
        stock: Option<i32>,
        size: Size,
        at: Time,
        raw: Value,
        #[serde(flatten)]
        rest: Rest,
    }
    let table = "zip,paid,price,id,stock,size,at,raw,count,is_new,town\n\
                 12345,TRUE,\"$1,200.50\",12345678901234567890123,007,10,1500,1.10,3,false,Bern";
    let order: Order = rows(table)[0].to().unwrap();
    let expected = Order {
        zip: "12345".into(),
        paid: true,
        price: 1200.5,
        id: 12345678901234567890123,
        stock: Some(7),
        size: Size::Ten,
        at: Time::from_millis(1500),
        raw: "1.10".into(),
        rest: Rest { count: 3, is_new: false, town: "Bern".into() },
    };
    assert_eq!(order, expected);
    for text in ["2.5", "300", "many", "1.0000000000000000000001"] {
        assert!(column(&[text])[0]["a"].to::<u8>().is_err(), "{text}");
    }
}

#[test]
fn a_cell_is_written_with_the_zeros_of_its_fraction() {
    assert_eq!(
        query(".a", column(&["1.1", "1.10", "-2.500", "5.00", "100", "1.5e10"])),
        "1.1 1.10 -2.500 5 100 15000000000"
    );
    assert_eq!(query(".a", rows("a;b\n2,50;x\n")), "2.5");
}

#[test]
fn a_result_keeps_its_currency() {
    for text in [".a.scale(2).sum()", ".a.add(0).max()", ".a.scale(100).mean()"] {
        assert!(query(text, column(&["$5", "€7"])).contains("mixes the currencies $ and €"), "{text}");
    }
    assert_eq!(query(".a.scale(100).sum()", column(&["$5.25", "$1", "2"])), "825");
    let days = run(&[".p.sum(1d).sum(7d)", "--format", "csv", "--time", "t"], "t,p\n2024-05-02,$5\n2024-05-03,€7\n");
    assert!(!days.is_ok && days.stderr.contains("mixes the currencies"), "{days:?}");
}

#[test]
fn moving_averages_and_quantiles_do_not_mix_the_currencies_of_their_periods() {
    let table = "t,p\n2024-05-02,$5\n2024-05-03,€7\n";
    for text in [".p.moving-average(1d)", ".p.quantiles(1d, quantiles: [0.5]).'0.5'.sum(7d)"] {
        let ran = run(&[text, "--format", "csv", "--time", "t"], table);
        assert!(!ran.is_ok && ran.stderr.contains("mixes the currencies $ and €"), "{text}: {ran:?}");
    }
}
