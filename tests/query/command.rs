//! `pipeline query`.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use crate::support::*;

#[test]
fn files_are_read_in_order_by_their_extensions_and_faults_name_their_place() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("a.CSV", "Title\n\nT;V\n2024/01/01;1,5\n"),
        ("b.json", "[\n{\"t\":\"2024-01-01 00:01\",\"v\":\"two\"}]"),
        ("c.log", "{\"t\":\"2024-01-02\",\"v\":4}\nx"),
    ];
    let paths = files.map(|(name, text)| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    });
    let arguments = [".v.sum(1d)", &paths[0], &paths[1], &paths[2], "--time", "t", "--with-time", "--skip-invalid"];
    let stopped = run(&arguments[..7], "");
    assert!(!stopped.is_ok);
    assert_has(&stopped.stderr, &["a.CSV: line 3 is taken as the header", "b.json: line 2: `sum` needs a number"]);
    let skipped = run(&arguments, "");
    assert!(skipped.is_ok);
    assert_eq!(
        skipped.stdout,
        "{\"time\":\"2024-01-01T00:00:00.000Z\",\"value\":1.5}\n{\"time\":\"2024-01-02T00:00:00.000Z\",\"value\":4}\n"
    );
    assert_has(&skipped.stderr, &["skipped 2 invalid"]);

    let missing = run(&[".", &paths[0], "no-such-file"], "");
    assert_eq!((missing.is_ok, &*missing.stdout), (false, ""));
    assert_has(&missing.stderr, &["no-such-file"]);
}

#[test]
fn what_no_record_has_is_reported_with_the_nearest() {
    let input = "{\"user\":{\"type\":1},\"items\":[{\"price\":2}],\"amount\":1}\n".repeat(3000) + "{\"rare\":1}";
    let stderr = |arguments: &[&str]| run(arguments, &*input).stderr;
    assert_eq!(
        stderr(&[".ammount.x.sum()"]),
        "warning: no record has the field \"ammount\"; the nearest is \"amount\"\n"
    );
    assert_has(&stderr(&[".where(user.tpye)"]), &["\"user.tpye\"; the nearest is \"type\""]);
    assert_has(
        &stderr(&[".partition-every().concat().items.map(prize)"]),
        &["\"items.prize\"; the nearest is \"price\""],
    );
    assert_has(&stderr(&[".sum()", "--value", "amont"]), &["\"amont\"; the nearest is \"amount\""]);
    assert_has(&stderr(&[".rate()", "--time", "item"]), &["line 1", "the nearest field is \"items\""]);
    assert_has(&stderr(&["amount.sum()"]), &["start the query with `.`"]);
    assert_has(&stderr(&[".sum()", "--value", "user.kind"]), &["no record has the field \"user.kind\""]);
    assert_has(&stderr(&[".group-by('amount').rate()"]), &["write .'amount'"]);
    assert_has(&stderr(&[".group-by(amount).rate().top(1)"]), &["`collapse()`"]);
    assert_eq!(stderr(&[".select(n: rare).n.sum()"]), "");
    assert_eq!(run(&[".sum()", "--value", "user.type"], &*input).stdout, "3000\n");
}

#[test]
fn results_print_as_a_table_or_csv_in_which_text_stays_text() {
    let input = "{\"k\":\"=1+1\",\"v\":-1}\n{\"k\":\"丹\\u001b,\",\"v\":250}\n";
    let print = |query, output| run(&[query, "--output", output], input).stdout;
    assert_eq!(print(".group-by(k).v.zip(sum(), n: rate())", "csv"), "k,sum,n\n'=1+1,-1,1\n\"丹\u{1b},\",250,1\n");
    assert_eq!(
        print(".group-by(k).v.sum().collapse().top(2)", "table"),
        "k          value\n丹\\u{1b},    250\n=1+1          -1\n"
    );
    let late_field = run(&[".", "-o", "csv"], "{\"a\":1}\n".repeat(50_000) + "{\"b\":1}");
    assert!(!late_field.is_ok && late_field.stderr.contains("field \"b\""), "{}", late_field.stderr);
}

#[test]
fn results_and_timers_appear_while_the_pipe_is_open() {
    for (arguments, input, expected) in [
        (&[".a"][..], "{\"a\":1}\n", "1"),
        (&[".after(20ms).map(a)"], "{\"a\":1}\n", "[1]"),
        (&[".rate(20ms)"], "", "0"),
        (&["."], "1\n", "1"),
        (&[".rate(20ms).where(_ > 0).exists?()", "--format", "csv"], "a\n1\n2\n", "true"),
        (&[".a", "--format", "csv"], "a,b\n1,2\n", "1"),
        (&[".a", "--format", "json"], "[{\"a\":1}", "1"),
        (&[".select(a)", "-o", "csv"], "{\"a\":1}\n", "a"),
    ] {
        let mut child = command(arguments).spawn().unwrap();
        child.stdin.as_ref().unwrap().write_all(input.as_bytes()).unwrap();
        let first = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        assert_eq!(first, expected);
        child.kill().and_then(|()| child.wait()).unwrap();
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    for query in [".", ".rate(1ms)"] {
        let mut child = command(&[query]).spawn().unwrap();
        drop(child.stdout.take());
        let mut stdin = child.stdin.take().unwrap();
        while stdin.write_all(b"1234\n").is_ok() {}
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}
