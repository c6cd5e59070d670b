use pipeline::prelude::*;

type Fallible<T> = Result<T, std::io::Error>;

#[step]
fn aliased<T>() -> Fallible<T> {
    Err(std::io::Error::other("would pass for a result"))
}

fn main() {
    let _ = Pipeline::<()>::builder("demo").step(aliased::<u8>);
}
