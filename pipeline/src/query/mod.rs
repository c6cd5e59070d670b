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
//! [`Query::over`] and [`Query::live`] take a `Stream`, [`Query::sink`] a pipeline's results, and [`Operators`] your
//! own operators.
//!
//! # Terms
//!
//! - A *message* is one input value. It may have a time and a *topic*, a name that a query can select by a pattern.
//! - A *path* is a row of *steps* with dots between them. Each step is a field, a call of an *operator*, or an
//!   expression in brackets.
//! - A *value operator* gives one result for each message. A *periodic operator* gives one for each *period*, which is
//!   a span of time such as `1m`. A *stream operator* gives any number.
//! - An *evaluation* is one run of a query, and its results are *answers*. It has its own *clock*, and a *timer* fires
//!   when that clock reaches the end of a period, or of a *window* that the operator `after` has opened.
//! - A value is *unfit* if an operator cannot use it. Unless it is null, it is then reported as *invalid*.
//! - A *cell* is a value from a CSV or TSV file. It stays text until its use shows whether it is a number or a boolean.
//! - A *quantity* or *amount* is an exact decimal number, with its currency if it was written with one.
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "some of it serves the command or streams")
)]

// A query's text goes through `syntax`, which parses it, and `compile`, which looks up its operators and builds a chain
// of them. That chain is kept in a `Query` (in `compiled`). The `engine` runs a clone of the chain for each
// `Evaluation`, and `live` drives an evaluation from a stream. The built-in operators are in `operators`.
//
// An `Advice` is an error message that may name settings. It is rendered for an `Audience`, which writes a setting
// either as a command's option or as a workflow file's key.

mod calculation;
mod clock;
mod comparison;
mod compile;
mod compiled;
mod engine;
mod error;
mod expression;
mod field_watch;
mod glob;
pub mod limits;
mod live;
mod message;
mod operators;
mod predicate;
mod sort_order;
mod syntax;
mod unfit;

pub(crate) use clock::WallClock;
pub(crate) use compile::FieldPathPart;
pub use compile::{Arguments, FromArgument, Operators};
pub use compiled::Query;
pub use engine::{Aggregate, Evaluation, Operator};
pub use error::QueryError;
pub use expression::Expression;
pub(crate) use field_watch::FieldWatch;
pub use live::Answers;
pub use message::{Answer, Cause, Invalid, Message, Moment};
pub use predicate::Predicate;
pub use unfit::Unfit;
