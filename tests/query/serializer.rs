//! `Value::of` must give what writing JSON and parsing it gives.

use pipeline::records::{Format, Options, Reader, Value, limits};
use proptest::collection::vec;
use proptest::prelude::*;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::support::*;

/// A tree with every kind of serde data. As a map's key, most kinds are an error.
#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
enum Data {
    Unit,
    Bool(bool),
    Signed(i64),
    WideSigned(i128),
    WideUnsigned(u128),
    Single(f32),
    Double(f64),
    Char(char),
    Text(String),
    Bytes(#[serde(serialize_with = "as_bytes")] Vec<u8>),
    Raw(Box<RawValue>),
    Value(Value),
    Optional(Option<Box<Data>>),
    Sequence(Vec<Data>),
    Map(#[serde(serialize_with = "as_map")] Vec<(Data, Data)>),
    Struct { z: Box<Data>, a: u8 },
    Variant(Box<Variant>),
}

#[derive(Debug, Clone, Serialize)]
enum Variant {
    Unit,
    Newtype(Data),
    Tuple(Data, i8),
    Struct { field: Data },
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn as_map<S: Serializer>(entries: &[(Data, Data)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|(key, value)| (key, value)))
}

fn raw(json: &str) -> Data {
    Data::Raw(RawValue::from_string(json.to_owned()).unwrap())
}

fn cell(text: &str) -> Data {
    let table = std::io::Cursor::new(format!("n\n\"{text}\"\n"));
    let mut reader = Reader::new(table, Options::default().format(Format::Csv).header_line(1)).unwrap();
    Data::Value(reader.next().unwrap().unwrap().value["n"].clone())
}

fn scalar() -> impl Strategy<Value = Data> {
    prop_oneof![
        any::<bool>().prop_map(Data::Bool),
        any::<i64>().prop_map(Data::Signed),
        (any::<i128>(), 0..128).prop_map(|(number, shift)| Data::WideSigned(number >> shift)),
        (any::<u128>(), 0..128).prop_map(|(number, shift)| Data::WideUnsigned(number >> shift)),
        proptest::num::f32::ANY.prop_map(Data::Single),
        proptest::num::f64::ANY.prop_map(Data::Double),
        (any::<u64>(), 0..20).prop_map(|(number, shift)| Data::Double((number >> shift) as f64)),
        any::<char>().prop_map(Data::Char),
        "[ab]".prop_map(Data::Text),
        Just(Data::Variant(Variant::Unit.into())),
    ]
}

fn data() -> impl Strategy<Value = Data> {
    let number = r"-?[1-9][0-9]{0,24}(\.[0-9]{1,3}0?)?(e-?[0-9]{1,3})?";
    let leaf = prop_oneof![
        6 => scalar(),
        1 => Just(Data::Unit),
        1 => vec(any::<u8>(), 0..3).prop_map(Data::Bytes),
        1 => number.prop_map(|json| raw(&format!("[{json}, {{\"a\": 1.0}}]"))),
        1 => number.prop_map(|json| Data::Value(values(&json).remove(0))),
        1 => r"[$0]?[0-9]{1,20}([.,][0-9]{1,3}0?)?".prop_map(|text| cell(&text)),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        let key = prop_oneof![20 => scalar(), 1 => inner.clone()];
        prop_oneof![
            proptest::option::of(inner.clone()).prop_map(|data| Data::Optional(data.map(Box::new))),
            vec(inner.clone(), 0..4).prop_map(Data::Sequence),
            vec((key, inner.clone()), 0..4).prop_map(Data::Map),
            inner.clone().prop_map(|data| Data::Struct { z: data.into(), a: 1 }),
            inner.clone().prop_map(|data| Data::Variant(Variant::Newtype(data).into())),
            inner.clone().prop_map(|data| Data::Variant(Variant::Tuple(data, -1).into())),
            inner.prop_map(|field| Data::Variant(Variant::Struct { field }.into())),
        ]
    })
}

/// Asserts that both routes give the same value with the same text, or that both fail. Returns whether they succeeded.
#[track_caller]
fn assert_same_as_through_text(data: &Data) -> bool {
    let through_text = serde_json::to_string(data).and_then(|json| serde_json::from_str::<Value>(&json));
    let with_text = |value: Value| (value.to_string(), value);
    let direct = Value::of(data).ok().map(with_text);
    assert_eq!(direct, through_text.ok().map(with_text));
    direct.is_some()
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn any_data_becomes_the_value_of_its_json(data in data()) {
        assert_same_as_through_text(&data);
    }
}

#[test]
fn the_nesting_limit_is_that_of_the_parser() {
    let variant = Data::Variant(Variant::Tuple(Data::Unit, 0).into());
    for (innermost, levels) in [(Data::Unit, 0), (raw("[[]]"), 2), (variant, 2)] {
        let mut data = innermost;
        for _ in levels..limits::NESTING {
            data = Data::Sequence(vec![data]);
        }
        assert!(assert_same_as_through_text(&data));
        assert!(!assert_same_as_through_text(&Data::Sequence(vec![data])));
    }
}
