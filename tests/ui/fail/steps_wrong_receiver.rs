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

fn main() {}
