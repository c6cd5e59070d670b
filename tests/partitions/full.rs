//! A full Redis is waited for.
