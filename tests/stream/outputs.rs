//! Outputs keep what cannot be written again, and their ids.
