//! TLS: the server's certificate, the client's, and the names of servers that sentinels announce.

use tests::assert_has;
use tests::servers::{Authority, free_port};

use super::*;

/// Starts a server that asks for client certificates, as Redis does by default, and returns it with its TLS port.
fn tls_server(authority: &Authority, subject: &str, settings: &str) -> (Redis, u16) {
    let port = free_port();
    let ((cert, key), ca) = (authority.issue(&format!("server-{port}"), subject), authority.path("ca.pem"));
    let tls = format!("tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}");
    (Redis::start(&[&tls, settings]), port)
}

/// Returns the options of a URL that show a new client certificate.
fn client_options(authority: &Authority) -> String {
    let (cert, key) = authority.issue("client", "DNS:client.test");
    format!("cert={cert}&key={key}")
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn the_servers_certificate_is_checked() {
    let authority = Authority::new();
    let (redis, port) = tls_server(&authority, "IP:127.0.0.1", DURABLE);
    redis.ask("CONFIG SET tls-auth-clients no");
    let ca = authority.path("ca.pem");
    works(&Queue::open(format!("rediss://127.0.0.1:{port}?ca={ca}")).await.unwrap()).await;
    assert_has(refusal(&format!("rediss://127.0.0.1:{port}")).await, &["certificate is not trusted"]);
    assert_has(refusal(&format!("rediss://localhost:{port}?ca={ca}")).await, &["not valid for name"]);
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn a_client_certificate_is_shown_and_read_again_for_each_connection() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let (redis, port) = tls_server(&authority, "IP:127.0.0.1", DURABLE);
    let url = format!("rediss://127.0.0.1:{port}?ca={}", authority.path("ca.pem"));
    assert_has(refusal(&url).await, &["`cert` and `key`"]);
    assert_has(refusal(&format!("{url}&{}", client_options(&stranger))).await, &["refused the client certificate"]);
    let queue = Queue::open(format!("{url}&{}", client_options(&authority))).await.unwrap();
    works(&queue).await;

    for file in ["client.pem", "client.key"] {
        std::fs::copy(stranger.path(file), authority.path(file)).unwrap();
    }
    redis.ask(&format!("CONFIG SET tls-ca-cert-file {}", stranger.path("ca.pem")));
    redis.ask("CLIENT KILL TYPE normal");
    works(&queue).await;
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn wrong_tls_options_are_named() {
    let authority = Authority::new();
    let ((cert, key), other_key) = (authority.issue("client", "DNS:client.test"), authority.path("ca.key"));
    let host = format!("127.0.0.1:{}", free_port());
    for (options, problem) in [
        (format!("key={key}"), "`key` needs `cert`"),
        (format!("cert={cert}"), "holds no unencrypted private key"),
        (format!("cert={key}"), "holds no certificate"),
        (format!("cert={cert}&key={other_key}"), "cannot be used with the key"),
        (format!("ca={cert}.missing"), "cannot read"),
        ("tls-name=a:1".into(), "without a port"),
    ] {
        assert_has(refusal(&format!("rediss://{host}?{options}")).await, &[problem]);
    }
    assert_has(refusal(&format!("redis://{host}?cert={cert}")).await, &["`cert` is for `rediss://`"]);
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn a_master_that_sentinels_announce_by_ip_address_is_verified_by_name() {
    let authority = Authority::new();
    let options = format!("ca={}&{}", authority.path("ca.pem"), client_options(&authority));
    let subjects = [("same", "DNS:localhost"), ("ip", "IP:127.0.0.1"), ("other", "DNS:master.test")];
    let masters = subjects.map(|(name, subject)| (name, tls_server(&authority, subject, DURABLE)));
    let monitors = masters.each_ref().map(|(name, (_, port))| format!("sentinel monitor {name} 127.0.0.1 {port} 1"));
    let (_sentinel, port) = tls_server(&authority, "DNS:localhost", &(monitors.join("\n") + "\ntls-replication yes"));
    let url = |master: &str| format!("rediss://localhost:{port}?{options}&sentinel={master}");

    for master in ["same", "ip", "other&tls-name=master.test"] {
        works(&Queue::open(url(master)).await.unwrap()).await;
    }
    assert_has(refusal(&url("other")).await, &["not valid for name", "`tls-name`"]);
}
