//! Compiles expressions.

use regex::{Regex, RegexBuilder};

use super::{Compiler, Scope, at};
use crate::query::QueryError;
use crate::query::expression::{Hop, Node};
use crate::query::glob::Glob;
use crate::query::limits::{REGEX_BYTES, REGEXES};
use crate::query::operators::{Built, Definition};
use crate::query::syntax::{Comparison, Kind, Step, Term};
use crate::records::Value;

impl Compiler<'_> {
    pub fn term(&mut self, term: &Term, scope: &Scope) -> Result<Node, QueryError> {
        let mut all = |terms: &[Term]| terms.iter().map(|term| self.term(term, scope)).collect::<Result<_, _>>();
        Ok(match &term.kind {
            Kind::Duration(_) => {
                return Err(QueryError::new(term.span.clone(), "expected an expression, not a duration"));
            }
            Kind::Constant(value) => Node::Constant(value.clone()),
            Kind::List(items) => Node::List(all(items)?),
            Kind::And(parts) => Node::And(all(parts)?),
            Kind::Or(parts) => Node::Or(all(parts)?),
            Kind::Path(steps) => Node::Path(self.hops(steps, scope.clone())?),
            Kind::Not(inner) => Node::Not(self.term(inner, scope)?.into()),
            Kind::Compare(left, comparison, right) => {
                if let (Kind::Constant(_), Kind::Constant(_)) = (&left.kind, &right.kind) {
                    self.doubt_constant(left);
                }
                let left = self.term(left, scope)?.into();
                match comparison {
                    Comparison::Test(test) => Node::Test(left, *test, self.term(right, scope)?.into()),
                    Comparison::Regex => Node::Regex(left, self.regex(right)?),
                    Comparison::Like => Node::Like(left, Glob::new(pattern(right)?)),
                }
            }
        })
    }

    /// Notes a string where only a field makes sense.
    pub fn doubt_constant(&mut self, term: &Term) {
        if let Kind::Constant(Value::String(_)) = term.kind {
            let text = &self.text[term.span.clone()];
            self.doubts.push(format!("{text} is a constant here; for the field of that name, write .{text}"));
        }
    }

    fn hops(&mut self, steps: &[Step], mut scope: Scope) -> Result<Vec<Hop>, QueryError> {
        let mut hops = Vec::new();
        for step in steps {
            match step {
                Step::Whole => {}
                Step::Field(name) => {
                    self.fields.enter(&mut scope.cursor, name);
                    hops.push(Hop::Field(name.clone()));
                }
                Step::Call(call) => {
                    let built = match self.definition(call)? {
                        Definition::Plain { name, flow, build } => {
                            Some((*name, self.call(call, *flow, &mut scope, &**build)?))
                        }
                        Definition::GroupBy | Definition::Collapse => None,
                    };
                    let Some((name, Built::Function(function))) = built else {
                        return Err(at(call, "an expression takes only fields and value operators; `zip` takes any"));
                    };
                    hops.push(Hop::Function(name, function));
                }
            }
        }
        self.fields.consume(&scope.cursor);
        Ok(hops)
    }

    fn regex(&mut self, term: &Term) -> Result<Regex, QueryError> {
        self.regexes += 1;
        let regex = if self.regexes > REGEXES {
            Err(format!("the query is over the limit of {REGEXES} regexes"))
        } else {
            RegexBuilder::new(pattern(term)?).size_limit(REGEX_BYTES).build().map_err(|error| {
                // The lines before the last draw the pattern, as our own message does.
                let error = error.to_string();
                format!("bad regex: {}", error.lines().last().unwrap_or_default().trim_start_matches("error: "))
            })
        };
        regex.map_err(|reason| QueryError::new(term.span.clone(), reason))
    }
}

fn pattern(term: &Term) -> Result<&str, QueryError> {
    match &term.kind {
        Kind::Constant(Value::String(pattern)) => Ok(pattern),
        _ => Err(QueryError::new(term.span.clone(), "a pattern has to be a string in quotes")),
    }
}
