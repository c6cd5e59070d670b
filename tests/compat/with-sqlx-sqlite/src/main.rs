//! A job that writes to SQLite through sqlx.

use anyhow::Result;
use sqlx::SqlitePool;

async fn ship(pool: SqlitePool, order: i32) -> Result<Vec<i32>> {
    sqlx::query("UPDATE orders SET status = 'shipped' WHERE id = ?").bind(order).execute(&pool).await?;
    Ok(sqlx::query_scalar("SELECT id FROM orders WHERE status = 'shipped'").fetch_all(&pool).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let pool = SqlitePool::connect("sqlite::memory:").await?;
    sqlx::query(shipping::CREATE_ORDERS).execute(&pool).await?;
    shipping::ship_an_order(move |order| ship(pool.clone(), order)).await
}
