//! Worked examples: those of `cases.json` and the manual, and the corners between them.

use pipeline::query::Operators;
use pipeline::records::Value;

use crate::support::*;

fn is_close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => (a.as_f64() - b.as_f64()).abs() < 1e-9,
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| is_close(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.0 == b.0 && is_close(a.1, b.1))
        }
        _ => a == b,
    }
}

#[test]
fn every_case_passes_through_the_command() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("cases.json")).unwrap();
    assert!(cases.len() > 50);
    for case in &cases {
        let arguments = [case["query"].as_str().unwrap()].into_iter().chain(case["args"].to::<Vec<&str>>().unwrap());
        let input = String::from_iter(case["input"].as_array().unwrap().iter().map(|record| format!("{record}\n")));
        let ran = run(&Vec::from_iter(arguments), input);
        let passes = match case["error"].as_str() {
            Some(error) => !ran.is_ok && ran.stderr.contains(error),
            None => ran.is_ok && is_close(&values(&ran.stdout).into(), &case["output"]),
        };
        assert!(passes, "{}: {ran:?}", case["name"]);
    }
}

#[test]
fn the_reference_has_a_true_example_of_each_operator() {
    let rows = include_str!("../../docs/reference/operators.md").lines().filter_map(|line| {
        let cells = Vec::from_iter(line.strip_prefix("| `.")?.strip_suffix("` |")?.split("` | `"));
        Some((format!(".{}", cells[0]), cells[1], cells[2]))
    });
    let mut queries = String::new();
    for (query, input, output) in rows {
        assert_eq!(ask(&query, input), output, "{query}");
        queries += &query;
    }
    for name in Operators::default().names() {
        assert_has(&queries, &[&format!(".{name}(")]);
    }
}

#[test]
fn the_grammar_reads_as_it_is_documented() {
    let record = r#"{"topic":"a/b","a":{"b":1},"b":2,"in":3,"order":4,"not-x":5,"x?":6,"_":7,"é f":8}"#;
    check(&[
        (". a\n. b ", record, "1"),
        ("&a/* . b", record, "2"),
        ("\"a/b\".'é f'", record, "8"),
        ("*._.b", record, "2"),
        (".'_'", record, "7"),
        (".in", record, "3"),
        (".select(l: [.a .b], m: [a.b, b,], n: [[1][2]])", record, r#"{"l":[{"b":1},2],"m":[1,2],"n":[[1],[2]]}"#),
        (".select(.in order not-x x?)", record, r#"{"in":3,"order":4,"not-x":5,"x?":6}"#),
        (".select(b in: 1, not: true)", record, r#"{"b":2,"in":1,"not":true}"#),
        (
            ".select(p: not(b = 2), q: not(), r: not not b, s: b not= 2)",
            record,
            r#"{"p":false,"q":false,"r":true,"s":false}"#,
        ),
        (".select(p: true or true and false, q: (true or true)and(false))", record, r#"{"p":true,"q":false}"#),
        (r#".select(s: "\u00e9\n", t: '\n', n: -1.5e2)"#, record, r#"{"s":"é\n","t":"\\n","n":-150}"#),
        (".group-by(facet: [b, 'x']).rate()", record, r#"{"[2,\"x\"]":1}"#),
    ]);
}

#[test]
fn predicates_compare_any_types() {
    check(&[
        (".where(a = b).n", r#"{"n":1,"a":{"x":1,"y":2},"b":{"y":2.0,"x":1}} {"n":2} {"n":3,"a":"1","b":1}"#, "1 2 3"),
        (".where(_ < 'b')", r#""B" "b" "1" null [3] true"#, r#""B" "1""#),
        (".where(_ >= 2)", r#""1" "10" 1 2 "n/a" null [3] true"#, r#""10" 2"#),
        (".where(_ contains 2)", r#"["a",2] ["a"] ["2"]"#, r#"["a",2] ["2"]"#),
        (
            ".where(_ > 9007199254740992)",
            "9007199254740993 9007199254740992 18446744073709551615",
            "9007199254740993 18446744073709551615",
        ),
        (".where(_ like 'a*b*b')", r#""ab" "abb" "a:b:b" "abbc" 1"#, r#""abb" "a:b:b""#),
        (".where(_ like 'ab*ba')", r#""aba" "abba""#, r#""abba""#),
        (".where(_ ~= '1')", r#"21 "x1" [1] true"#, r#"21 "x1""#),
        (".where(scale(1e308) = null)", "1 [] 10", "[] <message 3: `scale` comes to a number that is not finite>"),
    ]);
}

#[test]
fn arithmetic_is_exact_and_finite() {
    check(&[
        (".sum()", "9007199254740992 1", "9007199254740993"),
        (".sum()", "9223372036854775807 9223372036854775807 9223372036854775807", "27670116110564327421"),
        (".mean()", "9007199254740993 9007199254740993", "9007199254740993"),
        (".scale(-1)", "-9223372036854775808 0 0.5", "9223372036854775808 0 -0.5"),
        (".sum()", "1e308 1e308 -1e308", "<message 2: `sum` comes to a number that is not finite> 0"),
        (".select(x: scale(10))", "1e308", "<message 1: `scale` comes to a number that is not finite>"),
        (
            ".zip(sum(), rate())",
            r#"1 "two" null"#,
            r#"<message 2: `sum` needs a number, not the string "two"> {"sum":1,"rate":3}"#,
        ),
    ]);
}

/// The expected texts are those of C's `printf`.
#[test]
fn formats_are_those_of_c() {
    for (format, input, output) in [
        ("%.0f", "0.5 1.5 2.5 -0.2", "0|2|2|-0"),
        ("%.2f", "2.675 1e21", "2.67|1000000000000000000000.00"),
        ("%+08.1f", "3.14 -3.14", "+00003.1|-00003.1"),
        ("% e", "0 12345.678 -1e-300", " 0.000000e+00| 1.234568e+04|-1.000000e-300"),
        ("%-05d.", "42 -9223372036854775808", "42   .|-9223372036854775808."),
        ("%06.3d", "7 -7", "   007|  -007"),
        ("[%.d]", "0 1e20", "[]|[100000000000000000000]"),
        ("%+04x", "255 0", "00ff|0000"),
        ("%%%5.2s", r#""éab" [1] null"#, "%   éa|%   [1|%   nu"),
    ] {
        let texts = values(&ask(&format!(".format('{format}')"), input));
        assert_eq!(Vec::from_iter(texts.iter().map(Value::text)).join("|"), output, "{format}");
    }
    assert_has(&ask(".format('%x')", "-1"), &["`format` needs a whole number"]);
}

#[test]
fn timers_belong_to_the_period_that_they_end() {
    let input = r#"{"t":0,"k":"a","v":1} {"t":1500,"k":"b","v":5} {"t":2000,"k":"a","v":2} {"t":6100,"k":"a"}"#;
    check(&[
        (".v.sum(1s).partition-every(2s)", input, "[1,5] [2,0] [0,0] [0]"),
        (".v.sum(1s).after(2s)", input, "[1,5] [2,0] [0,0,0]"),
        (".group-by(k).v.sum(1s).partition-every(3s)", input, r#"{"a":[1,2],"b":[5]} {"a":[0]}"#),
        (".group-by(k).v.rolling-sum(2s)", input, r#"{"a":1,"b":5} {"a":3} {"a":3}"#),
        (".group-by(k).where(v > 1).rate(2s)", input, r#"{"a":0,"b":1} {"a":1} {"a":0}"#),
        (".group-by(k).after(3s).rate(2s)", input, r#"{"a":0,"b":0} {"a":1} {"b":1} {"a":1}"#),
        (
            ".group-by(k).merge(rate(2s), v.sum(2s))",
            input,
            r#"{"a":1,"b":1} {"a":1,"b":5} {"a":1} {"a":2} {"a":1} {"a":0}"#,
        ),
        (".group-by(k).rate(2s).collapse().rate(2s)", input, "1 1 0 1"),
        (
            ".zip(v, n: rate(4s))",
            input,
            r#"{"v":1,"n":null} {"v":5,"n":null} {"v":2,"n":null} {"v":null,"n":3} {"v":null,"n":null} {"v":null,"n":1}"#,
        ),
        (".rate(1s).select(n: _, at: meta().time)", r#"{"t":-1} {"t":0}"#, r#"{"n":1,"at":0} {"n":1,"at":0}"#),
    ]);
}
