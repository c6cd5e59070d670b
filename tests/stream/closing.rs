//! Closing a workflow loses nothing that its inputs hold.
