//! Job data, results and durable arguments arrive as they were sent, or are refused.
