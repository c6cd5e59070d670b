use std::collections::{BTreeMap, HashSet};

use pipeline::records::Value;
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
