//! The workloads that several comparisons share: chains of annotated steps, and the same work as tower services.

pub mod chain;
pub mod services;
pub mod timing;
