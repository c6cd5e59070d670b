//! The routes of Vert.x Kue, and the others over jobs.

use pipeline::Pipeline;
use pipeline::jobs::{Job, Queue, Resumable, State, wait_for};
use serde_json::{Value, json};

use crate::support::*;

on_every_store!(
    a_job_is_created_read_steered_and_removed,
    bad_input_is_refused_with_its_cause,
    ranges_go_by_positions,
    a_search_finds_words_and_pages_leave_nothing_out,
    types_are_paused_and_failed_jobs_retried,
    thousands_of_types_are_all_counted,
    an_outage_is_a_503,
    every_described_route_answers_as_described,
);

async fn a_job_is_created_read_steered_and_removed(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    let body = r#"{"id": 70, "state": "COMPLETE", "attempts": 5, "type": "email", "data": {"n": 12345678901234567890123},
        "priority": "High", "max_attempts": 2, "ttl": 9000, "backoff": {"type": "fixed", "delay": 1}}"#;
    assert_eq!(server.put(body).await, (201, json!({"message": "job created", "id": 1})));
    assert_has(server.text("/job/1").await, &["12345678901234567890123"]);
    let job = server.get("/job/1").await;
    let fields = ["zid", "type", "state", "priority", "attempts", "max_attempts", "ttl", "started_at", "backoff"];
    assert_eq!(
        Value::from_iter(fields.map(|field| job[field].clone())),
        json!(["01|1", "email", "INACTIVE", "HIGH", 0, 2, 9000, 0, {"type": "fixed", "delay": 1}])
    );

    let failing = async |_: Value, job: Job| job.log("trying").await.map_err(Into::into).and(Err::<(), _>("no".into()));
    let worker = queue.process_fn("email", 1, failing).await.unwrap();
    until(async || server.get("/stats").await["failedCount"] == 1).await;
    worker.close().await.unwrap();
    assert_eq!(server.get("/job/1/log").await[0], "trying");
    assert_eq!(
        (server.get("/job/types").await, server.get("/jobs/email/FAILED/stats").await),
        (json!(["email"]), json!({"count": 1}))
    );

    assert_eq!(server.call("POST /inactive/1").await, (200, json!({"message": "job 1 restart"})));
    assert_eq!(server.call("PUT /job/1/priority/-15").await.0, 200);
    assert_eq!(server.call("PUT /job/1/state/Complete").await, (200, json!({"message": "job_state_updated"})));
    let job = server.get("/job/1").await;
    assert_eq!(json!([job["attempts"], job["priority"], job["state"]]), json!([0, "CRITICAL", "COMPLETE"]));
    assert_eq!(server.put(&job).await.1["id"], 2, "a job that was read can be sent back");

    assert_eq!(server.call("DELETE /job/1").await, (200, json!({"message": "job 1 removed"})));
    assert_eq!((server.call("DELETE /job/1").await.0, server.get("/job/1/log").await), (204, json!([])));
}

async fn bad_input_is_refused_with_its_cause(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    for (body, cause) in [
        ("", "no JSON object"),
        (r#"{"data": 1}"#, "`type` is missing"),
        (r#"{"type": "t"}"#, "`data` is missing"),
        (r#"{"type": "", "data": 1}"#, "type"),
        (r#"{"type": "t", "data": 1, "delay": -1}"#, "`delay`"),
        (r#"{"type": "t", "data": 1, "priority": "soon"}"#, "not a priority"),
        (r#"{"type": "t", "data": 1, "maxAttempts": 3}"#, "did you mean `max_attempts`"),
        (r#"{"type": "t", "data": 1, "backoff": {"type": "odd"}}"#, "exponential"),
        (r#"{"type": "t", "data": 1, "backoff": {"dealy": 5}}"#, "dealy"),
    ] {
        let (status, error) = server.put(body).await;
        assert_eq!(status, 400, "{body}");
        assert_has(&error["error"], &[cause]);
    }
    assert_eq!(server.put(json!({"type": "t", "data": "x".repeat(8 << 20)})).await.0, 413);
    assert_eq!(queue.counts().await.unwrap().unfinished(), 0);
    queue.job("t", &1).save().await.unwrap();
    for (status, routes) in [
        (
            400,
            &["GET /job/x", "GET /jobs/0/to/1000", "GET /jobs/soon/0/to/1", "GET /jobs/0/to/1/up", "GET /jobs/a/to/1"]
                [..],
        ),
        (400, &["PUT /job/1/state/gone", "PUT /job/1/priority/3", "POST /api/pause", "GET /api/jobs?stat=failed"]),
        (
            404,
            &["GET /job/9", "PUT /job/9/state/failed", "PUT /job/9/priority/low", "POST /inactive/9", "GET /nothing"],
        ),
        (405, &["POST /stats"]),
        (409, &["PUT /job/1/state/active"]),
    ] {
        for route in routes {
            assert_eq!(server.call(route).await.0, status, "{route}");
        }
    }
}

async fn ranges_go_by_positions(store: &Store) {
    let queue = store.open().await;
    let server = TestServer::mounted(admin().queue(&queue)).await;
    queue.save_all(["to", "a/b", "to", "a/b", "to"].map(|job_type| queue.job(job_type, &0))).await.unwrap();
    assert_eq!(server.call("POST /api/jobs/3/cancel").await.0, 200);
    for (path, ids) in [
        ("0/to/2", &[1, 2, 3][..]),
        ("0/to/1/desc", &[5, 4]),
        ("1/to/-2/ASC", &[2, 3, 4]),
        ("-2/to/-1", &[4, 5]),
        ("-3/to/-2/desc", &[3, 2]),
        ("-99/to/-4", &[1, 2]),
        ("-99/to/-98", &[]),
        ("3/to/1", &[]),
        ("4/to/999", &[5]),
        ("-9223372036854775808/to/0", &[1]),
        ("9223372036854775807/to/-9223372036854775808", &[]),
        ("Inactive/1/to/2", &[2, 4]),
        ("inactive/0/to/0/desc", &[5]),
        ("to/inactive/0/to/-1", &[1, 5]),
        ("a%2Fb/inactive/0/to/9/desc", &[4, 2]),
    ] {
        assert_eq!(pluck(&server.get(&format!("/jobs/{path}")).await, "id"), json!(ids), "{path}");
    }
}

async fn a_search_finds_words_and_pages_leave_nothing_out(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    server.put(r#"{"type": "email", "data": {"to": "Ren\u00e9e", "subject": "Your bill"}}"#).await;
    queue.save_all((2..=1200).map(|number| queue.job("report", &json!({"even": number % 2 == 0})))).await.unwrap();
    assert_eq!(server.get("/job/search/BILL%20REN%C3%89E").await, json!(["1"]));
    assert_eq!(server.get("/job/search/bill%20report").await, json!([]));
    let reports = server.get("/job/search/report").await;
    assert_eq!((&reports[0], &reports[999], &reports[1000]), (&json!("201"), &json!("1200"), &Value::Null));
    for (search, step) in [("", 1), ("true", 2)] {
        let (mut ids, mut before) = (Vec::new(), json!(201));
        while !before.is_null() {
            let page = server.get(&format!("/api/jobs?type=report&search={search}&before={before}")).await;
            ids.extend(pluck(&page["jobs"], "id").as_array().unwrap().clone());
            before = page["next"].clone();
        }
        assert_eq!(ids, Vec::from_iter((2..=200).rev().step_by(step)));
    }
}

async fn types_are_paused_and_failed_jobs_retried(store: &Store) {
    let (server, queue) = TestServer::with_queue(store).await;
    let jobs =
        queue.save_all((0..1100).map(|number| queue.job(if number < 1050 { "a" } else { "b" }, &0))).await.unwrap();
    futures_util::future::try_join_all(jobs.iter().map(|job| queue.set_state(job.id(), State::Failed))).await.unwrap();
    queue.cancel(queue.job("a", &0).save().await.unwrap().id()).await.unwrap();
    assert_eq!(server.call("POST /api/retry-failed?type=a").await.1["count"], 1050);
    assert_eq!(server.call("POST /api/retry-failed").await.1["count"], 50);
    assert_eq!(queue.counts().await.unwrap().of(State::Inactive), 1100);
    server.call("POST /api/pause?type=b").await;
    assert_eq!(pluck(&server.get("/api/queue").await["types"], "paused"), json!([false, true]));
    assert_has(
        server.text("/metrics").await,
        &[r#"pipeline_jobs{type="a",state="inactive"} 1050"#, r#"paused{type="b"} 1"#],
    );
    server.call("POST /api/resume?type=b").await;
    assert!(!queue.types().await.unwrap()[1].is_paused);
}

async fn thousands_of_types_are_all_counted(store: &Store) {
    const TYPES: usize = 5000;
    let (server, queue) = TestServer::with_queue(store).await;
    queue.save_all((0..TYPES).map(|number| queue.job(format!("t{number}"), &0))).await.unwrap();
    let metrics = server.text("/metrics").await;
    assert_eq!(metrics.lines().filter(|line| line.ends_with(r#"state="inactive"} 1"#)).count(), TYPES);
    let counts = pluck(&server.get("/api/queue").await["types"], "counts");
    assert_eq!(pluck(&counts, "inactive"), json!(vec![1; TYPES]));
}

async fn an_outage_is_a_503(store: &Store) {
    let queue = Queue::open(&store.address).patience(ms(100)).await.unwrap();
    let (server, job) = (TestServer::listening(admin().queue(&queue)).await, json!({"type": "t", "data": 0}));
    assert_eq!(server.get("/health").await["status"], "ok");
    let outage = store.outage();
    assert_eq!(server.put(&job).await.0, 503);
    if !store.is_sqlite() {
        assert_eq!(server.call("GET /health").await.0, 503);
        assert_has(server.text("/metrics").await, &["\npipeline_job_store_up 0\n"]);
    }
    drop(outage);
    until(async || server.put(&job).await.0 == 201).await;
}

async fn every_described_route_answers_as_described(store: &Store) {
    let (queue, pipeline) = (store.open().await, Pipeline::<()>::builder("p").build().unwrap());
    let server = TestServer::listening(admin().queue(&queue).pipeline(&pipeline)).await;
    queue.schedule("paid", "0 0 1 1 *", queue.job("t", &0)).await.unwrap();
    let resumable = Pipeline::<u8>::builder("t").step(wait_for::<u8>("paid")).resumable().build().unwrap();
    let _worker = queue.process("t", 1, resumable).await.unwrap();
    let api = server.get("/openapi.json").await;
    for (path, operations) in api["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let uid = pipeline.run(()).await.unwrap().tag().uid().to_owned();
            let key = format!("{method}{path}").replace(['{', '}'], "");
            let job = queue.job("t", &0).idempotency_key(&key).save().await.unwrap();
            until(async || job.record().await.unwrap().waiting.is_some()).await;
            let id = job.id().to_string();
            let example = |name: &str| match name {
                "id" | "ids" => id.clone(),
                "jobs" => format!("{id}:delayed"),
                "uid" => uid.clone(),
                "key" => key.clone(),
                "index" | "from" | "to" => "0".into(),
                "order" => "asc".into(),
                "state" => "inactive".into(),
                "priority" => "low".into(),
                "action" => "retry".into(),
                "name" | "step" => "paid".into(),
                _ => "t".into(),
            };
            let (mut path, mut query) = (path.clone(), Vec::new());
            for parameter in operation["parameters"].as_array().into_iter().flatten() {
                let name = parameter["name"].as_str().unwrap();
                path = path.replace(&format!("{{{name}}}"), &example(name));
                if parameter["in"] == "query" && parameter["required"] == true {
                    query.push(format!("{name}={}", example(name)));
                }
            }
            let body = match path.as_str() {
                "/job" => r#"{"type": "t", "data": 0}"#,
                "/api/query" => ".",
                _ => "1",
            };
            let request = server.request(&format!("{} {path}?{}", method.to_uppercase(), query.join("&")));
            let response = request.body(body).send().await.unwrap();
            assert!(response.status().is_success(), "{method} {path}: {}", response.status());
            let content = &operation["responses"][response.status().as_str()]["content"];
            let kind = response.headers()["content-type"].to_str().unwrap().split(';').next().unwrap();
            assert!(content[kind].is_object(), "{method} {path}: {kind}");
            // A paused type would keep the next job from starting.
            queue.resume("t").await.unwrap();
            let Some(reference) = content[kind]["schema"]["$ref"].as_str() else { continue };
            let (schema, body) = (api.pointer(&reference[1..]).unwrap(), response.json::<Value>().await.unwrap());
            let Some(properties) = schema["properties"].as_object() else { continue };
            assert!(body.as_object().unwrap().keys().all(|key| properties.contains_key(key)), "{path}: {body}");
            assert!(schema["required"].as_array().unwrap().iter().all(|key| body.get(key.as_str().unwrap()).is_some()));
        }
    }
}
