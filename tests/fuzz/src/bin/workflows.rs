//! A workflow file is loaded, checked and drawn. It is never run.
#![no_main]

use pipeline::stream::{Registry, Workflow};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let path = format!("flow-{}", std::process::id());
    std::fs::write(&path, bytes).unwrap();
    match Workflow::load(&path, &Registry::default()) {
        Ok(flow) => assert!(flow.check().is_ok() && flow.mermaid().starts_with("flowchart")),
        Err(mistakes) => assert!(!mistakes.mistakes().is_empty() && !mistakes.to_string().is_empty()),
    }
});
