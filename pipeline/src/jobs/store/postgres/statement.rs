//! Builds statements and sends them without a name, so that they also work through a pooler in transaction mode.

use std::borrow::Cow;
use std::fmt::Write;

use serde::de::DeserializeOwned;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use crate::store::StoreError;
use crate::store::postgres::{Connection, Pool, RequestError};

/// A value with its type in SQL.
pub(super) struct Parameter<'a> {
    value: Box<dyn ToSql + Send + Sync + 'a>,
    sql_type: Type,
    /// How many bytes of users' data the value has.
    bytes: usize,
}

/// A statement with its parameters.
pub(super) struct Statement<'a> {
    pool: &'a Pool,
    sql: String,
    parameters: Vec<Parameter<'a>>,
}

impl<'a> Statement<'a> {
    /// Makes a statement of SQL in which `{schema}` stands for the store's schema.
    pub fn new<const N: usize>(pool: &'a Pool, sql: &str, parameters: [Parameter<'a>; N]) -> Self {
        let sql = sql.replace("{schema}", &format!("\"{}\"", pool.address.schema));
        Self { pool, sql, parameters: parameters.into() }
    }

    pub fn push(&mut self, sql: &str) {
        self.sql += sql;
    }

    /// Appends a call of one of the schema's functions.
    pub fn push_call(&mut self, function: &str, arguments: impl IntoIterator<Item = Parameter<'a>>) {
        let _ = write!(self.sql, "\"{}\".{function}(", self.pool.address.schema);
        for (index, argument) in arguments.into_iter().enumerate() {
            self.parameters.push(argument);
            let _ = write!(self.sql, "{}${}", if index > 0 { ", " } else { "" }, self.parameters.len());
        }
        self.sql += ")";
    }

    pub async fn run(&self, connection: &Connection<'_>) -> Result<Vec<Row>, RequestError> {
        let bytes = self.parameters.iter().map(|parameter| parameter.bytes).sum();
        let typed = self.parameters.iter().map(|parameter| (&*parameter.value as _, parameter.sql_type.clone()));
        let typed: Vec<(&(dyn ToSql + Sync), Type)> = typed.collect();
        self.pool.reply(bytes, connection.client.query_typed(&self.sql, &typed)).await
    }

    /// Runs the statement as a transaction of its own, on any connection.
    pub async fn run_alone(&self) -> Result<Vec<Row>, RequestError> {
        let connection = self.pool.get().await?;
        let rows = self.run(&connection).await;
        // After most errors, another connection may do better. This one may lead to a server that is no longer the
        // primary.
        if rows.as_ref().err().is_none_or(|failed| failed.code == Some(SqlState::LOCK_NOT_AVAILABLE)) {
            connection.release();
        }
        rows
    }
}

fn parameter<'a>(value: impl ToSql + Send + Sync + 'a, sql_type: Type) -> Parameter<'a> {
    Parameter { value: Box::new(value), sql_type, bytes: 0 }
}

/// A value that is sent as a `bigint`. An unsigned one keeps its bits.
pub(super) trait Number {
    fn to_sql(self) -> Option<i64>;
}

impl Number for i64 {
    fn to_sql(self) -> Option<i64> {
        Some(self)
    }
}

impl Number for u64 {
    fn to_sql(self) -> Option<i64> {
        Some(self as i64)
    }
}

impl<N: Number> Number for Option<N> {
    fn to_sql(self) -> Option<i64> {
        self?.to_sql()
    }
}

pub(super) fn number<'a>(value: impl Number) -> Parameter<'a> {
    parameter(value.to_sql(), Type::INT8)
}

pub(super) fn numbers<'a>(values: impl IntoIterator<Item: Number>) -> Parameter<'a> {
    parameter(values.into_iter().map(Number::to_sql).collect::<Vec<_>>(), Type::INT8_ARRAY)
}

pub(super) fn flag<'a>(value: bool) -> Parameter<'a> {
    parameter(value, Type::BOOL)
}

pub(super) fn flags<'a>(values: impl IntoIterator<Item = bool>) -> Parameter<'a> {
    parameter(values.into_iter().collect::<Vec<_>>(), Type::BOOL_ARRAY)
}

/// Replaces each NUL, which the server would refuse. No stored name has a control character, so the text matches none
/// either way.
fn without_nul(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{1}").into() } else { text.into() }
}

pub(super) fn text(value: &str) -> Parameter<'_> {
    optional_text(Some(value))
}

pub(super) fn optional_text(value: Option<&str>) -> Parameter<'_> {
    parameter(value.map(without_nul), Type::TEXT)
}

pub(super) fn texts<'a>(values: impl IntoIterator<Item: Into<Option<&'a str>>>) -> Parameter<'a> {
    parameter(values.into_iter().map(|value| value.into().map(without_nul)).collect::<Vec<_>>(), Type::TEXT_ARRAY)
}

/// Like [`texts`], for texts that this program has made, and that have no NUL.
pub(super) fn owned_texts<'a>(values: impl IntoIterator<Item = Option<String>>) -> Parameter<'a> {
    parameter(values.into_iter().collect::<Vec<_>>(), Type::TEXT_ARRAY)
}

pub(super) fn blob<'a>(value: Vec<u8>) -> Parameter<'a> {
    parameter(value, Type::BYTEA)
}

pub(super) fn blobs<'a>(values: impl IntoIterator<Item: Into<Option<Vec<u8>>>>) -> Parameter<'a> {
    parameter(values.into_iter().map(Into::into).collect::<Vec<_>>(), Type::BYTEA_ARRAY)
}

/// Sends texts as bytes, so that they may contain NUL.
pub(super) fn text_blobs<'a>(values: impl IntoIterator<Item: Into<Option<&'a str>>>) -> Parameter<'a> {
    let values: Vec<_> = values.into_iter().map(|value| value.into().map(str::as_bytes)).collect();
    let bytes = values.iter().flatten().map(|value| value.len()).sum();
    Parameter { bytes, ..parameter(values, Type::BYTEA_ARRAY) }
}

/// Reads the columns of rows.
impl Pool {
    pub(super) fn damaged(&self, reason: impl ToString) -> StoreError {
        StoreError::Failed {
            store: self.address.name(),
            reason: format!("it holds damaged data: {}", reason.to_string()),
        }
    }

    /// Decodes a column that holds MessagePack.
    pub(super) fn unpack<T: DeserializeOwned>(&self, row: &Row, column: usize) -> Result<T, StoreError> {
        rmp_serde::from_slice(row.try_get(column).map_err(|error| self.damaged(error))?)
            .map_err(|error| self.damaged(error))
    }

    /// Decodes a column that holds a text as bytes, or NULL.
    pub(super) fn optional_text(&self, row: &Row, column: usize) -> Result<Option<String>, StoreError> {
        row.get::<_, Option<Vec<u8>>>(column).map(String::from_utf8).transpose().map_err(|error| self.damaged(error))
    }

    /// Decodes a column that holds a text as bytes.
    pub(super) fn text(&self, row: &Row, column: usize) -> Result<String, StoreError> {
        Ok(self.optional_text(row, column)?.unwrap_or_default())
    }
}

/// Reads a `bigint` that is not NULL.
pub(super) fn unsigned(row: &Row, column: usize) -> u64 {
    row.get::<_, i64>(column) as u64
}
