//! Mistakes in queries, and the limits.

use pipeline::query::{Predicate, Query, QueryError, limits};

use crate::support::*;

fn error(query: &str) -> QueryError {
    query.parse::<Query>().unwrap_err()
}

#[test]
fn a_mistake_is_underlined_and_the_nearest_operator_suggested() {
    let expected =
        "column 6, in `summ`: unknown operator `summ`; did you mean `sum`?\n |\n | .'é'.summ()\n |      ^^^^";
    assert_eq!(error(".'é'.summ()").to_string(), expected);
    assert_has(&error(".a\n  .grop-by(b)").to_string(), &["line 2, column 4", "`group-by`"]);
}

#[test]
fn each_mistake_names_its_place_operator_and_argument() {
    for (query, column, operator, argument, reason) in [
        ("", 1, "", "", "expected `.` or a topic"),
        ("sum()", 1, "", "", "start with `.`"),
        ("a.", 3, "", "", "a field or an operator"),
        (".a b", 4, "", "", "found 'b'"),
        (".where(a = 'x)", 12, "where", "", "not closed"),
        (".where(a = )", 12, "where", "", "expected a value"),
        (".where(a,)", 10, "where", "", "expected an argument"),
        (".where('a'.b)", 11, "where", "", "`,` or `)`"),
        (".where(in = 1)", 8, "where", "", "write `.in`"),
        (".where(a > 1s)", 12, "where", "", "duration"),
        (".where(a like b)", 15, "where", "", "string in quotes"),
        (".where(a ~= '[')", 13, "where", "", "bad regex: unclosed"),
        (".where()", 2, "where", "", "at least one"),
        (".where(sum() > 1)", 8, "sum", "", "only fields and value operators"),
        (".sum(perod: 1s)", 6, "sum", "perod", "did you mean `period`"),
        (".sum(1s, 2s)", 10, "sum", "", "surplus"),
        (".sum(1s, period: 2s)", 6, "sum", "", "surplus"),
        (".sum(period: 1s, period: 2s)", 18, "sum", "period", "twice"),
        (".sum(period: 5)", 14, "sum", "period", "expected a duration"),
        (".sum(period: 0s)", 14, "sum", "period", "positive whole"),
        (".sum(0.5ms)", 6, "sum", "", "positive whole"),
        (".sum(5min)", 6, "sum", "", "a unit"),
        (".sum(a)", 6, "sum", "", "`.a.sum()`"),
        (".count()", 2, "count", "", "`rate`"),
        (".where(a not in [1])", 10, "where", "", "`not a in b`"),
        (".after()", 2, "after", "window", "missing"),
        (".after(windw: 1h, a)", 8, "after", "windw", "did you mean `window`"),
        (".scale('2')", 8, "scale", "n", "expected a number"),
        (".top(0)", 6, "top", "n", "positive"),
        (".nth(-1)", 6, "nth", "i", "not negative"),
        (".first(1)", 8, "first", "", "surplus"),
        (".format('%d %d')", 9, "format", "pattern", "exactly one"),
        (".format('%q')", 9, "format", "pattern", "found 'q'"),
        (".select(1)", 9, "select", "", "needs a name"),
        (".select(a.x, b.x)", 14, "select", "", "earlier argument"),
        (".dissoc(a.first())", 9, "dissoc", "", "path of fields"),
        (".merge(a = 1)", 8, "merge", "", "expected a path"),
        (".quantiles(quantiles: [2])", 23, "quantiles", "quantiles", "from 0 to 1"),
        (".group-by(k, expiration: 1h)", 14, "group-by", "expiration", "unknown argument"),
        (".a / b", 4, "", "", "`.(a / b)`"),
        (".where(a -b > 0)", 10, "where", "", "`a - b`"),
        (".where(a +1 > 0)", 10, "where", "", "`a + b`"),
        (".where(2-1 > a)", 9, "where", "", "to subtract"),
        (".select(x: a -1)", 14, "select", "", "to subtract"),
        (".select(x: a * )", 16, "select", "x", "expected a value"),
        (".where('a b' + 1)", 8, "where", "", "write .'a b'"),
        (".sum(a * b)", 6, "sum", "", "`.(a * b).sum()`"),
        (".zip(x: a.sum() / 2)", 9, "zip", "x", "`zip(a: a.sum(), b: b.sum()).(a / b)`"),
        (".a.round(b)", 10, "round", "", "only constants"),
        (".round(0.5)", 8, "round", "places", "whole number"),
        (".split('')", 8, "split", "separator", "not empty"),
        (".extract('(')", 10, "extract", "regex", "bad regex"),
        (".sort(a, desc: true)", 10, "sort", "desc", "`sort(price desc, name)`"),
        (".sort(a desc desc)", 14, "sort", "", "needs a dot"),
        (".select(x: a.sort())", 14, "sort", "", "`sort-elements`"),
        (".limit(-1)", 8, "limit", "n", "not negative"),
        (".rate(1.5mo)", 7, "rate", "", "whole number"),
        (".after(1mo)", 8, "after", "window", "months differ"),
        (".group-by(k).merge(collapse())", 20, "collapse", "", "no `group-by`"),
    ] {
        let error = error(query);
        let found = (error.column(), error.operator().unwrap_or(""), error.argument().unwrap_or(""));
        assert_eq!(found, (column, operator, argument), "{error}");
        assert_has(&error.to_string(), &["column", reason]);
    }
    assert_has(&"a = 1 b".parse::<Predicate>().unwrap_err().to_string(), &["column 7"]);
}

#[test]
fn each_limit_is_reached_and_then_refused() {
    type Query = fn(usize) -> String;
    let cases: [(usize, Query); 13] = [
        (limits::QUERY_BYTES, |n| format!(".{}", "a".repeat(n - 1))),
        (limits::NESTING, |n| format!(".{}a{}", "map(".repeat(n), ")".repeat(n))),
        (limits::NESTING, |n| format!(".where({}a)", "not ".repeat(n - 1))),
        (limits::OPERATORS, |n| ".select(a: _)".repeat(n)),
        (limits::REGEXES, |n| ".where(a ~= 'x')".repeat(n)),
        (limits::COPIES.ilog2() as usize, |n| ".merge(_ _)".repeat(n)),
        (limits::NESTING, |n| format!(".{}a{}", "(1 + 2 * ".repeat(n), ")".repeat(n))),
        (limits::NESTING, |n| format!(".({}a)", "-".repeat(n - 1))),
        (limits::OPERATORS, |n| ".(_ + 1)".repeat(n)),
        (limits::REGEXES, |n| ".extract('x')".repeat(n)),
        (limits::COPIES.ilog2() as usize, |n| ".([_ _]).join()".repeat(n)),
        (limits::COPIES.ilog2() as usize, |n| ".replace('a', 'aa')".repeat(n)),
        (limits::FORMAT_WIDTH, |n| format!(".format('%{n}s')")),
    ];
    for (limit, query) in cases {
        ask(&query(limit), "null");
        assert_has(&error(&query(limit + 1)).to_string(), &["limit"]);
    }
    assert_has(&error(r".where(a ~= '(\w{100}){100}')").to_string(), &["limit"]);
    ask(&".select(a, b, c, d, e, f, g, h)".repeat(50), "{}");
}

#[test]
fn late_messages_and_jumps_are_dropped_and_the_query_goes_on() {
    let late = ask(".rate(1h)", r#"{"t":600000} {"t":900000} {"t":30000} {"t":900001}"#);
    assert_has(&late, &["<message 3: the time 1970-01-01T00:00:30.000Z is too late", "a delay of 15m", "> 3"]);
    let outlier = ask(".rate(1s)", r#"{"t":0} {"t":9000000000} {"t":900} {"t":800}"#);
    assert!(outlier.starts_with("<message 2: the time jumps") && outlier.ends_with("> 3"), "{outlier}");
    let jump = ask(".t.max(1ms)", r#"{"t":0} {"t":1000000} {"t":2000001}"#);
    assert!(jump.starts_with("0 <message 3: the time jumps") && jump.ends_with("of 1ms> 1000000"), "{jump}");
}
