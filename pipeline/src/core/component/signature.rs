//! What a component needs and makes, as data.

use std::any::{TypeId, type_name};
use std::borrow::Cow;
use std::fmt;

use super::shape::Shape;

/// A component's function, as the builder checks it and [`components`](crate::components) lists it.
#[derive(Debug, Clone)]
pub struct Signature {
    /// The id that it has unless the builder gives another.
    pub id: Cow<'static, str>,
    /// Whether it is an initializer, a step or a sink.
    pub family: Family,
    /// Whether it is an `async fn`.
    pub is_async: bool,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
    /// What it registers: nothing, one type or, for a nested pipeline, the types of all its steps.
    pub products: Vec<Product>,
    /// Where it is written.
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
    /// Its name or pattern in the source.
    pub name: &'static str,
    /// Where its value comes from.
    pub source: Source,
    /// Whether it is `&T`, `Option<&T>` or `All<T>`.
    pub quantity: Quantity,
    /// That `T`.
    pub ty: Type,
}

/// Where an argument comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// `#[input]`
    Input,
    /// `#[current]`, with its `name` if it has one.
    Current(Option<&'static str>),
    /// `#[latest]`, with its `name` if it has one.
    Latest(Option<&'static str>),
    /// `#[state]`
    State,
    /// `#[payload]`
    Payload,
    /// `#[object]`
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

impl Product {
    pub(super) fn of<S: Shape>() -> Vec<Self> {
        Self::unless_unit(Type::of::<S::Item>(), S::QUANTITY, None)
    }

    pub(super) fn unless_unit(ty: Type, quantity: Option<Quantity>, name: Option<Cow<'static, str>>) -> Vec<Self> {
        let quantity = quantity.filter(|_| ty != Type::of::<()>());
        Vec::from_iter(quantity.map(|quantity| Self { ty, quantity, name }))
    }
}

/// A line in the user's source, or in a workflow file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    /// The file, as `file!()` spells it.
    pub file: &'static str,
    /// The line, from 1.
    pub line: u32,
}

impl Location {
    #[track_caller]
    pub(crate) fn caller() -> Self {
        let caller = std::panic::Location::caller();
        Self { file: caller.file(), line: caller.line() }
    }

    /// Returns the first line of a file that is read at run time. Each distinct path is kept until the process ends,
    /// so the number of the user's workflow files bounds the memory.
    #[cfg(feature = "stream")]
    pub(crate) fn start_of(path: &std::path::Path) -> Self {
        static PATHS: std::sync::Mutex<std::collections::BTreeSet<&str>> =
            std::sync::Mutex::new(std::collections::BTreeSet::new());
        let path = path.display().to_string();
        let mut paths = crate::core::lock(&PATHS);
        let file = paths.get(path.as_str()).copied().unwrap_or_else(|| path.leak());
        paths.insert(file);
        Self { file, line: 1 }
    }
}

/// A Rust type at run time. It prints without its module paths; `{:#}` keeps them.
#[derive(Clone, Copy)]
pub struct Type {
    pub(crate) id: TypeId,
    name: fn() -> &'static str,
}

impl Type {
    /// The type `T`.
    pub const fn of<T: ?Sized + 'static>() -> Self {
        Self { id: TypeId::of::<T>(), name: type_name::<T> }
    }

    /// Its name with all module paths.
    pub fn full_name(&self) -> &'static str {
        (self.name)()
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Type {}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if f.alternate() {
            return f.write_str(self.full_name());
        }
        let mut paths = self.full_name().split_inclusive(['<', '(', '[', '&', ',', ' ']);
        paths.try_for_each(|path| f.write_str(path.rsplit("::").next().unwrap_or(path)))
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.full_name())
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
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
        self.name.iter().try_for_each(|name| write!(f, " named {name:?}"))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let asyncness = if self.is_async { "async " } else { "" };
        write!(f, "{asyncness}{} {}({})", self.family, self.id, crate::core::listed(&self.parameters))?;
        if !self.products.is_empty() {
            write!(f, " -> {}", crate::core::listed(&self.products))?;
        }
        Ok(())
    }
}
