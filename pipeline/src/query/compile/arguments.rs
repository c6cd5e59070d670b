//! The arguments of one use of an operator.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashSet;
use regex::Regex;

use super::analysis::{Analysis, CompileScope};
use crate::core::{join_with_commas, misspelt};
use crate::query::engine::OperatorChain;
use crate::query::syntax::{ArgumentSyntax, CallSyntax, StepSyntax, Term, TermKind};
use crate::query::{Expression, QueryError};
use crate::records::{Exact, Number, Period, Text, Value};

/// What arguments need of the compiler, since an argument may be a path or an expression with operators of its own.
pub(super) trait ArgumentCompiler<'c>: Send + Sync {
    /// Returns the text of the query.
    fn text(&self) -> &'c str;

    fn analysis(&mut self) -> &mut Analysis;

    fn compile_expression(&mut self, term: &Term, scope: &CompileScope) -> Result<Expression, QueryError>;

    fn compile_path(&mut self, steps: &[StepSyntax], scope: &mut CompileScope) -> Result<OperatorChain, QueryError>;

    fn compile_regex(&mut self, term: &Term) -> Result<Regex, QueryError>;

    /// Warns if a key is a constant string.
    fn warn_of_constant_key(&mut self, term: &Term);
}

/// The arguments that a query gives to one use of an operator. Any that the operator's definition does not take are
/// reported as a mistake.
pub struct Arguments<'a, 'c> {
    pub(super) compiler: &'a mut (dyn ArgumentCompiler<'c> + 'c),
    pub(super) call: &'a CallSyntax,
    pub(super) scope: CompileScope,
    /// The arguments that the definition has not taken yet, in their order.
    pub(super) untaken: VecDeque<&'a ArgumentSyntax>,
    /// The names that the definition has asked for, which an error suggests.
    asked_for: Vec<&'static str>,
    /// The argument that was taken last, and what it is called.
    pub(super) last: Option<(&'a Term, Option<&'a str>)>,
}

/// A type that an operator can take an argument as: [`Expression`], `Duration`, [`Period`], or a constant [`Value`],
/// [`Number`], `usize` or `String`.
pub trait FromArgument: Sized {
    #[doc(hidden)]
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError>;
}

impl<'a, 'c> Arguments<'a, 'c> {
    /// Takes the argument of this name, or else the next one without a name.
    ///
    /// # Errors
    ///
    /// Fails if there is no such argument, or if it is not a `T`.
    pub fn required<T: FromArgument>(&mut self, name: &'static str) -> Result<T, QueryError> {
        self.optional(name)?.ok_or_else(|| self.error_in_call("this argument is missing").in_argument(Some(name)))
    }

    /// Takes the argument of this name, or else the next one without a name, if there is either.
    ///
    /// # Errors
    ///
    /// Fails if the argument is not a `T`.
    pub fn optional<T: FromArgument>(&mut self, name: &'static str) -> Result<Option<T>, QueryError> {
        match self.named(name)? {
            None => self.take(Some(name), |argument| argument.name.is_none()),
            named => Ok(named),
        }
    }

    /// Takes the argument of this name, if there is one.
    ///
    /// # Errors
    ///
    /// Fails if the argument is not a `T`.
    pub fn named<T: FromArgument>(&mut self, name: &'static str) -> Result<Option<T>, QueryError> {
        self.asked_for.push(name);
        self.take(Some(name), |argument| argument.name.as_deref() == Some(name))
    }

    /// Takes all remaining arguments that have no name.
    ///
    /// # Errors
    ///
    /// Fails if one of them is not a `T`.
    pub fn rest<T: FromArgument>(&mut self) -> Result<Vec<T>, QueryError> {
        let mut rest = Vec::new();
        while let Some(argument) = self.take(None, |argument| argument.name.is_none())? {
            rest.push(argument);
        }
        Ok(rest)
    }

    /// Makes an error that points at the argument that was taken last, or at the operator if none was.
    pub fn reject(&self, reason: impl Into<String>) -> QueryError {
        match self.last {
            Some((term, name)) => QueryError::new(term.span.clone(), reason).in_argument(name),
            None => self.error_in_call(reason),
        }
    }

    /// Prepares a call's arguments for taking. Fails if a name is given twice.
    pub(super) fn new(
        compiler: &'a mut (dyn ArgumentCompiler<'c> + 'c),
        call: &'a CallSyntax,
        scope: CompileScope,
    ) -> Result<Self, QueryError> {
        let mut names = HashSet::default();
        match call.arguments.iter().find(|argument| argument.name.as_ref().is_some_and(|name| !names.insert(name))) {
            Some(repeated) => Err(error_in_argument(repeated, "this argument is given twice")),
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

    /// Has `build` take the arguments, and fails if it leaves any.
    pub(super) fn build_with<T>(
        mut self,
        build: impl FnOnce(&mut Self) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        let built = build(&mut self);
        // A misspelt name is reported in place of any error from `build`, because it is the likely cause of that error.
        for argument in &self.untaken {
            let name = argument.name.as_deref().filter(|name| !self.asked_for.contains(name));
            if let Some(meant) = name.and_then(|name| misspelt(name, self.asked_for.iter().copied())) {
                return Err(error_in_argument(argument, format!("unknown argument; did you mean `{meant}`?")));
            }
        }
        let Some(surplus) = self.untaken.front().filter(|_| built.is_ok()) else { return built };
        let fault = if surplus.name.is_some() { "unknown argument" } else { "surplus argument" };
        Err(match &self.asked_for[..] {
            // The user has probably written `sum(amount)` for `.amount.sum()`.
            [] | ["period"] if surplus.name.is_none() && matches!(surplus.term.kind, TermKind::Path(_)) => {
                let field = self.compiler.text()[surplus.span.clone()].trim_start_matches('.');
                error_in_argument(
                    surplus,
                    format!("{fault}; the field comes first, as in `.{field}.{}()`", self.call.name),
                )
            }
            [] | ["period"] if surplus.name.is_none() && matches!(surplus.term.kind, TermKind::Arithmetic(..)) => {
                let calculation = &self.compiler.text()[surplus.span.clone()];
                error_in_argument(
                    surplus,
                    format!("{fault}; the calculation comes first, as in `.({calculation}).{}()`", self.call.name),
                )
            }
            [] => error_in_argument(surplus, fault),
            names => error_in_argument(
                surplus,
                format!("{fault}; it takes {}", join_with_commas(names.iter().map(|name| format!("`{name}:`")))),
            ),
        })
    }

    pub(super) fn error_in_call(&self, reason: impl Into<String>) -> QueryError {
        QueryError::new(self.call.span.clone(), reason)
    }

    /// Takes and converts the first remaining argument that is `wanted`. Errors call it `name`.
    pub(super) fn take<T: FromArgument>(
        &mut self,
        name: Option<&'a str>,
        wanted: impl Fn(&ArgumentSyntax) -> bool,
    ) -> Result<Option<T>, QueryError> {
        let index = self.untaken.iter().position(|argument| wanted(argument));
        let Some(argument) = index.and_then(|index| self.untaken.remove(index)) else { return Ok(None) };
        let name = name.or(argument.name.as_deref());
        self.last = Some((&argument.term, name));
        T::from_last(self).map(Some).map_err(|error| error.in_argument(name))
    }

    /// Returns the term of the argument that was taken last.
    pub(super) fn term(&self) -> Result<&'a Term, QueryError> {
        self.last.map(|(term, _)| term).ok_or_else(|| self.error_in_call("an argument is missing"))
    }

    /// Converts the last argument, which must be a constant. `what` describes the constants that `convert` takes.
    fn constant<T>(&self, what: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Result<T, QueryError> {
        let constant = if let TermKind::Constant(value) = &self.term()?.kind { convert(value) } else { None };
        constant.ok_or_else(|| self.reject(format!("expected {what}")))
    }

    /// Returns the steps of the last argument, which must be a path.
    pub(super) fn path(&self) -> Result<&'a [StepSyntax], QueryError> {
        match &self.term()?.kind {
            TermKind::Path(steps) => Ok(steps),
            TermKind::Arithmetic(..) => Err(self.reject(
                "expected a path; calculate before aggregating, as in `(a * b).sum()`, or afterwards, as in \
                 `zip(a: a.sum(), b: b.sum()).(a / b)`",
            )),
            _ => Err(self.reject("expected a path")),
        }
    }
}

pub(super) fn error_in_argument(argument: &ArgumentSyntax, reason: impl Into<String>) -> QueryError {
    QueryError::new(argument.span.clone(), reason).in_argument(argument.name.as_deref())
}

impl FromArgument for Expression {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let term = arguments.term()?;
        arguments.compiler.compile_expression(term, &arguments.scope)
    }
}

impl FromArgument for Duration {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        match Period::from_last(arguments)? {
            Period::Months(_) => Err(arguments.reject("months differ in length; give days here, such as 30d")),
            period => Ok(period.nominal_duration()),
        }
    }
}

impl FromArgument for Period {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let TermKind::Period(period) = arguments.term()?.kind else {
            return Err(arguments.reject("expected a duration, such as 30s or 1h"));
        };
        Ok(period)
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

impl FromArgument for OperatorChain {
    fn from_last(arguments: &mut Arguments<'_, '_>) -> Result<Self, QueryError> {
        let steps = arguments.path()?;
        let mut scope = arguments.scope.clone();
        let chain = arguments.compiler.compile_path(steps, &mut scope)?;
        arguments.compiler.analysis().fields.consume(&scope.cursor);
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
        for field in &fields {
            arguments.compiler.analysis().fields.enter(&mut cursor, field);
        }
        Ok(Self(fields))
    }
}
