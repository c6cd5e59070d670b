//! Whatever passes its check runs to its end.
