//! Arithmetic and functions in expressions.

use pipeline::query::{Predicate, Query};
use proptest::prelude::*;

use crate::support::*;

fn calculate(expression: &str) -> String {
    ask(&format!(".({expression})"), r#"{"a":7,"b":2,"a-b":1,"text":"1,200.50","usd":"$10","eur":"€4","list":[1]}"#)
}

#[test]
fn operations_have_the_usual_precedence_and_are_exact() {
    for (expression, result) in [
        ("1 + 2 * 3", "7"),
        ("(1 + 2) * 3", "9"),
        ("10 - 4 - 3", "3"),
        ("24 / 4 / 2 * 3 % 5", "4"),
        ("-a * -b - -1", "15"),
        ("-(a - b).abs()", "-5"),
        ("a + 1 > b * 3 and not a % b = 0", "true"),
        ("a/b+a*b", "17.5"),
        ("-7 % 3", "-1"),
        ("0.7 % 0.2", "0.1"),
        ("0.1 + 0.2", "0.3"),
        ("0.3 / 0.1", "3"),
        ("19.99 * 0.908", "18.15092"),
        ("text * 2", "2401"),
        ("1 / 3", "0.3333333333333333"),
        ("1 / 3 * 3", "1"),
        ("9223372036854775807 + 1", "9223372036854775808"),
        ("-9223372036854775808 / -1", "9223372036854775808"),
        ("-9223372036854775808 % -1", "0"),
        ("1714564800123456789 / 10", "171456480012345678.9"),
        ("12345678901234567890123 % 10", "3"),
        ("1e50 + 1 - 1e50", "1"),
        ("missing + 1", "null"),
        ("missing / 0", "null"),
        ("list * 2", "null"),
        ("missing.default(0) + 1", "1"),
        ("a / (b - 2).null-if(0)", "null"),
    ] {
        assert_eq!(calculate(expression), result, "{expression}");
    }
}

#[test]
fn what_has_no_result_is_invalid_and_names_the_operation() {
    for (expression, reason) in [
        ("a / 0", "`/` divides by zero"),
        ("0.5 % (b - 2)", "`%` divides by zero"),
        ("1e308 * 10", "`*` comes to a number that is not finite"),
        ("1e308 / 0.1", "`/` comes to a number that is not finite"),
        ("1e60 % 7", "`%` needs numbers that together span at most 38 digits"),
        ("missing * [a b].join('x')", "`*` needs a number, not the string \"7x2\""),
        ("usd - eur", "`-` mixes the currencies $ and €"),
        ("round(-usd / 3, 2) + eur", "`+` mixes the currencies $ and €"),
        ("usd * usd", "`*` multiplies two amounts"),
    ] {
        assert_has(&calculate(expression), &["<message 1", reason]);
    }
    assert_eq!(calculate("usd / usd * eur"), "4");
}

#[test]
fn a_minus_sign_without_a_space_after_it_does_not_subtract() {
    for (expression, result) in [
        ("a-b", "1"),
        ("a - b", "5"),
        ("[a -1]", "[7,-1]"),
        ("[1 -2]", "[1,-2]"),
        ("[(a)-1]", "[7,-1]"),
        ("[a, -b]", "[7,-2]"),
        ("[a - 1 b]", "[6,2]"),
    ] {
        assert_eq!(calculate(expression), result, "{expression}");
    }
    let warnings = |query: &str| query.parse::<Query>().unwrap().warnings().join("\n");
    assert_has(&warnings(".where(a -1 > 0)"), &["`-1 > 0` is an argument of its own", "`a - 1`"]);
    assert_eq!(warnings(".where(a, -1 < b).select(c: round(a, -1))"), "");
    assert_has(&run(&[".(a-b)"], r#"{"a":1,"b":2}"#).stderr, &["no record has the field \"a-b\"", "to subtract"]);
    assert_has(&"a -1 > 0".parse::<Predicate>().unwrap_err().to_string(), &["to subtract"]);
}

#[test]
fn a_long_row_of_operations_needs_no_deep_stack() {
    assert_eq!(calculate(&format!("0{}", "+1".repeat(30_000))), "30000");
}

#[test]
fn cells_are_read_by_the_convention_of_their_table() {
    let table = "code;price;count\n007;1.200,50;2\n010;n/a;3\n";
    let ran = run(&[".select(total: price * count, length: length(code))", "--format", "csv"], table);
    assert_eq!(ran.stdout, "{\"total\":2401,\"length\":3}\n{\"total\":null,\"length\":3}\n");
}

#[test]
fn the_fields_of_operands_and_subjects_are_named() {
    let fields = |text: &str| {
        let query: Query = text.parse().unwrap();
        (Vec::from_iter(query.named_fields()).join(" "), query.needs_whole_messages())
    };
    assert_eq!(fields(".select(x: round(a / -b, 2), y: [c d].join())"), ("a b c d".into(), false));
    assert_eq!(fields(".sort(a * b).limit(1).(c + 1).d"), ("a b c".into(), false));
    assert_eq!(fields(".length()"), (String::new(), true));
    assert_eq!(fields(".sort().a"), ("a".into(), true));
}

#[test]
fn the_least_and_greatest_times_come_back_as_they_were_written() {
    let times = r#""2024/10/1 9:00" null "2024-09-30T23:00:00-11:00" "n/a" "2024/9/2""#;
    check(&[(".zip(min(), max())", times, r#"{"min":"2024/9/2","max":"2024-09-30T23:00:00-11:00"}"#)]);
    assert_has(&ask(".max()", r#"1 "2024-05-01""#), &["a time among numbers"]);
    assert_has(&ask(".max()", r#""2024-05-01" 1"#), &["a number among times"]);

    let table = "day\n03.04.2024\n01.05.2024\n";
    assert_has(&run(&[".day.max()", "--format", "csv"], table).stderr, &["line 2", "--time-format"]);
    for query in [".day.max()", ".day.sort(desc).limit(1)"] {
        assert_eq!(run(&[query, "--format", "csv", "--time-format", "%d.%m.%Y"], table).stdout, "\"01.05.2024\"\n");
    }
}

proptest! {
    #![proptest_config(seeded(400))]

    /// The operands are thousandths, so integers give the expected results.
    #[test]
    fn decimals_agree_with_integer_arithmetic(
        a in -10i128.pow(17)..10i128.pow(17),
        b in -99_999..99_999i128,
        scale in 0..17u32,
    ) {
        let a = a / 10i128.pow(scale);
        let half = 50 * a.signum();
        let mut cases = vec![
            ("a + b", a + b, 3),
            ("a - b", a - b, 3),
            ("a * b", a * b, 6),
            ("abs(a)", a.abs(), 3),
            ("round(a, 1)", (a + half) / 100, 1),
            ("floor(a)", a.div_euclid(1000), 0),
            ("ceil(a, -1)", -(-a).div_euclid(10_000), -1),
        ];
        if b != 0 {
            cases.extend([("a % b", a % b, 3), ("a * b / b", a, 3)]);
        }
        for (expression, units, places) in cases {
            let result = ask(&format!(".({expression})"), &format!(r#"{{"a":{a}e-3,"b":{b}e-3}}"#));
            prop_assert_eq!(values(&result), values(&format!("{units}e{}", -places)), "{}", expression);
        }
    }
}
