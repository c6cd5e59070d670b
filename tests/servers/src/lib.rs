//! Servers that tests start on free loopback ports: Redis, PostgreSQL and PgBouncer.
//!
//! This crate does not depend on the library, so the library's own unit tests can use it too.
#![cfg(unix)]

mod certificates;
mod daemon;
mod pgbouncer;
mod ports;
mod postgres;
mod redis;
mod relay;

pub use certificates::Authority;
pub use pgbouncer::PgBouncer;
pub use ports::free_port;
pub use postgres::Postgres;
pub use redis::Redis;
pub use relay::Relay;

/// A server that a [`Relay`] can stand in front of.
pub trait Server {
    /// Returns the server's loopback port.
    fn port(&self) -> u16;

    /// Returns the URL that the server would have on another loopback port.
    fn url_at(&self, port: u16) -> String;
}
