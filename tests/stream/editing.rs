//! A workflow is edited, and keeps its state.
