//! Wires the parameters of keys' and cases' closures, which are found by their types alone.
//!
//! At run time, such a parameter is the call's object, the newest result, the payload or the input, whichever is the
//! first to have the type. This file works out which of those it can be, so that `build()` can check it.

use super::mistake::Problem;
use super::wiring::Wiring;
use crate::core::base::Type;
use crate::core::execute::ComponentOrigin;
use crate::core::results::ResultKey;
use crate::core::signature::{Parameter, Source};

impl Wiring<'_> {
    /// Returns a parameter for each type that the component's keys, or its switch's cases, take. A type that the run
    /// cannot have gives a problem instead.
    pub fn look_up_types(&self) -> (Vec<Parameter>, Vec<Problem>) {
        let types = match &self.entry.switch {
            Some(switch) => switch.tested_types.clone(),
            None => self.entry.spec.options.keys().flat_map(|key| key.parameters.iter().copied()).collect(),
        };
        let mut parameters: Vec<Parameter> = Vec::new();
        let mut problems = Vec::new();
        for (index, &ty) in types.iter().enumerate() {
            if types[..index].contains(&ty) {
                continue;
            }
            match self.source_of(ty) {
                Ok(source) => parameters.extend(source.map(|source| Parameter::single(self.closure(), source, ty))),
                Err(reason) => problems.push(self.invalid_lookup(ty, reason)),
            }
        }
        (parameters, problems)
    }

    /// Returns where a value of that type is found. It is `None` if the value is among a durable sink's arguments.
    fn source_of(&self, ty: Type) -> Result<Option<Source>, String> {
        let spec = &self.entry.spec;
        if spec.origin == ComponentOrigin::HandedOff {
            let is_stored = |parameter: &Parameter| {
                let has_type = parameter.ty == ty || (parameter.ty == Type::of::<str>() && ty == Type::of::<String>());
                has_type && !matches!(parameter.source, Source::State | Source::Context(_) | Source::Run { .. })
            };
            let reason = "only a durable sink's own arguments are stored, so it must take one too";
            return if spec.signature.parameters.iter().any(is_stored) { Ok(None) } else { Err(reason.to_owned()) };
        }
        let key = ResultKey::Type(ty.id);
        if self.object_kind(&Parameter::single("", Source::Object, ty)).is_ok() {
            Ok(Some(Source::Object))
        } else if !self.producers(key).is_empty() {
            Ok(Some(Source::Current(None)))
        } else if self.layout.payload_type() == Some(ty) {
            Ok(Some(Source::Payload))
        } else if self.layout.input == ty {
            Ok(Some(Source::Input))
        } else {
            let hint = self.unreachable_producer_hint(key).unwrap_or_default();
            let input = self.layout.input;
            Err(format!("the input is `{input}`, and no indexer or earlier step makes that{hint}"))
        }
    }

    /// Checks that each value that is looked up is a single one for a component that runs for objects of `kind`.
    pub fn check_lookups(&self, kind: Option<usize>) -> Vec<Problem> {
        let mut problems = Vec::new();
        for parameter in &self.entry.spec.looked_up {
            let ty = parameter.ty;
            let is_always_there = ty == self.layout.input || Some(ty) == self.layout.payload_type();
            let reason = if let Some(at) = self.producer_of_many(parameter) {
                let producer = &self.layout.components[at].id;
                Some(format!("`{producer}` makes many; to look at each, add `.for_each::<{ty}>()` before it"))
            } else if self.entry.switch.is_some() {
                // A case whose value is missing does not match, and a case decides what the switch runs for.
                None
            } else if let Some(other) = self.kinds_of(parameter).into_iter().find(|&other| Some(other) != kind) {
                Some(format!(
                    "that belongs to each `{}`, for which the component does not run",
                    self.layout.object_types[other]
                ))
            } else {
                self.arm_without(parameter).filter(|_| !is_always_there)
            };
            problems.extend(reason.map(|reason| self.invalid_lookup(ty, reason)));
        }
        problems
    }

    /// Returns the word for the closures whose parameters this component looks up.
    fn closure(&self) -> &'static str {
        if self.entry.switch.is_some() { "case" } else { "key" }
    }

    fn invalid_lookup(&self, ty: Type, reason: String) -> Problem {
        Problem::InvalidLookup { closure: self.closure(), ty, reason }
    }
}
