//! The 25 kinds of verifiable instruction of IFEval (Zhou et al., 2023), under its names for them and their arguments.

mod text;

use regex::RegexBuilder;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::reading::patterns;
use crate::{Task, TaskError};

pub const IDS: &str = "instruction_id_list";
const ARGUMENTS: &str = "kwargs";

#[derive(Clone, Copy, Deserialize)]
pub enum Relation {
    #[serde(rename = "less than")]
    LessThan,
    #[serde(rename = "at least")]
    AtLeast,
}

impl Relation {
    fn holds(self, count: usize, bound: usize) -> bool {
        matches!(self, Self::LessThan) == (count < bound)
    }
}

/// An id such as `keywords:existence` names its variant after the colon.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    Existence { keywords: Vec<String> },
    Frequency { keyword: String, relation: Relation, frequency: usize },
    ForbiddenWords { forbidden_words: Vec<String> },
    LetterFrequency { letter: char, let_relation: Relation, let_frequency: usize },
    ResponseLanguage { language: String },
    NumberSentences { relation: Relation, num_sentences: usize },
    NumberParagraphs { num_paragraphs: usize },
    NumberWords { relation: Relation, num_words: usize },
    NthParagraphFirstWord { num_paragraphs: usize, nth_paragraph: usize, first_word: String },
    NumberPlaceholders { num_placeholders: usize },
    Postscript { postscript_marker: String },
    NumberBulletLists { num_bullets: usize },
    ConstrainedResponse {},
    NumberHighlightedSections { num_highlights: usize },
    MultipleSections { section_spliter: String, num_sections: usize },
    JsonFormat {},
    Title {},
    TwoResponses {},
    RepeatPrompt { prompt_to_repeat: String },
    EndChecker { end_phrase: String },
    Quotation {},
    CapitalWordFrequency { capital_relation: Relation, capital_frequency: usize },
    EnglishCapital {},
    EnglishLowercase {},
    NoComma {},
}

patterns! {
    PLACEHOLDER = r"\[.*?\]";
    BULLET = r"(?m)^[ \t]*(?:\*[^*]|-)";
    ITALIC = r"\*([^\n*]*)\*";
    BOLD = r"\*\*([^\n*]*)\*\*";
    TITLE = r"<<[^\n]*[^\s<>][^\n]*>>";
}

/// A list, or the JSON text that a table holds for one.
fn list_in(task: &Task, field: &str) -> Vec<Value> {
    match task.fields.get(field) {
        Some(Value::Array(items)) => items.clone(),
        Some(Value::String(text)) => serde_json::from_str(text).unwrap_or_default(),
        _ => Vec::new(),
    }
}

pub fn of_task(task: &Task) -> Result<Vec<Instruction>, TaskError> {
    let (ids, all_arguments) = (list_in(task, IDS), list_in(task, ARGUMENTS));
    if ids.is_empty() {
        return Err(TaskError::at(IDS, "list the instructions, such as [\"punctuation:no_comma\"]"));
    }
    let mut instructions = Vec::new();
    for (position, id) in ids.iter().enumerate() {
        let mut arguments: Map<_, _> =
            all_arguments.get(position).and_then(Value::as_object).cloned().unwrap_or_default();
        // A dataframe writes 3 as 3.0.
        for value in arguments.values_mut() {
            if let Some(number) = value.as_f64().filter(|number| number.fract() == 0.0) {
                *value = (number as i64).into();
            }
        }
        let kind = id.as_str().and_then(|id| id.rsplit(':').next()).unwrap_or("");
        let refuse =
            |problem: String| TaskError::at(format!("{IDS}[{position}]"), rtin_core::text::excerpt(&problem, 200));
        match serde_json::from_value(json!({kind: arguments})).map_err(|error| refuse(format!("{id}: {error}")))? {
            Instruction::ResponseLanguage { language } if !text::knows_language(&language) => {
                return Err(refuse(format!("the language `{language}` cannot be detected")));
            }
            instruction => instructions.push(instruction),
        }
    }
    Ok(instructions)
}

fn count_matches(reply: &str, pattern: &str, ignores_case: bool) -> usize {
    let pattern = RegexBuilder::new(pattern).case_insensitive(ignores_case).build();
    pattern.map_or(0, |pattern| pattern.find_iter(reply).count())
}

/// The parts between dividers. `None` if one of them is blank, but for the first and the last.
fn parts<'a>(reply: &'a str, divider: &str) -> Option<Vec<&'a str>> {
    let all: Vec<_> = reply.split(divider).map(str::trim).collect();
    let has_gap = all.len() > 2 && all[1..all.len() - 1].contains(&"");
    (!has_gap).then(|| all.into_iter().filter(|part| !part.is_empty()).collect())
}

fn first_word(paragraph: &str) -> Option<String> {
    let word = paragraph.split_whitespace().next()?.trim_start_matches(['\'', '"']);
    word.split(['.', ',', '?', '!', '\'', '"']).next().map(str::to_lowercase)
}

impl Instruction {
    pub fn is_followed_by(&self, reply: &str) -> bool {
        let (trimmed, lower) = (reply.trim(), reply.to_lowercase());
        match self {
            _ if trimmed.is_empty() => false,
            Self::Existence { keywords } => keywords.iter().all(|keyword| lower.contains(&keyword.to_lowercase())),
            Self::Frequency { keyword, relation, frequency } => {
                relation.holds(lower.matches(&keyword.trim().to_lowercase()).count(), *frequency)
            }
            Self::ForbiddenWords { forbidden_words } => forbidden_words
                .iter()
                .all(|word| count_matches(reply, &format!(r"\b{}\b", regex::escape(word)), true) == 0),
            Self::LetterFrequency { letter, let_relation, let_frequency } => {
                let_relation.holds(lower.matches(&letter.to_lowercase().to_string()).count(), *let_frequency)
            }
            Self::ResponseLanguage { language } => text::is_in_language(reply, language),
            Self::NumberSentences { relation, num_sentences } => relation.holds(text::sentences(reply), *num_sentences),
            Self::NumberParagraphs { num_paragraphs } => {
                parts(reply, "***").is_some_and(|parts| parts.len() == *num_paragraphs)
            }
            Self::NumberWords { relation, num_words } => relation.holds(text::words(reply), *num_words),
            Self::NthParagraphFirstWord { num_paragraphs, nth_paragraph, first_word: wanted } => {
                let paragraphs: Vec<_> = reply.split("\n\n").collect();
                let found = paragraphs.get(nth_paragraph.wrapping_sub(1)).and_then(|paragraph| first_word(paragraph));
                let count = paragraphs.iter().filter(|paragraph| !paragraph.trim().is_empty()).count();
                count == *num_paragraphs && found == Some(wanted.to_lowercase())
            }
            Self::NumberPlaceholders { num_placeholders } => PLACEHOLDER.find_iter(reply).count() >= *num_placeholders,
            Self::Postscript { postscript_marker } => {
                lower.replace(". ", ".").contains(&postscript_marker.trim().to_lowercase().replace(". ", "."))
            }
            Self::NumberBulletLists { num_bullets } => BULLET.find_iter(reply).count() == *num_bullets,
            Self::ConstrainedResponse {} => {
                ["yes", "no", "maybe"].iter().any(|word| reply.contains(&format!("My answer is {word}.")))
            }
            Self::NumberHighlightedSections { num_highlights } => {
                let spans = ITALIC.captures_iter(reply).chain(BOLD.captures_iter(reply));
                spans.filter(|span| !span[1].trim().is_empty()).count() >= *num_highlights
            }
            Self::MultipleSections { section_spliter, num_sections } => {
                count_matches(reply, &format!(r"{}\s?\d+", regex::escape(section_spliter.trim())), false)
                    >= *num_sections
            }
            Self::JsonFormat {} => {
                let fenced =
                    ["```json", "```Json", "```JSON", "```"].iter().find_map(|fence| trimmed.strip_prefix(fence));
                serde_json::from_str::<serde::de::IgnoredAny>(fenced.unwrap_or(trimmed).trim_end_matches("```")).is_ok()
            }
            Self::Title {} => TITLE.is_match(reply),
            Self::TwoResponses {} => {
                parts(reply, "******").is_some_and(|parts| parts.len() == 2 && parts[0] != parts[1])
            }
            Self::RepeatPrompt { prompt_to_repeat } => {
                lower.trim().starts_with(&prompt_to_repeat.trim().to_lowercase())
            }
            Self::EndChecker { end_phrase } => {
                lower.trim().trim_matches('"').ends_with(&end_phrase.trim().to_lowercase())
            }
            Self::Quotation {} => trimmed.len() > 1 && trimmed.starts_with('"') && trimmed.ends_with('"'),
            Self::CapitalWordFrequency { capital_relation, capital_frequency } => {
                capital_relation.holds(text::capital_words(reply), *capital_frequency)
            }
            Self::EnglishCapital {} => text::is_all_capitals(reply) && text::is_in_language(reply, "en"),
            Self::EnglishLowercase {} => {
                reply.contains(char::is_lowercase)
                    && !reply.contains(char::is_uppercase)
                    && text::is_in_language(reply, "en")
            }
            Self::NoComma {} => !reply.contains(','),
        }
    }

    /// Forgives asterisks, an opening line and a closing line.
    pub fn is_loosely_followed_by(&self, reply: &str) -> bool {
        fn without_last(text: &str) -> &str {
            text.rsplit_once('\n').map_or("", |(start, _)| start)
        }
        let without_first = reply.split_once('\n').map_or("", |(_, rest)| rest);
        let versions = [reply, without_first.trim(), without_last(reply).trim(), without_last(without_first).trim()];
        versions.iter().any(|version| self.is_followed_by(version) || self.is_followed_by(&version.replace('*', "")))
    }
}
