//! The query language: live questions over streams of JSON messages.
//!
//! ```
//! use pipeline::query::{Message, Query};
//! use serde_json::json;
//!
//! let query: Query = "sale.group-by(shop).amount.sum(1m)".parse()?;
//! let mut evaluation = query.start();
//! for (millis, shop, amount) in [(0, "north", 5), (20_000, "north", 2), (70_000, "south", 4)] {
//!     evaluation.push(Message::new(json!({"shop": shop, "amount": amount})).topic("sale").at(millis));
//! }
//! let answers = evaluation.finish().collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(answers[0].value, json!({"north": 7}));
//! assert_eq!(answers[1].value, json!({"south": 4}));
//! # Ok::<(), pipeline::Error>(())
//! ```
//!
//! [`Query::over`] and [`Query::live`] take a `Stream`, [`Query::sink`] a pipeline's results, and [`Operators`] your own
//! operators.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "some of it serves the command or streams")
)]

mod comparison;
mod compile;
mod engine;
mod error;
mod expression;
mod glob;
pub mod limits;
mod live;
mod operators;
mod parsed;
mod syntax;

pub(crate) use compile::FieldWatch;
pub use compile::{Arguments, FromArgument};
pub use engine::{Aggregate, Answer, Cause, Evaluation, Invalid, Message, Moment, Operator, Unfit};
pub use error::QueryError;
pub use expression::Expression;
pub use live::Answers;
pub(crate) use live::WallClock;
pub use operators::Operators;
pub use parsed::{Predicate, Query};
