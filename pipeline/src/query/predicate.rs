//! Expressions on their own, as rules for routing or filtering.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::compile::{CompileScope, Compiler, FieldUsage};
use super::{Cause, Expression, Moment, Operators, QueryError, syntax};
use crate::records::{Audience, Time, Value};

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
    fields: Arc<FieldUsage>,
}

impl Predicate {
    /// Parses and checks a predicate that may name the value operators among these.
    ///
    /// # Errors
    ///
    /// Fails if the text is not an expression, names an operator that is not a known value operator, gives an operator
    /// wrong arguments, or is over one of the [`limits`](super::limits).
    pub fn parse_with(text: &str, operators: &Operators) -> Result<Self, QueryError> {
        let mut compiler = Compiler::new(text, operators);
        let term = syntax::predicate(text, &|name| operators.is_built_in(name));
        let node = term.and_then(|term| compiler.term(&term, &CompileScope::default()));
        let expression = Expression(node.map_err(|error| error.in_text(text))?.into());
        Ok(Self { text: text.into(), expression, fields: compiler.analysis.fields.into() })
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
    /// Fails where `where` would find the value invalid, as for a word that is compared with a number.
    pub fn try_test(&self, value: &Value) -> Result<bool, Cause> {
        self.try_test_for(value, Audience::CommandLine)
    }

    /// Like [`Self::try_test`], but a cause names settings as the audience writes them.
    pub(crate) fn try_test_for(&self, value: &Value, audience: Audience) -> Result<bool, Cause> {
        let now = if self.fields.reads_moment {
            Moment::new(value["topic"].as_str(), Time::now())
        } else {
            Moment::new(None, Time::default())
        };
        match self.expression.try_test(value, &now) {
            Ok(holds) => Ok(holds),
            Err(unfit) => match unfit.into_cause("where", audience) {
                Some(cause) => Err(cause),
                None => Ok(false),
            },
        }
    }

    /// Returns the top-level fields of a value that the predicate names.
    pub fn named_fields(&self) -> impl Iterator<Item = &str> {
        self.fields.names()
    }

    /// Returns whether the result can depend on other fields than the [named ones](Self::named_fields).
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::{Convention, Object};

    #[test]
    fn a_cause_names_settings_as_the_audience_writes_them() {
        let record = Object::from_iter([("n", Value::cell("1,234", Convention::Undecided))]).into();
        for rule in ["n > 1", "n.add(1) > 1"] {
            let rule: Predicate = rule.parse().unwrap();
            let for_workflows = rule.try_test_for(&record, Audience::WorkflowFile).unwrap_err().to_string();
            assert!(for_workflows.ends_with("give `decimal` point (1,234.5) or `decimal` comma (1.234,5)"));
            assert!(rule.try_test(&record).unwrap_err().to_string().contains("give --decimal point"));
        }
    }
}
