//! A slow link is waited for, and a silent server is not.

use super::*;

/// A job of this size takes seven seconds over [`BYTES_PER_SECOND`], which is longer than a server may be silent.
const LARGE: usize = 7_000_000;
const BYTES_PER_SECOND: u64 = 1_000_000;

/// Opens a queue that retries nothing, so that any timeout shows.
async fn impatient(url: &str) -> Queue {
    let queue = Queue::open(url).patience(ms(0)).await.unwrap();
    save(&queue, 1).await;
    queue
}

/// Runs `transfer` while small requests queue behind it.
async fn with_requests_behind<T>(queue: &Queue, transfer: impl Future<Output = T>) -> T {
    let behind = async {
        pause(1000).await;
        queue.counts().await.unwrap();
    };
    tokio::join!(transfer, behind).0
}

async fn saves(bytes: usize, bytes_per_second: u64) {
    let redis = Redis::start(&[DURABLE]);
    let queue = impatient(&Relay::throttled(&redis, bytes_per_second).await.url).await;
    let job = queue.job("large", &"x".repeat(bytes));
    with_requests_behind(&queue, job.save()).await.unwrap();
    assert_eq!(queue.counts().await.unwrap().inactive, 2);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_passes_a_slow_link_whether_or_not_it_fits_in_the_sockets_buffers() {
    tokio::join!(saves(LARGE, BYTES_PER_SECOND), saves(LARGE / 10, BYTES_PER_SECOND / 10));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_large_reply_passes_a_slow_link() {
    let redis = Redis::start(&[DURABLE]);
    Queue::open(redis.url()).await.unwrap().job("large", &"x".repeat(LARGE)).save().await.unwrap();
    let queue = impatient(&Relay::throttled(&redis, BYTES_PER_SECOND).await.url).await;
    let jobs = with_requests_behind(&queue, queue.list(pipeline::jobs::Listing::all().take(1))).await.unwrap();
    assert_eq!(jobs[0].job_type, "large");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_silent_server_is_noticed_although_requests_keep_coming() {
    let redis = Redis::start(&[DURABLE]);
    let queue = impatient(&redis.url()).await;
    redis.signal("STOP");
    let trickle = async {
        for _ in 0..600 {
            drop(tokio::time::timeout(ms(100), queue.counts()).await);
        }
    };
    let error = tokio::select! {
        counts = queue.counts() => counts.unwrap_err(),
        () = trickle => panic!("the request is still waiting"),
    };
    assert!(matches!(error, JobError::Store(StoreError::Unavailable { .. })), "{error}");
    redis.signal("CONT");
    within_time(until(async || queue.counts().await.is_ok())).await;
}
