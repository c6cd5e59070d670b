//! Nothing runs beside its own replay.
