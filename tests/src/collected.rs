//! What a workflow has written.

use std::sync::{Arc, Mutex};

use pipeline::Error;
use pipeline::stream::plugin::{About, OutputPlugin};
use pipeline::stream::{Segment, Segments};

/// What has been noted so far, from any thread.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Log<T> {
    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }

    /// Notes it, and says how often that has now been done.
    pub fn count(&self, entry: T) -> usize
    where
        T: PartialEq,
    {
        self.push(entry.clone());
        self.all().iter().filter(|other| **other == entry).count()
    }
}

impl<T: Segment> OutputPlugin<T> for Log<T> {
    fn about(&self) -> About {
        About::new("a log")
    }

    async fn write(&mut self, segments: &[T]) -> Result<(), Error> {
        self.0.lock().unwrap().extend_from_slice(segments);
        Ok(())
    }
}

pub fn collect<T: Segment>(name: &str, segments: &Segments<T>) -> Log<T> {
    let log = Log::default();
    segments.output(name, log.clone());
    log
}
