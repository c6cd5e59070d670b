//! The flow conditions of a workflow file.

use super::adapt::Json;
use super::document::Node;
use super::keys;
use super::load::Loader;
use super::needs::Needs;
use crate::core::misspelt;
use crate::query::Predicate;
use crate::records::{Object, Value};
use crate::stream::connectors::as_keys;
use crate::stream::operators::{Edit, Failing, Route, Routing, Test, To};
use crate::{Context, Error};

pub(super) enum Logic {
    Constant(bool),
    Expression(Predicate),
    /// With its parameters.
    Function(Json, Vec<(String, Value)>),
    Not(Box<Logic>),
    And(Vec<Logic>),
    Or(Vec<Logic>),
}

impl Logic {
    pub fn needs_context(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Expression(_) => false,
            Self::Function(..) => true,
            Self::Not(inner) => inner.needs_context(),
            Self::And(parts) | Self::Or(parts) => parts.iter().any(Self::needs_context),
        }
    }

    /// The context is made only if a function needs it.
    pub fn holds(&self, subject: &Value, context: &impl Fn() -> Context) -> Result<bool, Error> {
        let first_that_is = |parts: &[Self], wanted: bool| {
            parts.iter().map(|part| part.holds(subject, context)).find(|holds| holds.as_ref().ok() != Some(&!wanted))
        };
        match self {
            Self::Constant(holds) => Ok(*holds),
            Self::Expression(predicate) => {
                predicate.try_test(subject).map_err(|cause| Error::permanent(as_keys(&cause.to_string())))
            }
            Self::Function(function, parameters) => {
                let context =
                    context().with("parameters", Value::from_iter(parameters.iter().map(|(_, value)| value.clone())));
                function.holds(
                    subject,
                    parameters.iter().cloned().fold(context, |context, (key, value)| context.with(key, value)),
                )
            }
            Self::Not(inner) => inner.holds(subject, context).map(|holds| !holds),
            Self::And(parts) => first_that_is(parts, false).unwrap_or(Ok(true)),
            Self::Or(parts) => first_that_is(parts, true).unwrap_or(Ok(false)),
        }
    }
}

/// What a predicate turns out to use.
#[derive(Default)]
pub(super) struct Uses {
    pub needs: Needs,
    keys: Vec<String>,
}

impl Loader<'_> {
    pub fn condition(&mut self, entry: Node<'_>) {
        let (mut uses, is_for_errors) = (Uses::default(), entry.get("thrown-exception").flag());
        let logic = self.logic(entry.get("predicate"), entry, &mut uses).unwrap_or(Logic::Constant(false));
        let unknown_keys = keys::unknown(entry, keys::CONDITION, &uses.keys);
        self.flow.lock().graph.mistakes.extend(unknown_keys.into_iter().map(|key| key.mistake));
        let transform = entry.get("post-transform");
        if transform.text().is_some() && !is_for_errors {
            self.note(transform, "`post-transform` needs `thrown-exception`");
        }
        let transform = transform.text().and_then(|name| self.decider(transform, name));
        let to = match (entry.get("to").text(), entry.get("to").texts()) {
            (Some("all"), _) => To::All,
            (Some("none"), _) => To::None,
            (_, Some(names)) => To::Tasks(names),
            (_, None) => return,
        };
        let Some(task) = self.find(entry.get("from")) else { return };
        let (short_circuits, replays) = (entry.get("short-circuit").flag(), entry.has("action"));
        let route = Route { location: entry.location(), to, short_circuits, is_for_errors, replays };
        let test = if is_for_errors {
            self.reads[task].incoming.is_whole = true;
            let instead = move |failing: &Failing<'_, Value>| match &transform {
                Some(transform) => transform.call_now(failing.segment, context_of(failing)),
                None => Ok(vec![failure(failing)]),
            };
            Test::Error(
                Box::new(move |failing| logic.holds(&failure(failing), &|| context_of(failing))),
                Box::new(instead),
            )
        } else {
            self.reads[task].outputs.add(uses.needs.fields, uses.needs.is_whole);
            self.reads[task].incoming.is_whole |= uses.needs.is_whole;
            Test::Output(Box::new(move |&Routing { output, outputs, segment, context }: &Routing<'_, Value, Value>| {
                logic.holds(output, &|| {
                    context.clone().with("segment", segment.clone()).with("outputs", Value::from(outputs.to_vec()))
                })
            }))
        };
        self.tasks[task].clone().condition(route, test, entry.get("exclude-keys").texts().map(excluding));
    }

    pub fn logic(&self, node: Node<'_>, entry: Node<'_>, uses: &mut Uses) -> Option<Logic> {
        let (head, operands) = (node.items().next(), Vec::from_iter(node.items().skip(1)));
        let mut all = || {
            Vec::from_iter(operands.iter().map(|&operand| self.logic(operand, entry, uses)))
                .into_iter()
                .collect::<Option<Vec<_>>>()
        };
        let problem = match (node.value, head.and_then(Node::text), operands.len()) {
            (Value::Null, ..) => return None,
            (Value::Bool(holds), ..) => return Some(Logic::Constant(*holds)),
            (Value::String(text), ..) => return self.named_or_written(node, text, uses),
            (_, Some("and"), 2..) => return all().map(Logic::And),
            (_, Some("or"), 2..) => return all().map(Logic::Or),
            (_, Some("not"), 1) => return all()?.pop().map(|inner| Logic::Not(inner.into())),
            (_, Some("and" | "or"), _) => "`and` and `or` take two or more operands",
            (_, Some("not"), _) => "`not` takes one operand",
            (_, Some(name), _) if operands.iter().all(|operand| operand.text().is_some()) => {
                let keys = Vec::from_iter(operands.iter().filter_map(|operand| operand.text()));
                for key in keys.iter().filter(|key| !entry.has(key)) {
                    self.note(node, format!("the condition has no key `{key}` to pass to `{name}`"));
                }
                uses.keys.extend(keys.iter().copied().map(String::from));
                uses.needs.is_whole = true;
                let parameters = keys.into_iter().map(|key| (key.into(), entry.value[key].clone())).collect();
                return self.decider(node, name).map(|function| Logic::Function(function, parameters));
            }
            _ => {
                "a predicate is an expression, a function's id, or a list that starts with an id, `and`, `or` or `not`"
            }
        };
        self.note(node, problem);
        None
    }

    /// A bare word that is no function's id is a field.
    fn named_or_written(&self, node: Node<'_>, text: &str, uses: &mut Uses) -> Option<Logic> {
        let is_word = text.len() > 4
            && !["false"].contains(&text)
            && text.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        if self.registry.function_names().any(|name| name == text) {
            uses.needs.is_whole = true;
            return self.decider(node, text).map(|function| Logic::Function(function, Vec::new()));
        }
        if let Some(meant) = misspelt(text, self.registry.function_names()).filter(|_| is_word) {
            let doubt = format!("the predicate `{text}` is taken as a field; did you mean the function `{meant}`?");
            self.flow.lock().graph.warnings.push(doubt);
        }
        let predicate =
            Predicate::parse_with(text, &self.registry.operators).map_err(|error| format!("in the predicate, {error}"));
        let predicate = self.or_note(node, predicate)?;
        uses.needs.add(predicate.named_fields(), predicate.needs_whole_messages());
        Some(Logic::Expression(predicate))
    }
}

/// What an error condition tests, and by default sends.
fn failure(Failing { error, segment, .. }: &Failing<'_, Value>) -> Value {
    Object::from_iter([("error", error.to_string().into()), ("segment", Value::clone(segment))]).into()
}

fn context_of(Failing { error, segment, context }: &Failing<'_, Value>) -> Context {
    Context::clone(context).with("error", Error::clone(error)).with("segment", Value::clone(segment))
}

fn excluding(keys: Vec<String>) -> Edit<Value> {
    Box::new(move |output| keys.iter().for_each(|key| remove(output, key)))
}

/// By every reading of its dots, and from each item of an array, since it may be a secret.
fn remove(value: &mut Value, path: &str) {
    match value {
        Value::Object(object) => {
            object.remove(path);
            for (dot, _) in path.match_indices('.') {
                object.get_mut(&path[..dot]).into_iter().for_each(|inner| remove(inner, &path[dot + 1..]));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| remove(item, path)),
        _ => {}
    }
}
