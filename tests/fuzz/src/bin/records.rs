//! A file in whatever format it seems to have. Each field is also tried as a time.
#![no_main]

use std::io::Cursor;

use pipeline::records::{Format, Options, Reader, TimeSpelling, Value};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for format in [None, Some(Format::Csv)] {
        let Ok(reader) = Reader::new(Cursor::new(bytes.to_vec()), Options::default().format(format)) else { return };
        for record in reader.take(10_000).flatten() {
            let written = record.value.to_string();
            assert_eq!(serde_json::from_str::<Value>(&written).ok().as_ref(), Some(&record.value), "{written}");
            for (_, field) in record.value.as_object().into_iter().flat_map(|object| object.iter()) {
                drop(TimeSpelling::default().read(field).map(|time| time.to_string()));
            }
        }
    }
});
