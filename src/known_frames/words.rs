//! The words of a function's name.

/// They are in lower case, and are those of the function and of its class or module.
pub struct Words(Vec<String>);

impl Words {
    pub fn of(function: &str) -> Self {
        let path = function.split('(').next().unwrap_or_default();
        let parts = path.rsplit("::").take(2).flat_map(|part| part.rsplit('.')).take(2);
        Self(parts.filter_map(|part| part.split('<').next()).flat_map(split).collect())
    }

    pub fn has(&self, any: &[&str]) -> bool {
        self.0.iter().any(|word| any.contains(&word.as_str()))
    }
}

/// Splits snake case and camel case.
fn split(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut letters = name.chars().peekable();
    while let Some(letter) = letters.next() {
        if !letter.is_alphanumeric()
            || (letter.is_uppercase() && letters.peek().is_some_and(|next| next.is_lowercase()))
        {
            words.push(String::new());
        }
        if let (true, Some(word)) = (letter.is_alphanumeric(), words.last_mut()) {
            word.push(letter.to_ascii_lowercase());
        }
    }
    words
}
