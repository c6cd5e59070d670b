//! A cell keeps its text, and is converted by its use.
