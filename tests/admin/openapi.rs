//! The OpenAPI document.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

fn keys(object: &Value) -> BTreeSet<String> {
    object.as_object().unwrap().keys().cloned().collect()
}

#[tokio::test]
async fn each_operation_has_an_id_its_path_parameters_and_the_common_errors() {
    let api = TestServer::listening(admin()).await.get("/openapi.json").await;
    let mut operation_ids = BTreeSet::new();
    for (path, operations) in api["paths"].as_object().unwrap() {
        let in_template: Vec<_> =
            path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).collect();
        for operation in operations.as_object().unwrap().values() {
            operation_ids.insert(operation["operationId"].as_str().unwrap());
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let described: Vec<_> = parameters
                .filter(|parameter| parameter["in"] == "path" && parameter["required"] == true)
                .map(|parameter| parameter["name"].as_str().unwrap())
                .collect();
            assert_eq!(described, in_template, "{path}");
            assert_eq!(operation["responses"]["401"]["description"], "Unauthorized", "{path}");
        }
    }
    assert_eq!(operation_ids.len(), 51);
    for reference in api.to_string().split(r##""$ref":"#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(api.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn the_schemas_of_jobs_have_the_fields_of_real_jobs() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    let schemas = &server.get("/openapi.json").await["components"]["schemas"];

    let backoff = json!({"type": "fixed", "delay": 1, "cap": 9, "jitter": true});
    let full = json!({"type": "full", "data": 0, "priority": "LOW", "delay": 1, "ttl": 1, "max_attempts": 2,
        "backoff": backoff, "removeOnComplete": true, "sequence": "a", "continue_after_failure": true,
        "group": "acme", "idempotency_key": "once"});
    assert_eq!(keys(&schemas["NewJob"]["properties"]), keys(&full));
    assert_eq!(schemas["NewJob"]["required"], json!(["type", "data"]));
    assert_eq!(server.put(full).await.0, 201);
    queue.cancel(1).await.unwrap();
    let cancelled = server.get("/job/1").await;
    assert_eq!(keys(&schemas["Backoff"]["properties"]), keys(&cancelled["backoff"]));

    let job = queue.job("plain", &0).save().await.unwrap();
    let required: BTreeSet<String> = serde_json::from_value(schemas["Job"]["required"].clone()).unwrap();
    assert_eq!(required, keys(&server.get("/job/2").await));
    let _worker = queue.process_fn("plain", 1, async |_: u8, _| Ok(1)).await.unwrap();
    job.result::<u8>().await.unwrap();
    let completed = server.get("/job/2").await;

    for _ in 0..2 {
        assert_eq!(server.put(json!({"type": "ordered", "data": 0, "sequence": "a"})).await.0, 201);
    }
    queue.set_state(3, pipeline::jobs::State::Failed).await.unwrap();
    let (holding, blocked) = (server.get("/job/3").await, server.get("/job/4").await);
    assert_eq!((&cancelled["group"], &blocked["sequence"]), (&json!("acme"), &json!("a")));
    let mut fields: BTreeSet<_> = [cancelled, completed, holding, blocked].iter().flat_map(keys).collect();
    fields.extend(crate::signals::fields_of_resumable_jobs().await);
    assert_eq!(keys(&schemas["Job"]["properties"]), fields);
}

#[tokio::test]
async fn keys_may_be_numbers_and_fields_with_similar_names_are_ignored() {
    let store = Store::sqlite();
    let (server, queue) = TestServer::with_queue(&store).await;
    for body in [
        json!({"type": "t", "data": 0, "sequence": 42, "group": 7, "continue_after_failure": true}),
        json!({"type": "t", "data": 0, "sequence": "42"}),
        json!({"type": "t", "data": 0, "group_id": 1, "sequence_id": 2, "groups": []}),
    ] {
        assert_eq!(server.put(body).await.0, 201);
    }
    assert_eq!(server.put(json!({"type": "t", "data": 0, "group": [7]})).await.0, 400);
    let first = server.get("/job/1").await;
    assert_eq!(json!([first["sequence"], first["group"]]), json!(["42", "7"]));
    assert_eq!(server.get("/job/2").await["blocked"], true);
    queue.set_state(1, pipeline::jobs::State::Failed).await.unwrap();
    assert_eq!(server.get("/job/2").await.get("blocked"), None);
}
