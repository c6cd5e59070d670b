//! How long a debug rebuild takes with 100 steps, beside the same 100 functions as boxed tower services. It also counts
//! the crates of a hello-world.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

const STEPS: usize = 100;
const ROUNDS: usize = 15;

fn each(line: impl Fn(usize, usize) -> String) -> String {
    (1..=STEPS).map(|step| line(step - 1, step) + "\n").collect()
}

/// Each function takes the type before and returns a type of its own. `edit` says what each adds.
fn with_pipeline(edit: impl Fn(usize) -> usize) -> String {
    let functions = each(|before, step| {
        let source = if before == 0 { "input" } else { "current" };
        let add = edit(step);
        format!(
            "struct T{step}(usize);\n#[step]\nfn f{step}(#[{source}] n: &T{before}) -> T{step} {{ T{step}(n.0 + {add}) }}"
        )
    });
    let steps = each(|_, step| format!(".step(f{step})"));
    format!(
        "use pipeline::prelude::*;\nstruct T0(usize);\n{functions}\n#[tokio::main]\nasync fn main() {{\n\
         let output = Pipeline::<T0>::builder(\"chain\"){steps}.build().unwrap().run(T0(0)).await.unwrap();\n\
         println!(\"{{}}\", output.results().current::<T{STEPS}>().unwrap().0);\n}}"
    )
}

fn with_tower(edit: impl Fn(usize) -> usize) -> String {
    let functions = each(|before, step| {
        format!("struct T{step}(usize);\nfn f{step}(n: T{before}) -> T{step} {{ T{step}(n.0 + {}) }}", edit(step))
    });
    let layers = each(|before, _| format!("let service = BoxService::new(service.map_request(f{}));", STEPS - before));
    format!(
        "use tower::{{ServiceExt, service_fn, util::BoxService}};\nstruct T0(usize);\n{functions}\n\
         #[tokio::main]\nasync fn main() {{\n\
         let service = BoxService::new(service_fn(async |n: T{STEPS}| Ok::<_, std::convert::Infallible>(n.0)));\n\
         {layers}println!(\"{{}}\", service.oneshot(T0(0)).await.unwrap());\n}}"
    )
}

struct Crate(PathBuf);

impl Crate {
    fn new(name: &str, dependency: &str) -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/rebuild").join(name);
        fs::create_dir_all(folder.join("src")).unwrap();
        let manifest = format!(
            "[workspace]\n[package]\nname = \"{name}\"\nedition = \"2024\"\n[dependencies]\n{dependency}\n\
             tokio = {{ version = \"1\", features = [\"macros\", \"rt-multi-thread\"] }}\n"
        );
        fs::write(folder.join("Cargo.toml"), manifest).unwrap();
        Self(folder)
    }

    fn cargo(&self, arguments: &str, incremental: bool) -> String {
        let mut cargo = Command::new(env!("CARGO"));
        let target = if incremental { "target" } else { "target-whole" };
        cargo.env("CARGO_INCREMENTAL", if incremental { "1" } else { "0" }).env("CARGO_TARGET_DIR", target);
        let output = cargo.args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// The seconds that it takes to build, and what it then prints.
    fn rebuild(&self, source: String, incremental: bool) -> (f64, String) {
        fs::write(self.0.join("src/main.rs"), source).unwrap();
        let started = Instant::now();
        self.cargo("build", incremental);
        (started.elapsed().as_secs_f64(), self.cargo("run", incremental))
    }
}

fn main() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../pipeline");
    let ours = Crate::new("with-pipeline", &format!("annotated-pipeline = {{ path = {path:?} }}"));
    let theirs = Crate::new("with-tower", r#"tower = { version = "0.5", features = ["util"] }"#);

    for (name, incremental) in [("after an edit to one function", true), ("the whole crate", false)] {
        let rounds = (0..=ROUNDS).map(|round| {
            let edit = |step| if step == STEPS / 2 { round } else { 1 };
            let (ours, answer) = ours.rebuild(with_pipeline(edit), incremental);
            let (theirs, their_answer) = theirs.rebuild(with_tower(edit), incremental);
            assert_eq!(answer, their_answer);
            (ours / theirs, ours, theirs)
        });
        // The first round also builds the dependencies.
        let mut rounds = Vec::from_iter(rounds.collect::<Vec<_>>().into_iter().skip(1));
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, ours, theirs) = rounds[ROUNDS / 2];
        println!("{name}: {ours:.2} s, tower {theirs:.2} s, ratio {ratio:.2}");
    }
    let tree = ours.cargo("tree --prefix none --edges normal,build", true);
    let crates = BTreeSet::from_iter(tree.lines().map(|line| line.trim_end_matches(" (*)")));
    println!("crates in the tree, with the program and tokio's macros: {}", crates.len());
}
