//! The one extractor that reads every condition's replies.

use serde_json::{Map, Value};

const MARKER: &str = "answer";

/// Where the text after each marker begins, last marker first. A marker is `Final answer:` anywhere or `Answer:` at
/// the start of a line, in any case, with or without Markdown emphasis.
fn marker_ends(reply: &str) -> Vec<usize> {
    let lower = reply.to_ascii_lowercase();
    let ends = lower.rmatch_indices(MARKER).filter_map(|(start, _)| {
        let before = lower[..start].trim_end_matches([' ', '\t', '*', '#']);
        let introduced = before.is_empty() || before.ends_with('\n') || before.ends_with("final");
        let after = lower[start + MARKER.len()..].trim_start_matches([' ', '*']).strip_prefix(':')?;
        introduced.then_some(lower.len() - after.len())
    });
    ends.collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer<'a> {
    pub text: &'a str,
    pub marked: bool,
}

/// The paragraph after the last marker or, with no marker, the whole reply.
pub fn final_answer(reply: &str) -> Answer<'_> {
    let Some(start) = marker_ends(reply).first().copied() else {
        return Answer { text: reply.trim(), marked: false };
    };
    let rest = reply[start..].trim_start().trim_start_matches("**").trim_start();
    let paragraph = rest.split("\n\n").flat_map(|text| text.split("\n\r\n")).next().unwrap_or(rest);
    Answer { text: paragraph.trim_end().trim_end_matches("**").trim_end(), marked: true }
}

/// The JSON object that is the reply, follows its marker, or stands in its last code fence.
pub fn json_object(reply: &str) -> Option<Map<String, Value>> {
    let last_fence = reply.rmatch_indices("```").nth(1).map(|(start, _)| start);
    let whole = serde_json::from_str(reply).ok();
    whole.or_else(|| {
        marker_ends(reply).into_iter().take(1).chain(last_fence).chain([0]).find_map(|start| {
            let rest = &reply[start..];
            serde_json::Deserializer::from_str(&rest[rest.find('{')?..]).into_iter().next()?.ok()
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_last_marked_paragraph_or_the_whole_reply() {
        let cases = [
            (" 42 \n", "42"),
            ("Final answer: 1\nNo, wait.\nFINAL ANSWER: 2", "2"),
            ("**Final Answer:** Oslo\n\nI hope that helps.", "Oslo"),
            ("**Final answer**: **Oslo**", "Oslo"),
            ("İİ reasoning\nAnswer:\nline one\nline two", "line one\nline two"),
            ("A wrong answer: 3", "A wrong answer: 3"),
            ("Final answer:", ""),
        ];
        for (reply, answer) in cases {
            assert_eq!(final_answer(reply).text, answer, "{reply:?}");
        }
    }

    #[test]
    fn finds_the_object_however_it_is_wrapped() {
        let replies = [
            r#"{"a": 1, "note": "Final answer: {}"}"#,
            "Not {\"a\": 0}.\nFinal answer: {\"a\": 1} Done.",
            "Use {braces}.\n```json\n{\"a\": 1}\n```",
            "Here: {\"a\": 1}",
        ];
        for reply in replies {
            assert_eq!(json_object(reply).unwrap()["a"], 1, "{reply:?}");
        }
        assert_eq!(json_object(r#"{"outer": {"a": 1}, "cut"#), None);
        assert_eq!(json_object(&"[{\"a\":".repeat(10_000)), None);
    }
}
