//! Passwords, and users who may not run every command.

use tests::assert_has;

use super::*;

/// The rights that Redis's manual suggests for an application. They exclude `INFO`.
pub const APP_USER: &str = "app on >secret ~* &* +@all -@dangerous";

pub fn as_app(redis: &Redis) -> String {
    format!("redis://app:secret@127.0.0.1:{}", redis.port)
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn passwords_work_and_are_never_shown() {
    let redis = Redis::start(&[DURABLE, "requirepass s3cr/t"]);
    let url = |password: &str, port: u16| format!("redis://:{password}@127.0.0.1:{port}");
    let open = Queue::open(url("s3cr%2Ft", redis.port));
    assert!(!format!("{open:?}").contains("s3cr"));
    works(&open.await.unwrap()).await;
    assert!(refusal(&redis.url()).await.contains("password is wrong or missing"));
    assert!(refusal(&url("s3cr", redis.port)).await.contains("password is wrong or missing"));
    redis.kill();
    for url in [url("s3cr", redis.port), url("s3cr/t", redis.port)] {
        assert!(!failure(&url).await.to_string().contains("s3cr"));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_user_without_info_is_told_what_to_grant_or_to_set() {
    let redis = Redis::start(&[DURABLE, &format!("user {APP_USER}")]);
    let url = as_app(&redis);
    assert_has(refusal(&url).await, &["+info", "appendonly yes", "noeviction", "?durability=none"]);
    works(&Queue::open(format!("{url}?durability=none")).await.unwrap()).await;
    redis.ask("ACL SETUSER app +info");
    works(&Queue::open(&url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_replica_is_recognised_without_info() {
    let master = Redis::start(&[]);
    let replica = Redis::start(&[&format!("replicaof 127.0.0.1 {}", master.port), "rename-command INFO \"\""]);
    let url = replica.url() + "?durability=none";
    within_time(until(async || failure(&url).await.to_string().contains("it is a replica"))).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_database_that_does_not_exist_is_refused_for_good() {
    let redis = Redis::start(&[DURABLE]);
    assert_has(refusal(&(redis.url() + "/99")).await, &["out of range"]);
}
