//! What a caller hands to a run beside its input.

use std::any::Any;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::ancestry::Ancestry;
use super::output::Output;
use crate::core::base::Type;

/// Named values that every component of a run can read. It also carries what the run inherits, and its deadline.
///
/// Cloning is cheap. The context that components and the [`Output`] see holds the entries alone.
#[derive(Clone, Default)]
pub struct Context {
    /// The entries, or `None` while there are none, so that an empty context needs no allocation.
    entries: Option<Arc<BTreeMap<Cow<'static, str>, StoredValue>>>,
    /// The earlier runs whose results the run inherits.
    pub(crate) ancestry: Ancestry,
    pub(crate) deadline: Option<Instant>,
}

/// One value in a [`Context`], with its type for messages.
#[derive(Clone)]
struct StoredValue {
    value: Arc<dyn Any + Send + Sync>,
    ty: Type,
    /// A copy of text that was not stored as a `String`, so that it reads as one.
    text: Option<String>,
}

impl Context {
    /// Returns an empty context.
    pub const fn new() -> Self {
        Self { entries: None, ancestry: Ancestry::NONE, deadline: None }
    }

    /// Adds an entry, in place of any with that key.
    #[must_use]
    pub fn with(mut self, key: impl Into<Cow<'static, str>>, value: impl Any + Send + Sync) -> Self {
        self.insert(key, value);
        self
    }

    /// Like [`with`](Self::with), but changes this context in place.
    pub fn insert<T: Any + Send + Sync>(&mut self, key: impl Into<Cow<'static, str>>, value: T) {
        let entry = StoredValue { text: text_of(&value), value: Arc::new(value), ty: Type::of::<T>() };
        Arc::make_mut(self.entries.get_or_insert_default()).insert(key.into(), entry);
    }

    /// Returns the entry with that key, if it is a `T`. Any kind of string can be read as `str` and as `String`.
    pub fn get<T: ContextValue + ?Sized>(&self, key: &str) -> Option<&T> {
        let entry = self.entry(key)?;
        T::read(&*entry.value).or_else(|| T::read(entry.text.as_ref()?))
    }

    /// Returns whether there is an entry with that key, of any type.
    pub fn contains(&self, key: &str) -> bool {
        self.entry(key).is_some()
    }

    /// Returns the keys, sorted.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().flat_map(|entries| entries.keys()).map(AsRef::as_ref)
    }

    /// Lets `#[latest]` see the results of `earlier` and all that it inherited. Nothing is copied.
    ///
    /// Those runs stay in memory, so a loop that inherits from its last run wants
    /// [`inherit_up_to`](Self::inherit_up_to).
    #[must_use]
    pub fn inherit(self, earlier: &Output) -> Self {
        self.inherit_up_to(earlier, usize::MAX)
    }

    /// Inherits from at most `depth` runs: `earlier` and the newest of its ancestors.
    #[must_use]
    pub fn inherit_up_to(mut self, earlier: &Output, depth: usize) -> Self {
        self.ancestry = self.ancestry.followed_by(earlier.results().ancestry_with_self(), depth);
        self
    }

    /// Fails the run if it has not ended by then. The pipeline's own deadline applies if it is sooner.
    #[must_use]
    pub fn with_deadline(mut self, deadline: impl Into<Instant>) -> Self {
        self.deadline = Some(deadline.into());
        self
    }

    /// Returns the type of the entry with that key.
    pub(crate) fn type_of(&self, key: &str) -> Option<Type> {
        Some(self.entry(key)?.ty)
    }

    fn entry(&self, key: &str) -> Option<&StoredValue> {
        self.entries.as_ref()?.get(key)
    }
}

/// Copies the value to a `String` if it is one of the other string types.
fn text_of(value: &dyn Any) -> Option<String> {
    fn copy<T: AsRef<str> + Any>(value: &dyn Any) -> Option<String> {
        Some(value.downcast_ref::<T>()?.as_ref().to_owned())
    }
    copy::<&str>(value)
        .or_else(|| copy::<Box<str>>(value))
        .or_else(|| copy::<Arc<str>>(value))
        .or_else(|| copy::<Cow<str>>(value))
}

/// Shows keys and types only: values may be secrets.
impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.entries.iter().flat_map(|entries| entries.iter());
        f.debug_map().entries(entries.map(|(key, entry)| (key, entry.ty))).finish()
    }
}

/// A type that a [`Context`] entry, or the parameter of a key or a case, can be read as: any sized type, and `str`.
pub trait ContextValue: 'static {
    /// The type of the value that is read.
    #[doc(hidden)]
    const STORED: Type;

    #[doc(hidden)]
    fn read(value: &dyn Any) -> Option<&Self>;
}

impl<T: Any> ContextValue for T {
    const STORED: Type = Type::of::<T>();

    fn read(value: &dyn Any) -> Option<&T> {
        value.downcast_ref()
    }
}

impl ContextValue for str {
    const STORED: Type = Type::of::<String>();

    fn read(value: &dyn Any) -> Option<&str> {
        value.downcast_ref().map(String::as_str)
    }
}
