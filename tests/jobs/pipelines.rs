//! Pipelines as job handlers.
