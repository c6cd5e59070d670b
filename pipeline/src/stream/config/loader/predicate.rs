//! Parses and evaluates the predicates of flow conditions and punctuation triggers.

use super::context::Loader;
use crate::core::misspelt;
use crate::query::Predicate;
use crate::records::{Audience, Value};
use crate::stream::config::document::ConfigNode;
use crate::stream::config::function::JsonFunction;
use crate::stream::config::projection::Projection;
use crate::{Context, Error};

/// A parsed predicate.
pub(super) enum PredicateTree {
    Constant(bool),
    Expression(Predicate),
    /// A step, with the keys of the condition that are passed to it as parameters.
    Function(JsonFunction, Vec<(String, Value)>),
    Not(Box<PredicateTree>),
    And(Vec<PredicateTree>),
    Or(Vec<PredicateTree>),
}

impl PredicateTree {
    /// Whether the predicate calls a step, which is the only part that can read the context.
    pub fn needs_context(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Expression(_) => false,
            Self::Function(..) => true,
            Self::Not(inner) => inner.needs_context(),
            Self::And(parts) | Self::Or(parts) => parts.iter().any(Self::needs_context),
        }
    }

    /// Tests `subject`. `context` is called only if a step needs it.
    pub fn holds(&self, subject: &Value, context: &impl Fn() -> Context) -> Result<bool, Error> {
        match self {
            Self::Constant(holds) => Ok(*holds),
            Self::Expression(predicate) => predicate
                .try_test_for(subject, Audience::WorkflowFile)
                .map_err(|cause| Error::permanent(cause.to_string())),
            Self::Function(function, parameters) => {
                let values: Value = parameters.iter().map(|(_, value)| value.clone()).collect();
                let mut context = context().with("parameters", values);
                for (key, value) in parameters {
                    context = context.with(key.clone(), value.clone());
                }
                function.holds(subject, context)
            }
            Self::Not(inner) => Ok(!inner.holds(subject, context)?),
            Self::And(parts) => {
                for part in parts {
                    if !part.holds(subject, context)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            Self::Or(parts) => {
                for part in parts {
                    if part.holds(subject, context)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

/// What a predicate or a window refers to, which is collected while it is parsed.
#[derive(Default)]
pub(super) struct References {
    /// The fields of the segment that are read.
    pub projection: Projection,
    /// The keys of the condition that are passed to a step.
    pub keys: Vec<String>,
}

impl Loader<'_> {
    /// Parses the predicate in `node`, whose parameters are keys of the table `entry`. Returns `None` after it has
    /// reported a mistake, or if there is no predicate.
    ///
    /// A predicate is a boolean, a string with a step's id or a query expression, a list `[id, key, ..]` that passes keys
    /// of `entry` to a step, or a list that starts with `and`, `or` or `not` and goes on with further predicates.
    pub fn parse_predicate(
        &self,
        node: ConfigNode<'_>,
        entry: ConfigNode<'_>,
        references: &mut References,
    ) -> Option<PredicateTree> {
        let head = node.items().next();
        let operands: Vec<_> = node.items().skip(1).collect();
        let mut parse_operands = || {
            // Every operand is parsed, even after a wrong one, so that all mistakes are reported.
            let parsed: Vec<_> =
                operands.iter().map(|&operand| self.parse_predicate(operand, entry, references)).collect();
            parsed.into_iter().collect::<Option<Vec<_>>>()
        };
        let problem = match (node.value, head.and_then(ConfigNode::text), operands.len()) {
            (Value::Null, ..) => return None,
            (Value::Bool(holds), ..) => return Some(PredicateTree::Constant(*holds)),
            (Value::String(text), ..) => return self.function_or_expression(node, text, references),
            (_, Some("and"), 2..) => return parse_operands().map(PredicateTree::And),
            (_, Some("or"), 2..) => return parse_operands().map(PredicateTree::Or),
            (_, Some("not"), 1) => return parse_operands()?.pop().map(|inner| PredicateTree::Not(inner.into())),
            (_, Some("and" | "or"), _) => "`and` and `or` take two or more operands",
            (_, Some("not"), _) => "`not` takes one operand",
            (_, Some(name), _) if operands.iter().all(|operand| operand.text().is_some()) => {
                let keys = operands.iter().filter_map(|operand| operand.text()).collect::<Vec<_>>();
                for key in keys.iter().filter(|key| !entry.has(key)) {
                    self.report(node, format!("the condition has no key `{key}` to pass to `{name}`"));
                }
                references.keys.extend(keys.iter().copied().map(String::from));
                references.projection.needs_all_fields = true;
                let parameters = keys.into_iter().map(|key| (key.into(), entry.value[key].clone())).collect();
                return self.synchronous_step(node, name).map(|function| PredicateTree::Function(function, parameters));
            }
            _ => {
                "a predicate is an expression, a function's id, or a list that starts with an id, `and`, `or` or `not`"
            }
        };
        self.report(node, problem);
        None
    }

    /// Parses a string as a function's id, or else as a query expression. So a bare word that is no id is a field.
    fn function_or_expression(
        &self,
        node: ConfigNode<'_>,
        text: &str,
        references: &mut References,
    ) -> Option<PredicateTree> {
        // Short words and the literal `false` resemble too many ids to warn about.
        let is_bare_word = text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let may_be_misspelt_id = is_bare_word && text.len() > 4 && text != "false";
        if self.registry.function_names().any(|name| name == text) {
            references.projection.needs_all_fields = true;
            return self.synchronous_step(node, text).map(|function| PredicateTree::Function(function, Vec::new()));
        }
        if may_be_misspelt_id && let Some(meant) = misspelt(text, self.registry.function_names()) {
            let warning = format!("the predicate `{text}` is taken as a field; did you mean the function `{meant}`?");
            self.flow.lock().graph.warnings.push(warning);
        }
        let predicate =
            Predicate::parse_with(text, &self.registry.operators).map_err(|error| format!("in the predicate, {error}"));
        let predicate = self.ok_or_report(node, predicate)?;
        references.projection.add(predicate.named_fields(), predicate.needs_whole_messages());
        Some(PredicateTree::Expression(predicate))
    }
}
