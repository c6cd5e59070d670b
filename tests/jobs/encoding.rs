//! Job data, results and durable arguments arrive as they were sent, or saving fails.

use std::collections::BTreeMap;
use std::fmt::Debug;

use pipeline::jobs::{Durable, Job, JobError, Queue};
use pipeline::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::*;

const SOME_OF_NULL: &str = "`Some` of a value that is written as null would arrive as `None`";
const TOO_DEEP: &str = "arrays and objects are nested more than 127 deep";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Field<T> {
    field: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Flattened<T> {
    id: u8,
    #[serde(flatten)]
    rest: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
enum Variant<T> {
    Unit,
    Newtype(T),
    Tuple(u8, T),
    Struct { field: T },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Marker;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Newtype<T>(T);

fn raw(json: impl Into<String>) -> Box<RawValue> {
    RawValue::from_string(json.into()).unwrap()
}

/// What is wrong with the data, as the error from saving it says.
async fn refusal(queue: &Queue, data: impl Serialize) -> String {
    match queue.job("refused", &data).save().await {
        Err(JobError::Json { problem, .. }) => problem.strip_prefix("has no JSON form: ").unwrap().to_owned(),
        other => panic!("saving gave {:?}", other.map(|job| job.id())),
    }
}

/// Sends the value to a worker as a job's data, and gets it back as the job's result.
async fn round_trip<T: Serialize + DeserializeOwned + Send + 'static>(queue: &Queue, value: &T) -> T {
    let job = queue.job("echo", value).save().await.unwrap();
    let worker = queue.process_fn("echo", 1, async |data: T, _: Job| Ok(data)).await.unwrap();
    let result = job.result().await.unwrap();
    worker.close().await.unwrap();
    result
}

async fn assert_arrives<T: Serialize + DeserializeOwned + PartialEq + Debug + Send + 'static>(queue: &Queue, value: T) {
    assert_eq!(round_trip(queue, &value).await, value);
}

/// The outcome of a job whose handler returns that result.
async fn outcome_of<T: Serialize + Clone + Send + Sync + 'static>(queue: &Queue, result: T) -> Result<Value, JobError> {
    let job = queue.job("answer", &()).save().await.unwrap();
    let worker = queue.process_fn("answer", 1, move |(): (), _: Job| std::future::ready(Ok(result.clone())));
    let worker = worker.await.unwrap();
    let outcome = job.result().await;
    worker.close().await.unwrap();
    outcome
}

#[tokio::test]
async fn a_number_that_json_lacks_is_refused_with_its_place() {
    let store = Store::sqlite();
    let queue = &store.open().await;
    let nan = f64::NAN;
    let refusals = [
        (refusal(queue, Some(nan)).await, "NaN"),
        (refusal(queue, [1.0, f32::INFINITY]).await, "[1]: inf"),
        (refusal(queue, Field { field: (1, Newtype(f64::NEG_INFINITY)) }).await, "field[1]: -inf"),
        (refusal(queue, BTreeMap::from([(7, [Field { field: nan }])])).await, "7[0].field: NaN"),
        (refusal(queue, Flattened { id: 1, rest: Field { field: Some(nan) } }).await, "field: NaN"),
        (refusal(queue, Variant::Newtype(nan)).await, "Newtype: NaN"),
        (refusal(queue, Variant::Tuple(1, nan)).await, "Tuple[1]: NaN"),
        (refusal(queue, Variant::Struct { field: nan }).await, "Struct.field: NaN"),
    ];
    for (refusal, start) in refusals {
        assert_eq!(refusal, format!("{start} is not a number that JSON can hold"));
    }
    assert!(recount(queue).await.is_empty());
}

#[tokio::test]
async fn some_of_anything_null_is_refused() {
    let store = Store::sqlite();
    let queue = &store.open().await;
    assert_eq!(refusal(queue, Some(None::<u8>)).await, SOME_OF_NULL);
    assert_eq!(refusal(queue, Some(())).await, SOME_OF_NULL);
    assert_eq!(refusal(queue, Some(Value::Null)).await, SOME_OF_NULL);
    for refusal in [
        refusal(queue, Field { field: Some(None::<u8>) }).await,
        refusal(queue, Field { field: Some(()) }).await,
        refusal(queue, Field { field: Some(Value::Null) }).await,
        refusal(queue, Field { field: Some(Marker) }).await,
        refusal(queue, Field { field: Some(Newtype(None::<u8>)) }).await,
        refusal(queue, Field { field: Some(raw(" null ")) }).await,
    ] {
        assert_eq!(refusal, format!("field: {SOME_OF_NULL}"));
    }
    assert_arrives(queue, (None::<Option<u8>>, Some(Some(1)), Some([()]), Some("null".to_owned()), Marker)).await;
}

#[tokio::test]
async fn a_double_option_that_writes_its_own_null_arrives() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Patch {
        #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "write", deserialize_with = "read")]
        age: Option<Option<u8>>,
    }
    fn write<S: Serializer>(age: &Option<Option<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
        age.flatten().serialize(serializer)
    }
    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<u8>>, D::Error> {
        Option::deserialize(deserializer).map(Some)
    }

    let store = Store::sqlite();
    assert_arrives(&store.open().await, [None, Some(None), Some(Some(1))].map(|age| Patch { age })).await;
}

#[tokio::test]
async fn nesting_is_refused_exactly_where_the_decoder_would_refuse_it() {
    let store = Store::sqlite();
    let queue = &store.open().await;
    let nested = |depth| (0..depth).fold(json!("[\"{"), |inner, _| json!([inner]));

    assert_arrives(queue, nested(127)).await;
    assert_arrives(queue, Variant::Tuple(1, nested(125))).await;
    assert_eq!(round_trip(queue, &raw(nested(127).to_string())).await.get(), nested(127).to_string());
    queue.schedule("deep", "0 0 1 1 *", queue.job("deep", &nested(127))).await.unwrap();

    assert!(serde_json::from_str::<Value>(&nested(128).to_string()).is_err());
    let too_deep = refusal(queue, nested(128)).await;
    assert!(too_deep.starts_with("[0][0]") && too_deep.ends_with(&format!("…: {TOO_DEEP}")), "{too_deep}");
    assert!(refusal(queue, Variant::Tuple(1, nested(126))).await.ends_with(TOO_DEEP));
    assert_eq!(refusal(queue, Field { field: raw(nested(128).to_string()) }).await, format!("field: {TOO_DEEP}"));
}

#[tokio::test]
async fn keys_that_would_not_come_back_are_refused() {
    #[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
    #[serde(untagged)]
    enum Key {
        Number(u8),
        Text(&'static str),
    }
    #[derive(Serialize)]
    #[serde(tag = "field")]
    enum Tagged {
        Inner(Field<u8>),
    }

    let store = Store::sqlite();
    let queue = &store.open().await;
    let field = BTreeMap::from([(Key::Number(1), 0), (Key::Number(2), 0), (Key::Text("1"), 0)]);
    assert_eq!(refusal(queue, Field { field }).await, r#"field: the key "1" occurs twice"#);
    assert_eq!(refusal(queue, Flattened { id: 1, rest: json!({ "id": 2 }) }).await, r#"the key "id" occurs twice"#);
    assert_eq!(refusal(queue, Tagged::Inner(Field { field: 1 })).await, r#"the key "field" occurs twice"#);
    assert_eq!(refusal(queue, [BTreeMap::from([((1, 2), 3)])]).await, "[0]: key must be a string");
    assert_eq!(refusal(queue, [BTreeMap::from([(None::<u8>, 3)])]).await, "[0]: key must be a string");
    let reserved = refusal(queue, json!({ "$serde_json::private::RawValue": "1" })).await;
    assert!(reserved.ends_with("is reserved by serde_json"), "{reserved}");

    assert_arrives(queue, json!({ "a": { "a": 1, "": 2 }, "b": { "a": 1, "\"": 2 } })).await;
    assert_arrives(queue, (BTreeMap::from([(i128::MIN, 1)]), BTreeMap::from([(Some(true), 1)]))).await;
}

#[tokio::test]
async fn numbers_and_json_text_arrive_exactly() {
    let store = Store::sqlite();
    let queue = &store.open().await;
    assert_arrives(queue, (u128::MAX, i128::MIN, u64::MAX, f64::MAX, 5e-324, 0.1 + 0.2)).await;
    assert!(round_trip(queue, &-0.0_f64).await.is_sign_negative());

    let floats = [0.1, f32::MAX, f32::MIN_POSITIVE, 1e-45, 7.038531e-26, -7.038531e-26];
    assert_arrives(queue, (floats, Flattened { id: 1, rest: Field { field: floats } })).await;

    let text = r#"{"big": 1e999, "exact": 0.10000000000000000001}"#;
    assert_eq!(round_trip(queue, &Field { field: raw(text) }).await.field.get(), text);
}

#[tokio::test]
async fn the_stored_text_is_what_serde_json_writes() {
    let store = Store::sqlite();
    let queue = store.open().await;
    let variants = [Variant::Unit, Variant::Newtype('é'), Variant::Tuple(1, '\n'), Variant::Struct { field: '"' }];
    let empty = (json!([]), json!({}), (), Marker);
    let value = (variants, empty, c"bytes", Newtype(0.1_f32), std::net::Ipv4Addr::LOCALHOST, raw("[1, 2]"));
    let record = queue.job("any", &value).save().await.unwrap().record().await.unwrap();
    assert_eq!(record.data.get(), serde_json::to_string(&value).unwrap());
}

#[tokio::test]
async fn a_result_that_would_change_fails_its_job() {
    let store = Store::sqlite();
    let queue = &store.open().await;
    let error = outcome_of(queue, Field { field: Some(f64::NAN) }).await.unwrap_err().to_string();
    assert!(error.contains("the job's result has no JSON form: field: NaN"), "{error}");
    for outcome in [outcome_of(queue, Some(None::<u8>)).await, outcome_of(queue, [Some(Value::Null)]).await] {
        assert!(outcome.unwrap_err().to_string().contains(SOME_OF_NULL));
    }
}

#[tokio::test]
async fn an_optional_result_that_holds_null_is_no_result() {
    let store = Store::sqlite();
    let queue = &store.open().await;
    assert_eq!(outcome_of(queue, Some(Value::Null)).await, Ok(Value::Null));
    assert_eq!(outcome_of(queue, Some(raw("null"))).await, Ok(Value::Null));
    assert_eq!(outcome_of(queue, Some(json!([null]))).await, Ok(json!([null])));
}

#[tokio::test]
async fn a_durable_argument_that_would_change_fails_the_run() {
    #[sink]
    fn record(#[input] _reading: &Field<Option<f64>>) {}

    let store = Store::sqlite();
    let queue = store.open().await;
    let pipeline = Pipeline::<Field<Option<f64>>>::builder("readings").sink(record.durable(&queue)).build().unwrap();
    let error = pipeline.run(Field { field: Some(f64::NAN) }).await.unwrap_err();
    assert!(error.to_string().contains("has no JSON form: field: NaN"), "{error}");
    assert!(recount(&queue).await.is_empty());
}
