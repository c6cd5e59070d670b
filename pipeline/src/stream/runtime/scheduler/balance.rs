//! Chooses how many threads of its own a run uses. It reads no clock.
//!
//! A future's *load* is the share of one core's time that it has recently taken.

/// A run whose total load is above this may gain from more threads.
const BUSY_LOAD: f64 = 0.6;
/// A run whose total load is below this returns to the runtime's task.
const CALM_LOAD: f64 = 0.3;
/// Another thread has to have at least this much work, as a share of the busiest future's.
const WORTHWHILE_SHARE: f64 = 0.2;

/// Returns the number of threads for futures with these loads, given the present number and the most that are allowed.
/// With 0, the runtime's task polls the futures.
pub fn choose_threads(loads: &[f64], present: usize, most: usize) -> usize {
    let total: f64 = loads.iter().sum();
    if total < CALM_LOAD {
        return 0;
    }
    if total < BUSY_LOAD {
        return present;
    }
    // A future is polled by one thread at a time, so the busiest one sets the pace.
    let busiest = loads.iter().copied().fold(0.0, f64::max);
    let useful = (total / busiest - WORTHWHILE_SHARE).ceil() as usize;
    if useful > 1 { useful.min(most) } else { present.min(2) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_run_gets_the_threads_that_its_busiest_future_can_feed() {
        assert_eq!(choose_threads(&[0.4, 0.35, 0.25], 0, 2), 2);
        assert_eq!(choose_threads(&[0.4, 0.35, 0.25], 0, 64), 3);
        assert_eq!(choose_threads(&[0.02, 0.95, 0.03], 0, 64), 0);
    }

    #[test]
    fn only_a_calm_run_returns_to_the_runtime() {
        assert_eq!(choose_threads(&[0.2, 0.2], 2, 2), 2);
        assert_eq!(choose_threads(&[0.1, 0.1], 2, 2), 0);
    }
}
