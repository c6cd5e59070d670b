//! The operators that a query can name, and how each is built from its arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::arguments::Arguments;
use super::fields::FieldUse;
use crate::query::engine::{Aggregate, ChainStage, Operator, PeriodState, PeriodicStage, StreamingStage};
use crate::query::expression::Conditions;
use crate::query::expression::ValueFunction;
use crate::query::{Moment, QueryError, Unfit};
use crate::records::Value;

/// A function that takes an operator's arguments, and builds the operator.
type BuildOperator = dyn Fn(&mut Arguments<'_, '_>) -> Result<BuiltOperator, QueryError> + Send + Sync;

/// What the name of an operator stands for.
#[derive(Clone)]
pub(super) enum OperatorDefinition {
    Plain {
        name: &'static str,
        field_use: FieldUse,
        build: Arc<BuildOperator>,
    },
    /// `group-by`, which the compiler builds itself because it takes the steps after it as its branch.
    GroupBy,
    /// `collapse`, which ends that branch.
    Collapse,
    /// `sort` and `limit`, which the compiler builds itself because they depend on the steps around them.
    Sort,
    Limit,
}

/// An operator that has been given its arguments.
pub(super) enum BuiltOperator {
    Function(ValueFunction),
    Filter(Conditions),
    Stage(Box<dyn ChainStage>),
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
pub struct Operators(BTreeMap<&'static str, OperatorDefinition>);

impl Operators {
    /// Returns just the operators that the compiler builds itself.
    pub(in crate::query) fn of_the_compiler() -> Self {
        Self(BTreeMap::from([
            ("group-by", OperatorDefinition::GroupBy),
            ("collapse", OperatorDefinition::Collapse),
            ("sort", OperatorDefinition::Sort),
            ("limit", OperatorDefinition::Limit),
        ]))
    }

    /// Adds an operator that gives one result for each message. It can be used in expressions too.
    pub fn value<F>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<F, QueryError> + Send + Sync + 'static,
    ) -> Self
    where
        F: Fn(&Value, &Moment<'_>) -> Result<Value, Unfit> + Send + Sync + 'static,
    {
        self.define(name, move |arguments| Ok(BuiltOperator::Function(Arc::new(build(arguments)?))))
    }

    /// Adds an operator that gives a result for each period. It takes its period as the built-in ones do.
    pub fn periodic<A: Aggregate>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<A, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.periodic_state(name, build)
    }

    /// Like [`Self::periodic`], for an operator that borrows its messages or needs their moments.
    pub(in crate::query) fn periodic_state<S: PeriodState>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<S, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.stage(name, move |arguments| Ok(PeriodicStage::new(name, arguments.period()?, build(arguments)?)))
    }

    /// Adds an operator that gives any number of results, at times of its choosing.
    pub fn stream<O: Operator>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<O, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.stage(name, move |arguments| {
            if O::HAS_TIMERS {
                arguments.note_timers();
            }
            Ok(StreamingStage::new(name, build(arguments)?))
        })
    }

    /// Adds an operator that passes on the messages for which its conditions hold.
    pub(in crate::query) fn filter(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<Conditions, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.define(name, move |arguments| Ok(BuiltOperator::Filter(build(arguments)?)))
    }

    /// Adds a function: a value operator whose input can also be given as its first argument, as in `round(price, 2)`.
    pub(in crate::query) fn function<F>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<F, QueryError> + Send + Sync + 'static,
    ) -> Self
    where
        F: Fn(&Value) -> Result<Value, Unfit> + Send + Sync + 'static,
    {
        let operators = self.value(name, move |arguments| {
            let subject = arguments.subject()?;
            let function = build(arguments)?;
            Ok(move |value: &Value, now: &Moment<'_>| match &subject {
                Some(subject) => function(&*subject.evaluate(value, now)?),
                None => function(value),
            })
        });
        operators.declare_field_use(FieldUse::ReadsSubject, &[name])
    }

    /// Adds an operator that is a stage of the chain.
    pub(in crate::query) fn stage<M: ChainStage + 'static>(
        self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<M, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.define(name, move |arguments| Ok(BuiltOperator::Stage(Box::new(build(arguments)?))))
    }

    /// Adds an operator, which may read anything until [`Self::declare_field_use`] says otherwise.
    fn define(
        mut self,
        name: &'static str,
        build: impl Fn(&mut Arguments<'_, '_>) -> Result<BuiltOperator, QueryError> + Send + Sync + 'static,
    ) -> Self {
        self.0.insert(name, OperatorDefinition::Plain { name, field_use: FieldUse::Unknown, build: Arc::new(build) });
        self
    }

    /// Declares what these operators do with their input.
    pub(in crate::query) fn declare_field_use(mut self, new: FieldUse, names: &[&'static str]) -> Self {
        for name in names {
            if let Some(OperatorDefinition::Plain { field_use, .. }) = self.0.get_mut(name) {
                *field_use = new;
            }
        }
        self
    }

    pub(super) fn get(&self, name: &str) -> Option<&OperatorDefinition> {
        self.0.get(name)
    }

    /// Returns whether the name stands for a built-in operator that no operator of the user has replaced.
    pub(in crate::query) fn is_built_in(&self, name: &str) -> bool {
        !matches!(self.get(name), None | Some(OperatorDefinition::Plain { field_use: FieldUse::Unknown, .. }))
    }

    /// Returns the names of all the operators, in alphabetical order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().copied()
    }
}
