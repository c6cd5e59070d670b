//! The trace that a job continues.

use serde::{Deserialize, Serialize};

/// The two headers of W3C Trace Context, as they stood when a job was saved.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct TraceContext {
    pub traceparent: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tracestate: Option<String>,
}

impl TraceContext {
    /// The most bytes that are kept of either header. The standard asks for at least this many of `tracestate`.
    #[cfg(any(feature = "admin", feature = "opentelemetry", feature = "postgres"))]
    pub const HEADER_BYTES: usize = 512;

    /// Keeps the headers, except for one that is empty or too long. Whoever continues the trace checks their syntax.
    #[cfg(any(feature = "admin", feature = "opentelemetry"))]
    pub fn from_headers<'a>(header: impl Fn(&str) -> Option<&'a str>) -> Option<Box<Self>> {
        let kept = |name| header(name).filter(|text| (1..=Self::HEADER_BYTES).contains(&text.len())).map(String::from);
        Some(Box::new(Self { traceparent: kept("traceparent")?, tracestate: kept("tracestate") }))
    }
}
