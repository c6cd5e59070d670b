//! Divides a run's futures into stages of about equal work. It reads no clock.
//!
//! A *load* is the share of one core's time that something has recently taken. Stage 0 is the tokio task, and the stages
//! from 1 on are threads. A *cut* is the place between the last future of a stage and the first of the next.

/// A run whose total load is above this may gain from more threads.
const BUSY_LOAD: f64 = 0.6;
/// A run whose total load is below this returns to the tokio task.
const CALM_LOAD: f64 = 0.3;
/// Futures move only if that cuts the load of the busiest stage to this share or less, because a move empties caches.
const WORTHWHILE_SHARE: f64 = 0.9;

/// What has been measured of one future.
#[derive(Clone, Copy)]
pub struct Measured {
    pub stage: usize,
    pub load: f64,
    /// The load that a cut before this future would add to the stages on both sides. It is infinite where no cut may be.
    pub cut_load: f64,
}

/// Returns the stage that each future should move to, or `None` if the present stages will do.
pub fn choose_stages(futures: &[Measured], threads: usize) -> Option<Vec<usize>> {
    let total: f64 = futures.iter().map(|future| future.load).sum();
    if total < CALM_LOAD {
        return futures.iter().any(|future| future.stage > 0).then(|| vec![0; futures.len()]);
    }
    if total < BUSY_LOAD {
        return None;
    }
    let stage_load = |stage: &[Measured]| stage.iter().map(|future| future.load).sum();
    let busiest = futures.chunk_by(|a, b| a.stage == b.stage).map(stage_load).fold(0.0, f64::max);
    let futures = &without_cuts(futures);
    // The limit is raised in small steps from what perfectly even stages would have, until the threads are enough.
    let mut limit = futures.iter().map(|future| future.load).sum::<f64>() / threads as f64;
    while limit <= WORTHWHILE_SHARE * busiest {
        if let Some(stages) = fill_stages(futures, limit, threads) {
            return Some(stages);
        }
        limit *= 1.03;
    }
    None
}

/// Takes what the present cuts cost out of the loads of the stages beside them, but never more than half of a load.
fn without_cuts(futures: &[Measured]) -> Vec<Measured> {
    let mut stages: Vec<_> = futures.chunk_by(|a, b| a.stage == b.stage).map(Vec::from).collect();
    let cuts: Vec<_> = stages.iter().skip(1).map(|stage| stage[0].cut_load).collect();
    for (index, stage) in stages.iter_mut().enumerate() {
        let cut_load: f64 = cuts[index.saturating_sub(1)..cuts.len().min(index + 1)].iter().sum();
        let load: f64 = stage.iter().map(|future| future.load).sum();
        let share_left = (1.0 - cut_load / load).max(0.5);
        for future in stage {
            future.load *= share_left;
        }
    }
    stages.concat()
}

/// Makes each stage as long as the limit on its load allows. Returns `None` if that needs too many threads.
fn fill_stages(futures: &[Measured], limit: f64, threads: usize) -> Option<Vec<usize>> {
    let cut_load = |place: usize| futures.get(place).filter(|_| place > 0).map_or(0.0, |future| future.cut_load);
    let mut stages = Vec::with_capacity(futures.len());
    for stage in 1..=threads {
        let start = stages.len();
        let mut load = cut_load(start);
        let mut end = None;
        for (place, future) in futures.iter().enumerate().skip(start) {
            load += future.load;
            if load > limit {
                break;
            }
            if load + cut_load(place + 1) <= limit {
                end = Some(place + 1);
            }
        }
        stages.resize(end?, stage);
        if stages.len() == futures.len() {
            return Some(stages);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn measured(loads: &[f64], stages: &[usize]) -> Vec<Measured> {
        loads.iter().zip(stages).map(|(&load, &stage)| Measured { stage, load, cut_load: 0.0 }).collect()
    }

    #[test]
    fn a_busy_run_is_cut_where_the_stages_are_most_even() {
        let futures = measured(&[0.2, 0.2, 0.5, 0.1], &[0; 4]);
        assert_eq!(choose_stages(&futures, 2), Some(vec![1, 1, 2, 2]));
        assert_eq!(choose_stages(&futures, 8), Some(vec![1, 1, 2, 3]));
    }

    #[test]
    fn a_costly_cut_is_avoided() {
        let mut futures = measured(&[0.4, 0.3, 0.3], &[0; 3]);
        futures[1].cut_load = 0.3;
        assert_eq!(choose_stages(&futures, 2), Some(vec![1, 1, 2]));
    }

    #[test]
    fn a_costly_cut_is_moved() {
        let mut futures = measured(&[0.6, 0.6, 0.4], &[1, 2, 2]);
        futures[1].cut_load = 0.3;
        assert_eq!(choose_stages(&futures, 2), Some(vec![1, 1, 2]));
    }

    #[test]
    fn futures_stay_where_they_are_if_a_move_gains_little() {
        assert_eq!(choose_stages(&measured(&[0.02, 0.95, 0.03], &[0; 3]), 4), None);
        assert_eq!(choose_stages(&measured(&[0.8, 0.1, 0.85], &[1, 2, 2]), 2), None);
        assert_eq!(choose_stages(&measured(&[0.2, 0.2], &[0; 2]), 2), None);
    }

    #[test]
    fn a_calm_run_returns_to_the_runtime() {
        assert_eq!(choose_stages(&measured(&[0.1, 0.1], &[1, 2]), 2), Some(vec![0, 0]));
    }
}
