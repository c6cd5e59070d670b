//! Queries and predicates that have been checked.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::compile::{Compiler, Fields, Scope, Timing};
use super::engine::{Chain, Settings};
use super::glob::Glob;
use super::{Cause, Evaluation, Expression, Moment, Operators, QueryError, syntax};
use crate::core::millis;
use crate::records::{Text, Time, Value};

/// A query, which can be started any number of times. `str::parse` makes one with the built-in operators.
#[derive(Clone)]
pub struct Query {
    compiled: Arc<Compiled>,
    period: Option<Duration>,
    delay: Duration,
}

struct Compiled {
    text: String,
    topic: Option<(Text, Glob)>,
    chain: Chain,
    timing: Timing,
    fields: Fields,
    grouping: Vec<String>,
    /// Whether its answers hold its messages.
    passes_messages: bool,
    doubts: Vec<String>,
}

impl Query {
    /// Parses and checks a query that may name these operators.
    pub fn parse_with(text: &str, operators: &Operators) -> Result<Self, QueryError> {
        let (mut compiler, mut scope) = (Compiler::new(text, operators), Scope::default());
        let parsed =
            syntax::query(text).and_then(|source| Ok((compiler.path(&source.steps, &mut scope)?, source.topic)));
        let (chain, topic) = parsed.map_err(|error| error.in_text(text))?;
        let (Compiler { timing, fields, doubts, .. }, passes_messages) = (compiler, scope.cursor.is_at_whole());
        let topic = topic.map(|text| (text.clone(), Glob::new(&text)));
        let compiled = Compiled {
            text: text.into(),
            topic,
            chain,
            timing,
            fields,
            grouping: scope.grouping,
            passes_messages,
            doubts,
        };
        Ok(Self { compiled: compiled.into(), period: None, delay: Duration::from_secs(60) })
    }

    /// The period of operators that name none, rounded up to whole milliseconds. By default it is the whole input.
    pub fn period(self, period: Duration) -> Self {
        Self { period: Some(Duration::from_millis(millis(period).max(1))), ..self }
    }

    /// How far out of order messages with a time may come. The default is a minute; `Duration::MAX` sorts the whole input.
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// What in it is valid, and probably not what was meant.
    pub fn warnings(&self) -> &[String] {
        &self.compiled.doubts
    }

    /// Starts it, with no messages yet.
    pub fn start(&self) -> Evaluation {
        let (topic, shortest_period) = (self.compiled.topic.clone().map(|(_, glob)| glob), self.shortest_period());
        let delay = self.has_timers().then_some(self.delay);
        Evaluation::new(
            self.compiled.chain.clone(),
            Settings { topic, default_period: self.period, shortest_period, delay },
        )
    }

    /// Whether it has a period or a window, so that its answers depend on when messages happen.
    pub(crate) fn has_timers(&self) -> bool {
        self.compiled.timing.has_timers || self.shortest_period().is_some()
    }

    fn shortest_period(&self) -> Option<Duration> {
        let Timing { has_default_period, shortest_period, .. } = self.compiled.timing;
        self.period.filter(|_| has_default_period).into_iter().chain(shortest_period).min()
    }

    /// The glob that topics must match, unless it starts with `.`.
    pub(crate) fn topic(&self) -> Option<&str> {
        self.compiled.topic.as_ref().map(|(text, _)| text.as_str())
    }

    /// Whether it takes messages of this topic.
    pub(crate) fn takes_topic(&self, topic: &str) -> bool {
        self.compiled.topic.as_ref().is_none_or(|(_, glob)| glob.matches(topic))
    }

    /// Whether its answers can depend on the topics of messages.
    pub(crate) fn reads_topics(&self) -> bool {
        self.compiled.topic.is_some() || self.fields().reads_moment
    }

    /// The fields of a message that it names.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        self.fields().names()
    }

    /// Whether its answers can depend on other fields than those.
    pub fn needs_whole_messages(&self) -> bool {
        self.fields().needs_whole || self.compiled.passes_messages
    }

    /// If its answers are objects of groups, the key of each level of `group-by`, as it is written.
    pub(crate) fn grouping(&self) -> &[String] {
        &self.compiled.grouping
    }

    /// Whether each answer comes of one message alone.
    pub(crate) fn is_stateless(&self) -> bool {
        self.compiled.timing.gatherers == 0
    }

    /// Whether it reads fields that it does not name. It may still pass them on.
    pub(crate) fn reads_whole_messages(&self) -> bool {
        self.fields().needs_whole
    }

    pub(crate) fn passes_messages(&self) -> bool {
        self.compiled.passes_messages
    }

    /// For a stateless query, a function that turns the one message in the vector into its answers.
    pub(crate) fn each(&self) -> impl FnMut(&mut Vec<Value>) -> Result<(), Cause> {
        let (mut chain, time, reads_topics) = (self.compiled.chain.clone(), Time::now(), self.reads_topics());
        move |values| {
            let topic =
                values.first().filter(|_| reads_topics).and_then(|message| message["topic"].as_str()).map(Text::from);
            if self.compiled.topic.is_some() && !topic.as_ref().is_some_and(|topic| self.takes_topic(topic)) {
                values.clear();
            }
            chain.apply(Moment { topic: topic.as_deref(), time }, values)
        }
    }

    pub(super) fn fields(&self) -> &Fields {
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

/// An expression on its own, as a rule for routing or filtering.
///
/// ```
/// # use pipeline::query::Predicate;
/// let rule: Predicate = "status >= 500 and path like '/api/*'".parse()?;
/// assert!(rule.try_test(&serde_json::json!({"status": 503, "path": "/api/orders"}).into())?);
/// assert!(rule.try_test(&serde_json::json!({"status": "broken"}).into()).is_err());
/// # Ok::<(), pipeline::Error>(())
/// ```
#[derive(Clone)]
pub struct Predicate {
    text: Arc<str>,
    expression: Expression,
    fields: Arc<Fields>,
}

impl Predicate {
    /// Parses and checks a predicate that may name the value operators among these.
    pub fn parse_with(text: &str, operators: &Operators) -> Result<Self, QueryError> {
        let mut compiler = Compiler::new(text, operators);
        let node = syntax::predicate(text).and_then(|term| compiler.term(&term, &Scope::default()));
        let expression = Expression(node.map_err(|error| error.in_text(text))?.into());
        Ok(Self { text: text.into(), expression, fields: compiler.fields.into() })
    }

    /// Like [`try_test`](Self::try_test), but a value that is invalid counts as false.
    pub fn test(&self, value: &Value) -> bool {
        self.try_test(value).unwrap_or(false)
    }

    /// Returns whether the value satisfies the predicate. For `meta()`, the topic is the value's field `topic`, and the
    /// time the system's.
    ///
    /// # Errors
    ///
    /// It fails where `where` would find the value invalid, as for a word that is compared with a number.
    pub fn try_test(&self, value: &Value) -> Result<bool, Cause> {
        let now = self.fields.reads_moment.then(|| Moment { topic: value["topic"].as_str(), time: Time::now() });
        let holds = self.expression.try_test(value, &now.unwrap_or(Moment { topic: None, time: Time::default() }));
        holds.or_else(|unfit| unfit.into_cause("where").map_or(Ok(false), Err))
    }

    /// The fields of a value that it names.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        self.fields.names()
    }

    /// Whether it can depend on other fields than those.
    pub fn needs_whole_messages(&self) -> bool {
        self.fields.needs_whole || self.fields.reads_moment
    }
}

impl FromStr for Predicate {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        Self::parse_with(text, &Operators::default())
    }
}

impl fmt::Debug for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Predicate").field(&self.text).finish()
    }
}
