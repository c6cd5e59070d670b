//! Compiles paths: the steps of a query, and the branches of `group-by`.

use std::slice;

use regex::Regex;

use super::analysis::{Analysis, CompileScope, Sorted};
use super::arguments::{ArgumentCompiler, Arguments};
use super::expressions::EXPRESSION_STEP;
use super::fields::FieldUse;
use super::registry::{BuiltOperator, OperatorDefinition, Operators};
use crate::core::nearest;
use crate::query::engine::{ChainStep, Collect, GroupByStage, OperatorChain, PeriodicStage};
use crate::query::syntax::{ArgumentSyntax, CallSyntax, SUBTRACTION_HINT, StepSyntax, Term, TermKind};
use crate::query::{Expression, QueryError};

/// Compiles one query or predicate.
pub struct Compiler<'a> {
    /// The query's text, from which messages quote.
    pub(super) text: &'a str,
    operators: &'a Operators,
    /// How many regexes have been compiled.
    pub(super) regexes: usize,
    pub analysis: Analysis,
}

impl<'a> Compiler<'a> {
    pub fn new(text: &'a str, operators: &'a Operators) -> Self {
        Self { text, operators, regexes: 0, analysis: Analysis::default() }
    }

    /// Compiles a whole path, with operators of any kind.
    pub fn path(&mut self, steps: &[StepSyntax], scope: &mut CompileScope) -> Result<OperatorChain, QueryError> {
        match self.until_collapse(&mut steps.iter(), scope)? {
            (_, Some(collapse)) => Err(error_in_call(collapse, "no `group-by` is open here")),
            (chain, None) => Ok(chain),
        }
    }

    /// Compiles steps up to the end of the path or the next `collapse()` that closes no inner `group-by`. Returns that
    /// call too.
    fn until_collapse<'s>(
        &mut self,
        steps: &mut slice::Iter<'s, StepSyntax>,
        scope: &mut CompileScope,
    ) -> Result<(OperatorChain, Option<&'s CallSyntax>), QueryError> {
        let mut chain = OperatorChain::default();
        scope.is_first_step = true;
        let collapse = loop {
            match steps.next() {
                None => break None,
                Some(StepSyntax::Whole) => {}
                Some(StepSyntax::Field(name)) => {
                    self.analysis.fields.enter(&mut scope.cursor, name);
                    scope.grouping.clear();
                    chain.push(ChainStep::Field(name.clone()));
                }
                Some(StepSyntax::Expression(term)) => {
                    chain.push(ChainStep::Function(EXPRESSION_STEP, self.expression_step(term, scope)?));
                }
                Some(StepSyntax::Call(call)) => match self.definition(call)? {
                    OperatorDefinition::Sort => self.sort(call, steps, scope, &mut chain)?,
                    OperatorDefinition::Limit => self.limit(call, scope, &mut chain)?,
                    OperatorDefinition::Collapse => break Some(call),
                    OperatorDefinition::GroupBy => chain.push_stage(Box::new(self.group_by(call, steps, scope)?)),
                    OperatorDefinition::Plain { name, field_use, build } => {
                        match self.call(call, *field_use, scope, &**build)? {
                            BuiltOperator::Function(function) => chain.push(ChainStep::Function(name, function)),
                            BuiltOperator::Filter(conditions) => chain.push(ChainStep::Filter(name, conditions)),
                            BuiltOperator::Stage(stage) => chain.push_stage(stage),
                        }
                    }
                },
            }
            scope.is_first_step = false;
        };
        Ok((chain, collapse))
    }

    /// Looks up the call's operator. The error for an unknown one suggests the nearest name.
    pub(super) fn definition(&self, call: &CallSyntax) -> Result<&'a OperatorDefinition, QueryError> {
        self.operators.get(&call.name).ok_or_else(|| {
            // Names that other query languages use are mapped to ours, since spelling alone would not find them.
            let meant = match &*call.name.to_lowercase() {
                "count" => Some("rate"),
                "distinct" | "unique" | "uniq" | "nunique" => Some("count-distinct"),
                "order-by" | "order_by" | "sort-by" | "sort_by" => Some("sort"),
                "head" | "take" => Some("limit"),
                "coalesce" | "ifnull" => Some("default"),
                "len" | "size" => Some("length"),
                "substr" | "slice" => Some("substring"),
                "avg" | "average" => Some("mean"),
                "filter" => Some("where"),
                "median" | "percentile" => Some("quantiles"),
                name => nearest(name, self.operators.names()),
            };
            let hint = meant.map(|name| format!("; did you mean `{name}`?"));
            QueryError::new(call.span.clone(), format!("unknown operator `{}`{}", call.name, hint.unwrap_or_default()))
                .in_operator(&call.name)
        })
    }

    /// Has `build` take the call's arguments, and updates `scope` to describe the values that the operator emits.
    pub(super) fn call<T>(
        &mut self,
        call: &CallSyntax,
        field_use: FieldUse,
        scope: &mut CompileScope,
        build: impl FnOnce(&mut Arguments<'_, '_>) -> Result<T, QueryError>,
    ) -> Result<T, QueryError> {
        if call.name == "top" && scope.is_in_branch && scope.has_number {
            self.analysis
                .warnings
                .push("`top` gets each group's number here; to rank the groups, put `collapse()` before it".into());
        }
        scope.has_number =
            ["rate", "sum", "rolling-sum", "min", "max", "mean", "moving-average"].contains(&&*call.name);
        let field_use = match field_use {
            FieldUse::ReadsSubject if call.starts_with_expression() => FieldUse::Computes,
            other => other,
        };
        let inside = CompileScope { cursor: self.analysis.fields.pass(&mut scope.cursor, field_use), ..scope.clone() };
        if !matches!(field_use, FieldUse::Passes | FieldUse::Prunes) {
            scope.grouping.clear();
        }
        let stateful_operators = self.analysis.timing.stateful_operators;
        let built = Arguments::new(self, call, inside).and_then(|arguments| arguments.build_with(build));
        if self.analysis.timing.stateful_operators > stateful_operators {
            scope.is_aggregated = true;
            scope.sorted = Sorted::No;
        }
        self.point_out_subtraction(call, built).map_err(|error| error.in_operator(&call.name))
    }

    /// Adds a hint to the error, or a warning, if the call has arguments such as `a -1` that may be meant as one.
    fn point_out_subtraction<T>(&mut self, call: &CallSyntax, built: Result<T, QueryError>) -> Result<T, QueryError> {
        let text = self.text;
        let may_subtract = |pair: &&[ArgumentSyntax]| {
            let has_comma = text[pair[0].span.end..pair[1].span.start].contains(',');
            let is_operand = !matches!(pair[0].term.kind, TermKind::Constant(_) | TermKind::Period(_));
            is_operand && !has_comma && text[pair[1].span.clone()].starts_with('-')
        };
        let Some([_, negative]) = call.arguments.windows(2).find(may_subtract) else { return built };
        match built {
            Err(error) if negative.span.contains(&error.span().start) => Err(error.with_hint(SUBTRACTION_HINT)),
            Ok(_) if self.operators.is_built_in(&call.name) => {
                let (argument, name) = (&text[negative.span.clone()], &call.name);
                let warning = format!("`{argument}` is an argument of its own in `{name}`{SUBTRACTION_HINT}");
                self.analysis.warnings.push(warning);
                built
            }
            _ => built,
        }
    }

    /// Compiles a `group-by`, and takes the steps of its branch from `steps`.
    fn group_by(
        &mut self,
        call: &CallSyntax,
        steps: &mut slice::Iter<'_, StepSyntax>,
        scope: &mut CompileScope,
    ) -> Result<GroupByStage, QueryError> {
        let mut inside =
            CompileScope { grouping: Vec::new(), is_in_branch: true, is_aggregated: false, ..scope.clone() };
        let (key, label) = self.call(call, FieldUse::Computes, scope, |arguments| {
            // `facet:` is another name for the argument `key`.
            let key = match arguments.named::<Expression>("facet")? {
                Some(_) if arguments.optional::<Expression>("key")?.is_some() => {
                    return Err(arguments.reject("the key is given twice"));
                }
                Some(facet) => facet,
                None => arguments.required("key")?,
            };
            let label = arguments.last_as_written().trim_start_matches('.').trim_matches(['\'', '"']).to_owned();
            inside.period = arguments.named("period")?.or(inside.period);
            Ok((key, label))
        })?;
        let stateful_operators = self.analysis.timing.stateful_operators;
        let (mut branch, collapse) = self.until_collapse(steps, &mut inside)?;
        self.analysis.fields.consume(&inside.cursor);
        for argument in &call.arguments {
            self.warn_of_constant(&argument.term);
        }
        if let Some(collapse) = collapse {
            self.call(collapse, FieldUse::Computes, scope, |_| Ok(()))?;
        }
        // If the branch added no operator with state, its results are collected into an array for each period.
        if self.analysis.timing.stateful_operators == stateful_operators {
            let period =
                if let Sorted::Messages(period) = inside.sorted { period.or(inside.period) } else { inside.period };
            self.analysis.timing.note_period(period);
            branch.push_stage(Box::new(PeriodicStage::new("partition-every", period, Collect::default())));
        }
        self.analysis.timing.stateful_operators += 1;
        scope.sorted = Sorted::No;
        scope.is_aggregated = true;
        scope.grouping = [label].into_iter().chain(inside.grouping).collect();
        Ok(GroupByStage::new(key, &branch))
    }
}

/// Makes an error that points at the call's name.
pub(super) fn error_in_call(call: &CallSyntax, reason: impl Into<String>) -> QueryError {
    QueryError::new(call.span.clone(), reason).in_operator(&call.name)
}

impl<'a> ArgumentCompiler<'a> for Compiler<'a> {
    fn text(&self) -> &'a str {
        self.text
    }

    fn analysis(&mut self) -> &mut Analysis {
        &mut self.analysis
    }

    fn compile_expression(&mut self, term: &Term, scope: &CompileScope) -> Result<Expression, QueryError> {
        Ok(Expression(self.term(term, scope)?.into()))
    }

    fn compile_path(&mut self, steps: &[StepSyntax], scope: &mut CompileScope) -> Result<OperatorChain, QueryError> {
        self.path(steps, scope)
    }

    fn compile_regex(&mut self, term: &Term) -> Result<Regex, QueryError> {
        self.regex(term)
    }

    fn warn_of_constant_key(&mut self, term: &Term) {
        self.warn_of_constant(term);
    }
}
