//! Divides a run's futures into stages of about equal work. It reads no clock.
//!
//! A future's *load* is the share of one core's time that it has recently taken. Stage 0 is the tokio task, and the
//! stages from 1 on are threads.

/// A run whose total load is above this may gain from more threads.
const BUSY_LOAD: f64 = 0.6;
/// A run whose total load is below this returns to the tokio task.
const CALM_LOAD: f64 = 0.3;
/// Futures move only if that cuts the load of the busiest stage to this share or less, because a move empties caches.
const WORTHWHILE_SHARE: f64 = 0.9;

/// Returns the stage that each future should move to, or `None` if the present stages will do.
pub fn choose_stages(loads: &[f64], present: &[usize], threads: usize) -> Option<Vec<usize>> {
    let total: f64 = loads.iter().sum();
    if total < CALM_LOAD {
        return present.iter().any(|&stage| stage > 0).then(|| vec![0; loads.len()]);
    }
    if total < BUSY_LOAD {
        return None;
    }
    // The limit is raised in small steps from what perfectly even stages would have, until the threads are enough.
    let mut limit = loads.iter().copied().fold(total / threads as f64, f64::max);
    let stages = loop {
        let stages = fill_stages(loads, limit);
        if stages.last().is_none_or(|&last| last <= threads) {
            break stages;
        }
        limit *= 1.03;
    };
    (busiest(loads, &stages) <= WORTHWHILE_SHARE * busiest(loads, present)).then_some(stages)
}

/// Puts neighbouring futures into one stage for as long as its load stays within the limit.
fn fill_stages(loads: &[f64], limit: f64) -> Vec<usize> {
    let mut stages = Vec::with_capacity(loads.len());
    let (mut stage, mut stage_load) = (1, 0.0);
    for &load in loads {
        if stage_load + load > limit {
            stage += 1;
            stage_load = 0.0;
        }
        stage_load += load;
        stages.push(stage);
    }
    stages
}

/// Returns the load of the busiest stage.
fn busiest(loads: &[f64], stages: &[usize]) -> f64 {
    let mut by_stage = vec![0.0; stages.iter().max().map_or(0, |last| last + 1)];
    for (&load, &stage) in loads.iter().zip(stages) {
        by_stage[stage] += load;
    }
    by_stage.into_iter().fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_run_is_cut_where_the_stages_are_most_even() {
        assert_eq!(choose_stages(&[0.2, 0.2, 0.5, 0.1], &[0; 4], 2), Some(vec![1, 1, 2, 2]));
        assert_eq!(choose_stages(&[0.2, 0.2, 0.5, 0.1], &[0; 4], 8), Some(vec![1, 1, 2, 3]));
    }

    #[test]
    fn futures_stay_where_they_are_if_a_move_gains_little() {
        assert_eq!(choose_stages(&[0.02, 0.95, 0.03], &[0; 3], 4), None);
        assert_eq!(choose_stages(&[0.8, 0.1, 0.85], &[1, 2, 2], 2), None);
        assert_eq!(choose_stages(&[0.2, 0.2], &[0; 2], 2), None);
    }

    #[test]
    fn a_calm_run_returns_to_the_runtime() {
        assert_eq!(choose_stages(&[0.1, 0.1], &[1, 2], 2), Some(vec![0, 0]));
    }
}
