//! A job that writes to SQLite through diesel.

use std::sync::Arc;

use anyhow::Result;
use diesel::prelude::*;
use tokio::sync::Mutex;

diesel::table! {
    orders {
        id -> Integer,
        status -> Text,
    }
}

async fn ship(connection: Arc<Mutex<SqliteConnection>>, order: i32) -> Result<Vec<i32>> {
    let connection = &mut *connection.lock().await;
    diesel::update(orders::table.find(order)).set(orders::status.eq("shipped")).execute(connection)?;
    Ok(orders::table.filter(orders::status.eq("shipped")).select(orders::id).load(connection)?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut connection = SqliteConnection::establish(":memory:")?;
    diesel::sql_query(shipping::CREATE_ORDERS).execute(&mut connection)?;
    let connection = Arc::new(Mutex::new(connection));
    shipping::ship_an_order(move |order| ship(connection.clone(), order)).await
}
