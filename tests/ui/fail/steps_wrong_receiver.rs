use pipeline::prelude::*;

struct Counter(usize);

#[steps]
impl Counter {
    #[step]
    fn count(&mut self) -> usize {
        self.0
    }

    #[step]
    fn zero() -> usize {
        0
    }
}

fn main() {
    let counter = std::sync::Arc::new(Counter(0));
    let _ = Pipeline::<()>::builder("counts").step(counter.count()).step(counter.zero());
}
