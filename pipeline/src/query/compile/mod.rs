//! Turns a query's syntax into the chain of machines that runs it.

mod arguments;
mod fields;
mod terms;
mod watch;

use std::slice;
use std::time::Duration;

pub(super) use arguments::FieldPath;
pub use arguments::{Arguments, FromArgument};
pub(super) use fields::{Cursor, Fields, Flow};
pub(crate) use watch::FieldWatch;

use super::engine::{Chain, Groups, Link};
use super::operators::{Built, Definition, partition_every};
use super::syntax::{Call, Step};
use super::{Expression, Operators, QueryError};
use crate::core::nearest;

pub(super) struct Compiler<'a> {
    text: &'a str,
    operators: &'a Operators,
    regexes: usize,
    pub fields: Fields,
    pub timing: Timing,
    /// What is valid, and probably not meant.
    pub doubts: Vec<String>,
}

/// How a query uses time.
#[derive(Clone, Copy, Default)]
pub(super) struct Timing {
    pub shortest_period: Option<Duration>,
    pub has_default_period: bool,
    /// Whether an operator has timers that are not periods.
    pub has_timers: bool,
    /// How many operators hold messages back, and how many group them.
    pub gatherers: usize,
}

/// What is known at one place in a query.
#[derive(Clone, Default)]
pub(super) struct Scope {
    pub cursor: Cursor,
    /// The one that an enclosing `group-by` sets.
    pub period: Option<Duration>,
    /// If the values here are what `group-by` emits, the key of each level, as it is written.
    pub grouping: Vec<String>,
    pub is_in_branch: bool,
    /// Whether the step before is an aggregate that gives numbers.
    pub has_number: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(text: &'a str, operators: &'a Operators) -> Self {
        Self { text, operators, regexes: 0, fields: Fields::default(), timing: Timing::default(), doubts: Vec::new() }
    }

    /// A whole path, with any operators.
    pub fn path(&mut self, steps: &[Step], scope: &mut Scope) -> Result<Chain, QueryError> {
        match self.until_collapse(&mut steps.iter(), scope)? {
            (_, Some(collapse)) => Err(at(collapse, "no `group-by` is open here")),
            (chain, None) => Ok(chain),
        }
    }

    fn until_collapse<'s>(
        &mut self,
        steps: &mut slice::Iter<'s, Step>,
        scope: &mut Scope,
    ) -> Result<(Chain, Option<&'s Call>), QueryError> {
        let mut chain = Chain::default();
        let collapse = loop {
            match steps.next() {
                None => break None,
                Some(Step::Whole) => {}
                Some(Step::Field(name)) => {
                    self.fields.enter(&mut scope.cursor, name);
                    scope.grouping.clear();
                    chain.push(Link::Field(name.clone()));
                }
                Some(Step::Call(call)) => match self.definition(call)? {
                    Definition::Collapse => break Some(call),
                    Definition::GroupBy => chain.push_machine(Box::new(self.group_by(call, steps, scope)?)),
                    Definition::Plain { name, flow, build } => match self.call(call, *flow, scope, &**build)? {
                        Built::Function(function) => chain.push(Link::Function(name, function)),
                        Built::Machine(machine) => chain.push_machine(machine),
                    },
                },
            }
        };
        Ok((chain, collapse))
    }

    fn definition(&self, call: &Call) -> Result<&'a Definition, QueryError> {
        self.operators.get(&call.name).ok_or_else(|| {
            let meant = match &*call.name.to_lowercase() {
                "count" | "length" => Some("rate"),
                "avg" | "average" => Some("mean"),
                "filter" => Some("where"),
                "median" | "percentile" => Some("quantiles"),
                name => nearest(name, self.operators.names()),
            };
            let hint = meant.map(|name| format!("; did you mean `{name}`?"));
            QueryError::new(call.span.clone(), format!("unknown operator `{}`{}", call.name, hint.unwrap_or_default()))
                .in_operator(&call.name)
        })
    }

    /// Has `build` take the call's arguments, and moves the scope past it.
    fn call<T>(
        &mut self,
        call: &Call,
        flow: Flow,
        scope: &mut Scope,
        build: impl FnOnce(&mut Arguments<'_, '_>) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        if call.name == "top" && scope.is_in_branch && scope.has_number {
            self.doubts
                .push("`top` gets each group's number here; to rank the groups, put `collapse()` before it".into());
        }
        scope.has_number =
            ["rate", "sum", "rolling-sum", "min", "max", "mean", "moving-average"].contains(&&*call.name);
        let inside = Scope { cursor: self.fields.pass(&mut scope.cursor, flow), ..scope.clone() };
        if !matches!(flow, Flow::Passes | Flow::Prunes) {
            scope.grouping.clear();
        }
        Arguments::new(self, call, inside)
            .and_then(|arguments| arguments.all_to(build))
            .map_err(|error| error.in_operator(&call.name))
    }

    fn group_by(
        &mut self,
        call: &Call,
        steps: &mut slice::Iter<'_, Step>,
        scope: &mut Scope,
    ) -> Result<Groups, QueryError> {
        let mut inside = Scope { grouping: Vec::new(), is_in_branch: true, ..scope.clone() };
        let (key, label) = self.call(call, Flow::Computes, scope, |arguments| {
            let key = match arguments.named::<Expression>("facet")? {
                Some(_) if arguments.optional::<Expression>("key")?.is_some() => {
                    return Err(arguments.reject("the key is given twice"));
                }
                Some(facet) => facet,
                None => arguments.required("key")?,
            };
            let label = arguments.last_as_written().trim_start_matches('.').trim_matches(['\'', '"']).to_owned();
            inside.period = arguments.named("period")?.or(inside.period);
            Ok((key, label))
        })?;
        let gatherers = self.timing.gatherers;
        let (mut branch, collapse) = self.until_collapse(steps, &mut inside)?;
        self.fields.consume(&inside.cursor);
        call.arguments.iter().for_each(|argument| self.doubt_constant(&argument.term));
        if let Some(collapse) = collapse {
            self.call(collapse, Flow::Computes, scope, |_| Ok(()))?;
        }
        if self.timing.gatherers == gatherers {
            self.timing.note_period(inside.period);
            branch.push_machine(partition_every(inside.period));
        }
        self.timing.gatherers += 1;
        scope.grouping = [label].into_iter().chain(inside.grouping).collect();
        Ok(Groups::new(key, branch))
    }
}

impl Timing {
    /// `None` stands for the query's own.
    pub fn note_period(&mut self, period: Option<Duration>) {
        self.gatherers += 1;
        self.has_default_period |= period.is_none();
        self.shortest_period = self.shortest_period.into_iter().chain(period).min();
    }

    pub fn note_timers(&mut self) {
        self.gatherers += 1;
        self.has_timers = true;
    }
}

fn at(call: &Call, reason: impl Into<String>) -> QueryError {
    QueryError::new(call.span.clone(), reason).in_operator(&call.name)
}
