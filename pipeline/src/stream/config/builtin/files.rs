//! The plugins `file`, `stdin`, `stdout` and `discard` in workflow files.

use std::path::PathBuf;
use std::str::FromStr;

use crate::Error;
use crate::records::{Audience, Options, Value};
use crate::stream::config::registry::Registry;
use crate::stream::config::settings::Settings;
use crate::stream::connectors::{self, FileInput, FileOutput};

pub(super) fn add_plugins(registry: Registry) -> Registry {
    registry
        .input("file", |settings| {
            let path: PathBuf = settings.required("path")?;
            let mut input = connectors::from_file(settings.resolve(path));
            if settings.optional("follow")?.unwrap_or(false) {
                input = input.follow();
            }
            settings.configure_input(input)
        })
        .input("stdin", |settings| settings.configure_input(connectors::from_stdin()))
        .output("file", |settings| {
            let path: PathBuf = settings.required("path")?;
            settings.configure_output(connectors::to_file(settings.resolve(path)))
        })
        .output("stdout", |settings| settings.configure_output(connectors::to_stdout()))
        .output("discard", |_| Ok(connectors::discard()))
}

impl Settings<'_> {
    /// Applies the keys that files and standard output share.
    fn configure_output(&mut self, output: FileOutput) -> Result<FileOutput, Error> {
        match self.optional::<String>("id-field")? {
            Some(field) => Ok(output.id_field(field)),
            None => Ok(output),
        }
    }

    /// Parses the string value of an optional key.
    fn parsed<T: FromStr<Err: std::error::Error>>(&mut self, key: &str) -> Result<Option<T>, Error> {
        let text: Option<String> = self.optional(key)?;
        text.map(|text| text.parse().map_err(|error| format!("`{key}`: {error}").into())).transpose()
    }

    /// Applies the keys that say how records are read, and tells the input which fields the workflow uses.
    fn configure_input(&mut self, input: FileInput<Value>) -> Result<FileInput<Value>, Error> {
        let separator = match self.optional::<char>("separator")? {
            Some(separator) if !separator.is_ascii() || "\"\r\n".contains(separator) => {
                return Err("this cannot be a `separator`".into());
            }
            separator => separator.map(|separator| separator as u8),
        };
        let options = Options::default()
            .audience(Audience::WorkflowFile)
            .separator(separator)
            .format(self.parsed("format")?)
            .header_line(self.optional::<u64>("header-line")?)
            .no_header(self.optional("no-header")?.unwrap_or(false))
            .decimal(self.parsed("decimal")?)
            .keep_totals(self.optional("keep-totals")?.unwrap_or(false))
            .no_quotes(self.optional("no-quotes")?.unwrap_or(false))
            .encoding(self.optional::<String>("encoding")?);
        // Creating a reader of empty input checks the options, such as the name of the encoding.
        crate::records::Reader::new(std::io::empty(), options.clone())?;
        Ok(input.options(options).expecting(
            self.projection.fields.iter().cloned().collect(),
            &self.projection.joined_fields,
            !self.projection.needs_all_fields,
        ))
    }
}
