//! A followed file is rotated.
