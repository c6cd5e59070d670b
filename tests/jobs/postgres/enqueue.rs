//! The SQL function `enqueue`, and text that PostgreSQL refuses.

use pipeline::jobs::{Priority, State, limits};
use pipeline::stream::{Workflow, plugin};
use tokio::sync::mpsc;

use super::*;

with_postgres! {
    any_client_saves_a_job_and_gets_its_id,
    the_options_are_the_jobs_settings,
    a_trigger_saves_a_job_for_each_row,
    wrong_arguments_are_refused_by_name,
    a_debounced_job_replaces_the_one_before,
    a_debounced_job_whose_period_has_ended_is_kept_without_a_sweep,
    an_input_takes_a_late_commit_before_a_job_that_was_saved_after_it,
    nul_is_kept_in_data_results_errors_and_logs,
    a_lookup_with_nul_finds_nothing,
}

async fn any_client_saves_a_job_and_gets_its_id() {
    let (postgres, queue) = start().await;
    let (_worker, _) = echo(&queue, 1).await;
    for cast in ["", "::text", "::json", "::jsonb"] {
        let id = postgres.sql(&format!(r#"SELECT pipeline.enqueue('work', '{{"to": "a@example.com"}}'{cast})"#));
        let job = queue.find(id.parse().unwrap()).await.unwrap();
        assert_eq!(job.result().await, Ok(serde_json::json!({"to": "a@example.com"})));
        let record = job.record().await.unwrap();
        assert_eq!((record.priority, record.max_attempts, record.address_id.len()), (Priority::Normal, 1, 36));
    }
}

async fn the_options_are_the_jobs_settings() {
    let (postgres, queue) = start().await;
    let enqueue = r#"SELECT pipeline.enqueue('work', '1', '{"priority": "critical", "delay": "1 hour", "ttl": 2500,
        "attempts": 3, "backoff": {"type": "exponential", "delay": 100, "cap": 900, "jitter": true},
        "idempotency_key": "key", "remove_on_complete": true}')"#;
    assert_eq!([postgres.sql(enqueue), postgres.sql(enqueue)], ["1", "1"]);
    let job = queue.record(1).await.unwrap();
    assert_eq!((job.priority, job.state, job.delay, job.ttl), (Priority::Critical, State::Delayed, 3_600_000, 2500));
    assert_eq!((job.max_attempts, job.remove_on_complete, job.promote_at), (3, true, job.created_at + 3_600_000));
}

async fn a_trigger_saves_a_job_for_each_row() {
    let (postgres, queue) = start().await;
    postgres.sql(
        "CREATE TABLE orders (id int);
         CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
         BEGIN
             PERFORM pipeline.enqueue('work', to_jsonb(NEW.id), json_build_object('sequence', 'orders'));
             RETURN NEW;
         END $$;
         CREATE TRIGGER announce AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION announce();
         BEGIN; INSERT INTO orders VALUES (-1); ROLLBACK;
         INSERT INTO orders SELECT generate_series(0, 2499);",
    );
    let jobs = recount(&queue).await;
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.data::<i32>().unwrap())), Vec::from_iter(0..2500));
    let (_worker, log) = echo(&queue, 8).await;
    assert_eq!(log.reaches(20).await[..20], Vec::from_iter(jobs[..20].iter().map(|job| job.id.to_string())));
}

async fn wrong_arguments_are_refused_by_name() {
    let (postgres, queue) = start().await;
    let long = "x".repeat(limits::NAME_BYTES + 1);
    let mut cases = vec![
        ("'', '1'".to_owned(), "type"),
        ("NULL, '1'".into(), "type"),
        ("E'a\\nb', '1'".into(), "type"),
        (format!("'{long}', '1'"), "type"),
        ("'work', NULL::text".into(), "data"),
        ("'work', '{oops}'".into(), "json"),
        (format!("'work', to_jsonb(repeat('x', {}))", limits::DATA_BYTES), "data"),
    ];
    for (options, name) in [
        ("[]", "options"),
        (r#"{"atempts": 2}"#, "atempts"),
        (r#"{"attempts": 0}"#, "attempts"),
        (r#"{"attempts": 1.5}"#, "attempts"),
        (r#"{"attempts": "many"}"#, "attempts"),
        (r#"{"attempts": 4294967296}"#, "attempts"),
        (r#"{"priority": "urgent"}"#, "priority"),
        (r#"{"delay": -1}"#, "delay"),
        (r#"{"delay": "-1 hour"}"#, "delay"),
        (r#"{"delay": "soon"}"#, "soon"),
        (r#"{"ttl": true}"#, "ttl"),
        (r#"{"backoff": 5}"#, "backoff"),
        (r#"{"backoff": {"type": "linear"}}"#, "backoff"),
        (r#"{"backoff": {"delay": -5}}"#, "backoff"),
        (r#"{"backoff": {"jitter": "yes"}}"#, "backoff"),
        (r#"{"backoff": {"limit": 5}}"#, "backoff"),
        (r#"{"remove_on_complete": "perhaps"}"#, "remove_on_complete"),
        (r#"{"idempotency_key": ""}"#, "idempotency_key"),
        (r#"{"sequence": "a\tb"}"#, "sequence"),
        (&format!(r#"{{"group": "{long}"}}"#), "group"),
        (r#"{"debounce": "key"}"#, "delay"),
    ] {
        cases.push((format!("'work', '1', '{options}'"), name));
    }
    let client = connect(&postgres.url()).await;
    let mut mistakes = Vec::new();
    for (arguments, name) in cases {
        let result = client.batch_execute(&format!("SELECT pipeline.enqueue({arguments})")).await;
        let message = result.err().map(|error| error.as_db_error().unwrap().message().to_owned());
        if !message.as_ref().is_some_and(|message| message.contains(name)) {
            mistakes.push(format!("{arguments:.80}: {message:.200?}"));
        }
    }
    assert!(mistakes.is_empty(), "{mistakes:#?}");
    assert!(ids(&queue).await.is_empty());
}

async fn a_debounced_job_replaces_the_one_before() {
    let (postgres, queue) = start().await;
    queue.job("work", &0).debounce("draft", ms(600_000)).save().await.unwrap();
    postgres.sql(
        r#"SELECT pipeline.enqueue('work', to_jsonb(number), '{"debounce": "draft", "delay": "10 minutes"}')
           FROM generate_series(1, 3) number"#,
    );
    assert_eq!(Vec::from_iter(recount(&queue).await.iter().map(|job| job.data.get())), ["3"]);
}

async fn a_debounced_job_whose_period_has_ended_is_kept_without_a_sweep() {
    let (postgres, queue) = start().await;
    drop(queue);
    // The second job comes just as the period of the first ends, and the third within the period of the second.
    postgres.sql(
        "SELECT pipeline.enqueue(
             'work', to_jsonb(saved_at), jsonb_build_object('debounce', 'draft', 'delay', 1000, 'saved_at', saved_at)
         ) FROM unnest(ARRAY[1000, 2000, 2999]) saved_at",
    );
    let queue = Queue::open(postgres.url()).await.unwrap();
    until(async || queue.counts().await.unwrap().delayed == 0).await;
    assert_eq!(Vec::from_iter(recount(&queue).await.iter().map(|job| job.data.get())), ["1000", "2999"]);
}

async fn an_input_takes_a_late_commit_before_a_job_that_was_saved_after_it() {
    let (postgres, queue) = start().await;
    let (flow, (sender, mut numbers)) = (Workflow::new("order"), mpsc::channel(10));
    flow.input("jobs", queue.input::<u32>("work")).output("out", plugin::to_channel(sender));
    let running = flow.spawn().unwrap();
    for late in [10, 20, 30] {
        let open = begin(&postgres).await;
        open.batch_execute(&format!("SELECT pipeline.enqueue('work', '{late}')")).await.unwrap();
        queue.job("work", &(late + 1)).save().await.unwrap();
        assert_eq!(numbers.recv().await, Some(late + 1));
        open.batch_execute(&format!("COMMIT; SELECT pipeline.enqueue('work', '{}')", late + 2)).await.unwrap();
        assert_eq!([numbers.recv().await, numbers.recv().await], [Some(late), Some(late + 2)]);
    }
    running.close().await.unwrap();
}

async fn nul_is_kept_in_data_results_errors_and_logs() {
    let (postgres, queue) = start().await;
    let mut events = queue.events().await.unwrap();
    let handler = async |text: String, job: Job| {
        job.log(&text).await?;
        if job.is_last_attempt() { Ok(text) } else { Err(text.into()) }
    };
    let _worker = queue.process_fn("work", 1, handler).await.unwrap();
    let job = || queue.job("work", "a\0b").attempts(2);
    for job in [job().save().await.unwrap(), job().save_in(&mut connect(&postgres.url()).await).await.unwrap()] {
        assert_eq!(job.result::<String>().await.unwrap(), "a\0b");
        assert_eq!(queue.log(job.id()).await.unwrap(), ["a\0b", "error | a\0b", "a\0b"]);
    }
    until(async || events.next().await.unwrap().kind == pipeline::jobs::EventKind::FailedAttempt("a\0b".into())).await;

    let _failing = queue.process_fn("other", 1, async |text: String, _| Err::<(), _>(text.into())).await.unwrap();
    let failed = queue.job("other", "a\0b").save().await.unwrap();
    assert_eq!(when(&failed, State::Failed).await.error.unwrap(), "a\0b");
    queue.schedule("nightly", "0 3 * * *", queue.job("work", "a\0b")).await.unwrap();
    assert_eq!(queue.schedules().await.unwrap().len(), 1);
}

async fn a_lookup_with_nul_finds_nothing() {
    let (_postgres, queue) = start().await;
    queue.job("work", &0).idempotency_key("key").save().await.unwrap();
    assert_eq!(queue.counts_of("work\0").await.unwrap().unfinished(), 0);
    assert!(queue.list(Listing::all().of_type("work\0")).await.unwrap().is_empty());
    assert!(queue.list(Listing::all().of_type("work\0").in_state(State::Inactive)).await.unwrap().is_empty());
    for (job_type, key) in [("work\0", "key"), ("work", "key\0")] {
        let found = queue.find_by_key(job_type, key).await;
        assert!(matches!(found, Ok(None) | Err(JobError::Invalid(_))), "{found:?}");
    }
    for result in [queue.resume("work\0").await, queue.unschedule("nightly\0").await.map(drop)] {
        assert!(!matches!(result, Err(JobError::Store(_))), "{result:?}");
    }
}
