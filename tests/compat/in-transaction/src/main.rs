//! Saves jobs in transactions of diesel and sea-orm, as docs/guides/transactions.md shows. It needs `DATABASE_URL`.

use anyhow::{Context, Result, ensure};
use pipeline::jobs::{Listing, Queue};

mod with_diesel {
    use anyhow::{Result, ensure};
    use diesel::prelude::*;
    use diesel::sql_types::Text;
    use pipeline::jobs::Queue;

    pub fn save(queue: &Queue, url: &str, data: &str, commits: bool) -> Result<()> {
        let statement = queue.job("receipt", data).attempts(5).into_statement()?;
        PgConnection::establish(url)?.transaction(|connection| {
            let [job_type, data, options] = statement.parameters;
            diesel::sql_query(statement.sql)
                .bind::<Text, _>(job_type)
                .bind::<Text, _>(data)
                .bind::<Text, _>(options)
                .execute(connection)?;
            ensure!(commits, "an error rolls the transaction back");
            Ok(())
        })
    }
}

mod with_sea_orm {
    use anyhow::Result;
    use pipeline::jobs::Queue;
    use sea_orm::{ConnectionTrait, Database, DbBackend, Statement, TransactionTrait};

    pub async fn save(queue: &Queue, url: &str, data: &str, commits: bool) -> Result<()> {
        let statement = queue.job("receipt", data).attempts(5).into_statement()?;
        let transaction = Database::connect(url).await?.begin().await?;
        let values = statement.parameters.map(Into::into);
        transaction.execute_raw(Statement::from_sql_and_values(DbBackend::Postgres, statement.sql, values)).await?;
        if commits { Ok(transaction.commit().await?) } else { Ok(transaction.rollback().await?) }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = std::env::var("DATABASE_URL").context("DATABASE_URL is not set")?;
    let queue = Queue::open(&url).await?;
    ensure!(with_diesel::save(&queue, &url, "rolled back", false).is_err());
    with_diesel::save(&queue, &url, "diesel", true)?;
    with_sea_orm::save(&queue, &url, "rolled back", false).await?;
    with_sea_orm::save(&queue, &url, "sea-orm", true).await?;

    let mut saved = Vec::new();
    for job in queue.list(Listing::all()).await? {
        saved.push(format!("{} {}", job.data::<String>()?, job.max_attempts));
    }
    ensure!(saved == ["diesel 5", "sea-orm 5"], "the queue has {saved:?}");
    Ok(())
}
