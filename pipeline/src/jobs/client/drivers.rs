//! The transactions of sqlx and tokio-postgres, in which [`super::NewJob::save_in`] runs its statement.

use futures_util::future::BoxFuture;

use super::in_transaction::EnqueueStatement;
use crate::store::StoreError;

/// A transaction or connection that [`NewJob::save_in`](crate::jobs::NewJob::save_in) can save a job in.
///
/// The feature `sqlx` implements this trait for sqlx's `Transaction`, `PgConnection` and `PoolConnection`, and the
/// feature `tokio-postgres` for that library's `Transaction` and `Client`. The trait is sealed. For other clients, see
/// [`NewJob::into_statement`](crate::jobs::NewJob::into_statement).
#[diagnostic::on_unimplemented(
    message = "a job cannot be saved in `{Self}`",
    note = "`save_in` takes a PostgreSQL transaction of sqlx or tokio-postgres, each with the feature of its name",
    note = "for any other client, run the statement that `into_statement` returns"
)]
pub trait PostgresTransaction: Enqueue {}

/// The method behind [`PostgresTransaction`]. Users cannot name this trait, which seals that one.
pub trait Enqueue: Send {
    /// Runs the statement without naming it, and returns the job's id. `store` names the store in an error.
    fn enqueue(&mut self, statement: EnqueueStatement, store: String) -> BoxFuture<'_, Result<i64, StoreError>>;
}

#[cfg(feature = "sqlx")]
mod for_sqlx {
    use sqlx::pool::PoolConnection;
    use sqlx::{AssertSqlSafe, Error, PgConnection, Postgres, Transaction};

    use super::{BoxFuture, Enqueue, EnqueueStatement, PostgresTransaction, StoreError};
    use crate::store::postgres::classify_code;

    impl PostgresTransaction for PgConnection {}
    impl PostgresTransaction for PoolConnection<Postgres> {}
    impl PostgresTransaction for Transaction<'_, Postgres> {}

    impl Enqueue for PgConnection {
        fn enqueue(&mut self, statement: EnqueueStatement, store: String) -> BoxFuture<'_, Result<i64, StoreError>> {
            let [job_type, data, options] = statement.parameters;
            // The only part of the SQL that varies is the schema's name, which is a checked identifier.
            let query = sqlx::query_scalar(AssertSqlSafe(statement.sql)).bind(job_type).bind(data).bind(options);
            let id = query.persistent(false).fetch_one(self);
            Box::pin(async move { id.await.map_err(|error| classify(store, &error)) })
        }
    }

    impl Enqueue for PoolConnection<Postgres> {
        fn enqueue(&mut self, statement: EnqueueStatement, store: String) -> BoxFuture<'_, Result<i64, StoreError>> {
            PgConnection::enqueue(self, statement, store)
        }
    }

    impl Enqueue for Transaction<'_, Postgres> {
        fn enqueue(&mut self, statement: EnqueueStatement, store: String) -> BoxFuture<'_, Result<i64, StoreError>> {
            PgConnection::enqueue(self, statement, store)
        }
    }

    fn classify(store: String, error: &Error) -> StoreError {
        match error {
            Error::Database(error) => classify_code(store, &error.code().unwrap_or_default(), error.message(), None),
            Error::Io(_) => StoreError::Unavailable { store, reason: error.to_string() },
            _ => StoreError::Failed { store, reason: error.to_string() },
        }
    }
}

#[cfg(feature = "tokio-postgres")]
mod for_tokio_postgres {
    use tokio_postgres::types::Type;
    use tokio_postgres::{Client, Transaction};

    use super::{BoxFuture, Enqueue, EnqueueStatement, PostgresTransaction, StoreError};
    use crate::store::postgres::classify;

    impl PostgresTransaction for Client {}
    impl PostgresTransaction for Transaction<'_> {}

    impl Enqueue for Client {
        fn enqueue(&mut self, statement: EnqueueStatement, store: String) -> BoxFuture<'_, Result<i64, StoreError>> {
            Box::pin(run(self, statement, store))
        }
    }

    impl Enqueue for Transaction<'_> {
        fn enqueue(&mut self, statement: EnqueueStatement, store: String) -> BoxFuture<'_, Result<i64, StoreError>> {
            Box::pin(run(self.client(), statement, store))
        }
    }

    async fn run(client: &Client, statement: EnqueueStatement, store: String) -> Result<i64, StoreError> {
        let [job_type, data, options] = &statement.parameters;
        let row = client
            .query_typed_one(&statement.sql, &[(job_type, Type::TEXT), (data, Type::TEXT), (options, Type::TEXT)])
            .await;
        row.and_then(|row| row.try_get(0)).map_err(|error| classify(store, &error))
    }
}
