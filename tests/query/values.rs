use std::collections::{BTreeMap, HashSet};

use pipeline::records::Value;
use proptest::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Kind {
    Plain,
    Sized { width: f64 },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Order {
    zone: Option<String>,
    kinds: (Kind, Kind),
    counts: BTreeMap<u8, u64>,
}

#[test]
fn a_value_converts_from_and_to_a_users_type_in_its_order() {
    let order = Order { zone: None, kinds: (Kind::Plain, Kind::Sized { width: 2.0 }), counts: [(7, u64::MAX)].into() };
    let value = Value::of(&order).unwrap();
    let json = r#"{"zone":null,"kinds":["Plain",{"Sized":{"width":2}}],"counts":{"7":18446744073709551615}}"#;
    assert_eq!(value.to_string(), json);
    assert_eq!(value.to::<Order>().unwrap(), order);
    assert_eq!(Value::from(serde_json::Value::from(value.clone())), value);
}

#[test]
fn equal_values_hash_alike_whatever_their_order_and_size() {
    let object = |keys: &mut dyn Iterator<Item = u32>| {
        format!("{{{}}}", Vec::from_iter(keys.map(|key| format!("\"{key}\":{key}.0"))).join(","))
    };
    for size in [3, 40] {
        let json = [
            object(&mut (0..size)),
            object(&mut (0..size).rev()),
            object(&mut (0..size).chain([1])),
            object(&mut (1..=size)),
        ];
        assert_eq!(HashSet::<Value>::from_iter(values(&json.concat())).len(), 2);
    }
}

const LONG: [&str; 6] = [
    "12345678901234567890123",
    "-100000000000000000000",
    "1234567890123456.78",
    "0.10000000000000001",
    "1e999",
    "123456789012345678901234567890123456789012345678901234567890.5",
];

#[test]
fn a_long_number_is_unchanged_on_every_path() {
    for number in LONG {
        // The later lines are read by the shape of the first.
        let line = format!("{{\"a\":{number},\"b\":[0.5,{{\"c\":{number}}}],\"d\":\"{number}\"}}");
        let lines = format!("{line}\n").repeat(3);
        assert_eq!(run(&["."], &*lines).stdout, lines);
        assert_eq!(run(&[".", "--format", "json"], format!("[{line}]")).stdout.trim(), line);
        let value: Value = serde_json::from_str(&line).unwrap();
        for copy in [&value, &Value::of(&value).unwrap(), &value.to().unwrap()] {
            assert_eq!(copy.to_string(), line);
        }
        assert_eq!(value["a"].to::<String>().unwrap(), number);
    }
    let wide = (i128::MIN, u128::MAX);
    assert_eq!(Value::of(&wide).unwrap().to::<(i128, u128)>().unwrap(), wide);
    assert!(values(LONG[0])[0].to::<u64>().is_err());
}

#[test]
fn long_numbers_stay_distinct() {
    let ids = "12345678901234567890123 12345678901234567890124 1.2345678901234567890124e22";
    assert_eq!(HashSet::<Value>::from_iter(values(ids)).len(), 2);
    assert_eq!(HashSet::<Value>::from_iter(values("1e20 100000000000000000000")).len(), 1);
    assert_eq!(ask(".where(_ = 12345678901234567890123)", ids), LONG[0]);
    assert_eq!(ask(".where(_ > 12345678901234567890123).rate()", ids), "2");
    assert_eq!(ask(".min()", ids), LONG[0]);
    assert_eq!(ask(".quantiles(quantiles: [0])", ids), format!("{{\"0\":{}}}", LONG[0]));
    assert_eq!(ask(".format('%d')", LONG[0]), format!("{:?}", LONG[0]));
    assert_eq!(ask(".format('%.1f')", LONG[2]), r#""1234567890123456.8""#);
}

#[test]
fn decimals_add_exactly() {
    for (query, input, output) in [
        (".sum()", "0.1 0.2", "0.3"),
        (".sum()", "1e40 1 -1e40", "1"),
        (".sum()", "-1e40 0.5", "-9999999999999999999999999999999999999999.5"),
        (".sum()", "10000000 5.551115123125783e-17", "10000000.00000000000000005551115123125783"),
        (".sum()", "1234567890123456.78 0.01", "1234567890123456.79"),
        (".add(0.2)", "0.1", "0.3"),
        (".scale(100)", "1.1 0.07", "110 7"),
    ] {
        assert_eq!(ask(query, input), output, "{input}");
    }
    assert_has(&ask(".sum()", "1 1e-2000"), &["limit of 1000 digits"]);
}

#[test]
fn half_a_surrogate_pair_is_the_replacement_character() {
    let lines = "{\"m\":\"x\\ud83d\",\"\\udc00\":[\"\\ud83d\\ude00\\ud83d\\n\"],\"n\":1}\n".repeat(3);
    assert_eq!(run(&[".n.sum()"], &*lines).stdout, "3\n");
    assert_eq!(run(&["."], lines).stdout, "{\"m\":\"x\u{fffd}\",\"\u{fffd}\":[\"😀\u{fffd}\\n\"],\"n\":1}\n".repeat(3));
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn sums_and_extremes_agree_with_integers(units in proptest::collection::vec(any::<i64>(), 1..8), spread in 0..70i32) {
        // The two outer numbers cancel, and make the total too long for 128 bits in between.
        let numbers = Vec::from_iter(units.iter().map(|units| format!("{units}e-7"))).join(" ");
        let total: i128 = units.iter().copied().map(i128::from).sum();
        let sum = ask(".sum()", &format!("7e{spread} {numbers} -7e{spread}"));
        prop_assert_eq!(values(&sum), values(&format!("{total}e-7")));
        prop_assert_eq!(values(&ask(".max()", &numbers)), values(&format!("{}e-7", units.iter().max().unwrap())));
    }

    #[test]
    fn any_double_comes_back_from_its_text(double in proptest::num::f64::NORMAL | proptest::num::f64::SUBNORMAL) {
        let value = Value::of(&double).unwrap();
        prop_assert!(matches!(value, Value::Number(_)));
        prop_assert_eq!(value.to::<f64>().unwrap(), double);
    }
}
