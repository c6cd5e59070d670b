//! Nothing makes a query or the reader panic, and the shortcuts that they take change no answer.

use std::io::{self, Read};
use std::time::Duration;

use pipeline::query::{Predicate, Query};
use pipeline::records::{Format, Object, Options, Reader, Time, Value};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::*;

fn soup(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

const TOKENS: &[&str] = &[
    ".",
    ".",
    ".",
    "(",
    ")",
    ")",
    "[",
    "]",
    ",",
    " ",
    "\n",
    "\r",
    "\t",
    ":",
    "a",
    "_",
    "é",
    "丹",
    "'",
    "\"",
    "\\",
    "*",
    "&",
    "1",
    "-",
    "1e999",
    "0.5",
    "1s",
    "=",
    "~=",
    " not ",
    " in ",
    " and ",
    "null",
    "where(",
    "select(",
    "group-by(",
    "collapse()",
    "sum(",
    "format('%",
    "zip(",
    " - ",
    "+",
    "/",
    "1mo",
    "sort(",
    "desc",
    "round(",
];

const STEPS: &[&str] = &[
    ".a",
    ".a",
    ".b",
    "._",
    ".select(a, b: [b, a.b])",
    ".select(a: b.first(), b: meta())",
    ".scale(1e300)",
    ".add(9223372036854775807)",
    ".format('%+9.2e')",
    ".format('%d')",
    ".format('%x')",
    ".top(2)",
    ".top(1 a)",
    ".map(a)",
    ".map(_)",
    ".group-counts(a, b)",
    ".nonempty-vals()",
    ".dissoc(a.b)",
    ".nth(1)",
    ".not()",
    ".rate()",
    ".sum(3ms)",
    ".min()",
    ".mean()",
    ".rolling-sum()",
    ".partition-every()",
    ".sample()",
    ".moving-average()",
    ".quantiles()",
    ".where(a > b or a contains b)",
    ".where(_ != [])",
    ".concat()",
    ".merge(a, rate(2ms))",
    ".zip(a: b.concat(), b: after(5ms))",
    ".after(4ms, a)",
    ".(a * b - -a.b / 3 % b)",
    ".select(a: round(b, -1), b: (a + 1).ceil(), c: length(_))",
    ".([a c]).join('-')",
    ".default(1)",
    ".length()",
    ".substring(-1, 2)",
    ".count-distinct()",
    ".sort(a desc, b)",
    ".sort()",
    ".sort-elements(a)",
    ".limit(2)",
    ".group-by(a)",
    ".group-by(_)",
    ".group-by(b).rate().collapse()",
];

fn value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        select(&[0, 1, -3, i64::MAX, i64::MIN][..]).prop_map(Value::from),
        select(&[0.5, -1.7e308, 1.7e308, 5e-324][..]).prop_map(Value::from),
        select(&["", "a", "é\""][..]).prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let object = vec((select(&["a", "b", "c"][..]), inner.clone()), 0..4)
            .prop_map(|entries| Object::from_iter(entries).into());
        prop_oneof![1 => vec(inner, 0..3).prop_map(Value::from), 3 => object]
    })
}

/// Gives out a few bytes at a time.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

fn read(bytes: &[u8], options: Options, step: usize) -> Vec<Result<(u64, Value), String>> {
    let reader = Reader::new(Trickle(io::Cursor::new(bytes.into()), step), options).unwrap();
    reader.map(|record| record.map(|record| (record.line, record.value)).map_err(|error| error.to_string())).collect()
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn any_text_is_a_query_or_a_mistake_with_a_place(text in soup(TOKENS, 14)) {
        for error in [format!(".{text}").parse::<Query>().err(), text.parse::<Query>().err(), text.parse::<Predicate>().err()].into_iter().flatten() {
            prop_assert!(error.to_string().contains("column"));
        }
    }

    #[test]
    fn any_query_takes_any_input_and_needs_only_the_fields_that_it_names(
        text in soup(STEPS, 6),
        input in vec((select(&[0, 1, 2, 5, 9, 30, -7, i64::MAX, i64::MIN][..]), value()), 0..8),
    ) {
        let query = format!("._{text}").parse::<Query>().unwrap().period(Duration::from_millis(2));
        let answers = |is_narrowed: bool| {
            let json = String::from_iter(input.iter().map(|(_, value)| format!("{value}\n")));
            let mut reader = Reader::new(io::Cursor::new(json), Options::default().fields(query.named_fields())).unwrap();
            if is_narrowed {
                reader.narrow();
            }
            let mut evaluation = query.start();
            for ((time, _), record) in input.iter().zip(reader) {
                evaluation.push(pipeline::query::Message::new(record.unwrap().value).at(*time));
            }
            Vec::from_iter(evaluation.finish().map(|answer| answer.map_err(|invalid| invalid.number)))
        };
        prop_assert_eq!(answers(!query.needs_whole_messages()), answers(false));
    }

    #[test]
    fn any_bytes_read_the_same_however_they_arrive(
        text in soup(&["a", "b", "1", "1,5", "-", ".", "e", ",", ";", "\t", " ", "\"", "\\", "\n", "\n", "\r", "[", "]", "{", "}", ":", "é", "\0", "Total"], 24),
        junk in proptest::option::weighted(0.1, any::<u8>()),
        step in 1..5usize,
    ) {
        let bytes = Vec::from_iter(text.bytes().chain(junk));
        let table = Options::default().format(Format::Csv);
        // A guess at the layout may use all that has arrived.
        read(&bytes, table.clone().fields(["A"]), step);
        let known = table.header_line(1).separator(b',');
        for options in [Options::default(), Options::default().format(Format::Json), known] {
            prop_assert_eq!(read(&bytes, options.clone(), step), read(&bytes, options, usize::MAX));
        }
    }

        #[test]
    fn a_line_reads_the_same_after_others_of_its_shape(
        pieces in [(); 3].map(|()| soup(&["0", "7", "-", "999999999999999999", ".5", "e3", "\"", "\"x\"", "\"long enough for words\"", "\"é\"", "\\", "\t", "[", "]", "null", "true", "false", ".", " ", ",", "}", "\u{7f}", ",\"a\":"], 3)),
        junk in proptest::option::weighted(0.1, (0..40usize, 128..=255u8)),
        is_narrowed: bool,
    ) {
        let [a, b, c] = pieces.map(|piece| if piece.is_empty() { "1".into() } else { piece });
        let mut line = format!("{{\"a\":{a},\"b\":{b},\"c\":{c}}}\n{:16}", "").into_bytes();
        junk.inspect(|&(at, byte)| { let at = at.min(line.len() - 18); line.insert(at, byte) });
        let second = |first: &str| {
            let text = [first.as_bytes(), &line].concat();
            let mut reader = Reader::new(io::Cursor::new(text), Options::default().fields(["a", "c"])).unwrap();
            if is_narrowed {
                reader.narrow();
            }
            format!("{:?}", reader.nth(1))
        };
        prop_assert_eq!(second("{\"a\":1,\"b\":2,\"c\":3}\n"), second("0\n"));
    }

    #[test]
    fn quoted_cells_come_back_as_they_were(
        rows in vec([soup(&["x", ",", ";", "\"", "\n", "\r", " ", "é"], 6), soup(&["y", "\"", ",", "\t"], 4)], 1..5),
        separator in select(&[",", ";", "\t", "|"][..]),
        end in select(&["\n", "\r\n", "\r"][..]),
    ) {
        let line = |row: &[String; 2]| row.clone().map(|cell| format!("\"{}!\"", cell.replace('"', "\"\""))).join(separator);
        let text = format!("a{separator}b{end}{}", Vec::from_iter(rows.iter().map(line)).join(end));
        let records = read(text.as_bytes(), Options::default().format(Format::Csv), usize::MAX);
        let cells = records.into_iter().map(|record| ["a", "b"].map(|name| record.as_ref().unwrap().1[name].text().replace('!', "")));
        prop_assert_eq!(Vec::from_iter(cells), rows);
    }

    #[test]
    fn any_time_reads_back_and_no_text_breaks_the_parser(
        millis in -62_000_000_000_000..253_000_000_000_000i64,
        text in soup(&["2024", "9999", "0", "12", "31", "60", "-", "/", ".", "T", " ", ":", "+", "Z", "pm", "[", "é"], 14),
    ) {
        prop_assert_eq!(Time::from_millis(millis).to_string().parse(), Ok(Time::from_millis(millis)));
        drop(text.parse::<Time>());
    }
}
