//! Clients that are idle, stall in an upload or do not read.

use std::convert::Infallible;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, Response};
use futures_util::{StreamExt, stream};
use pipeline::admin::limits::{
    BODY_BYTES, BUFFERED_BYTES, CLIENT_TIMEOUT, CONTENDED_TIMEOUT, REQUESTS, SMALL_BODY_BYTES, SUBSCRIBERS,
};
use pipeline::jobs::Queue;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::Instant;
use tower::ServiceExt;

use crate::support::*;

/// Lets more than a client's timeout pass at once.
async fn skip_timeout() {
    tokio::time::pause();
    tokio::time::sleep(CLIENT_TIMEOUT + CONTENDED_TIMEOUT).await;
    tokio::time::resume();
}

/// Opens a connection with a small receive buffer, and sends the text.
async fn connect(site: &TestServer, text: &str) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(SMALL_BODY_BYTES as u32).unwrap();
    let mut connection = socket.connect(site.url.trim_start_matches("http://").parse().unwrap()).await.unwrap();
    connection.write_all(text.as_bytes()).await.unwrap();
    connection
}

/// Calls the router as an application's server would.
async fn call(router: Router, method: &str, path: &str, body: Body) -> Response<Body> {
    let request = Request::builder().method(method).uri(path).header("host", "localhost");
    router.oneshot(request.body(body).unwrap()).await.unwrap()
}

async fn get(router: &Router, path: &str) -> Response<Body> {
    call(router.clone(), "GET", path, Body::empty()).await
}

async fn read_json(response: Response<Body>) -> Value {
    serde_json::from_slice(&to_bytes(response.into_body(), usize::MAX).await.unwrap()).unwrap()
}

/// Returns a body that never goes on after that many bytes.
fn stalled_body(bytes: usize) -> Body {
    Body::from_stream(stream::iter([Ok::<_, Infallible>(Bytes::from(vec![b' '; bytes]))]).chain(stream::pending()))
}

/// Saves a job for each size, whose data is a string of that length.
async fn save_sized(queue: &Queue, sizes: &[usize]) {
    queue.save_all(sizes.iter().map(|&bytes| queue.job("t", &"x".repeat(bytes)))).await.unwrap();
}

#[tokio::test]
async fn idle_and_half_sent_connections_are_closed_and_a_subscriber_stays() {
    within_time(async {
        let store = Store::sqlite();
        let (site, queue) = TestServer::with_queue(&store).await;
        let mut connections = Vec::new();
        for text in [
            "",
            "GET /health HTTP/1.1\r\nHo",
            "GET /api/about HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "GET /api/about HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
            "PUT /job HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{",
        ] {
            connections.push(connect(&site, text).await);
        }
        let mut events = EventStream::open(site.request("GET /events")).await;
        skip_timeout().await;

        let mut statuses = Vec::new();
        for mut connection in connections {
            let mut text = String::new();
            connection.read_to_string(&mut text).await.unwrap();
            statuses.push(text.split(' ').nth(1).unwrap_or_default().to_owned());
        }
        assert_eq!(statuses, ["", "", "200", "200", "408"]);
        queue.job("t", &1).save().await.unwrap();
        queue.remove(1).await.unwrap();
        while events.next().await.unwrap().0 != "job_remove" {}
    })
    .await;
}

#[tokio::test]
async fn a_connection_that_is_not_read_is_closed() {
    within_time(async {
        let site = TestServer::listening(admin()).await;
        // The server stops reading requests once their answers have filled the buffers.
        let requests = "GET /assets/style.css HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(1000);
        let mut connection = connect(&site, "").await;
        let sender = tokio::spawn(async move { while connection.write_all(requests.as_bytes()).await.is_ok() {} });
        while !sender.is_finished() {
            pause(100).await;
            skip_timeout().await;
        }
    })
    .await;
}

#[tokio::test]
async fn stalled_uploads_keep_no_other_request_waiting() {
    within_time(async {
        let store = Store::sqlite();
        let router = admin().queue(&store.open().await).router();
        let put = |body| tokio::spawn(call(router.clone(), "PUT", "/job", body));
        let small = Vec::from_iter((0..2 * REQUESTS).map(|_| put(stalled_body(1))));
        let large = Vec::from_iter((0..BUFFERED_BYTES / BODY_BYTES).map(|_| put(stalled_body(2 * SMALL_BODY_BYTES))));
        tokio::task::yield_now().await;

        assert_eq!(get(&router, "/stats").await.status(), 200);
        assert_eq!(put(json!({"type": "t", "data": 1}).to_string().into()).await.unwrap().status(), 201);
        assert!(!large.iter().any(|upload| upload.is_finished()));

        // This job needs room that the large uploads hold, so they lose it early.
        let job = json!({"type": "t", "data": "x".repeat(BUFFERED_BYTES % BODY_BYTES)});
        assert_eq!(put(job.to_string().into()).await.unwrap().status(), 201);
        assert!(large.iter().any(|upload| upload.is_finished()));
        assert!(!small.iter().any(|upload| upload.is_finished()));

        skip_timeout().await;
        for upload in small.into_iter().chain(large) {
            assert_eq!(upload.await.unwrap().status(), 408);
        }
    })
    .await;
}

#[tokio::test]
async fn a_large_range_is_read_from_the_store_as_the_client_takes_it() {
    let store = Store::sqlite();
    let queue = store.open().await;
    let sizes = [1, 1, 1, 1_100_000, 1, 600_000, 600_000, 1, 1_100_000, 1, 1];
    save_sized(&queue, &sizes).await;
    let response = get(&admin().queue(&queue).router(), "/jobs/0/to/99").await;
    queue.remove(8).await.unwrap();
    queue.remove(11).await.unwrap();
    let jobs = read_json(response).await;
    assert_eq!(pluck(&jobs, "id"), json!([1, 2, 3, 4, 5, 6, 7, 9, 10]));
    for job in jobs.as_array().unwrap() {
        assert_eq!(job["data"].as_str().unwrap().len(), sizes[job["id"].as_u64().unwrap() as usize - 1]);
    }
}

#[tokio::test]
async fn unread_responses_are_dropped_and_end_with_an_error() {
    let store = Store::sqlite();
    let queue = store.open().await;
    save_sized(&queue, &[1_100_000; 2]).await;
    let router = admin().queue(&queue).router();
    let mut unread = vec![get(&router, "/job/1").await, get(&router, "/jobs/0/to/9").await];
    for _ in 0..SUBSCRIBERS {
        unread.push(get(&router, "/events").await);
    }
    assert_eq!(get(&router, "/events").await.status(), 429);
    skip_timeout().await;
    skip_timeout().await;
    assert_eq!(get(&router, "/events").await.status(), 200);
    for response in unread {
        assert_has(to_bytes(response.into_body(), usize::MAX).await.unwrap_err(), &["stopped reading"]);
    }
}

#[tokio::test]
async fn unread_responses_make_room_for_one_that_is_read() {
    const JOB_BYTES: usize = 8_000_000;
    let store = Store::sqlite();
    let queue = store.open().await;
    save_sized(&queue, &[JOB_BYTES]).await;
    let router = admin().queue(&queue).router();
    let start = Instant::now();
    let mut unread = Vec::new();
    for _ in 0..BUFFERED_BYTES / JOB_BYTES {
        unread.push(get(&router, "/job/1").await);
    }
    let job = read_json(get(&router, "/job/1").await).await;
    assert_eq!(job["data"].as_str().unwrap().len(), JOB_BYTES);
    assert!(start.elapsed() >= CONTENDED_TIMEOUT);
    let mut dropped = 0;
    for response in unread {
        dropped += usize::from(to_bytes(response.into_body(), usize::MAX).await.is_err());
    }
    assert!(dropped > 0);
}
