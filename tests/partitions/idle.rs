//! Quiet and unreachable Redis inputs.
