//! Starts dashboards for the tests, and talks to them.

use pipeline::admin::{Access, Admin};
use pipeline::jobs::Queue;
use reqwest::{RequestBuilder, Response};
use serde_json::Value;
pub use tests::assert_has;
pub use tests::stores::*;

/// A dashboard on a free loopback port.
pub struct TestServer {
    pub url: String,
    client: reqwest::Client,
}

pub fn admin() -> Admin {
    Admin::new(Access::unguarded())
}

impl TestServer {
    pub fn at(url: String) -> Self {
        Self { url, client: reqwest::Client::builder().no_proxy().build().unwrap() }
    }

    /// Starts the dashboard on a server of its own.
    pub async fn listening(admin: Admin) -> Self {
        let listener = admin.listen("127.0.0.1:0").await.unwrap();
        let server = Self::at(listener.url());
        tokio::spawn(listener.run());
        server
    }

    /// Starts a dashboard over the store's queue.
    pub async fn with_queue(store: &Store) -> (Self, Queue) {
        let queue = store.open().await;
        (Self::listening(admin().queue(&queue)).await, queue)
    }

    /// Starts the dashboard within an application, under a prefix that has a parameter.
    pub async fn mounted(admin: Admin) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self::at(format!("http://{}/shops/7/admin", listener.local_addr().unwrap()));
        tokio::spawn(
            axum::serve(listener, axum::Router::new().nest_service("/shops/{shop}/admin", admin.router()))
                .into_future(),
        );
        server
    }

    /// Builds a request. `route` is a method and a path, such as `GET /stats`.
    pub fn request(&self, route: &str) -> RequestBuilder {
        let (method, path) = route.split_once(' ').unwrap();
        self.client.request(method.parse().unwrap(), format!("{}{path}", self.url))
    }

    pub async fn call(&self, route: &str) -> (u16, Value) {
        send_for_json(self.request(route)).await
    }

    pub async fn get(&self, path: &str) -> Value {
        let (status, body) = self.call(&format!("GET {path}")).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    pub async fn text(&self, path: &str) -> String {
        self.request(&format!("GET {path}")).send().await.unwrap().text().await.unwrap()
    }

    pub async fn put(&self, job: impl ToString) -> (u16, Value) {
        send_for_json(self.request("PUT /job").body(job.to_string())).await
    }
}

/// Sends the request, and returns the status and the JSON body. Asserts that an error response gives its reason.
pub async fn send_for_json(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    let (status, body) = (response.status().as_u16(), response.json::<Value>().await.unwrap_or_default());
    assert!(status < 400 || body["error"].is_string(), "{status}: {body}");
    (status, body)
}

/// Returns an array with one field of each item.
pub fn pluck(items: &Value, field: &str) -> Value {
    items.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

/// A client of server-sent events.
pub struct EventStream {
    response: Response,
    unread: String,
    /// What a browser would send as `Last-Event-ID`.
    pub last_id: Option<String>,
}

impl EventStream {
    pub async fn open(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap().error_for_status().unwrap();
        Self { response, unread: String::new(), last_id: None }
    }

    /// Returns the name and the data of the next event.
    pub async fn next(&mut self) -> Option<(String, Value)> {
        loop {
            let message = self.next_message().await?;
            if let (Some(name), Some(data)) = (field(&message, "event: "), field(&message, "data: ")) {
                return Some((name, serde_json::from_str(&data).unwrap()));
            }
        }
    }

    /// Returns the lines of the next message, which may be only a comment or an id.
    pub async fn next_message(&mut self) -> Option<String> {
        loop {
            if let Some((message, rest)) = self.unread.split_once("\n\n") {
                let message = message.to_owned();
                self.unread = rest.to_owned();
                self.last_id = field(&message, "id: ").or(self.last_id.take());
                return Some(message);
            }
            self.unread += str::from_utf8(&self.response.chunk().await.unwrap()?).unwrap();
        }
    }
}

fn field(message: &str, prefix: &str) -> Option<String> {
    message.lines().find_map(|line| line.strip_prefix(prefix)).map(String::from)
}
