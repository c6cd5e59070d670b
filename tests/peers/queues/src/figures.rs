//! Reads the figures that a process prints, and prints their medians and ratios.

use std::process::{Command, Stdio};

use serde_json::{Map, Value};

pub type Figures = Map<String, Value>;

/// Runs a command that prints its figures as one JSON object.
pub fn figures_of(command: &mut Command) -> Figures {
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each round has the figures of a base and then of others. This prints medians, and median ratios to the base.
pub fn print(names: &[&str], rounds: &[Vec<Figures>]) {
    for figure in rounds[0][1].keys() {
        println!("{figure}");
        for (column, name) in names.iter().enumerate().filter(|&(column, _)| rounds[0][column].contains_key(figure)) {
            let of = |round: &Vec<Figures>, column: usize| {
                round[column].get(figure).and_then(Value::as_f64).unwrap_or(f64::NAN)
            };
            let value = median(rounds.iter().map(|round| of(round, column)).collect());
            let ratio = median(rounds.iter().map(|round| of(round, column) / of(round, 0)).collect());
            let ratio = if ratio.is_nan() { String::new() } else { format!("{ratio:>8.2} x") };
            println!("  {name:<10}{value:>12.2}{ratio}");
        }
    }
}
