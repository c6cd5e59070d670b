//! Connections to SQLite, PostgreSQL and Redis, which the job queue and the streams' checkpoints share.
//!
//! An [`Address`] is a user's path or URL. From it, callers open a `sqlite::Database`, a `postgres::Pool` or a
//! `redis::Link`, and send their own SQL or commands through that; nothing here knows what is stored. Every failure
//! becomes a [`StoreError`], by which [`retry`] decides whether to try again. [`lease`] renews the leases that callers
//! hold in a store.
//!
//! A *store* is a SQLite file, a PostgreSQL schema or a Redis server. A *lease* is a hold on something in a store, such
//! as a job or a partition of a stream's input, that ends unless its holder renews it in time. A *workflow* is a
//! program over streams, whose *checkpoints* save its state in a store.

#![cfg_attr(not(feature = "jobs"), allow(dead_code, reason = "some of it serves only jobs"))]

mod address;
mod error;
pub mod lease;
#[cfg(feature = "postgres")]
pub mod postgres;
#[cfg(feature = "redis")]
pub mod redis;
mod retry;
#[cfg(any(feature = "jobs", feature = "stream"))]
pub mod sqlite;
#[cfg(any(feature = "postgres", feature = "redis"))]
mod tls;

pub(crate) use address::Address;
pub use error::StoreError;
#[cfg(feature = "__queue")]
pub(crate) use retry::retry_until;
#[cfg(all(feature = "stream", feature = "redis"))]
pub(crate) use retry::retry_while;
#[cfg(all(feature = "stream", feature = "__queue"))]
pub(crate) use retry::until_available;
