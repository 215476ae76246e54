//! The one extractor that reads every condition's replies.

use crate::objects::{Object, objects_in};

const MARKER: &str = "answer";
const DECORATION: [char; 4] = [' ', '\t', '*', '#'];

/// Where the text after the last marker begins. A marker is `Final answer:` or `final answer is:` anywhere, `Answer:`
/// at the start of a line, or `Final answer` as a heading; in any case, with or without Markdown emphasis.
fn marker_end(reply: &str) -> Option<usize> {
    let lower = reply.to_ascii_lowercase();
    let opens_line = |before: &str| before.is_empty() || before.ends_with('\n');
    lower.rmatch_indices(MARKER).find_map(|(start, _)| {
        let before = lower[..start].trim_end_matches(DECORATION);
        let before_final = before.strip_suffix("final").map(|before| before.trim_end_matches(DECORATION));
        let after = lower[start + MARKER.len()..].trim_start_matches([' ', '*']);
        let rest = match before_final {
            Some(before) if opens_line(before) && after.starts_with(['\r', '\n']) && !after.trim().is_empty() => after,
            Some(_) => after.strip_prefix("is").unwrap_or(after).strip_prefix(':')?,
            None => after.strip_prefix(':').filter(|_| opens_line(before))?,
        };
        Some(lower.len() - rest.len())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer<'a> {
    pub text: &'a str,
    /// `text` and the lines that follow it up to a blank one, for a target of several lines.
    pub paragraph: &'a str,
    pub marked: bool,
}

fn without_emphasis(text: &str) -> &str {
    let text = text.trim();
    let closed = text.strip_suffix("**.").or_else(|| text.strip_suffix("**"));
    closed.map_or(text, |closed| closed.trim_start_matches("**").trim())
}

/// The rest of the last marker's line or, where that only introduces the answer, the paragraph below. With no marker,
/// the whole reply.
pub fn final_answer(reply: &str) -> Answer<'_> {
    let Some(start) = marker_end(reply) else {
        return Answer { text: reply.trim(), paragraph: reply.trim(), marked: false };
    };
    let rest = reply[start..].trim_start_matches("**");
    let line = without_emphasis(rest.lines().next().unwrap_or(""));
    let lines = rest.trim_start().split_inclusive('\n').take_while(|line| !line.trim().is_empty());
    let paragraph = without_emphasis(&rest.trim_start()[..lines.map(str::len).sum()]);
    let is_introduction = line.is_empty() || line.ends_with(':') || ["$$", "\\["].contains(&line);
    Answer { text: if is_introduction { paragraph } else { line }, paragraph, marked: true }
}

/// Of the reply's JSON objects that are `wanted`, the first after its marker, or else the last: drafts come first.
pub fn json_object(reply: &str, wanted: impl Fn(&Object) -> bool) -> Option<Object> {
    let marked = marker_end(reply).and_then(|start| objects_in(&reply[start..]).find(&wanted));
    marked.or_else(|| objects_in(reply).filter(&wanted).last())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_last_marked_line_or_the_whole_reply() {
        let cases = [
            (" 42 \n", "42"),
            ("Final answer: 1\nNo, wait.\nFINAL ANSWER: 2", "2"),
            ("**Final Answer:** Oslo\n\nI hope that helps.", "Oslo"),
            ("**Final answer**: **Oslo**", "Oslo"),
            ("İİ reasoning\nAnswer:\nline one\nline two", "line one\nline two"),
            ("A wrong answer: 3", "A wrong answer: 3"),
            ("Final answer:", ""),
            ("Final answer: 18\nCheck: 18 + 12 = 30", "18"),
            ("**Final answer:**\nOslo\n \nI hope that helps.", "Oslo"),
            ("Final answer: **Oslo**.", "Oslo"),
            ("Final answer: **kwargs", "**kwargs"),
            ("### Final Answer\r\nOslo", "Oslo"),
            ("So the final answer is: Oslo", "Oslo"),
            ("Final answer: Oslo\n\nThat is my final answer\nas asked.", "Oslo"),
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
            "A draft: {\"a\": 0}\nCorrected: {\"a\": 1}\nIt fits {\"type\": \"object\"}.",
        ];
        let find = |reply: &str| json_object(reply, |object| object.contains_key("a"));
        for reply in replies {
            assert_eq!(find(reply).unwrap()["a"], 1, "{reply:?}");
        }
        assert_eq!(find(r#"{"outer": {"a": 1}, "cut"#), None);
        assert_eq!(find(&"[{\"a\":".repeat(10_000)), None);
    }
}
