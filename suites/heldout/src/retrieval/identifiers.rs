//! Tells which inputs a query can fill, by the look of its identifiers: `ORD-4411` is like the example `ORD-1000`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::words::{is_in_identifier, normalised};

/// In an input's description, these come before its examples.
const EXAMPLE_MARKERS: [&str; 3] = ["such as", "e.g.", "for example"];
const SHORTEST_HASH: usize = 7;

/// What an identifier looks like.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// `ord-` for `ORD-4411`, and `cus_` for `cus_Lw62Fq`. It tells the kind of thing for certain.
    Prefix(String),
    /// One character for each run of capitals, small letters or digits: `A0` for `AMS1`, and `a/a` for `acme/widgets`.
    Shape(String),
    Email,
    Hash,
}

pub type Forms = BTreeSet<Form>;

impl Form {
    pub fn is_prefix(&self) -> bool {
        matches!(self, Self::Prefix(_))
    }

    /// It may be an identifier, but is more often a quantity.
    pub fn is_bare_number(&self) -> bool {
        matches!(self, Self::Shape(shape) if shape == "0")
    }
}

fn prefix(word: &str) -> Option<Form> {
    let (letters, rest) = word.split_at(word.find(['-', '_'])?);
    let is_prefix = (2..=6).contains(&letters.len()) && letters.bytes().all(|byte| byte.is_ascii_alphabetic());
    (is_prefix && has_digit(rest)).then(|| Form::Prefix(word[..=letters.len()].to_lowercase()))
}

fn prefixes(text: &str) -> Forms {
    text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '-' || c == '_')).filter_map(prefix).collect()
}

fn has_digit(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit())
}

/// `None` for an ordinary word.
fn shape(word: &str) -> Option<Form> {
    if word.contains('@') {
        return Some(Form::Email);
    }
    let is_hex = word.len() >= SHORTEST_HASH && word.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
    if is_hex && has_digit(word) && word.contains(char::is_alphabetic) {
        return Some(Form::Hash);
    }
    let kind = |character| match character {
        'A'..='Z' => 'A',
        'a'..='z' => 'a',
        '0'..='9' => '0',
        other => other,
    };
    let mut kinds: Vec<char> = word.chars().map(kind).collect();
    kinds.dedup();
    (has_digit(word) || word.contains(['_', '.', '/'])).then(|| Form::Shape(String::from_iter(kinds)))
}

pub fn forms_in(text: &str) -> Forms {
    let mut forms = Forms::new();
    for word in normalised(text).split(|c| !is_in_identifier(c)) {
        let word = word.trim_matches(['.', '/', '-', '#']);
        let prefixes = prefixes(word);
        if prefixes.is_empty() || word.contains('@') {
            forms.extend(shape(word));
        } else {
            forms.extend(prefixes);
        }
    }
    forms
}

/// The forms of the examples in an input's schema.
pub fn forms_of_input(name: &str, schema: &Value) -> Forms {
    let (name, description) = (name.to_lowercase(), schema["description"].as_str().unwrap_or(""));
    if name.contains("email") || schema["format"] == "email" {
        return [Form::Email].into();
    }
    let in_description = EXAMPLE_MARKERS.iter().find_map(|marker| description.split_once(marker));
    let examples = format!("{} {} {}", in_description.unwrap_or_default().1, schema["examples"], schema["example"]);
    let mut forms = forms_in(&examples);
    forms.extend(prefixes(description));
    // People choose names freely, so one like `sample-vm-1` says nothing of the others.
    forms.retain(|form| if form.is_prefix() { !name.ends_with("name") } else { schema["type"] == "string" });
    forms
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_query_gives_an_input_when_a_word_looks_like_its_example() {
        let text = |description: &str| json!({"type": "string", "description": description});
        let cases = [
            ("order_id", text("The order, such as ORD-1000"), "ＯＲＤ-4411を消して", "check-in on 2027-03-01"),
            ("customer", json!({"type": "string", "examples": ["cus_A1"]}), "Bill cus_Lw62Fq.", "Bill sub_Lw62Fq."),
            ("depot", text("The depot, e.g. AMS1"), "PUS12 차고지", "Depot 12, or TRK-1"),
            ("repo", text("Such as it is, such as acme/widgets"), "in tools/ocr?", "in tools."),
            ("commit", text("Its hash, such as 0a1b2c3"), "revert 9fe41d07", "revert 94104107, defaced"),
            ("host_email", text("Their host"), "ask jo-2@example.org", "ask Jo"),
        ];
        for (name, schema, giving, lacking) in cases {
            let forms = forms_of_input(name, &schema);
            assert!(!forms.is_disjoint(&forms_in(giving)), "{giving}");
            assert!(forms.is_disjoint(&forms_in(lacking)), "{lacking}");
        }
        assert_eq!(forms_of_input("name", &text("Its name, such as sample-vm-1")), Forms::new());
    }
}
