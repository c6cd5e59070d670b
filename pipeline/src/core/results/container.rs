use std::any::{Any, TypeId};
use std::iter::FusedIterator;
use std::ops::ControlFlow::{Break, Continue};
use std::{fmt, vec};

use super::{Ancestry, Entry, Key, Reach, SharedFrame, View};

/// The results of a run, and those that it inherited.
///
/// A component sees those of the steps before it. If it runs for an object it sees no neighbour's; otherwise it sees
/// every object's, discarded or not.
pub struct Results {
    pub(crate) frame: SharedFrame,
    pub(crate) ancestry: Ancestry,
    pub(crate) view: View,
}

impl Results {
    /// The newest `T` of this run.
    pub fn current<T: Any>(&self) -> Option<&T> {
        self.newest(Reach::Current, Key::Type(TypeId::of::<T>()))
    }

    /// The newest `T` of this run or, failing that, of those that it inherits from.
    pub fn latest<T: Any>(&self) -> Option<&T> {
        self.newest(Reach::Inherited, Key::Type(TypeId::of::<T>()))
    }

    /// Every `T`, inherited ones included, oldest first.
    pub fn all<T: Any>(&self) -> All<'_, T> {
        self.every(Reach::Inherited, Key::Type(TypeId::of::<T>()))
    }

    /// Every `T` of this run, oldest first.
    pub fn all_current<T: Any>(&self) -> All<'_, T> {
        self.every(Reach::Current, Key::Type(TypeId::of::<T>()))
    }

    /// [`current`](Self::current), among the results of that name.
    pub fn current_named<T: Any>(&self, name: &str) -> Option<&T> {
        self.newest(Reach::Current, Key::Name(name))
    }

    /// [`latest`](Self::latest), among the results of that name.
    pub fn latest_named<T: Any>(&self, name: &str) -> Option<&T> {
        self.newest(Reach::Inherited, Key::Name(name))
    }

    /// [`all`](Self::all), among the results of that name.
    pub fn all_named<T: Any>(&self, name: &str) -> All<'_, T> {
        self.every(Reach::Inherited, Key::Name(name))
    }

    /// Every result with its name and the tag that made it, inherited ones included, oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        self.view.all(&self.frame, &self.ancestry, Reach::Inherited, Key::Any, Some).into_iter()
    }

    fn newest<'a, T: Any>(&'a self, reach: Reach, key: Key<'_>) -> Option<&'a T> {
        let mut of_type = |entry: Entry<'a>| if entry.value.is::<T>() { Break(entry) } else { Continue(()) };
        self.view.search(&self.frame, &self.ancestry, reach, key, &mut of_type).break_value()?.get()
    }

    fn every<T: Any>(&self, reach: Reach, key: Key<'_>) -> All<'_, T> {
        All::from_iter(self.view.all(&self.frame, &self.ancestry, reach, key, |entry| entry.get()))
    }

    pub(crate) fn through(&self, view: View) -> Self {
        Self { frame: self.frame.clone(), ancestry: self.ancestry.clone(), view }
    }

    /// What a run inherits from this one.
    pub(crate) fn with_itself(&self) -> Ancestry {
        self.ancestry.clone().with_newest(self.frame.clone(), self.view)
    }
}

impl fmt::Debug for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries()).finish()
    }
}

/// An iterator over results of one type, oldest first.
///
/// A unit test makes one from its own values: `All::from(&words)`, or `words.iter().collect()`.
#[derive(Debug)]
pub struct All<'a, T>(vec::IntoIter<&'a T>);

impl<T> All<'_, T> {
    /// Whether no result is left.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<'a, T> Iterator for All<'a, T> {
    type Item = &'a T;

    fn next(&mut self) -> Option<&'a T> {
        self.0.next()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<T> DoubleEndedIterator for All<'_, T> {
    fn next_back(&mut self) -> Option<Self::Item> {
        self.0.next_back()
    }
}

impl<T> ExactSizeIterator for All<'_, T> {}
impl<T> FusedIterator for All<'_, T> {}

impl<T> Clone for All<'_, T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<'a, T> FromIterator<&'a T> for All<'a, T> {
    fn from_iter<I: IntoIterator<Item = &'a T>>(items: I) -> Self {
        Self(Vec::from_iter(items).into_iter())
    }
}

impl<'a, T, C: AsRef<[T]> + ?Sized> From<&'a C> for All<'a, T> {
    fn from(items: &'a C) -> Self {
        items.as_ref().iter().collect()
    }
}
