//! Keys and amounts are what their records say.
