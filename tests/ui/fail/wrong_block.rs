use pipeline::prelude::*;

struct Empty;

#[step]
impl Empty {}

struct Two;

#[step]
impl Two {
    fn first(&self) {}
    fn second(&self) {}
}

struct Changing;

#[sink]
impl Changing {
    fn change(&mut self) {}
}

struct Misplaced;

impl Misplaced {
    #[step]
    fn method(&self, #[input] _text: &str) {}
}

#[step]
struct NoFunction;

fn main() {}
