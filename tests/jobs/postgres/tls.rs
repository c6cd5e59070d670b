//! The values of `sslmode`, and the certificates of the server and the client.

use tests::servers::Authority;

use super::*;

with_postgres! {
    each_mode_encrypts_as_in_libpq,
    the_issuer_and_the_name_are_checked_as_the_mode_says,
    a_self_signed_certificate_can_be_trusted,
    a_client_certificate_logs_in,
    a_password_can_be_bound_to_the_channel,
}

fn start_server(authority: &Authority, subject: &str, rules: &[&str]) -> Postgres {
    Postgres::start_with_tls(&authority.issue("server", subject), &authority.path("ca.pem"), rules)
}

/// Opens a queue, and returns whether its connections are encrypted.
async fn is_encrypted(postgres: &Postgres, user: &str, mode: &str) -> bool {
    let name = format!("{user}-{mode}");
    let url = format!("{}?user={user}&sslmode={mode}&application_name={name}", postgres.url());
    let _queue = Queue::open(url).await.unwrap();
    let query = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name";
    match postgres.sql(&format!("{query} = '{name}'")).as_str() {
        "t" => true,
        "f" => false,
        other => panic!("{name}: {other:?}"),
    }
}

async fn each_mode_encrypts_as_in_libpq() {
    let rules = ["hostnossl all only_tls 127.0.0.1/32 reject", "hostssl all never_tls 127.0.0.1/32 reject"];
    let postgres = start_server(&Authority::new(), "DNS:elsewhere.test", &rules);
    postgres.sql("CREATE ROLE only_tls LOGIN SUPERUSER; CREATE ROLE never_tls LOGIN SUPERUSER");
    for (mode, expected) in [("disable", false), ("allow", false), ("prefer", true), ("require", true)] {
        assert_eq!(is_encrypted(&postgres, "postgres", mode).await, expected, "{mode}");
    }
    assert!(is_encrypted(&postgres, "only_tls", "allow").await);
    assert!(!is_encrypted(&postgres, "never_tls", "prefer").await);
    assert_has(refusal(&format!("{}?user=only_tls&sslmode=disable", postgres.url())).await, &["pg_hba.conf"]);
    assert_has(refusal(&format!("{}?user=never_tls&sslmode=require", postgres.url())).await, &["pg_hba.conf"]);

    let plain = Postgres::start();
    assert!(!is_encrypted(&plain, "postgres", "prefer").await);
    assert_has(refusal(&format!("{}?sslmode=require", plain.url())).await, &["does not support TLS"]);
}

async fn the_issuer_and_the_name_are_checked_as_the_mode_says() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let postgres = start_server(&authority, "DNS:localhost", &[]);
    let url = |host, options: &str| format!("postgres://postgres@{host}:{}/postgres?{options}", postgres.port);
    let (trusted, untrusted) = (authority.path("ca.pem"), stranger.path("ca.pem"));
    works(&url("localhost", &format!("sslmode=verify-full&sslrootcert={trusted}"))).await;
    works(&url("127.0.0.1", &format!("sslmode=verify-ca&sslrootcert={trusted}"))).await;
    for url in [
        url("127.0.0.1", &format!("sslmode=verify-full&sslrootcert={trusted}")),
        url("localhost", &format!("sslmode=verify-full&sslrootcert={untrusted}")),
        url("localhost", &format!("sslmode=verify-ca&sslrootcert={untrusted}")),
        url("localhost", &format!("sslmode=require&sslrootcert={untrusted}")),
        url("localhost", "sslmode=verify-full"),
        url("localhost", "sslrootcert=system"),
    ] {
        assert_has(refusal(&url).await, &["certificate is not trusted", "`sslrootcert`"]);
    }
}

async fn a_self_signed_certificate_can_be_trusted() {
    let authority = Authority::new();
    let (files, (other, _)) =
        (authority.self_signed("server", "IP:127.0.0.1"), authority.self_signed("other", "IP:127.0.0.1"));
    let postgres = Postgres::start_with_tls(&files, &authority.path("ca.pem"), &[]);
    let url = |root: &str| format!("{}?sslmode=verify-full&sslrootcert={root}", postgres.url());
    works(&url(&files.0)).await;
    assert_has(refusal(&url(&other)).await, &["certificate is not trusted"]);
    assert_has(refusal(&url(&files.0).replace("127.0.0.1", "localhost")).await, &["certificate is not trusted"]);
}

async fn a_client_certificate_logs_in() {
    let (authority, stranger) = (Authority::new(), Authority::new());
    let postgres = start_server(&authority, "IP:127.0.0.1", &["hostssl all all 127.0.0.1/32 cert"]);
    let url = format!("{}?sslmode=require", postgres.url());
    let with_certificate_of = |issuer: &Authority| {
        let (cert, key) = issuer.issue("postgres", "DNS:client.test");
        format!("{url}&sslcert={cert}&sslkey={key}")
    };
    works(&with_certificate_of(&authority)).await;
    assert_has(refusal(&url).await, &["requires a valid client certificate"]);
    // The server's alert may be lost when it closes the connection, so the error may be either kind.
    failure(&with_certificate_of(&stranger)).await;
}

async fn a_password_can_be_bound_to_the_channel() {
    let postgres = start_server(&Authority::new(), "IP:127.0.0.1", &["host all app 127.0.0.1/32 scram-sha-256"]);
    postgres.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'secret'");
    let url = format!("{}?user=app&password=secret&channel_binding=require", postgres.url());
    works(&url).await;
    assert_has(refusal(&format!("{url}&sslmode=disable")).await, &["channel binding"]);
}
