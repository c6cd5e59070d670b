//! TLS: the server's certificate, the client's, and the names of servers that sentinels announce.

use std::process::Command;

use tempfile::TempDir;
use tests::assert_has;
use tests::servers::free_port;

use super::*;

/// A certificate authority, with the files of what it has issued.
struct Authority(TempDir);

impl Authority {
    fn new() -> Self {
        let authority = Self(tempfile::tempdir().unwrap());
        authority.make("ca", "");
        authority
    }

    fn make(&self, name: &str, options: &str) {
        let arguments = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&self.0).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    }

    /// Issues a certificate for a subject such as `DNS:localhost`, and returns its path and that of its key.
    fn issue(&self, name: &str, subject: &str) -> (String, String) {
        let extensions = format!("-addext subjectAltName={subject} -addext basicConstraints=CA:FALSE");
        self.make(name, &format!("-CA ca.pem -CAkey ca.key {extensions}"));
        (self.path(&format!("{name}.pem")), self.path(&format!("{name}.key")))
    }

    fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    /// Starts a server that asks for client certificates, as Redis does by default, and returns it with its TLS port.
    fn server(&self, subject: &str, settings: &str) -> (Redis, u16) {
        let port = free_port();
        let ((cert, key), ca) = (self.issue(&format!("server-{port}"), subject), self.path("ca.pem"));
        let tls = format!("tls-port {port}\ntls-cert-file {cert}\ntls-key-file {key}\ntls-ca-cert-file {ca}");
        (Redis::start(&[&tls, settings]), port)
    }

    /// Returns the options of a URL that show a new client certificate.
    fn client(&self) -> String {
        let (cert, key) = self.issue("client", "DNS:client.test");
        format!("cert={cert}&key={key}")
    }
}

#[tokio::test]
#[ignore = "needs redis-server and openssl"]
async fn the_servers_certificate_is_checked() {
    let authority = Authority::new();
    let (redis, port) = authority.server("IP:127.0.0.1", DURABLE);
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
    let (redis, port) = authority.server("IP:127.0.0.1", DURABLE);
    let url = format!("rediss://127.0.0.1:{port}?ca={}", authority.path("ca.pem"));
    assert_has(refusal(&url).await, &["`cert` and `key`"]);
    assert_has(refusal(&format!("{url}&{}", stranger.client())).await, &["refused the client certificate"]);
    let queue = Queue::open(format!("{url}&{}", authority.client())).await.unwrap();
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
    let options = format!("ca={}&{}", authority.path("ca.pem"), authority.client());
    let subjects = [("same", "DNS:localhost"), ("ip", "IP:127.0.0.1"), ("other", "DNS:master.test")];
    let masters = subjects.map(|(name, subject)| (name, authority.server(subject, DURABLE)));
    let monitors = masters.each_ref().map(|(name, (_, port))| format!("sentinel monitor {name} 127.0.0.1 {port} 1"));
    let (_sentinel, port) = authority.server("DNS:localhost", &(monitors.join("\n") + "\ntls-replication yes"));
    let url = |master: &str| format!("rediss://localhost:{port}?{options}&sentinel={master}");

    for master in ["same", "ip", "other&tls-name=master.test"] {
        works(&Queue::open(url(master)).await.unwrap()).await;
    }
    assert_has(refusal(&url("other")).await, &["not valid for name", "`tls-name`"]);
}
