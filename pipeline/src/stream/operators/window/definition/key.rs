//! Reads the key that places a segment in a window.

use crate::stream::model::{Item, Point, WindowKey};

/// A window's key function, with its type erased.
pub(crate) type KeyReader<T> = Box<dyn ReadKey<T>>;

/// Reads window keys, singly or for a whole batch in one dynamic call.
pub(crate) trait ReadKey<T>: Send {
    /// Returns the segment's key, or the reason to reject the segment.
    fn read(&self, segment: &T) -> Result<Point, String>;

    /// Checks that a segment's key is spelt like the greatest key so far, which is `Point::MIN` in an empty window.
    fn check_against(&self, _segment: &T, _greatest: Point) -> Result<(), String> {
        Ok(())
    }

    /// Replaces `keys` with the key of each item. `Point::MIN` stands for a key that cannot be read.
    fn read_all(&self, items: &[Item<T>], keys: &mut Vec<Point>) {
        keys.clear();
        keys.extend(items.iter().map(|item| self.read(&item.value).unwrap_or(Point::MIN)));
    }
}

impl<T, P: WindowKey, F: Fn(&T) -> P + Send> ReadKey<T> for F {
    #[inline]
    fn read(&self, segment: &T) -> Result<Point, String> {
        self(segment).point()
    }
}

/// A key function with a check of how the keys are spelt.
pub(super) struct CheckedKey<T, F> {
    pub key: KeyReader<T>,
    pub check: F,
}

impl<T, F: Fn(&T, Point) -> Result<(), String> + Send> ReadKey<T> for CheckedKey<T, F> {
    fn read(&self, segment: &T) -> Result<Point, String> {
        self.key.read(segment)
    }

    fn check_against(&self, segment: &T, greatest: Point) -> Result<(), String> {
        (self.check)(segment, greatest)
    }

    fn read_all(&self, items: &[Item<T>], keys: &mut Vec<Point>) {
        self.key.read_all(items, keys);
    }
}
