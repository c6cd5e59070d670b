//! Patterns in which `*` spans any characters.

/// A pattern for topics and for `like`.
#[derive(Clone)]
pub(super) struct Glob {
    /// What lies between the stars.
    parts: Box<[String]>,
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        Self { parts: pattern.split('*').map(String::from).collect() }
    }

    pub fn matches(&self, text: &str) -> bool {
        let [first, middle @ .., last] = &*self.parts else {
            // The pattern has no star.
            return self.parts[0] == text;
        };
        let Some(mut rest) = text.strip_prefix(first).and_then(|text| text.strip_suffix(last)) else { return false };
        for part in middle {
            match rest.split_once(part) {
                Some((_, after)) => rest = after,
                None => return false,
            }
        }
        true
    }
}
