//! The words that a statement gives as its answer.

use super::statement::{Marker, Statement};
use super::{Reading, bold_spans, gives_up, normal_form, sentences};

patterns! {
    LATEX_TEXT = r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf)|mbox)\s*\{([^{}]*)\}";
    REMARK = r"(?i)\s\(|\s[-—–]\s|—|;|,? (?:because|since)\b|, (?:which|as|not|the|a|an|it)\b";
    HEDGE = r"(?i)\b(?:or|either|maybe|perhaps|possibly)\b";
    NEGATION = r"(?i)\b(?:not|never|neither|nor|wrong|incorrect|if|whether)\b|n['’]t\b";
    COPULA = r"(?i)(?: is| are| was| were|\bit['’]s| would be| must be)(?: (?:called|named|known as|in fact|actually|indeed))?:? ";
    YES_OR_NO = r"(?i)^\W*(yes|no|true|false)(?:\*\*)?(?:[,.!;:—]| -)";
    /// Words that lead up to the answer itself, as in "the city of Lima" or "the largest planet, Jupiter".
LEAD_IN = r"^(?:(?:in|at|on|by|from) |(?:[Tt]he |its )(?:[\w'’-]+ ){0,3}?(?:(?:city|town|state|island|province|month|name) of |(?:planet|element|colou?r|word|letter|river) |[a-z]+, ))";
/// As in "Sentiment: positive".
    LABEL = r"^\W*(?:\p{L}+ ){0,2}\p{L}+\**:\** ";
    INITIALS = r"\b([a-z]\.) ([a-z]\.)";
    /// A statement that is about the answer, and is not one.
    COMMENT = r"(?i)^(?:correct|right|wrong|incorrect|clear|unclear|consistent|reasonable|as follows|based on)\b";
}

/// Without case, emphasis, quotes, a leading article, commas and closing punctuation.
pub fn plain(text: &str) -> String {
    let text = normal_form(&LATEX_TEXT.replace_all(text, "$1")).replace('’', "'").replace(", ", " ");
    let text = INITIALS.replace_all(&text, "$1$2");
    let mut bare = &*text;
    loop {
        let mut next = bare.trim().trim_end_matches(['.', '!', ',', '。']);
        let wrappers =
            [("**", "**"), ("*", "*"), ("`", "`"), ("\"", "\""), ("'", "'"), ("“", "”"), ("$", "$"), ("\\(", "\\)")];
        for (open, close) in wrappers {
            next = next.strip_prefix(open).and_then(|inner| inner.strip_suffix(close)).unwrap_or(next);
        }
        // Bold that began before the marker.
        next = next.strip_suffix("**").filter(|inner| !inner.contains("**")).unwrap_or(next);
        if next.is_empty() || next.len() == bare.len() {
            break;
        }
        bare = next;
    }
    if !bare.contains(char::is_alphanumeric) {
        return bare.replace(' ', "");
    }
    ["the ", "a ", "an "].iter().find_map(|article| bare.strip_prefix(article)).unwrap_or(bare).to_owned()
}

/// The phrase without any words that only lead up to it, and as it is.
fn without_lead_in(phrase: &str) -> Vec<&str> {
    LEAD_IN.find(phrase).map(|lead_in| &phrase[lead_in.end()..]).into_iter().chain([phrase]).collect()
}

/// Whether the sentence only repeats its question, and adds the target: "Verdi wrote Aida", to "Who wrote Aida?".
pub fn adds_only(sentence: &str, question: &str, target: &str) -> bool {
    const JOINING: [&str; 14] = ["the", "a", "an", "is", "are", "was", "were", "it", "of", "by", "in", "at", "on", "s"];
    let words = |text: &str| -> Vec<String> {
        let plain = normal_form(text);
        plain
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty() && !JOINING.contains(word))
            .map(str::to_owned)
            .collect()
    };
    let (asked, mut added) = (words(question), words(sentence));
    let is_plain = !HEDGE.is_match(sentence) && !NEGATION.is_match(sentence) && !sentence.contains('?');
    added.retain(|word| !asked.contains(word));
    // Only a name can be found so. In any other target, signs and small words may matter.
    let is_name =
        target.chars().all(|c| c.is_alphabetic() || c == ' ') && !added.is_empty() && sentence.contains(&plain(target));
    is_plain && is_name && added == words(target) && words(sentence).len() > added.len()
}

/// The parts of a sentence that may be its answer, the likeliest first.
fn parts_of(sentence: &str, is_whole_reply: bool) -> Vec<&str> {
    let unremarked = REMARK.find(sentence).map_or(sentence, |remark| &sentence[..remark.start()]);
    if HEDGE.is_match(sentence) || NEGATION.is_match(unremarked) || gives_up(sentence) || sentence.ends_with('?') {
        return Vec::new();
    }
    let mut parts = bold_spans(unremarked);
    parts.truncate(usize::from(parts.len() == 1));
    parts.extend(LABEL.find(unremarked).map(|label| &unremarked[label.end()..]));
    if let Some(copula) = COPULA.find_iter(unremarked).last() {
        parts.extend(without_lead_in(&unremarked[copula.end()..]));
        parts.extend(is_whole_reply.then_some(&unremarked[..copula.start()]));
    }
    parts.extend(without_lead_in(unremarked).into_iter().rev().take(if parts.is_empty() { 2 } else { 1 }).rev());
    parts
}

/// Every fair reading of the statement, in [`plain`] form. The first is the likeliest.
pub fn phrases_in(statement: Statement<'_>) -> Reading<Vec<String>> {
    let (text, all) = (statement.text.trim(), sentences(statement.text));
    let (Some(first), Some(last)) = (all.first(), all.last()) else { return Reading::Nothing };
    if statement.marker == Marker::Phrase && COMMENT.is_match(text) && text.contains(' ') {
        return Reading::Nothing;
    }
    let mut parts = Vec::from_iter(YES_OR_NO.captures(text).and_then(|found| found.get(1)).map(|word| word.as_str()));
    if !parts.is_empty() && HEDGE.is_match(first) && first.split_whitespace().count() < 6 {
        return Reading::Unclear;
    }
    if statement.marker == Marker::None {
        // A reply may open with the bare answer, and explain it after.
        let is_bare = all.len() > 1 && first.split_whitespace().count() <= 3 && !first.ends_with([':', '!', '?']);
        let stands =
            !all[1..].iter().any(|later| NEGATION.is_match(later) || HEDGE.is_match(later) || later.len() < 20);
        parts.extend(parts_of(last, all.len() == 1));
        if all.len() > 1 && stands && (is_bare || all.len() <= 3) {
            parts.splice(..0, parts_of(first, false));
        }
    } else if !all.get(1).is_some_and(|next| next.starts_with("Or ")) {
        parts.extend(parts_of(first, true));
    }
    parts.extend([text, statement.paragraph]);
    Reading::One(parts.into_iter().map(plain).collect())
}
