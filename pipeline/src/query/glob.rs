//! Patterns in which `*` spans any characters.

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
        let [first, middle @ .., last] = &*self.parts else { return self.parts.iter().all(|whole| whole == text) };
        let between = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
        between.and_then(|text| middle.iter().try_fold(text, |text, part| Some(text.split_once(part)?.1))).is_some()
    }
}
