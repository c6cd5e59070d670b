//! Connections to PostgreSQL.
//!
//! [`address`] reads a URL into a [`PostgresAddress`], with its [`tls`] options. [`connect`] opens one connection to
//! that, and [`errors`] says which failures are worth another try. A [`Pool`] keeps a few connections, and drives them
//! from a [`PoolThread`].

mod address;
mod connect;
mod errors;
mod pool;
mod tls;

pub(crate) use address::{PostgresAddress, check_schema_name};
#[cfg(feature = "tokio-postgres")]
pub(crate) use errors::classify;
#[cfg(feature = "sqlx")]
pub(crate) use errors::classify_code;
pub(crate) use pool::{Connection, Pool, PoolThread, RequestError};
