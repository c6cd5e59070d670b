//! A job that writes to SQLite through sea-orm.

use anyhow::Result;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, Database, DatabaseConnection, EntityTrait, QueryFilter, Set,
};

mod order {
    use sea_orm::entity::prelude::*;

    #[derive(Clone, Debug, DeriveEntityModel)]
    #[sea_orm(table_name = "orders")]
    pub struct Model {
        #[sea_orm(primary_key)]
        pub id: i32,
        pub status: String,
    }

    #[derive(Clone, Copy, Debug, EnumIter, DeriveRelation)]
    pub enum Relation {}

    impl ActiveModelBehavior for ActiveModel {}
}

async fn ship(database: DatabaseConnection, id: i32) -> Result<Vec<i32>> {
    order::ActiveModel { id: Set(id), status: Set("shipped".into()) }.update(&database).await?;
    let shipped = order::Entity::find().filter(order::Column::Status.eq("shipped")).all(&database).await?;
    Ok(shipped.iter().map(|order| order.id).collect())
}

#[tokio::main]
async fn main() -> Result<()> {
    let database = Database::connect("sqlite::memory:").await?;
    database.execute_unprepared(shipping::CREATE_ORDERS).await?;
    shipping::ship_an_order(move |order| ship(database.clone(), order)).await
}
