//! A table's header, its first rows and its quotes.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use pipeline::records::{Format, Options, Reader, limits};

use crate::support::*;

fn table() -> Options {
    Options::default().format(Format::Csv)
}

/// Each record or error, and then any remark in brackets.
fn read(text: &str, options: Options) -> String {
    let mut reader = Reader::new(Cursor::new(text.to_owned()), options).unwrap();
    let mut parts = Vec::new();
    for record in &mut reader {
        parts.push(record.map_or_else(|error| format!("<{error}>"), |record| record.value.to_string()));
    }
    parts.extend(reader.remark().map(|remark| format!("({remark})")));
    parts.join(" ")
}

#[test]
fn a_repeated_header_is_skipped_unless_it_could_be_a_value() {
    assert_eq!(read("w\nred\nw\n\"\"\n\n", table()), r#"{"w":"red"} {"w":"w"} {"w":null}"#);
    assert_eq!(read("w\nw\nred\n", table()), r#"{"w":"w"} {"w":"red"}"#);
    assert_eq!(read("w\nred\n\u{feff}w\nblue\n", table()), r#"{"w":"red"} {"w":"blue"}"#);
    assert_eq!(read("w,n\nw,n\nred,1\nw,n\n", table()), r#"{"w":"red","n":1}"#);
}

#[test]
fn a_table_without_a_header_has_numbered_columns() {
    let options = || table().no_header(true);
    let expected = r#"{"column1":1.5,"column2":2.5} {"column1":1.5,"column2":2.5}"#;
    for text in ["1.5,2.5\n1.5,2.5", "1,5;2,5\n1,5;2,5\n", "\n,\n1.5,2.5\n\n1.5,2.5\n", "1.5\t2.5\n1.5\t2.5\n"] {
        assert_eq!(read(text, options()), expected, "{text}");
    }
    assert_eq!(read("Title\n1.5,2.5\n1.5,2.5", options().header_line(2)), expected);
    assert_eq!(read("ann", options()), r#"{"column1":"ann"}"#);
    assert_eq!(read("", options()), "");
    assert_has(&read("1,2\n3,4\n5\n", options()), &["<line 3: the row has 1 of the 2 cells of the first row"]);
    assert_eq!(run(&[".column3.sum()", "--format", "csv", "--no-header"], "1,ann,5\n2,bob,6\n").stdout, "11\n");
}

#[test]
fn a_first_row_that_looks_like_data_is_refused() {
    for text in [
        "1,ann,5\n2,bob,6\n",
        "1,ann,5\n",
        "ann,$5.00\nbob,n/a\n",
        "ann;1,5\nbob;2,5\n",
        "2024-05-01T12:00:00Z,login\n2024-05-01T12:00:01Z,logout\n",
        "01/05/2024,rain\n02/05/2024,sun\n",
        "ann,2000\nbob,150\n",
        "ann,true\nbob,false\n",
        "ann,ann@example.com\nbob,bob@example.com\n",
        "GET,/a\nGET,/b\n",
        "5\n6\n",
    ] {
        assert_has(&read(text, table()), &["<line 1: the first row looks like data", "--no-header", "--header-line 1"]);
    }
    assert_eq!(read("name,7\nann,5\n", table().fields(["name"])), r#"{"name":"ann","7":5}"#);
    assert_eq!(read("name,7\nann,5\n", table().header_line(1)), r#"{"name":"ann","7":5}"#);
}

#[test]
fn a_header_is_found_below_rows_that_are_as_full() {
    let note = "(line 3 is taken as the header, and the text from line 1 up to it is left out)";
    for text in ["Prices\n\nprice\n1\n2\n", "# source: shop\n# exported: today\nprice\n1\n2\n"] {
        assert_eq!(read(text, table()), format!(r#"{{"price":1}} {{"price":2}} {note}"#));
    }
    let grouped = read("Details,Values\nshop,price\nnorth,1\n", table().fields(["price"]));
    assert!(grouped.starts_with(r#"{"shop":"north","price":1} (line 2"#), "{grouped}");
    assert_eq!(read("n\n\nn/a\n1\n", table()), r#"{"n":"n/a"} {"n":1}"#);
    let titled = read("Prices,\n,\nann,1\n", table().no_header(true));
    assert!(titled.starts_with(r#"{"column1":"ann","column2":1} (line 3 is taken as the first row"#), "{titled}");
}

#[test]
fn a_header_may_name_years_dates_and_ranges() {
    for text in [
        "country,2020,2021\nPeru,1.5,\n",
        "country,1/22/20,1/23/20\nPeru,0,1\n",
        "town,0-4,5-9,65+\nLima,1,2,3\n",
        "#,name,%\n1,ann,5\n",
        "id,mean,50%\n1,2,3\n",
        "name,city\n",
    ] {
        assert!(!read(text, table()).contains('<'), "{}", read(text, table()));
    }
}

#[test]
fn a_row_of_units_is_never_silently_a_record() {
    let with = |row: &str, options| read(&format!("name,mass,speed\n{row}\nann,5,6\n"), options);
    for units in [",kg,m/s", ",(stone),[furlongs]", "-,°C,%", ",$,-", ",-,-", ",degrees_north,km h-1"] {
        let expected = r#"{"name":"ann","mass":5,"speed":6} (line 2 is taken as the columns' units, and is left out)"#;
        assert_eq!(with(units, table()), expected, "{units}");
    }
    for units in ["text,kg,mph", "Units,kg,furlongs"] {
        assert_has(
            &with(units, table()),
            &["<line 2: ", "units", "--skip-invalid", "--header-line 1", r#"> {"name":"ann""#],
        );
        assert!(with(units, table().header_line(1)).starts_with(r#"{"name":"#));
    }
    assert_has(&with(",stone,furlongs", table()), &[r#""mass":"stone""#, "(line 2 is taken as a record"]);
    for record in ["bob,n/a,", "bob,,", "m,1,2", "bob,-,-"] {
        assert!(!with(record, table()).contains("line"), "{record}");
    }
    assert_eq!(read("size,unit\nm,kg\nl,g\n", table()), r#"{"size":"m","unit":"kg"} {"size":"l","unit":"g"}"#);
}

#[test]
fn the_first_record_of_a_live_pipe_does_not_wait_for_the_second() {
    for (options, input) in
        [(&[][..], "column1,city\nann,Rome\n"), (&["--no-header", "--separator", ","], "ann,Rome\n")]
    {
        let mut child = command(&[&[".column1", "--format", "csv"], options].concat()).spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(input.as_bytes()).unwrap();
        let first = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(first, "\"ann\"");
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}

#[test]
fn a_quote_opens_a_cell_only_at_its_start_or_after_spaces() {
    for (row, expected) in [
        (r#"  "x," ,  " y ""#, r#"{"a":"x,","b":" y "}"#),
        (r#"5" pipe,"say ""hi""""#, r#"{"a":"5\" pipe","b":"say \"hi\""}"#),
        (r#""x" and "y",z""#, r#"{"a":"\"x\" and \"y\"","b":"z\""}"#),
        ("\u{feff}\"x,\r\ny\",\"\"", r#"{"a":"x,\r\ny","b":null}"#),
    ] {
        assert_eq!(
            read(&format!("a,b\n1,2\n{row}\n3,4"), table()),
            format!(r#"{{"a":1,"b":2}} {expected} {{"a":3,"b":4}}"#)
        );
    }
    let long = "é,\"".repeat(3000);
    let row = format!("{}, \"{}\",{}", "x".repeat(5000), long.replace('"', "\"\""), "z".repeat(1024));
    let record = &values(&read(&format!("a,b,c\n{row}\n"), table()))[0];
    assert_eq!([&record["a"], &record["b"], &record["c"]].map(|cell| cell.text().len()), [5000, long.len(), 1024]);
}

#[test]
fn an_unclosed_quote_is_refused_at_its_own_line() {
    for (text, line) in [
        ("a,b\n1,\"x\n2,y\n", 2),
        ("a,\"b\n1,2\n", 1),
        ("Title\n\na,b\n1,2\n3, \"x", 5),
        ("a,b\r\n\"x\r\ny\",\"z\r\n1,2\r\n", 3),
        ("a,b\n\"x\ny\",\"z\n1,\"2\"\n", 3),
    ] {
        assert_has(&read(text, table()), &[&format!("<line {line}: a quote")]);
    }
}

/// Gives out its bytes in small pieces. A reader that started afresh after each would not finish.
struct Pieces<R>(R);

impl<R: Read> Read for Pieces<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(16 << 10);
        self.0.read(&mut buffer[..len])
    }
}

#[test]
fn a_quote_that_stays_open_is_refused_at_the_limit_in_linear_time() {
    for (start, line) in [("a,b\n1,\"", 2), ("a,b\n1,2\n3,\"", 3)] {
        let text = start.to_owned() + &"some text\n".repeat(limits::RECORD_BYTES / 9);
        let reader = Reader::new(Pieces(Cursor::new(text)), table()).unwrap();
        let error = reader.last().unwrap().unwrap_err().to_string();
        assert_has(&error, &[&format!("line {line}: "), "limit of 16 MiB", "quote"]);
    }
}
