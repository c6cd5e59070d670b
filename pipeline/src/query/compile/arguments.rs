//! The arguments of one use of an operator.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashSet;

use super::{Compiler, Scope};
use crate::core::{listed, misspelt};
use crate::query::engine::Chain;
use crate::query::syntax::{Argument, Call, Kind, Step, Term};
use crate::query::{Expression, QueryError};
use crate::records::{Exact, Number, Text, Value};

/// What an operator was given in a query. Whatever its definition does not take is reported as a mistake.
pub struct Arguments<'a, 'c> {
    compiler: &'a mut Compiler<'c>,
    call: &'a Call,
    scope: Scope,
    untaken: VecDeque<&'a Argument>,
    asked_for: Vec<&'static str>,
    /// The argument that was taken last, and what it is called.
    last: Option<(&'a Term, Option<&'a str>)>,
}

/// A type that an operator can take an argument as: [`Expression`], `Duration`, or a constant [`Value`], [`Number`],
/// `usize` or `String`.
pub trait FromArgument: Sized {
    #[doc(hidden)]
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError>;
}

impl<'a, 'c> Arguments<'a, 'c> {
    /// The argument of this name, or else the next one without a name.
    pub fn required<T: FromArgument>(&mut self, name: &'static str) -> Result<T, QueryError> {
        self.optional(name)?.ok_or_else(|| self.whole_call("this argument is missing").in_argument(Some(name)))
    }

    /// Likewise, if there is one.
    pub fn optional<T: FromArgument>(&mut self, name: &'static str) -> Result<Option<T>, QueryError> {
        match self.named(name)? {
            None => self.take(Some(name), |argument| argument.name.is_none()),
            named => Ok(named),
        }
    }

    /// The argument of this name, if there is one.
    pub fn named<T: FromArgument>(&mut self, name: &'static str) -> Result<Option<T>, QueryError> {
        self.asked_for.push(name);
        self.take(Some(name), |argument| argument.name.as_deref() == Some(name))
    }

    /// All that are left of those without a name.
    pub fn rest<T: FromArgument>(&mut self) -> Result<Vec<T>, QueryError> {
        std::iter::from_fn(|| self.take(None, |argument| argument.name.is_none()).transpose()).collect()
    }

    /// A mistake in the argument that was taken last, or in the operator if there was none.
    pub fn reject(&self, reason: impl Into<String>) -> QueryError {
        match self.last {
            Some((term, name)) => QueryError::new(term.span.clone(), reason).in_argument(name),
            None => self.whole_call(reason),
        }
    }

    pub(super) fn new(compiler: &'a mut Compiler<'c>, call: &'a Call, scope: Scope) -> Result<Self, QueryError> {
        let mut names = HashSet::default();
        match call.arguments.iter().find(|argument| argument.name.as_ref().is_some_and(|name| !names.insert(name))) {
            Some(repeated) => Err(mistake_in(repeated, "this argument is given twice")),
            None => Ok(Self {
                compiler,
                call,
                scope,
                untaken: call.arguments.iter().collect(),
                asked_for: Vec::new(),
                last: None,
            }),
        }
    }

    pub(super) fn all_to<T>(mut self, build: impl FnOnce(&mut Self) -> Result<T, QueryError>) -> Result<T, QueryError> {
        let built = build(&mut self);
        // A misspelt name explains whatever else went wrong.
        for argument in &self.untaken {
            let name = argument.name.as_deref().filter(|name| !self.asked_for.contains(name));
            if let Some(meant) = name.and_then(|name| misspelt(name, self.asked_for.iter().copied())) {
                return Err(mistake_in(argument, format!("unknown argument; did you mean `{meant}`?")));
            }
        }
        let Some(surplus) = self.untaken.front().filter(|_| built.is_ok()) else { return built };
        let fault = if surplus.name.is_some() { "unknown argument" } else { "surplus argument" };
        Err(match &self.asked_for[..] {
            [] | ["period"] if surplus.name.is_none() && matches!(surplus.term.kind, Kind::Path(_)) => {
                let field = self.compiler.text[surplus.span.clone()].trim_start_matches('.');
                mistake_in(surplus, format!("{fault}; the field comes first, as in `.{field}.{}()`", self.call.name))
            }
            [] => mistake_in(surplus, fault),
            names => mistake_in(
                surplus,
                format!("{fault}; it takes {}", listed(names.iter().map(|name| format!("`{name}:`")))),
            ),
        })
    }

    fn whole_call(&self, reason: impl Into<String>) -> QueryError {
        QueryError::new(self.call.span.clone(), reason)
    }

    fn take<T: FromArgument>(
        &mut self,
        name: Option<&'a str>,
        wanted: impl Fn(&Argument) -> bool,
    ) -> Result<Option<T>, QueryError> {
        let index = self.untaken.iter().position(|argument| wanted(argument));
        let Some(argument) = index.and_then(|index| self.untaken.remove(index)) else { return Ok(None) };
        let name = name.or(argument.name.as_deref());
        self.last = Some((&argument.term, name));
        T::from_last(self).map(Some).map_err(|error| error.in_argument(name))
    }

    fn term(&self) -> Result<&'a Term, QueryError> {
        self.last.map(|(term, _)| term).ok_or_else(|| self.whole_call("an argument is missing"))
    }

    fn constant<T>(&self, what: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Result<T, QueryError> {
        let constant = if let Kind::Constant(value) = &self.term()?.kind { convert(value) } else { None };
        constant.ok_or_else(|| self.reject(format!("expected {what}")))
    }

    fn path(&self) -> Result<&'a [Step], QueryError> {
        if let Kind::Path(steps) = &self.term()?.kind { Ok(steps) } else { Err(self.reject("expected a path")) }
    }
}

/// For the built-in operators.
impl<'a> Arguments<'a, '_> {
    pub(super) fn last_as_written(&self) -> &str {
        self.last.map_or("", |(term, _)| &self.compiler.text[term.span.clone()])
    }

    /// A periodic operator's period, or `None` for the query's.
    pub(in crate::query) fn period(&mut self) -> Result<Option<Duration>, QueryError> {
        let first = self.call.arguments.first().filter(|first| matches!(first.term.kind, Kind::Duration(_)));
        let is_first =
            |argument: &Argument| argument.name.is_none() && first.is_some_and(|first| first.span == argument.span);
        let period = match self.named("period")? {
            None => self.take(Some("period"), is_first)?.or(self.scope.period),
            named => named,
        };
        self.compiler.timing.note_period(period);
        Ok(period)
    }

    pub(in crate::query) fn note_timers(&mut self) {
        self.compiler.timing.note_timers();
    }

    pub(in crate::query) fn at_least_one<T: FromArgument>(&mut self, what: &str) -> Result<Vec<T>, QueryError> {
        let all = self.rest()?;
        if all.is_empty() && self.untaken.is_empty() {
            Err(self.whole_call(format!("it needs at least one {what}")))
        } else {
            Ok(all)
        }
    }

    /// All of them, each under its name or else that of its path's last step.
    pub(in crate::query) fn labelled<T: FromArgument>(&mut self) -> Result<Vec<(Text, T)>, QueryError> {
        let (mut all, mut labels) = (Vec::new(), HashSet::default());
        while let Some(value) = self.take(None, |_| true)? {
            let label = match (self.last.and_then(|(_, name)| name), self.path().ok().and_then(<[_]>::last)) {
                (Some(name), _) => name,
                (None, Some(Step::Field(name) | Step::Call(Call { name, .. }))) => name,
                (None, Some(Step::Whole)) => "_",
                (None, None) => {
                    return Err(self.reject(
                        "this argument needs a name, as in `name: …`; a field in quotes needs a dot before it",
                    ));
                }
            };
            if !labels.insert(label) {
                return Err(self.reject(format!("`{label}` is the name of an earlier argument too")));
            }
            all.push((label.into(), value));
        }
        if all.is_empty() { Err(self.whole_call("it needs at least one argument")) } else { Ok(all) }
    }
}

fn mistake_in(argument: &Argument, reason: impl Into<String>) -> QueryError {
    QueryError::new(argument.span.clone(), reason).in_argument(argument.name.as_deref())
}

impl FromArgument for Expression {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let term = arguments.term()?;
        arguments.compiler.term(term, &arguments.scope).map(|node| Self(node.into()))
    }
}

impl FromArgument for Duration {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let Kind::Duration(duration) = arguments.term()?.kind else {
            return Err(arguments.reject("expected a duration, such as 30s or 1h"));
        };
        Ok(duration)
    }
}

impl FromArgument for Value {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        arguments.constant("a constant", |value| Some(value.clone()))
    }
}

impl FromArgument for Number {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        arguments.constant("a number", Value::as_number)
    }
}

impl FromArgument for Exact {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        arguments.constant("a number", |value| Some(value.as_number().and(value.quantity().ok())?.exact))
    }
}

impl FromArgument for usize {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        arguments.constant("a whole number that is not negative", |value| value.as_number()?.as_i128()?.try_into().ok())
    }
}

impl FromArgument for String {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        arguments.constant("a string in quotes", |value| value.as_str().map(Self::from))
    }
}

impl FromArgument for Chain {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let steps = arguments.path()?;
        let mut scope = arguments.scope.clone();
        let chain = arguments.compiler.path(steps, &mut scope)?;
        arguments.compiler.fields.consume(&scope.cursor);
        Ok(chain)
    }
}

/// A path of nothing but fields.
pub(in crate::query) struct FieldPath(pub Vec<Text>);

impl FromArgument for FieldPath {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let fields: Option<Vec<Text>> = arguments.path()?.iter().map(|step| step.field().map(Text::from)).collect();
        let fields =
            fields.filter(|fields| !fields.is_empty()).ok_or_else(|| arguments.reject("expected a path of fields"))?;
        let mut cursor = arguments.scope.cursor.clone();
        fields.iter().for_each(|field| arguments.compiler.fields.enter(&mut cursor, field));
        Ok(Self(fields))
    }
}
