//! Messages that suggest a setting, without deciding how the user writes that setting.
//!
//! The code that finds a problem builds an [`Advice`] of text and [`Setting`]s. The layer that talks to the user
//! renders it for an [`Audience`]. Public errors are rendered for the command line.

/// Something that a user can set to change how records are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Setting {
    Format,
    Encoding,
    Separator,
    HeaderLine,
    NoHeader,
    Decimal,
    KeepTotals,
    NoQuotes,
    TimeFormat,
    TimeUnit,
    SkipInvalid,
}

impl Setting {
    /// Returns the name that the command's option and the workflow file's key share.
    fn name(self) -> &'static str {
        match self {
            Self::Format => "format",
            Self::Encoding => "encoding",
            Self::Separator => "separator",
            Self::HeaderLine => "header-line",
            Self::NoHeader => "no-header",
            Self::Decimal => "decimal",
            Self::KeepTotals => "keep-totals",
            Self::NoQuotes => "no-quotes",
            Self::TimeFormat => "time-format",
            Self::TimeUnit => "time-unit",
            Self::SkipInvalid => "skip-invalid",
        }
    }
}

/// Where the reader of a message writes their settings.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Settings are options of a command, as in `--time-unit`.
    #[default]
    CommandLine,
    /// Settings are keys of a workflow file, as in `` `time-unit` ``.
    #[cfg_attr(not(feature = "stream"), allow(dead_code, reason = "only workflows use it"))]
    WorkflowFile,
}

impl Audience {
    /// Returns the setting as this audience writes it.
    fn spell(self, setting: Setting) -> String {
        match (self, setting) {
            (Self::CommandLine, _) => format!("--{}", setting.name()),
            // A workflow has no such key. It skips invalid records by sending them to a separate, dead-letter output.
            (Self::WorkflowFile, Setting::SkipInvalid) => "a dead-letter output".to_owned(),
            (Self::WorkflowFile, _) => format!("`{}`", setting.name()),
        }
    }
}

/// A message that may name settings. Build one with [`advice!`], or convert a string that names none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Advice(Vec<AdvicePart>);

/// A piece of an [`Advice`].
#[derive(Debug, Clone, PartialEq, Eq)]
enum AdvicePart {
    Text(String),
    Setting(Setting),
}

/// Joins strings, [`Setting`]s and other [`Advice`] into one message, as in
/// `advice!["give ", Setting::Format, " csv"]`.
macro_rules! advice {
    ($($part:expr),+ $(,)?) => {
        $crate::records::Advice::default()$(.append($part))+
    };
}
pub(crate) use advice;

impl Advice {
    /// Adds a string, a setting or another message at the end.
    #[cold]
    pub(crate) fn append(mut self, more: impl Into<Self>) -> Self {
        for part in more.into().0 {
            // Neighbouring texts are joined, so that messages which read the same are equal.
            match (self.0.last_mut(), part) {
                (Some(AdvicePart::Text(last)), AdvicePart::Text(text)) => last.push_str(&text),
                (_, part) => self.0.push(part),
            }
        }
        self
    }

    /// Returns the message, with each setting as the audience writes it.
    pub(crate) fn render(&self, audience: Audience) -> String {
        let mut message = String::new();
        for part in &self.0 {
            match part {
                AdvicePart::Text(text) => message.push_str(text),
                AdvicePart::Setting(setting) => message.push_str(&audience.spell(*setting)),
            }
        }
        message
    }
}

impl From<String> for Advice {
    fn from(text: String) -> Self {
        Self(vec![AdvicePart::Text(text)])
    }
}

impl From<&str> for Advice {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Setting> for Advice {
    fn from(setting: Setting) -> Self {
        Self(vec![AdvicePart::Setting(setting)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_audience_gets_its_own_spelling() {
        let advice = advice!["use ", Setting::SkipInvalid, " or ", Setting::HeaderLine, " 2"];
        assert_eq!(advice.render(Audience::CommandLine), "use --skip-invalid or --header-line 2");
        assert_eq!(advice.render(Audience::WorkflowFile), "use a dead-letter output or `header-line` 2");
    }

    #[test]
    fn quoted_data_is_never_taken_for_a_setting() {
        let advice = advice!["found \"--format\"", "; give ", Setting::Format];
        assert_eq!(advice.render(Audience::WorkflowFile), "found \"--format\"; give `format`");
    }

    #[test]
    fn messages_that_read_the_same_are_equal() {
        assert_eq!(advice!["a", "b"], Advice::from("ab"));
    }
}
