//! A file that is parsed on several threads gives the same output and errors as on one.

use std::io::Write;

use crate::support::*;

/// Enough rows for the start that one thread reads, and then for more chunks than are parsed at once.
const ROWS: usize = 40_000;

fn json_lines(line_break: &str, odd_line: impl Fn(usize) -> Option<&'static str>) -> String {
    let line =
        |n: usize| odd_line(n).map_or_else(|| format!(r#"{{"n":{n},"key":"k{}","t":{n}}}"#, n % 7), String::from);
    (0..ROWS).map(|n| line(n) + line_break).collect()
}

fn table(line_break: &str, odd_row: impl Fn(usize) -> Option<&'static str>) -> String {
    let row = |n: usize| odd_row(n).map_or_else(|| format!("k{},{n},\"a note, {n}\"", n % 7), String::from);
    format!("key,n,note{line_break}") + &(0..ROWS).map(|n| row(n) + line_break).collect::<String>()
}

/// Runs a query on one thread and on three, checks that they agree, and returns what they gave.
#[track_caller]
fn run_both(name: &str, content: impl AsRef<[u8]>, arguments: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    std::fs::write(&path, content).unwrap();
    let [one, three] = ["1", "3"]
        .map(|threads| Ran::from(command(arguments).arg(&path).args(["--threads", threads]).output().unwrap()));
    assert_eq!((one.is_ok, &one.stderr), (three.is_ok, &three.stderr));
    assert!(one.stdout == three.stdout, "the outputs differ");
    three
}

#[test]
fn records_come_in_their_order_with_any_line_break() {
    let numbers: String = (0..ROWS).map(|n| format!("{n}\n")).collect();
    for line_break in ["\n", "\r\n", "\r"] {
        assert!(run_both("a.jsonl", json_lines(line_break, |_| None), &[".n"]).stdout == numbers);
        assert!(run_both("a.csv", table(line_break, |_| None), &[".n"]).stdout == numbers);
    }
}

#[test]
fn an_error_has_its_line_and_follows_the_same_results() {
    let lines = json_lines("\r\n", |n| (n % 10_000 == 9_999).then_some("{oops"));
    let ran = run_both("a.jsonl", &lines, &["."]);
    assert_has(&ran.stderr, &["line 10000: not valid JSON"]);
    assert_eq!(ran.stdout.lines().count(), 9_999);
    assert_has(&run_both("a.jsonl", &lines, &[".n.sum()", "--skip-invalid"]).stderr, &["skipped 4 invalid"]);

    for (row, error) in [
        ("k,1", "line 30002: the row has 2 of the 3 cells"),
        ("k,word,", "line 30002: `sum`"),
        ("k,1,\"open", "line 30002: a quote that opens a cell here is not closed"),
    ] {
        assert_has(&run_both("a.csv", table("\n", |n| (n == 30_000).then_some(row)), &[".n.sum()"]).stderr, &[error]);
    }
}

#[test]
fn a_limit_ends_the_query_before_a_later_error() {
    let ran = run_both("a.jsonl", json_lines("\n", |n| (n == 20_000).then_some("{oops")), &[".n.limit(20000)"]);
    assert_eq!((ran.is_ok, ran.stdout.lines().count(), ran.stderr.as_str()), (true, 20_000, ""));
}

#[test]
fn a_chunk_may_end_within_a_cell_or_after_a_row_like_totals() {
    // The lines within this cell would be valid rows.
    for row in ["k,1,\"x\nk,5,y\nk,5,y\nk,5,y\nk,5,y\nz\"", "Total,1,1"] {
        let rows = table("\n", |n| (8_000..30_000).contains(&n).then_some(row));
        let sum = (0..8_000).chain(30_000..ROWS).sum::<usize>() + 22_000;
        assert_eq!(run_both("a.csv", rows, &[".n.sum()"]).stdout, format!("{sum}\n"));
    }
    let ran = run_both("a.csv", table("\n", |n| (n == ROWS - 1).then_some("Total,1,1")), &[".n.sum()"]);
    assert_has(&ran.stderr, &["line 40001: the last row looks like the table's totals"]);
}

#[test]
fn a_late_cell_settles_the_decimal_mark_for_the_rows_after_it() {
    let rows = format!("key;n\n{}k;0,5\n{}", "k;1\n".repeat(ROWS), "k;1,250\n".repeat(ROWS));
    assert_eq!(run_both("a.csv", rows, &[".n.sum()"]).stdout, "90000.5\n");
}

#[test]
fn the_records_before_the_cut_in_a_gzipped_file_are_read() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(json_lines("\n", |_| None).as_bytes()).unwrap();
    let zipped = encoder.finish().unwrap();
    let ran = run_both("a.jsonl.gz", &zipped[..zipped.len() / 2], &[".n"]);
    assert!(!ran.is_ok && ran.stdout.lines().count() > ROWS / 3, "{}", ran.stderr);
}

#[test]
fn many_groups_get_their_own_records_among_other_kinds_of_key() {
    let key = |n: usize| match n % 11 {
        0 => format!("{}", n % 5_000),
        _ => format!("\"{}\"", n % 5_000),
    };
    let lines: String = (0..ROWS).map(|n| format!("{{\"key\":{},\"n\":{n}}}\n", key(n))).collect();
    let sums = &values(&run_both("a.jsonl", lines, &[".group-by(key).n.sum()"]).stdout)[0];
    for group in 0..5_000 {
        assert_eq!(
            sums[group.to_string().as_str()].to::<usize>().unwrap(),
            (group..ROWS).step_by(5_000).sum::<usize>()
        );
    }
}

#[test]
fn a_record_keeps_nothing_of_the_one_before() {
    let lines = json_lines("\n", |n| [None, Some(r#"{"key":"k"}"#), Some(r#"{"m":1,"key":"k","t":1}"#)][n % 3]);
    let sum: usize = (0..ROWS).step_by(3).sum();
    assert_eq!(run_both("a.jsonl", lines, &[".where(key != 'x').n.sum()"]).stdout, format!("{sum}\n"));
}
