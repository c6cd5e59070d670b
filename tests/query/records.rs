//! Files as people save them.

use std::io::{Cursor, Write};

use flate2::write::GzEncoder;
use pipeline::records::{Format, Options, Reader, limits};

use crate::support::*;

fn read(bytes: impl Into<Vec<u8>>, options: Options) -> String {
    let records = Reader::new(Cursor::new(bytes.into()), options).unwrap();
    let records =
        records.map(|record| record.map_or_else(|error| format!("<{error}>"), |record| record.value.to_string()));
    Vec::from_iter(records).join(" ")
}

fn table() -> Options {
    Options::default().format(Format::Csv)
}

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

const CLEAN: &str = "item,price,stock\n\"thé, green\",2.5,10\nmilk,-1.125,\n";
const RECORDS: &str = r#"{"item":"thé, green","price":2.5,"stock":10} {"item":"milk","price":-1.125,"stock":null}"#;

#[test]
fn ordinary_variants_of_a_table_read_the_same() {
    let semicolons = "item;price;stock\nthé, green;2,5;10\nmilk;-1,125;\n";
    let texts = [
        CLEAN.into(),
        semicolons.into(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\n\n  \n,,\n"),
        CLEAN.replace('\n', ",\n"),
        format!("Stock list\n\n{CLEAN}"),
        format!("Stock list,,\n,,\n{CLEAN}"),
        format!("Stock, March\n\n{semicolons}"),
        format!("Exported,2024-01-01\nBy,shop\n\n{CLEAN}"),
        format!("Account,12345,EUR\nPeriod,2024,all\n\n{CLEAN}"),
        format!("\u{feff}{CLEAN}\u{feff}item,price,stock\n"),
        format!("sep=;\n{semicolons}"),
        format!("{CLEAN}item,price,stock\n"),
        "item\tprice\tstock\nthé, green\t2.5\t1.0e1\nmilk\t−1.125\t\n".into(),
        "item , price, stock\n \"thé, green\" , 2.5, 10\nmilk, -1.125, \n".into(),
        "\"item\"|\"price\"|\"stock\"\n\"thé, green\"|\"2.5\"|\"10\"\n\"milk\"|\"-1.125\"|\"\"\n".into(),
    ];
    let utf16 = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(format!("\u{feff}{CLEAN}").encode_utf16().flat_map(bytes));
    let joined = [gzipped(&CLEAN[..20]), gzipped(&CLEAN[20..])].concat();
    for bytes in
        texts.map(String::into_bytes).into_iter().chain([utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), joined])
    {
        for options in [table(), table().fields(["price"])] {
            assert_eq!(read(&*bytes, options), RECORDS, "{}", String::from_utf8_lossy(&bytes));
        }
    }
    let shouted = format!("Group,Figures,\n{}", CLEAN.replace("price", "PRICE"));
    assert_eq!(read(shouted, table().fields(["price"])), RECORDS);
}

#[test]
fn a_damaged_table_names_the_line_and_the_cause() {
    for (text, expected) in [
        (&b"a,b\n\"x\ny\",1\nSmith, J,2\n3,4"[..], &["<line 4: cell 3 has a value", r#"> {"a":3,"b":4}"#][..]),
        (b"a,b\n1,2\n3", &["<line 3: the row has 1 of the 2 cells"]),
        (b"a,b\n1,2\n3,\"x\n5,6\n", &["<line 3: a quote"]),
        (b"a,b\n3,\"x\n5,\"y\"\n", &["<line 2: a quote"]),
        (b"a,b\ncaf\xe9,1", &["<line 2: the text is not UTF-8", "--encoding"]),
        (b"a\0,\0b\0\n\x001\0,\x002\0", &["UTF-16"]),
        (b"1,2\n3,4", &["<line 1: the first row looks like data"]),
        (b"a,A\n1,2", &[r#"{"a":1,"A":2}"#]),
        (b"a,a\n1,2", &["several columns"]),
        (b"b,a\nx,1\ny,2\nTotal,3\n", &[r#""a":2} <line 4: the last row looks like"#]),
        (b"b,a\nTotal,1\ny,2", &[r#"{"b":"Total","a":1} {"b":"y""#]),
        (&gzipped(CLEAN)[..30], &["<"]),
    ] {
        assert_has(&read(text, table().fields(["a"])), expected);
    }
    assert_eq!(read(&b"a,b\ncaf\xe9,1"[..], table().encoding("latin1".to_owned())), r#"{"a":"café","b":1}"#);
    assert_eq!(read("x\n2020,2021\n3,4", table().header_line(2)), r#"{"2020":3,"2021":4}"#);
    assert_eq!(read(",a,a\n0,5\" pipe,\"b\" c", table()), r#"{"":0,"a":"5\" pipe","a (2)":"\"b\" c"}"#);
    assert_eq!(read("a,b\nTotal,3", table().keep_totals(true)), r#"{"a":"Total","b":3}"#);
}

#[test]
fn json_reads_as_lines_an_array_or_a_sequence() {
    let json = || Options::default().format(Format::Json);
    let expected = r#"{"a":"]\"\\"} [1] 2"#;
    assert_eq!(read("\u{feff}{\"a\":\"]\\\"\\\\\"}\r\n \r\n[1.0]\r2", Options::default()), expected);
    assert_eq!(read("[\n {\"a\":\n\"]\\\"\\\\\"}, [1],2\n]\n", json()), expected);
    assert_eq!(read("{\"a\":0,\n\"a\":\"]\\\"\\\\\"}[1] 2", json()), expected);
    assert_eq!(read("[]", json()), "");
    assert_has(&read("[1,\n{\"a\":\nx},\n3]", json()), &["1 <line 3: not valid JSON", "record 2", "> 3"]);
    assert_has(&read("[1,\n2", json()), &["1 ", "<line 2: "]);
    assert_has(&read("[1]\n[2]", json()), &["--format jsonl"]);
    assert_has(&read("[\n{}\n]", Options::default()), &["<line 1:", "--format json"]);
    assert_has(&read("a,b", Options::default()), &["--format csv"]);
}

#[test]
fn records_past_the_limits_are_refused() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(read(nested(limits::NESTING), Options::default()), nested(limits::NESTING));
    assert_has(&read(nested(limits::NESTING + 1), Options::default()), &["limit of 127"]);
    let in_field = |depth| format!("{{\"a\":1}}\n{{\"a\":{}}}\n", nested(depth));
    assert_has(&read(in_field(limits::NESTING), Options::default()), &["limit of 127"]);
    let long = "x".repeat(limits::RECORD_BYTES + 100_000);
    assert_has(
        &read(format!("1\n\"{long}\"\n3"), Options::default()),
        &["1 <line 2: the record is over the limit of 16 MiB", "> 3"],
    );
    for format in [Format::JsonLines, Format::Json, Format::Csv] {
        let mut endless = Reader::new(std::io::repeat(b'x'), Options::default().format(format)).unwrap();
        assert_has(&endless.next().unwrap().unwrap_err().to_string(), &["limit"]);
    }
}

#[test]
fn a_record_is_not_taken_for_the_header() {
    for (text, first) in [
        (",count\nfoo,3\nbar,4\n", r#"{"":"foo","count":3}"#),
        ("name\nAnn\nBob\nSmith, John\n", r#"{"name":"Ann"}"#),
        ("url\nhttp://a/x\nhttp://a/?q=a|b\nhttp://a/y\n", r#"{"url":"http://a/x"}"#),
        ("id,name\n1,x\n\n4,Smith, John\n5,Doe, Jane\n", r#"{"id":1,"name":"x"}"#),
        ("name,city\nAnn,Rome\n\nBob,Oslo\nCy,Bern\n", r#"{"name":"Ann","city":"Rome"}"#),
    ] {
        assert!(read(text, table()).starts_with(first), "{}", read(text, table()));
    }
}

#[test]
fn ditto_marks_and_totals_above_a_footnote_are_noticed() {
    let dittos = "id\tsize\n1\t\"\n2\tx\n3\t\"\n";
    assert_has(&read(dittos, table()), &["<line 2:", "--no-quotes"]);
    assert_has(&read(dittos, table().no_quotes(true)), &[r#"{"id":2,"size":"x"}"#]);
    assert_has(&read("a,b\nx,50%\nTotal,50%\n\nSource: us,\n", table()), &["<line 3: the last row looks like"]);
}
