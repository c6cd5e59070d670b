//! Tracks whether an input is caught up with its source, and for how long it has been quiet.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::about::About;
use crate::core::{later, lock};

pub(crate) const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(3);
/// An input counts as caught up for this long after it last was. A polled input says so at least once a second.
const CAUGHT_UP_VALIDITY: Duration = Duration::from_secs(2);

/// What an input's plugin and its reader have noted about its source. The methods read no clock, and are given the time
/// instead.
#[derive(Debug)]
pub(crate) struct InputActivity {
    pub idle_timeout: Duration,
    is_stored: bool,
    is_polled: bool,
    state: Mutex<InputActivityState>,
}

#[derive(Debug, Default)]
struct InputActivityState {
    /// When the read that is under way began.
    reading_since: Option<Instant>,
    /// Since when the input has given nothing. It is `None` while segments that were read have yet to be sent.
    quiet_since: Option<Instant>,
    caught_up_at: Option<Instant>,
    /// Whether the plugin's lag shows records that it has not read.
    is_behind: bool,
}

impl InputActivity {
    /// Creates the tracker for a plugin with this description.
    pub fn new(about: Option<&About>, idle_timeout: Duration) -> Self {
        let (is_stored, is_polled) = about.map_or((false, false), |about| (about.is_stored, about.is_polled));
        Self { idle_timeout, is_stored, is_polled, state: Mutex::default() }
    }

    /// Notes that the runtime has started to read the input.
    pub fn begin_read(&self, now: Instant) {
        let mut state = lock(&self.state);
        state.reading_since = Some(now);
        state.quiet_since.get_or_insert(now);
    }

    /// Notes that the read has returned, with or without segments.
    pub fn end_read(&self, has_segments: bool, now: Instant) {
        let mut state = lock(&self.state);
        let began = state.reading_since.take();
        if has_segments {
            state.quiet_since = None;
            // The plugin may have reported being caught up before this read began. The new segments make such a report
            // out of date, so only one that was made during this read is kept.
            state.caught_up_at = state.caught_up_at.filter(|&at| Some(at) >= began && self.is_polled);
        } else if !self.is_polled {
            state.caught_up_at = Some(now);
        }
    }

    /// Notes that the input is not read any more, so nothing is known of its source.
    pub fn stop(&self) {
        *lock(&self.state) = InputActivityState::default();
    }

    /// Notes that the plugin has read all that its source has. This counts only during a read, because an input that is
    /// kept from reading may have segments waiting in its plugin.
    pub fn note_caught_up(&self, now: Instant) {
        let mut state = lock(&self.state);
        if state.reading_since.is_some() {
            state.caught_up_at = Some(now);
        }
    }

    /// Notes that the source cannot be reached, so the input is no longer known to be caught up.
    pub fn note_unreachable(&self) {
        lock(&self.state).caught_up_at = None;
    }

    /// Notes how many records the source has that the plugin has not read, if that is known.
    pub fn note_lag(&self, lag: Option<u64>) {
        lock(&self.state).is_behind = lag.is_some_and(|lag| lag > 0);
    }

    /// Makes the input wait for its whole timeout again before it is idle.
    pub fn restart_timeout(&self, now: Instant) {
        if let Some(since) = &mut lock(&self.state).quiet_since {
            *since = now;
        }
    }

    /// Returns when the input was last caught up, if that still counts.
    pub fn caught_up_at(&self, now: Instant) -> Option<Instant> {
        let state = lock(&self.state);
        if self.is_stored || state.quiet_since.is_none() || !self.is_polled && state.is_behind {
            return None;
        }
        if !self.is_polled && state.reading_since.is_some() {
            return Some(now);
        }
        state.caught_up_at.filter(|&at| now <= at + CAUGHT_UP_VALIDITY)
    }

    /// Returns whether the input has been quiet and caught up for its timeout. If it is not caught up, the timeout
    /// restarts.
    pub fn check_idle(&self, now: Instant) -> bool {
        let Some(caught_up_at) = self.caught_up_at(now) else {
            self.restart_timeout(now);
            return false;
        };
        lock(&self.state).quiet_since.is_some_and(|since| later(since, self.idle_timeout) <= caught_up_at)
    }
}
