//! URLs, logins and the choice among hosts.

use std::process::Command;

use tests::servers::free_port;

use super::*;

with_postgres! {
    a_refused_login_is_reported_at_once_and_without_the_password,
    the_password_can_come_from_the_environment,
    a_unix_socket_can_be_named_in_two_ways,
    the_name_and_the_options_of_a_connection_reach_the_server,
    hosts_that_are_down_silent_or_standbys_are_passed_over,
}

#[tokio::test]
async fn a_wrong_url_is_refused_by_name_and_without_its_password() {
    let host = format!("127.0.0.1:{}", free_port());
    let long = format!("schema={}", "x".repeat(64));
    for (options, message) in [
        ("ssl_mode=require", "unknown option `ssl_mode`"),
        ("sslmode=always", "`sslmode` is `disable`"),
        ("sslmode=", "`sslmode` needs a value"),
        ("sslmode=verify-ca", "needs `sslrootcert`"),
        ("sslmode=require&sslrootcert=system", "needs `sslmode=verify-full`"),
        ("sslrootcert=no-such.pem", "cannot read `no-such.pem`"),
        ("sslkey=client.key", "`sslkey` needs `sslcert`"),
        ("connect_timeout=5s", "`connect_timeout` is a whole number"),
        ("target_session_attrs=standby", "since a store writes"),
        ("channel_binding=yes", "`channel_binding` is"),
        ("pgbouncer=yes", "`pgbouncer` is `true` or `false`"),
        ("port=1,2", "2 ports for 1 hosts"),
        ("schema=Jobs", "lower-case"),
        ("schema=a%22b", "lower-case"),
        ("schema=1st", "lower-case"),
        ("schema=pg_jobs", "cannot start with `pg_`"),
        (&long, "at most 63"),
    ] {
        let error = failure(&format!("postgresql://me:secret@{host}/shop?{options}")).await;
        assert!(matches!(error, StoreError::Address(_)) && !error.to_string().contains("secret"), "{error}");
        assert_has(error, &[message]);
    }
    // A character that was not encoded makes the rest of the password look like another part of the URL.
    let port = free_port();
    for password in ["secret/x", &format!("{port}/secret"), &format!("{port}?secret=1"), "secret%00"] {
        let error = failure(&format!("postgres://127.0.0.1:{password}@{host}/shop")).await.to_string();
        assert!(error.contains("percent-encode") && !error.contains("secret"), "{error}");
    }

    let error = failure(&format!("postgres://me:secret@{host}/shop")).await;
    assert!(matches!(&error, StoreError::Unavailable { store, .. } if store.starts_with(&format!("{host}/shop"))));
    assert!(!error.to_string().contains("secret"), "{error}");
}

fn start_with_password() -> Postgres {
    let postgres = Postgres::start_with(&[], &["host all app 127.0.0.1/32 scram-sha-256"]);
    postgres.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'secret/@?é'");
    postgres
}

async fn a_refused_login_is_reported_at_once_and_without_the_password() {
    let postgres = start_with_password();
    let url = |login, database| format!("postgres://{login}@127.0.0.1:{}/{database}", postgres.port);
    works(&url("app:secret%2F%40%3F%C3%A9", "postgres")).await;
    for (url, message) in [
        (url("app:secret", "postgres"), "password authentication failed"),
        (url("app", "postgres"), "password missing"),
        (url("nobody:secret", "postgres"), r#"role "nobody" does not exist"#),
        (url("postgres:secret", "shop"), r#"database "shop" does not exist"#),
    ] {
        let refusal = refusal(&url).await;
        assert!(refusal.contains(message) && !refusal.contains("secret"), "{refusal}");
    }
}

async fn the_password_can_come_from_the_environment() {
    let postgres = start_with_password();
    let mut command = Command::new(env!("CARGO_BIN_EXE_own-cli"));
    command.args(["jobs", "add", "work", "7", "--store", &format!("{}?user=app", postgres.url())]);
    let output = command.env("PGPASSWORD", "secret/@?é").output().unwrap();
    assert_eq!(output.stdout, b"1\n", "{output:?}");
}

async fn a_unix_socket_can_be_named_in_two_ways() {
    let postgres = Postgres::start_with(&[], &["host all all 127.0.0.1/32 reject"]);
    let (folder, port) = (postgres.socket_folder().display().to_string(), postgres.port);
    works(&format!("postgres:///postgres?host={folder}&port={port}&user=postgres&sslmode=require")).await;
    works(&format!("postgres://postgres@{}:{port}/postgres", folder.replace('/', "%2F"))).await;
}

async fn the_name_and_the_options_of_a_connection_reach_the_server() {
    let (postgres, _queue) = start().await;
    let names = "SELECT DISTINCT application_name FROM pg_stat_activity WHERE client_addr IS NOT NULL ORDER BY 1";
    assert_eq!(postgres.sql(names), "pipeline");
    let options = "application_name=my%20shop&options=-c%20log_statement%3Dall";
    let _other = Queue::open(format!("{}?{options}", postgres.url())).await.unwrap();
    assert_eq!(postgres.sql(names), "my shop\npipeline");
    assert_has(postgres.log(), &["LOG:  execute <unnamed>"]);
}

async fn hosts_that_are_down_silent_or_standbys_are_passed_over() {
    let (standby, primary) = (Postgres::start(), Postgres::start());
    standby.restart_as_standby();
    // The system accepts connections for this socket, and nobody answers them.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = [free_port(), silent.local_addr().unwrap().port(), standby.port, primary.port];
    let hosts = ports.map(|port| format!("127.0.0.1:{port}"));
    let url = |hosts: &[String]| format!("postgres://postgres@{}/postgres?connect_timeout=1", hosts.join(","));
    works(&url(&hosts)).await;
    assert_eq!(Queue::open(primary.url()).await.unwrap().counts().await.unwrap().complete, 1);

    let error = failure(&url(&hosts[..3])).await;
    assert!(matches!(error, StoreError::Unavailable { .. }), "{error}");
    assert_has(error, &["refused", "did not accept a connection within 1s", "does not allow writes"]);
}
