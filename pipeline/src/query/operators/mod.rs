//! The operators that a query can name. Users add theirs as the built-in ones are added.

mod aggregates;
mod format;
mod streams;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use aggregates::partition_every;

use super::compile::Flow;
use super::engine::{Aggregate, Function, Machine, Operator, Periodic, Streaming, Unfit};
use super::{Arguments, Moment, QueryError};
use crate::records::Value;

type Build = dyn Fn(&mut Arguments<'_, '_>) -> Result<Built, QueryError> + Send + Sync;

#[derive(Clone)]
pub(super) enum Definition {
    Plain {
        name: &'static str,
        flow: Flow,
        build: Arc<Build>,
    },
    /// These two shape the query around them, so the compiler builds them.
    GroupBy,
    Collapse,
}

pub(super) enum Built {
    Function(Function),
    Machine(Box<dyn Machine>),
}

/// The built-in operators, and yours. One of yours replaces any of the same name.
///
/// Each is added with a function that takes its [`Arguments`], and is called once for each use in a query.
///
/// ```
/// use pipeline::query::{Moment, Operators, Query, Unfit};
/// use pipeline::records::Value;
///
/// let operators = Operators::default().value("repeat", |arguments| {
///     let times: usize = arguments.required("times")?;
///     Ok(move |value: &Value, _: &Moment| {
///         let text = value.as_str().ok_or_else(|| Unfit::expected("a string", value))?;
///         Ok(text.repeat(times).into())
///     })
/// });
/// # Query::parse_with(".name.repeat(2)", &operators).unwrap();
/// ```
#[derive(Clone)]
pub struct Operators(BTreeMap<&'static str, Definition>);

impl Default for Operators {
    fn default() -> Self {
        let shaping = Self(BTreeMap::from([("group-by", Definition::GroupBy), ("collapse", Definition::Collapse)]));
        streams::add(aggregates::add(values::add(shaping)))
    }
}

impl Operators {
    /// Adds an operator that gives one result for each message. It can be used in expressions too.
    pub fn value<F>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<F, QueryError> + Send + Sync + 'static,
    ) -> Self
    where
        F: Fn(&Value, &Moment<'_>) -> Result<Value, Unfit> + Send + Sync + 'static,
    {
        self.define(name, move |arguments| Ok(Built::Function(Arc::new(build(arguments)?))))
    }

    /// Adds an operator that gives a result for each period. It takes its period as the built-in ones do.
    pub fn periodic<A: Aggregate>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<A, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.machine(name, move |arguments| Ok(Periodic::new(name, arguments.period()?, build(arguments)?)))
    }

    /// Adds an operator that gives any number of results, at times of its choosing.
    pub fn stream<O: Operator>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<O, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.machine(name, move |arguments| {
            if O::HAS_TIMERS {
                arguments.note_timers();
            }
            Ok(Streaming::new(name, build(arguments)?))
        })
    }

    fn machine<M: Machine + 'static>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<M, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.define(name, move |arguments| Ok(Built::Machine(Box::new(build(arguments)?))))
    }

    fn define(
        mut self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<Built, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name, Definition::Plain { name, flow: Flow::Unknown, build: Arc::new(build) });
        self
    }

    /// Says what these operators do with their input.
    fn flow(mut self, new: Flow, names: &[&'static str]) -> Self {
        for name in names {
            if let Some(Definition::Plain { flow, .. }) = self.0.get_mut(name) {
                *flow = new;
            }
        }
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&Definition> {
        self.0.get(name)
    }

    /// Their names, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().copied()
    }
}
