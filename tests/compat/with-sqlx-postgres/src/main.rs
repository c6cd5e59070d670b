//! A job that writes to PostgreSQL through sqlx. `DATABASE_URL` must name an empty database.

use anyhow::{Context, Result};
use sqlx::PgPool;

async fn ship(pool: PgPool, order: i32) -> Result<Vec<i32>> {
    let update = "UPDATE orders SET status = 'shipped' WHERE id = $1 RETURNING id";
    Ok(sqlx::query_scalar(update).bind(order).fetch_all(&pool).await?)
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
    let pool = PgPool::connect(&url).await?;
    sqlx::query(shipping::CREATE_ORDERS).execute(&pool).await?;
    shipping::ship_an_order(move |order| ship(pool.clone(), order)).await
}
