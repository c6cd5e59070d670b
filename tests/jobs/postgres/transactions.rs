//! Jobs that Rust code saves in its own transactions.

use pipeline::jobs::{Backoff, ManualClock, NewJob, Priority, State};
use sqlx::{Connection, PgConnection, PgPool};

use super::*;

with_postgres! {
    sqlx_saves_a_job_when_it_commits,
    tokio_postgres_saves_a_job_when_it_commits,
    a_rollback_leaves_no_trace,
    a_savepoint_takes_back_only_its_own_jobs,
    every_setting_arrives_as_with_save,
    a_repeated_key_does_not_abort_the_transaction,
    an_open_transaction_blocks_no_save_with_another_key,
    a_save_with_the_same_key_waits_for_the_commit,
    a_save_with_the_same_key_goes_ahead_after_a_rollback,
    a_save_gives_up_on_a_key_when_its_patience_ends,
    an_open_transaction_that_repeated_a_key_does_not_hold_up_that_job,
    strict_transactions_save_jobs_while_workers_run,
    a_mistake_leaves_the_transaction_usable_and_a_failure_says_why,
    the_statement_runs_on_any_client,
}

async fn sqlx_saves_a_job_when_it_commits() {
    let (postgres, queue) = start().await;
    let (_worker, log) = echo(&queue, 1).await;
    let pool = PgPool::connect(&postgres.url()).await.unwrap();
    let mut transaction = pool.begin().await.unwrap();
    let first = queue.job("work", &1).save_in(&mut transaction).await.unwrap();
    let second = queue.job("work", &2).save_in(&mut *transaction).await.unwrap();
    assert_eq!(first.record().await.unwrap_err(), JobError::NotFound(1));
    assert!(ids(&queue).await.is_empty());
    transaction.commit().await.unwrap();
    assert_eq!((first.result().await, second.result().await), (Ok(1), Ok(2)));

    // The future can be sent to another thread, as that of an axum handler must.
    let pooled = async move { queue.job("work", &3).save_in(&mut pool.acquire().await.unwrap()).await };
    assert_eq!(tokio::spawn(pooled).await.unwrap().unwrap().result().await, Ok(3));
    assert_eq!(log.lines(), ["1", "2", "3"]);
}

async fn tokio_postgres_saves_a_job_when_it_commits() {
    let (postgres, queue) = start().await;
    let _worker = echo(&queue, 1).await;
    let mut client = connect(&postgres.url()).await;
    let mut transaction = client.transaction().await.unwrap();
    let job = queue.job("work", &1).save_in(&mut transaction).await.unwrap();
    assert!(ids(&queue).await.is_empty());
    transaction.commit().await.unwrap();
    assert_eq!(job.result().await, Ok(1));
    assert_eq!(queue.job("work", &2).save_in(&mut client).await.unwrap().result().await, Ok(2));
}

async fn a_rollback_leaves_no_trace() {
    let (postgres, clock) = (Postgres::start(), ManualClock::new());
    let queue = Queue::open(postgres.url()).clock(&clock).await.unwrap();
    let kept = queue.job("work", &0).debounce("draft", ms(1000)).save().await.unwrap();
    assert_eq!(ids(&queue).await, [kept.id()]);
    clock.caught_up().await;
    let before = dump(&postgres);

    let mut client = begin(&postgres).await;
    let job = queue.job("other", &1).idempotency_key("key").sequence("sequence").group("group");
    job.save_in(&mut client).await.unwrap();
    queue.job("work", &2).debounce("draft", ms(1000)).save_in(&mut client).await.unwrap();
    client.batch_execute("ROLLBACK").await.unwrap();

    assert_eq!(ids(&queue).await, [kept.id()]);
    assert_eq!(dump(&postgres), before);
    let again = queue.job("other", &3).idempotency_key("key").save().await.unwrap();
    assert_eq!(again.record().await.unwrap().data(), Ok(3));
}

async fn a_savepoint_takes_back_only_its_own_jobs() {
    let (postgres, queue) = start().await;
    let mut client = begin(&postgres).await;
    let kept = queue.job("work", &1).save_in(&mut client).await.unwrap();
    client.batch_execute("SAVEPOINT inner_part").await.unwrap();
    queue.job("work", &2).save_in(&mut client).await.unwrap();
    client.batch_execute("ROLLBACK TO inner_part; COMMIT").await.unwrap();
    assert_eq!(ids(&queue).await, [kept.id()]);
}

async fn every_setting_arrives_as_with_save() {
    fn with_settings<'q>(queue: &'q Queue, key: &str) -> NewJob<'q> {
        let data = serde_json::value::RawValue::from_string(r#"{"b":1.0e2,"a":"\u0000é'\\"}"#.into()).unwrap();
        let backoff = Backoff::exponential(ms(700)).capped(ms(9000)).jittered();
        let job = queue.job("it's \"work\"", &data).priority(Priority::High).delay(ms(1500)).attempts(4).ttl(ms(250));
        job.backoff(backoff).remove_on_complete().idempotency_key(key).sequence(key).continue_after_failure().group("g")
    }
    let (postgres, clock) = (Postgres::start(), ManualClock::starting_at(1_000_000));
    let queue = Queue::open(postgres.url()).clock(&clock).await.unwrap();
    let saved = with_settings(&queue, "key-a").save().await.unwrap();
    let enqueued = with_settings(&queue, "key-b").save_in(&mut connect(&postgres.url()).await).await.unwrap();

    let (saved, record) = (saved.record().await.unwrap(), enqueued.record().await.unwrap());
    assert_ne!(record.address_id, saved.address_id);
    let expected = format!("{saved:?}").replace("id: 1,", "id: 2,").replace("01|1", "01|2").replace("key-a", "key-b");
    assert_eq!(format!("{record:?}"), expected.replace(&saved.address_id, &record.address_id));
    clock.advance(ms(1499)).await;
    assert_eq!(enqueued.record().await.unwrap().state, State::Delayed);
    clock.advance(ms(1)).await;
    assert_eq!(enqueued.record().await.unwrap().state, State::Inactive);
}

async fn a_repeated_key_does_not_abort_the_transaction() {
    let (postgres, queue) = start().await;
    let old = queue.job("work", &0).idempotency_key("old").save().await.unwrap();
    let mut client = begin(&postgres).await;
    let mut save_in = async |key| queue.job("work", &1).idempotency_key(key).save_in(&mut client).await.unwrap().id();
    assert_eq!(save_in("old").await, old.id());
    let new = save_in("new").await;
    assert_eq!(save_in("new").await, new);
    client.batch_execute("CREATE TABLE orders (); COMMIT").await.unwrap();

    assert_eq!(postgres.sql("SELECT count(*) FROM orders"), "0");
    assert_eq!(queue.job("work", &2).idempotency_key("new").save().await.unwrap().id(), new);
    assert_eq!((ids(&queue).await, old.record().await.unwrap().data()), (vec![old.id(), new], Ok(0)));
}

async fn an_open_transaction_blocks_no_save_with_another_key() {
    let (postgres, queue) = start().await;
    let job = |number: u32| queue.job("work", &number).sequence("sequence").group("group");
    let mut open = begin(&postgres).await;
    job(0).idempotency_key("held").save_in(&mut open).await.unwrap();
    job(0).debounce("draft", ms(1)).save_in(&mut open).await.unwrap();

    // The queue would join these saves into one transaction, of which only the first has to wait.
    let (_worker, log) = echo(&queue, 4).await;
    let others = async {
        let mut other = begin(&postgres).await;
        let (plain, keyed, other_type, enqueued) = tokio::join!(
            job(1).save(),
            job(2).idempotency_key("free").save(),
            queue.job("other", &3).idempotency_key("held").save(),
            job(4).debounce("draft", ms(1)).save_in(&mut other),
        );
        commit(&other).await;
        other_type.unwrap();
        for (job, number) in [(plain, 1), (keyed, 2), (enqueued, 4)] {
            assert_eq!(job.unwrap().result().await, Ok(number));
        }
    };
    tokio::select! {
        biased;
        result = job(9).idempotency_key("held").save() => panic!("the save did not wait for its key: {result:?}"),
        () = others => assert_eq!(log.lines().len(), 3),
    }
}

async fn a_save_with_the_same_key_waits_for_the_commit() {
    let (postgres, queue) = start().await;
    let job = |number: u32| queue.job("work", &number).idempotency_key("key");
    let (mut first, mut second) = (begin(&postgres).await, begin(&postgres).await);
    let held = job(1).save_in(&mut first).await.unwrap();
    let (saved, enqueued, ()) = tokio::join!(job(2).save(), job(3).save_in(&mut second), async {
        until_blocked(&postgres).await;
        commit(&first).await;
    });
    commit(&second).await;
    assert_eq!([saved.unwrap().id(), enqueued.unwrap().id()], [held.id(); 2]);
    assert_eq!((ids(&queue).await, held.record().await.unwrap().data()), (vec![held.id()], Ok(1)));
}

async fn a_save_with_the_same_key_goes_ahead_after_a_rollback() {
    let (postgres, queue) = start().await;
    let mut client = begin(&postgres).await;
    queue.job("work", &1).idempotency_key("key").save_in(&mut client).await.unwrap();
    let (saved, ()) = tokio::join!(queue.job("work", &2).idempotency_key("key").save(), async {
        pause(200).await;
        client.batch_execute("ROLLBACK").await.unwrap();
    });
    assert_eq!(saved.unwrap().record().await.unwrap().data(), Ok(2));
    assert_eq!(ids(&queue).await.len(), 1);
}

async fn a_save_gives_up_on_a_key_when_its_patience_ends() {
    let postgres = Postgres::start();
    let queue = Queue::open(postgres.url()).patience(ms(300)).await.unwrap();
    let mut client = begin(&postgres).await;
    queue.job("work", &1).idempotency_key("key").save_in(&mut client).await.unwrap();
    let error = queue.job("work", &2).idempotency_key("key").save().await.unwrap_err();
    assert!(matches!(error, JobError::Store(StoreError::KeyLocked { .. })), "{error}");
    assert!(ids(&queue).await.is_empty());
}

async fn an_open_transaction_that_repeated_a_key_does_not_hold_up_that_job() {
    let (postgres, queue) = start().await;
    let job = queue.job("work", &1).idempotency_key("key").save().await.unwrap();
    let mut client = begin(&postgres).await;
    assert_eq!(queue.job("work", &2).idempotency_key("key").save_in(&mut client).await.unwrap().id(), job.id());
    let _worker = echo(&queue, 1).await;
    assert_eq!(job.result().await, Ok(1));
    queue.remove(job.id()).await.unwrap();
}

async fn strict_transactions_save_jobs_while_workers_run() {
    let (postgres, queue) = start().await;
    let _worker = echo(&queue, 4).await;
    for level in ["REPEATABLE READ", "SERIALIZABLE"] {
        let mut clients = [connect(&postgres.url()).await, connect(&postgres.url()).await];
        for client in &clients {
            client.batch_execute(&format!("BEGIN ISOLATION LEVEL {level}; SELECT 1")).await.unwrap();
        }
        queue.job("work", &0).save().await.unwrap().result::<u32>().await.unwrap();
        let mut jobs = Vec::new();
        for (number, client) in clients.iter_mut().enumerate() {
            let job = queue.job("work", &number).idempotency_key(format!("{level} {number}"));
            jobs.push(job.sequence(number.to_string()).save_in(client).await.unwrap());
        }
        for (number, client) in clients.iter().enumerate() {
            commit(client).await;
            assert_eq!(jobs[number].result().await, Ok(number));
        }
    }
}

async fn a_mistake_leaves_the_transaction_usable_and_a_failure_says_why() {
    let (postgres, queue) = start().await;
    let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
    let mut transaction = connection.begin().await.unwrap();
    assert!(matches!(queue.job("work", &0).attempts(0).save_in(&mut transaction).await, Err(JobError::Invalid(_))));
    let file = Store::sqlite();
    let error = file.open().await.job("work", &0).save_in(&mut transaction).await.unwrap_err();
    assert_has(error, &["needs a queue that was opened on `postgres://`"]);
    let job = queue.job("work", &0).save_in(&mut transaction).await.unwrap();
    transaction.commit().await.unwrap();
    assert_eq!(ids(&queue).await, [job.id()]);

    let mut elsewhere = connect(&format!("postgres://postgres@127.0.0.1:{}/template1", postgres.port)).await;
    let error = queue.job("work", &0).save_in(&mut elsewhere).await.unwrap_err();
    assert!(matches!(error, JobError::Store(StoreError::Failed { .. })), "{error}");
    assert_has(error, &[r#"schema "pipeline" does not exist"#]);

    postgres.kill();
    let error = queue.job("work", &0).save_in(&mut connection).await.unwrap_err();
    assert!(matches!(error, JobError::Store(StoreError::Unavailable { .. })), "{error}");
}

async fn the_statement_runs_on_any_client() {
    let (postgres, queue) = start().await;
    let statement = queue.job("work", "text").attempts(3).into_statement().unwrap();
    let [job_type, data, options] = &statement.parameters;
    let row = connect(&postgres.url()).await.query_one(&statement.sql, &[job_type, data, options]).await.unwrap();
    let record = queue.record(row.get::<_, i64>("id") as u64).await.unwrap();
    assert_eq!((record.data.get(), record.max_attempts), (r#""text""#, 3));
}
