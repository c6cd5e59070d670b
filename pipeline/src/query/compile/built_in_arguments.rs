//! The ways of taking arguments that only the built-in operators have.

use foldhash::HashSet;
use regex::Regex;

use super::arguments::{Arguments, FromArgument, error_in_argument};
use crate::query::sort_order::{Direction, SortKeys};
use crate::query::syntax::{ArgumentSyntax, CallSyntax, StepSyntax, Term, TermKind};
use crate::query::{Expression, QueryError};
use crate::records::{Period, Text};

impl Arguments<'_, '_> {
    /// Returns the text of the argument that was taken last.
    pub(super) fn last_as_written(&self) -> &str {
        self.last.map_or("", |(term, _)| &self.compiler.text()[term.span.clone()])
    }

    /// Takes a periodic operator's period: the argument `period:`, or else a duration as the first argument, or else
    /// the period of an enclosing `group-by`. `None` stands for the query's own.
    pub(in crate::query) fn period(&mut self) -> Result<Option<Period>, QueryError> {
        let period = self.take_period()?;
        self.compiler.analysis().timing.note_period(period);
        Ok(period)
    }

    /// Like [`Self::period`], but does not note the operator as one that aggregates.
    pub(super) fn take_period(&mut self) -> Result<Option<Period>, QueryError> {
        let first = self.call.arguments.first().filter(|first| matches!(first.term.kind, TermKind::Period(_)));
        let is_first = |argument: &ArgumentSyntax| {
            argument.name.is_none() && first.is_some_and(|first| first.span == argument.span)
        };
        match self.named("period")? {
            None => Ok(self.take(Some("period"), is_first)?.or(self.scope.period)),
            named => Ok(named),
        }
    }

    /// Takes a function's subject, which is its first argument if that is not a constant.
    pub(super) fn subject(&mut self) -> Result<Option<Expression>, QueryError> {
        let Some(first) = self.call.arguments.first().filter(|_| self.call.starts_with_expression()) else {
            return Ok(None);
        };
        if self.scope.is_first_step {
            return self.take(None, |_| true);
        }
        let name = &self.call.name;
        let reason = format!(
            "after a dot, `{name}` takes only constants; what it works on comes first, as in `a.{name}(…)` or \
             `(a + b).{name}(…)`"
        );
        Err(error_in_argument(first, reason))
    }

    /// Takes a regex, within the query's limits on regexes.
    pub(in crate::query) fn regex(&mut self, name: &'static str) -> Result<Regex, QueryError> {
        self.required::<String>(name)?;
        let term = self.term()?;
        self.compiler.compile_regex(term).map_err(|error| error.in_argument(Some(name)))
    }

    /// Takes all remaining arguments as keys to sort by. The word `asc` or `desc` may follow each key. Without a key,
    /// the whole value is the key.
    pub(in crate::query) fn sort_keys(&mut self) -> Result<SortKeys, QueryError> {
        let mut keys = Vec::new();
        while !self.untaken.is_empty() || keys.is_empty() {
            let key = match self.untaken.front() {
                Some(named) if named.name.is_some() => {
                    let reason = format!("keys have no names, as in `{}(price desc, name)`", self.call.name);
                    return Err(error_in_argument(named, reason));
                }
                Some(next) if self.direction_of(next).is_none() => {
                    self.compiler.warn_of_constant_key(&next.term);
                    self.required("key")?
                }
                Some(next) if !keys.is_empty() => {
                    return Err(error_in_argument(next, "expected a key; a field of this name needs a dot before it"));
                }
                _ => {
                    let whole = Term { span: self.call.span.clone(), kind: TermKind::Path(Vec::new()) };
                    self.compiler.compile_expression(&whole, &self.scope)?
                }
            };
            let direction = self.untaken.front().and_then(|next| self.direction_of(next));
            if direction.is_some() {
                self.untaken.pop_front();
            }
            keys.push((key, direction.unwrap_or(Direction::Ascending)));
        }
        Ok(keys.into())
    }

    /// Returns the direction of sorting, if the argument is the word for one.
    fn direction_of(&self, argument: &ArgumentSyntax) -> Option<Direction> {
        match &self.compiler.text()[argument.span.clone()] {
            "asc" | "ASC" => Some(Direction::Ascending),
            "desc" | "DESC" => Some(Direction::Descending),
            _ => None,
        }
    }

    /// Notes that the operator has timers of its own.
    pub(in crate::query) fn note_timers(&mut self) {
        self.compiler.analysis().timing.note_timers();
    }

    /// Like [`Self::rest`], but fails if there are no arguments. `what` names one of them.
    pub(in crate::query) fn at_least_one<T: FromArgument>(&mut self, what: &str) -> Result<Vec<T>, QueryError> {
        let all = self.rest()?;
        if all.is_empty() && self.untaken.is_empty() {
            Err(self.error_in_call(format!("it needs at least one {what}")))
        } else {
            Ok(all)
        }
    }

    /// Takes all arguments, each with its name or else the name of its path's last step.
    pub(in crate::query) fn labelled<T: FromArgument>(&mut self) -> Result<Vec<(Text, T)>, QueryError> {
        let mut all = Vec::new();
        let mut labels = HashSet::default();
        while let Some(value) = self.take(None, |_| true)? {
            let label = match (self.last.and_then(|(_, name)| name), self.path().ok().and_then(<[_]>::last)) {
                (Some(name), _) => name,
                (None, Some(StepSyntax::Field(name) | StepSyntax::Call(CallSyntax { name, .. }))) => name,
                (None, Some(StepSyntax::Whole)) => "_",
                (None, None | Some(StepSyntax::Expression(_))) => {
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
        if all.is_empty() { Err(self.error_in_call("it needs at least one argument")) } else { Ok(all) }
    }
}
