//! Wording shared by messages: suggestions, counts, and other people's text made safe for a terminal.

use serde_json::Value;

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let shortened = word.len() >= 3 && word.split('_').all(|part| candidate.split('_').any(|piece| piece == part));
        let by_edits = strsim::normalized_damerau_levenshtein(&word, &candidate);
        if shortened { by_edits.max(0.7) } else { by_edits }
    };
    let scored = candidates.iter().rev().map(|candidate| (*candidate, likeness(candidate)));
    scored.filter(|(_, likeness)| *likeness >= 0.6).max_by(|a, b| a.1.total_cmp(&b.1)).map(|(candidate, _)| candidate)
}

/// The likely fix for a name that is not among `candidates`.
pub fn suggest(word: &str, candidates: &[&str]) -> String {
    match closest(word, candidates) {
        Some(candidate) => format!("did you mean `{candidate}`?"),
        None if candidates.is_empty() => "none is defined".to_owned(),
        None => format!("use one of {}", candidates.join(", ")),
    }
}

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (position, digit) in digits.chars().enumerate() {
        if position > 0 && (digits.len() - position).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 row`, `2 rows`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// UTF-8, or what a byte order mark says.
pub fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The trimmed lines that are neither blank nor `#` comments, with their numbers.
pub fn listed_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Such as "1.5 GiB".
pub fn sized(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// At most `chars` characters, with an ellipsis where some were cut.
pub fn excerpt(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Escapes every control character but the line feed, so that the text cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && character != '\n' {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// JSON on one line with a space after each comma and colon, as models most often see and write it.
pub fn spaced_json(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(spaced_json).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| format!("{}: {}", Value::from(key.as_str()), spaced_json(value));
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

/// The innermost cause of an error. Network libraries wrap it in layers that say little.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Whether the phrase stands in the text as whole words, in any case.
pub fn has_phrase(text: &str, phrase: &str) -> bool {
    let spaced = |text: &str| {
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        format!(" {} ", words.join(" ").to_lowercase())
    };
    spaced(text).contains(&spaced(phrase))
}

/// The letters and digits alone, in lower case, so that a text is found however it is quoted or wrapped.
pub fn letters_and_digits(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_near_names_only() {
        let keys = ["repeats", "max_output_tokens", "context_tokens", "C4"];
        assert_eq!(closest("repeat", &keys), Some("repeats"));
        assert_eq!(closest("max_tokens", &keys), Some("max_output_tokens"));
        assert_eq!(closest("c4", &keys), Some("C4"));
        assert_eq!(closest("banana", &keys), None);
    }

    #[test]
    fn formats_counts_and_foreign_text() {
        assert_eq!(counted(1_234_567, "row"), "1,234,567 rows");
        assert_eq!(counted(1, "row"), "1 row");
        assert_eq!(excerpt("héllo", 2), "hé…");
        assert_eq!(printable("a\u{1b}[2Jb\n"), "a\\u{1b}[2Jb\n");
    }
}
