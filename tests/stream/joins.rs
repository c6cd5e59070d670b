//! Joins pair the segments of their two sides.
