//! A query that has been parsed and checked, and what can be known about it before it runs.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::compile::{Analysis, CompileScope, Compiler, FieldPathPart, FieldUsage, Timing};
use super::engine::{EvaluationSettings, OperatorChain, PeriodSettings};
use super::glob::Glob;
use super::{Cause, Evaluation, Moment, Operators, QueryError, syntax};
use crate::core::millis;
use crate::records::{Audience, Period, Text, Time, TimeSpelling, TimeZone, Value};

/// A query, which can be started any number of times. `str::parse` makes one with the built-in operators.
#[derive(Clone)]
pub struct Query {
    compiled: Arc<CompiledQuery>,
    periods: PeriodSettings,
    spelling: TimeSpelling,
    delay: Duration,
}

/// The part of a [`Query`] that its clones share.
struct CompiledQuery {
    text: String,
    /// The glob that topics must match, as text and compiled.
    topic: Option<(Text, Glob)>,
    /// The operators, before they have seen any event.
    chain: OperatorChain,
    timing: Timing,
    fields: FieldUsage,
    /// The key of each level of `group-by` as it is written, if the answers are objects of groups.
    grouping: Vec<String>,
    /// Whether the answers contain whole messages.
    passes_messages: bool,
    warnings: Vec<String>,
}

impl Query {
    /// Parses and checks a query that may name these operators.
    ///
    /// # Errors
    ///
    /// Fails if the text is not a query, names an unknown operator, gives an operator wrong arguments, or is over one
    /// of the [`limits`](super::limits).
    pub fn parse_with(text: &str, operators: &Operators) -> Result<Self, QueryError> {
        let source = syntax::query(text, &|name| operators.is_built_in(name)).map_err(|error| error.in_text(text))?;
        let mut compiler = Compiler::new(text, operators);
        let mut scope = CompileScope::default();
        let chain = compiler.path(&source.steps, &mut scope).map_err(|error| error.in_text(text))?;
        let Analysis { timing, mut fields, warnings } = compiler.analysis;
        fields.note_output(&scope.cursor);
        let passes_messages = scope.cursor.is_at_whole();
        let topic = source.topic.map(|text| (text.clone(), Glob::new(&text)));
        let compiled = CompiledQuery {
            text: text.into(),
            topic,
            chain,
            timing,
            fields,
            grouping: scope.grouping,
            passes_messages,
            warnings,
        };
        Ok(Self {
            compiled: compiled.into(),
            periods: PeriodSettings::DEFAULT,
            spelling: TimeSpelling::DEFAULT,
            delay: Duration::from_secs(60),
        })
    }

    /// Sets the period of operators that name none: a [`Period`], or a `Duration`, which is rounded up to whole
    /// milliseconds. By default it is the whole input.
    pub fn period(mut self, period: impl Into<Period>) -> Self {
        self.periods.default = Some(match period.into() {
            period if period.is_zero() => Duration::from_millis(1).into(),
            Period::Elapsed(duration) => Duration::from_millis(millis(duration)).into(),
            period => period,
        });
        self
    }

    /// Sets the time zone whose clock all periods follow. It is also the zone of the times without an offset that
    /// `min`, `max` and `sort` compare. The default is UTC.
    ///
    /// ```
    /// # use pipeline::query::Query;
    /// let per_day = ".amount.sum(1d)".parse::<Query>()?.time_zone("Europe/Berlin".parse()?);
    /// # Ok::<(), pipeline::Error>(())
    /// ```
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.periods.zone = zone;
        self
    }

    /// Sets a `strptime` pattern, such as `%d/%m/%Y`, for the times that `min`, `max` and `sort` compare. They always
    /// read times that start with the year.
    pub fn time_format(mut self, pattern: impl Into<String>) -> Self {
        self.spelling.format = Some(pattern.into());
        self
    }

    /// Sets how far out of order messages with a time may come. The default is a minute. `Duration::MAX` sorts the
    /// whole input.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Describes the parts of the query that are valid, but probably not what was meant.
    pub fn warnings(&self) -> &[String] {
        &self.compiled.warnings
    }

    /// Starts an evaluation of the query, with no messages yet.
    pub fn start(&self) -> Evaluation {
        let settings = EvaluationSettings {
            topic: self.compiled.topic.as_ref().map(|(_, glob)| glob.clone()),
            periods: self.periods.clone(),
            spelling: self.spelling.clone(),
            shortest_period: self.shortest_period(),
            delay: self.has_timers().then_some(self.delay),
            has_limit: self.compiled.timing.has_limit,
        };
        Evaluation::new(self.compiled.chain.clone(), settings)
    }

    /// Returns whether the query has a period or a window, so that its answers depend on when messages happen.
    pub(crate) fn has_timers(&self) -> bool {
        self.compiled.timing.has_timers || self.shortest_period().is_some()
    }

    /// Returns the shortest period that any operator has.
    fn shortest_period(&self) -> Option<Duration> {
        let Timing { has_default_period, shortest_period, .. } = self.compiled.timing;
        let default_period = if has_default_period { self.periods.default.map(Period::nominal_duration) } else { None };
        [default_period, shortest_period].into_iter().flatten().min()
    }

    /// Returns the glob that topics must match. A query that starts with `.` has none.
    pub(crate) fn topic(&self) -> Option<&str> {
        self.compiled.topic.as_ref().map(|(text, _)| text.as_str())
    }

    /// Returns whether the query takes messages of this topic.
    pub(crate) fn takes_topic(&self, topic: &str) -> bool {
        self.compiled.topic.as_ref().is_none_or(|(_, glob)| glob.matches(topic))
    }

    /// Returns whether the answers can depend on the topics of messages.
    pub(crate) fn reads_topics(&self) -> bool {
        self.compiled.topic.is_some() || self.fields().reads_moment
    }

    /// Returns the top-level fields of a message that the query names.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        self.fields().names()
    }

    /// Returns whether the answers can depend on other fields than the [named ones](Self::named_fields).
    pub fn needs_whole_messages(&self) -> bool {
        self.fields().needs_whole || self.compiled.passes_messages
    }

    /// Returns the paths of the arrays in a message that the query takes apart with `concat`.
    pub(crate) fn flattened_arrays(&self) -> impl Iterator<Item = &[FieldPathPart]> {
        self.fields().flattened.iter().map(Vec::as_slice)
    }

    /// Returns the fields that the answers can depend on in the object at this path, or `None` if that may be any.
    pub(crate) fn fields_read_at(&self, path: &[FieldPathPart]) -> Option<Vec<&str>> {
        self.fields().read_at(path)
    }

    /// Returns the key of each level of `group-by` as it is written, if the answers are objects of groups.
    pub(crate) fn grouping(&self) -> &[String] {
        &self.compiled.grouping
    }

    /// Returns whether each answer depends on one message alone.
    pub(crate) fn is_stateless(&self) -> bool {
        let Timing { stateful_operators, has_sort, has_limit, .. } = self.compiled.timing;
        stateful_operators == 0 && !has_sort && !has_limit
    }

    /// Returns whether the query reads fields that it does not name. Even if not, it may pass them on.
    pub(crate) fn reads_whole_messages(&self) -> bool {
        self.fields().needs_whole
    }

    /// Returns whether the answers contain whole messages.
    pub(crate) fn passes_messages(&self) -> bool {
        self.compiled.passes_messages
    }

    /// Returns the test that a message has to pass, if the query does nothing but test the fields of each message.
    pub(crate) fn as_filter(&self) -> Option<impl Fn(&Value) -> Result<bool, Cause> + use<>> {
        let filters = self.compiled.chain.only_filters().filter(|_| !self.reads_topics())?;
        let now = Moment::new(None, Time::default());
        Some(move |message: &Value| {
            for (operator, conditions) in &filters {
                match conditions.hold(message, &now) {
                    Ok(true) => {}
                    Ok(false) => return Ok(false),
                    Err(unfit) => return unfit.into_cause(operator, Audience::WorkflowFile).map_or(Ok(false), Err),
                }
            }
            Ok(true)
        })
    }

    /// Returns a function that replaces the one message in a vector with its answers. The query must be stateless.
    pub(crate) fn stateless_evaluator(&self) -> impl FnMut(&mut Vec<Value>) -> Result<(), Cause> {
        let mut chain = self.compiled.chain.clone();
        let time = Time::now();
        let reads_topics = self.reads_topics();
        move |values| {
            let topic =
                values.first().filter(|_| reads_topics).and_then(|message| message["topic"].as_str()).map(Text::from);
            if self.compiled.topic.is_some() && !topic.as_ref().is_some_and(|topic| self.takes_topic(topic)) {
                values.clear();
            }
            chain.apply(Moment::new(topic.as_deref(), time), values)
        }
    }

    pub(super) fn fields(&self) -> &FieldUsage {
        &self.compiled.fields
    }
}

impl FromStr for Query {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        Self::parse_with(text, &Operators::default())
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Query").field(&self.compiled.text).finish()
    }
}
