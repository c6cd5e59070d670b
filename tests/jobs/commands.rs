//! The commands that `pipeline jobs work` starts.
