//! Who is let in.

use std::process::{Command, Stdio};

use pipeline::admin::{Access, Admin, ListenError};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

async fn status(site: &TestServer, route: &str, headers: &[(&str, &str)]) -> u16 {
    send_for_json(headers.iter().fold(site.request(route), |request, &(name, value)| request.header(name, value)))
        .await
        .0
}

#[tokio::test]
async fn other_sites_are_kept_out() {
    let store = Store::sqlite();
    let site = TestServer::listening(
        Admin::new(Access::unguarded().host("https://jobs.example.com/")).queue(&store.open().await),
    )
    .await;
    for (origin, expected) in [
        (&*site.url, 200),
        ("https://jobs.example.com", 200),
        ("https://example.org", 403),
        ("http://127.0.0.1:1", 403),
        ("https://jobs.example.com.example.org", 403),
        ("null", 403),
    ] {
        assert_eq!(status(&site, "POST /api/retry-failed", &[("origin", origin)]).await, expected, "{origin}");
    }
    for (host, expected) in [
        ("LocalHost:1", 200),
        ("[::1]", 200),
        ("jobs.example.com", 200),
        ("example.org", 403),
        ("127.0.0.1.example.org", 403),
    ] {
        for route in ["GET /stats", "GET /", "GET /health"] {
            assert_eq!(status(&site, route, &[("host", host)]).await, expected, "{host} {route}");
        }
    }
    let page = site.request("GET /").send().await.unwrap();
    assert_has(
        page.headers()["content-security-policy"].to_str().unwrap(),
        &["default-src 'none'; script-src 'self';"],
    );
}

#[tokio::test]
async fn all_data_needs_the_token() {
    let store = Store::sqlite();
    let site = TestServer::mounted(Admin::new(Access::token("open-sesame")).queue(&store.open().await)).await;
    for (path, operations) in
        site.get("/openapi.json").await["paths"].as_object().unwrap().iter().filter(|(path, _)| *path != "/health")
    {
        for method in operations.as_object().unwrap().keys() {
            let route = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            assert_eq!(status(&site, &route, &[("authorization", "Bearer open-sesam")]).await, 401, "{route}");
        }
    }
    let right = ("authorization", "bearer open-sesame");
    assert_eq!((site.call("GET /stats").await.0, site.call("GET /health").await.0), (401, 200));
    assert_eq!(status(&site, "GET /stats", &[right, ("host", "example.org")]).await, 200);
    assert_eq!(status(&site, "DELETE /job/1", &[right, ("origin", "https://example.org")]).await, 403);

    let unset = TestServer::mounted(Admin::new(Access::token(""))).await;
    assert_eq!(status(&unset, "GET /api/about", &[("authorization", "Bearer ")]).await, 401);
}

#[tokio::test]
async fn it_does_not_listen_beyond_loopback_without_a_fit_token() {
    assert!(matches!(admin().listen("0.0.0.0:0").await, Err(ListenError::Unguarded(_))));
    assert!(matches!(Admin::new(Access::token("abc")).listen("127.0.0.1:0").await, Err(ListenError::UnfitToken)));
}

#[tokio::test]
async fn the_command_serves_a_store_read_only_until_it_is_stopped() {
    let store = Store::sqlite();
    store.open().await.job("t", &0).save().await.unwrap();
    let serve = |address| {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_own-cli"));
        command.args(["serve", "--read-only", "--store", &store.address, "--listen", address]);
        command.env_remove("PIPELINE_TOKEN").stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
    };
    assert_has(String::from_utf8(serve("0.0.0.0:0").wait_with_output().await.unwrap().stderr).unwrap(), &["--token"]);

    let mut server = serve("127.0.0.1:0");
    let line = BufReader::new(server.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    let site = TestServer::at(line.replace("Listening on ", ""));
    for route in ["PUT /job", "DELETE /job/1", "POST /inactive/1", "PUT /job/1/state/failed", "POST /api/pause?type=t"]
    {
        assert_eq!(site.call(route).await.0, 403, "{route}");
    }
    assert_eq!(site.get("/stats").await["inactiveCount"], 1);
    let mut query = EventStream::open(site.request("POST /api/query").body("job:*")).await;
    Command::new("sh").arg("-c").arg(format!("kill -TERM {}", server.id().unwrap())).status().unwrap();
    assert_eq!((query.next().await, server.wait().await.unwrap().success()), (None, true));
}
