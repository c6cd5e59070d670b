//! The built-in aggregations, alone and several at once.

mod files;
mod properties;
mod sketches;
mod typed;

use pipeline::stream::Aggregation;

/// Returns the state of an extent that has been given these segments, as a window gives them.
fn state_of<T, A: Aggregation<T>>(aggregation: &A, segments: &[T]) -> A::State {
    let mut state = aggregation.start();
    for segment in segments {
        if aggregation.takes(segment).unwrap() {
            aggregation.add(&mut state, segment).unwrap();
        }
    }
    state
}

fn output_of<T, A: Aggregation<T>>(aggregation: &A, segments: &[T]) -> A::Output {
    aggregation.output(&state_of(aggregation, segments))
}

/// Returns the bytes that a checkpoint holds for a state.
fn saved(state: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(state).unwrap()
}

/// Returns a state as it is after being saved and restored.
fn restored<S: serde::Serialize + serde::de::DeserializeOwned>(state: &S) -> S {
    rmp_serde::from_slice(&saved(state)).unwrap()
}
