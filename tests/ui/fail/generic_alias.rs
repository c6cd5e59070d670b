use pipeline::prelude::*;

type Fallible<T> = Result<T, String>;

#[step]
fn aliased<T>() -> Fallible<T> {
    Err("would pass for a result".into())
}

fn main() {
    let _ = Pipeline::<()>::builder("demo").step(aliased::<u8>);
}
