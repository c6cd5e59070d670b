//! A built-in name takes nothing away from a user's operators or fields.

use pipeline::query::{Expression, Moment, Operators, Predicate, Query};
use pipeline::records::Value;

use crate::support::*;

#[test]
fn a_users_operator_replaces_any_built_in_one() {
    let built_in = Operators::default();
    for name in built_in.names() {
        let name: &'static str = name.to_owned().leak();
        let operators = Operators::default().value(name, |arguments| {
            let arguments: Vec<Expression> = arguments.rest()?;
            Ok(move |value: &Value, now: &Moment| {
                arguments.iter().map(|argument| Ok(argument.evaluate(value, now)?.into_owned())).collect()
            })
        });
        let query = Query::parse_with(&format!(".{name}(a -1)"), &operators).unwrap();
        assert_eq!(answers(&query, values(r#"{"a":2} {"a":1}"#)), "[2,-1] [1,-1]", "{name}");
        assert!(query.needs_whole_messages(), "{name}");
        assert_eq!(query.warnings(), [""; 0], "{name}");
        let predicate = Predicate::parse_with(&format!("a.{name}(_, 3) = [2 3]"), &operators).unwrap();
        assert!(predicate.test(&values(r#"{"a":2}"#)[0]), "{name}");
    }
}

#[test]
fn the_built_in_sort_does_not_take_over_a_users_limit() {
    let operators = Operators::default().value("limit", |arguments| {
        let most: usize = arguments.required("most")?;
        Ok(move |value: &Value, _: &Moment| Ok(value.as_number().min(Some(most.into())).into()))
    });
    assert_eq!(answers(&Query::parse_with(".sort().limit(2)", &operators).unwrap(), values("5 1 9")), "1 2 2");
}

#[test]
fn a_field_can_have_the_name_of_an_operator() {
    let record = r#"{"round":1.5,"length":2,"limit":3,"sort":4,"desc":5}"#;
    check(&[
        (".limit", record, "3"),
        (".where(limit > length).select(round, sort, desc)", record, r#"{"round":1.5,"sort":4,"desc":5}"#),
        (".(round.round() + length * limit)", record, "8"),
    ]);
}
