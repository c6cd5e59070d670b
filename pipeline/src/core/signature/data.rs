//! What a component needs and makes, as data.

use std::borrow::Cow;
use std::fmt;

use crate::core::base::{Location, Type, join_with_commas};

/// A component's function, as the builder checks it and [`components`](crate::components) lists it.
#[derive(Debug, Clone)]
pub struct Signature {
    /// The id that the component has unless the builder gives another.
    pub id: Cow<'static, str>,
    /// Whether the component is an initializer, a step or a sink.
    pub family: Family,
    /// Whether the function is an `async fn`.
    pub is_async: bool,
    /// The function's parameters, in order.
    pub parameters: Vec<Parameter>,
    /// What the component registers: nothing, one type, the elements of a `Spread` or, for a nested pipeline, the
    /// types of all its steps.
    pub products: Vec<Product>,
    /// Where the function is defined.
    pub location: Location,
}

/// The three roles in a run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    /// Makes the payload.
    Initializer,
    /// Makes results.
    Step,
    /// Acts on results.
    Sink,
}

/// One parameter of a component.
#[derive(Debug, Clone, Copy)]
pub struct Parameter {
    /// The parameter's name or pattern in the source.
    pub name: &'static str,
    /// Where the argument comes from.
    pub source: Source,
    /// Whether the parameter is `&T`, `Option<&T>` or `All<T>`.
    pub quantity: Quantity,
    /// The `T` of `&T`, `Option<&T>`, `All<T>` or `Batch<T>`.
    pub ty: Type,
    /// Whether the parameter is a [`Batch`](crate::Batch). Its quantity is then that for each member.
    pub is_batch: bool,
}

impl Parameter {
    /// Describes a single value that the runtime reads on a component's behalf, so that it is wired like an argument.
    pub(crate) fn single(name: &'static str, source: Source, ty: Type) -> Self {
        Self { name, source, quantity: Quantity::One, ty, is_batch: false }
    }
}

/// Where an argument comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// `#[input]`: the run's input.
    Input,
    /// `#[current]`, with its `name` if it has one.
    Current(Option<&'static str>),
    /// `#[latest]`, with its `name` if it has one.
    Latest(Option<&'static str>),
    /// `#[state]`: a value that was given to the builder.
    State,
    /// `#[payload]`: the initializer's value.
    Payload,
    /// `#[object]`: the object that the call is for.
    Object,
    /// `#[context]`, with its key.
    Context(&'static str),
    /// No attribute: a [`FromRun`](crate::FromRun) type.
    Run {
        /// Whether it may look at any result.
        reads_results: bool,
    },
}

/// How many values a parameter takes or a step makes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantity {
    /// Exactly one.
    One,
    /// One or none.
    Optional,
    /// Any number.
    Many,
}

/// A kind of result that a step registers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Product {
    /// The type of each result.
    pub ty: Type,
    /// How many a call makes.
    pub quantity: Quantity,
    /// The results' name.
    pub name: Option<Cow<'static, str>>,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Initializer => "initializer",
            Self::Step => "step",
            Self::Sink => "sink",
        })
    }
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, ty, .. } = self;
        match self.source {
            Source::Input => write!(f, "#[input] "),
            Source::Current(None) => write!(f, "#[current] "),
            Source::Current(Some(name)) => write!(f, "#[current(name = {name:?})] "),
            Source::Latest(None) => write!(f, "#[latest] "),
            Source::Latest(Some(name)) => write!(f, "#[latest(name = {name:?})] "),
            Source::State => write!(f, "#[state] "),
            Source::Payload => write!(f, "#[payload] "),
            Source::Object => write!(f, "#[object] "),
            Source::Context(key) => write!(f, "#[context({key:?})] "),
            Source::Run { .. } => Ok(()),
        }?;
        match self.quantity {
            _ if self.is_batch => write!(f, "{name}: Batch<{ty}>"),
            Quantity::One => write!(f, "{name}: &{ty}"),
            Quantity::Optional => write!(f, "{name}: Option<&{ty}>"),
            Quantity::Many => write!(f, "{name}: All<{ty}>"),
        }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.quantity {
            Quantity::One => write!(f, "{}", self.ty),
            Quantity::Optional => write!(f, "Option<{}>", self.ty),
            Quantity::Many => write!(f, "Many<{}>", self.ty),
        }?;
        if let Some(name) = &self.name {
            write!(f, " named {name:?}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let asyncness = if self.is_async { "async " } else { "" };
        write!(f, "{asyncness}{} {}({})", self.family, self.id, join_with_commas(&self.parameters))?;
        if !self.products.is_empty() {
            write!(f, " -> {}", join_with_commas(&self.products))?;
        }
        Ok(())
    }
}
