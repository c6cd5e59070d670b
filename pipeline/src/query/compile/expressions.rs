//! Compiles expressions.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};

use super::analysis::CompileScope;
use super::compiler::{Compiler, error_in_call};
use super::fields::FieldUse;
use super::registry::{BuiltOperator, OperatorDefinition};
use crate::query::calculation::Calculation;
use crate::query::expression::{ExpressionNode, PathStep, ValueFunction};
use crate::query::glob::Glob;
use crate::query::limits::{REGEX_BYTES, REGEXES};
use crate::query::syntax::{Comparison, StepSyntax, Term, TermKind};
use crate::query::{Moment, QueryError};
use crate::records::Value;

/// What an error calls a step that is an expression in brackets.
pub(super) const EXPRESSION_STEP: &str = "(…)";

impl Compiler<'_> {
    /// Compiles a term into an expression's tree. It fails for a duration, which is no expression.
    pub(in crate::query) fn term(&mut self, term: &Term, scope: &CompileScope) -> Result<ExpressionNode, QueryError> {
        let mut all = |terms: &[Term]| terms.iter().map(|term| self.term(term, scope)).collect::<Result<_, _>>();
        Ok(match &term.kind {
            TermKind::Period(_) => {
                return Err(QueryError::new(term.span.clone(), "expected an expression, not a duration"));
            }
            TermKind::Constant(value) => ExpressionNode::Constant(value.clone()),
            TermKind::List(items) => ExpressionNode::List(all(items)?),
            TermKind::And(parts) => ExpressionNode::And(all(parts)?),
            TermKind::Or(parts) => ExpressionNode::Or(all(parts)?),
            TermKind::Path(steps) => ExpressionNode::Path(self.path_steps(steps, scope.clone())?),
            TermKind::Not(inner) => ExpressionNode::Not(self.term(inner, scope)?.into()),
            TermKind::Negate(inner) => {
                ExpressionNode::Calculation(Calculation::Negate(self.operand(inner, scope)?).into())
            }
            TermKind::Arithmetic(first, rest) => {
                let first = self.operand(first, scope)?;
                let mut operations = Vec::new();
                for (operation, operand) in rest {
                    operations.push((*operation, self.operand(operand, scope)?));
                }
                ExpressionNode::Calculation(Calculation::Row(first, operations).into())
            }
            TermKind::Compare(left, comparison, right) => {
                if let (TermKind::Constant(_), TermKind::Constant(_)) = (&left.kind, &right.kind) {
                    self.warn_of_constant(left);
                }
                let left = self.term(left, scope)?.into();
                match comparison {
                    Comparison::Relation(test) => {
                        ExpressionNode::Relation(left, *test, self.term(right, scope)?.into())
                    }
                    Comparison::Regex => ExpressionNode::Regex(left, self.regex(right)?),
                    Comparison::Like => ExpressionNode::Like(left, Glob::new(pattern(right)?)),
                }
            }
        })
    }

    /// Compiles an operand of arithmetic. A string that is no number is refused, since every message would fail.
    fn operand(&mut self, term: &Term, scope: &CompileScope) -> Result<ExpressionNode, QueryError> {
        match &term.kind {
            TermKind::Constant(text @ Value::String(_)) if text.quantity().is_err() => {
                let written = &self.text[term.span.clone()];
                let reason = format!(
                    "expected a number; for the field of that name, write .{written}; \
                     to join texts, write `[a b].join()`"
                );
                Err(QueryError::new(term.span.clone(), reason))
            }
            _ => self.term(term, scope),
        }
    }

    /// Compiles an expression in brackets that is a step of a path, and updates `scope` to describe its results.
    pub(super) fn expression_step(
        &mut self,
        term: &Term,
        scope: &mut CompileScope,
    ) -> Result<ValueFunction, QueryError> {
        let node = self.term(term, scope)?;
        self.analysis.fields.pass(&mut scope.cursor, FieldUse::Computes);
        scope.grouping.clear();
        Ok(Arc::new(move |value: &Value, now: &Moment<'_>| Ok(node.evaluate(value, now)?.into_owned())))
    }

    /// Warns if the term is a constant string. It is called where the user probably meant a field of that name.
    pub fn warn_of_constant(&mut self, term: &Term) {
        if let TermKind::Constant(Value::String(_)) = term.kind {
            let text = &self.text[term.span.clone()];
            self.analysis
                .warnings
                .push(format!("{text} is a constant here; for the field of that name, write .{text}"));
        }
    }

    /// Compiles a path within an expression, which may have only fields and value operators.
    fn path_steps(&mut self, steps: &[StepSyntax], mut scope: CompileScope) -> Result<Vec<PathStep>, QueryError> {
        let mut path_steps = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            scope.is_first_step = index == 0;
            match step {
                StepSyntax::Expression(term) => {
                    path_steps.push(PathStep::Function(EXPRESSION_STEP, self.expression_step(term, &mut scope)?));
                }
                StepSyntax::Whole => {}
                StepSyntax::Field(name) => {
                    self.analysis.fields.enter(&mut scope.cursor, name);
                    path_steps.push(PathStep::Field(name.clone()));
                }
                StepSyntax::Call(call) => {
                    let built = match self.definition(call)? {
                        OperatorDefinition::Plain { name, field_use, build } => {
                            Some((*name, self.call(call, *field_use, &mut scope, &**build)?))
                        }
                        OperatorDefinition::Sort => {
                            return Err(error_in_call(
                                call,
                                "`sort` sorts messages; for an array, use `sort-elements`",
                            ));
                        }
                        OperatorDefinition::GroupBy | OperatorDefinition::Collapse | OperatorDefinition::Limit => None,
                    };
                    let Some((name, BuiltOperator::Function(function))) = built else {
                        return Err(error_in_call(
                            call,
                            "an expression takes only fields and value operators; `zip` takes any",
                        ));
                    };
                    path_steps.push(PathStep::Function(name, function));
                }
            }
        }
        self.analysis.fields.consume(&scope.cursor);
        Ok(path_steps)
    }

    /// Compiles the pattern of `~=` or `extract`, within the limits on regexes.
    pub(super) fn regex(&mut self, term: &Term) -> Result<Regex, QueryError> {
        self.regexes += 1;
        let error_in_term = |reason: String| QueryError::new(term.span.clone(), reason);
        if self.regexes > REGEXES {
            return Err(error_in_term(format!("the query is over the limit of {REGEXES} regexes")));
        }
        let pattern = pattern(term)?;
        let regex = RegexBuilder::new(pattern).size_limit(REGEX_BYTES).build();
        regex.map_err(|error| error_in_term(format!("bad regex: {}", regex_problem(pattern, &error))))
    }
}

/// Says in one line why a regex was refused. The message of `regex` also draws the pattern, as ours does, so a syntax
/// error is taken from the parser that `regex` uses.
fn regex_problem(pattern: &str, error: &regex::Error) -> String {
    match regex_syntax::parse(pattern) {
        Err(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
        Err(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
        _ => error.to_string(),
    }
}

/// Returns the text of a pattern, which must be a constant string.
fn pattern(term: &Term) -> Result<&str, QueryError> {
    match &term.kind {
        TermKind::Constant(Value::String(pattern)) => Ok(pattern),
        _ => Err(QueryError::new(term.span.clone(), "a pattern has to be a string in quotes")),
    }
}
