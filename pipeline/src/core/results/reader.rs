//! The public ways to read a run's results.

use std::any::{Any, TypeId};
use std::iter::FusedIterator;
use std::ops::ControlFlow::{Break, Continue};
use std::{fmt, vec};

use super::ancestry::Ancestry;
use super::search::{Entry, ResultView};
use super::storage::{ResultKey, SearchRange, SharedFrame};

/// The results of a run, and those that it inherited.
///
/// A component sees those of the steps before it. A call for one object cannot see other objects' results. A
/// component that runs once sees every object's, discarded or not.
pub struct Results {
    pub(crate) frame: SharedFrame,
    pub(crate) ancestry: Ancestry,
    pub(crate) view: ResultView,
}

impl Results {
    /// Returns the newest `T` of this run.
    pub fn current<T: Any>(&self) -> Option<&T> {
        self.view.newest_current(&self.frame, TypeId::of::<T>())?.downcast_ref()
    }

    /// Returns the newest `T` of this run or, failing that, of the runs that it inherits from.
    pub fn latest<T: Any>(&self) -> Option<&T> {
        self.newest(SearchRange::Inherited, ResultKey::Type(TypeId::of::<T>()))
    }

    /// Returns every `T`, inherited ones included, oldest first.
    pub fn all<T: Any>(&self) -> All<'_, T> {
        self.every(SearchRange::Inherited, ResultKey::Type(TypeId::of::<T>()))
    }

    /// Returns every `T` of this run, oldest first.
    pub fn all_current<T: Any>(&self) -> All<'_, T> {
        self.every(SearchRange::Current, ResultKey::Type(TypeId::of::<T>()))
    }

    /// Like [`current`](Self::current), but looks only at results with that name.
    pub fn current_named<T: Any>(&self, name: &str) -> Option<&T> {
        self.newest(SearchRange::Current, ResultKey::Name(name))
    }

    /// Like [`latest`](Self::latest), but looks only at results with that name.
    pub fn latest_named<T: Any>(&self, name: &str) -> Option<&T> {
        self.newest(SearchRange::Inherited, ResultKey::Name(name))
    }

    /// Like [`all`](Self::all), but looks only at results with that name.
    pub fn all_named<T: Any>(&self, name: &str) -> All<'_, T> {
        self.every(SearchRange::Inherited, ResultKey::Name(name))
    }

    /// Returns every result with its name and the tag that made it, inherited ones included, oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = Entry<'_>> + ExactSizeIterator {
        self.view.all(&self.frame, &self.ancestry, SearchRange::Inherited, ResultKey::Any, Some).into_iter()
    }

    fn newest<'a, T: Any>(&'a self, range: SearchRange, key: ResultKey<'_>) -> Option<&'a T> {
        let mut of_type = |entry: Entry<'a>| if entry.value.is::<T>() { Break(entry) } else { Continue(()) };
        self.view.search(&self.frame, &self.ancestry, range, key, &mut of_type).break_value()?.get()
    }

    fn every<T: Any>(&self, range: SearchRange, key: ResultKey<'_>) -> All<'_, T> {
        self.view.all(&self.frame, &self.ancestry, range, key, |entry| entry.get()).into_iter().collect()
    }

    /// Returns another handle on the same results, which sees only what `view` allows.
    pub(crate) fn with_view(&self, view: ResultView) -> Self {
        Self { frame: self.frame.clone(), ancestry: self.ancestry.clone(), view }
    }

    /// Returns what a later run inherits from this one: this run and its ancestors.
    pub(crate) fn ancestry_with_self(&self) -> Ancestry {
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
    /// Returns whether no result is left.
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
        let items: Vec<_> = items.into_iter().collect();
        Self(items.into_iter())
    }
}

impl<'a, T, C: AsRef<[T]> + ?Sized> From<&'a C> for All<'a, T> {
    fn from(items: &'a C) -> Self {
        items.as_ref().iter().collect()
    }
}
