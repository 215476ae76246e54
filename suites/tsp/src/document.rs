//! Finds the long documents within a task's input, so that they can be divided while its question stays whole.

use std::ops::Range;

use crate::parts::SEAMS;
use crate::task::Task;

const OPENING_TAG: &str = "<document>";
const CLOSING_TAG: &str = "</document>";
/// With more than this outside the tags, they are part of the document and do not mark it.
const MOST_UNTAGGED_BYTES: usize = 32_000;
/// A shorter text is all question.
const LEAST_BYTES: usize = 8000;
/// How much of each end of an untagged text is taken for its question. A paragraph that ends within this stays whole.
const END_BYTES: Range<usize> = 2000..6000;

/// The documents' places in `shown`, in order. `shown` is the input as a model gets it, after any prompt template.
///
/// Each is looked for in one of the task's own texts, so that choices and the template's words are never cut.
pub fn documents_in(task: &Task, shown: &str) -> Vec<Range<usize>> {
    let mut texts = vec![task.input.as_str()];
    texts.extend(task.fields.values().filter_map(|field| field.as_str()));
    texts.extend(task.history.iter().map(|turn| turn.content.as_str()));
    // A template may join or rewrite texts, and then none of them stands in `shown`.
    texts.push(shown);

    let mut documents: Vec<Range<usize>> = Vec::new();
    for text in texts {
        let Some(within) = document_of(text) else { continue };
        let Some(offset) = shown.find(text) else { continue };
        let place = offset + within.start..offset + within.end;
        if documents.iter().all(|known| known.end <= place.start || place.end <= known.start) {
            documents.push(place);
        }
    }
    documents.sort_by_key(|place| place.start);
    documents
}

fn document_of(text: &str) -> Option<Range<usize>> {
    if text.len() < LEAST_BYTES {
        return None;
    }
    Some(between_tags(text).unwrap_or_else(|| between_ends(text)))
}

/// From the first opening tag that begins a line to the last closing tag that ends one, if a question stands outside.
fn between_tags(text: &str) -> Option<Range<usize>> {
    let begins_line = |at: &usize| *at == 0 || text[..*at].ends_with('\n');
    let ends_line = |at: &usize| text[at + CLOSING_TAG.len()..].chars().next().is_none_or(|c| "\r\n".contains(c));
    let opening = text.match_indices(OPENING_TAG).map(|(at, _)| at).find(begins_line)?;
    let closing = text.rmatch_indices(CLOSING_TAG).map(|(at, _)| at).find(ends_line)?;
    let (before, after) = (&text[..opening], &text[closing + CLOSING_TAG.len()..]);
    let has_question = !before.trim().is_empty() || !after.trim().is_empty();
    let inside = opening + OPENING_TAG.len()..closing;
    let is_most = before.len() + after.len() <= MOST_UNTAGGED_BYTES.min(inside.len());
    (has_question && is_most).then_some(inside)
}

/// All but the text's two ends, since the question may be at either.
fn between_ends(text: &str) -> Range<usize> {
    let most = END_BYTES.end.min(text.len() / 3);
    let boundary = |offset| text.floor_char_boundary(offset);
    let head = boundary(END_BYTES.start)..boundary(most);
    let tail = boundary(text.len() - most)..boundary(text.len() - END_BYTES.start);
    let first = |seam: &&str| Some(head.start + text[head.clone()].find(seam)? + seam.len());
    let last = |seam: &&str| Some(tail.start + text[tail.clone()].rfind(seam)? + seam.len());
    let start = SEAMS.iter().find_map(|kind| kind.iter().filter_map(first).min());
    let end = SEAMS.iter().find_map(|kind| kind.iter().filter_map(last).max());
    start.unwrap_or(head.start)..end.unwrap_or(tail.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What stays of the input, with `…` for each document.
    fn question_of(task: &Task, shown: &str) -> String {
        let mut question = shown.to_owned();
        for place in documents_in(task, shown).into_iter().rev() {
            question.replace_range(place, "…");
        }
        question
    }

    fn question_in(input: &str) -> String {
        question_of(&Task { input: input.to_owned(), ..Task::default() }, input)
    }

    #[test]
    fn tags_mark_the_document_exactly() {
        let text = "One line.\n</document>\n".repeat(1000);
        let question = "What does <document> or </document> mean? ".repeat(100);
        let input = format!("Read the <document>.\n<document>\n{text}</document>\n\n{question}");
        assert_eq!(question_in(&input), format!("Read the <document>.\n<document>…</document>\n\n{question}"));
    }

    #[test]
    fn without_tags_a_question_at_either_end_stays_whole() {
        let question = format!("Who{}?", " and who".repeat(600));
        for sentence in ["The pump ran. ", "The pump ran.\n\n", "水泵整夜运转。", "ปั๊มทำงาน", "पंप चला। ", "x"]
        {
            let text = sentence.repeat(20_000);
            let tagged_whole = format!("<document>\n{text}\n\n{question}\n</document>");
            for input in [format!("{question}\n\n{text}"), format!("{text}\n\n{question}"), tagged_whole] {
                let kept = question_in(&input);
                assert!(kept.contains(&question) && kept.len() <= 2 * END_BYTES.end + 3, "{sentence}");
            }
        }
        assert_eq!(question_in(&question), question);
    }

    #[test]
    fn a_template_s_words_stay_around_each_long_field() {
        let [first, second] = ["One. ", "Two. "].map(|sentence| sentence.repeat(9000));
        let fields = serde_json::json!({"a": first, "b": second, "unshown": "Three. ".repeat(9000)});
        let task = Task { fields: serde_json::from_value(fields).unwrap(), ..Task::default() };
        let question = "Which is longer?\n\n".repeat(500);
        let kept = question_of(&task, &format!("{first}{question}{second}"));
        assert!(kept.contains(&question) && kept.matches('…').count() == 2 && kept.len() < 20_000);
        assert!(question_of(&task, &first.to_uppercase()).len() < 5000);
    }
}
