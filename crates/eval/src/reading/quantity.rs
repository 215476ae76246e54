//! The one number that a statement gives as its answer.

use whatlang::Lang;

use super::number::{Mention, Number, mentions};
use super::statement::{Marker, Statement};
use super::{Reading, bold_spans, gives_up, sentences};

/// These write 2,5 for two and a half, and 70.000 for seventy thousand.
const DECIMAL_COMMA: [Lang; 12] = [
    Lang::Deu,
    Lang::Fra,
    Lang::Spa,
    Lang::Por,
    Lang::Ita,
    Lang::Nld,
    Lang::Rus,
    Lang::Pol,
    Lang::Tur,
    Lang::Ind,
    Lang::Vie,
    Lang::Dan,
];
/// The zeros of Arabic, Persian, Devanagari, Bengali, Telugu, Thai and full-width digits.
const ZEROS: [u32; 7] = [0x660, 0x6f0, 0x966, 0x9e6, 0xc66, 0xe50, 0xff10];
const SMALL_NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen \
                             sixteen seventeen eighteen nineteen";
const TENS: &str = "twenty thirty forty fifty sixty seventy eighty ninety";

patterns! {
    SEPARATED = r"[0-9]+(?:[.,][0-9]+)+( ?(?:€|Euro))?";
    DOTTED_THOUSANDS = r"^[1-9][0-9]{0,2}(?:\.[0-9]{3})+(?:,[0-9]+)?$";
    LAKHS = r"^[0-9]{1,2}(?:,[0-9]{2})+,[0-9]{3}$";
    DENIED = r"(?i)(?:\bnot|n['’]t|\bnever|\bcannot|rather than|instead of|\bnicht|\bpas|\bno es|不是|≠|\\neq?|!=)(?: (?:be|equal(?: to)?|exactly|just))?[\s$€£*(\\]*$";
    BOUNDED = r"(?i)(?:[<>≤≥±∓]=?|\\(?:[lg]eq?|[lg]t|pm|mp|[lg]eqslant)|\+/-|plus or minus|at (?:least|most)|(?:more|less|fewer|greater|smaller|larger|higher|lower) than(?: or equal to)?|\b(?:is|be) (?:over|under|above|below)|^\W*(?:over|under|above|below|up to))[\s$€£*]*$";
    OPEN_ENDED = r"(?i)^(?:\+\W*$|(?: \w+)? or (?:more|less|fewer|above|below|higher|lower|greater|so)\b|(?: \w+)?,? at (?:most|least)\W*$|\s*(?:[<>≤≥]|\\[lg]eq?\b)\s*[a-z]\b)";
    /// A function or an operator, which makes the number a part of something else.
    OPERAND_BEFORE = r"(?:(?:\b|\\)(?:ln|log|sin|cos|tan|exp)[\s({_]*|(?:\b[a-z]|\))\s*(?:[-+*/×]|\\times|\\cdot)\s*|\b[a-z]_\{?|(?i:\b(?:root|half) of ))$";
    /// Words that make the number a part of a larger one.
    CONTINUED = r"^ (?:dozen|and a half|thirds|halves|fourths|fifths)\b|^ (?:hours?|minutes?|feet|dollars?|years?),? (?:and )?[0-9]+ (?:minute|second|inch|cent|month)";
    MINUS = r"(?i)(^\W*|\b(?:is|be) )(?:minus|negative) ([0-9])";
    DATE = r"\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* [0-9]{1,2}(?:st|nd|rd|th)?, ([0-9]{4})";
    /// Before a number that only says what the answer is about, as in "$64 for the 16 glasses".
    CIRCUMSTANCE = r"(?i)\b(?:for|from|in|over|after|across|during|on|with|among)(?: (?:the|all|all the|her|his|their|these|those|\w+ing))? $";
    OPERAND_AFTER = r"^(?:[abeijnpqruw-z]\b|\s*[-+*×]\s*(?:[a-z]\b[^\w ]*(?:$|\s*[-+=])|\\[a-z])|\s*\\(?:ln|log|sin|cos|tan)|\s*(?:factorial|squared|cubed|pi)\b|!\s*(?:\$|\\\)))";
    ALTERNATIVE = r"(?i)^[^0-9.;:]{0,16}(?:\b(?:or|oder|ou|o|или|maybe|perhaps|possibly)\b|或)[^0-9.;:]{0,16}$";
    JOINED = r"(?i)^[\s$€£%*\\()]*(?:[-+*/×x,:~;]|to|,? ?and|\\times|\\cdot)?[\s$€£*\\()]*$";
    REMARK = r"(?i)\s\(|\s[—–]\s|—|\b(?:because|since|which|given that)\b";
    OPENS_WITH_NUMBER = r"(?i)^(?:[\s$€£*~≈+`\x22:\[(]|\\\(|\\\[|about|approximately|exactly|roughly|therefore|thus|indeed|,)*$";
    ASKS_IN_MILLIONS = r"(?i)\b(?:in|how many) (thousand|million|billion|dozen)";
}

fn with_ascii_digits(text: &str) -> String {
    let ascii = |character: char| {
        let digit = ZEROS.iter().find_map(|zero| u32::from(character).checked_sub(*zero).filter(|digit| *digit < 10));
        digit.and_then(|digit| char::from_digit(digit, 10)).unwrap_or(character)
    };
    text.chars().map(ascii).collect()
}

/// Rewrites numbers as English has them. `question` helps to tell the language.
fn with_english_separators(text: &str, question: &str) -> String {
    let uses_decimal_comma = || {
        let found = whatlang::detect(&format!("{question} {text}")).filter(|found| found.confidence() > 0.25);
        found.is_some_and(|found| DECIMAL_COMMA.contains(&found.lang()))
    };
    let respell = |found: &regex::Captures<'_>| {
        let euros = found.get(1).map_or("", |euros| euros.as_str());
        let number = &found[0][..found[0].len() - euros.len()];
        let (marks, decimals) = (number.matches(['.', ',']).count(), number.rsplit(['.', ',']).next().unwrap_or(""));
        let respelled = if LAKHS.is_match(number) {
            number.replace(',', "")
        } else if DOTTED_THOUSANDS.is_match(number) && (marks > 1 || !euros.is_empty() || uses_decimal_comma()) {
            number.replace('.', "").replace(',', ".")
        } else if marks == 1 && (decimals.len() != 3 || number.starts_with("0,")) {
            number.replace(',', ".")
        } else {
            number.to_owned()
        };
        respelled + euros
    };
    SEPARATED.replace_all(text, respell).into_owned()
}

/// Such as "forty-two", where it ends the text or is all of a short one but its unit.
fn with_digits_for_words(text: &str) -> String {
    let value = |word: &str| {
        let small = SMALL_NUMBERS.split(' ').position(|name| name == word);
        small.or_else(|| Some(20 + 10 * TENS.split(' ').position(|name| name == word)?))
    };
    let (lower, mut words) = (text.to_lowercase(), Vec::new());
    for word in lower.split_whitespace() {
        let parts = word.trim_matches(|c: char| !c.is_alphabetic()).split('-');
        words.push(parts.map(value).sum::<Option<usize>>().map_or(word.to_owned(), |number| number.to_string()));
    }
    // "One" is also a pronoun.
    if words.len() > 2 && words.last().is_some_and(|word| word != "1") {
        words.retain(|word| word != "1");
    }
    words.join(" ").replace(" hundred", "00")
}

/// The answer within one sentence. `is_announced` where the sentence follows a marker.
fn in_sentence(sentence: &str, is_announced: bool, question: &str) -> Reading<Number> {
    let (text, mut all) = mentions(sentence);
    let before =
        |mention: &Mention| &text[text.floor_char_boundary(mention.span.start.saturating_sub(48))..mention.span.start];
    let between = |first: &Mention, second: &Mention| &text[first.span.end..second.span.start];
    let Some(first_end) = all.first().map(|first| first.span.end) else { return Reading::Nothing };

    // "Not 4 or 5" denies both.
    let mut is_denied = vec![false; all.len()];
    for (n, mention) in all.iter().enumerate() {
        let continues = n > 0 && is_denied[n - 1] && ALTERNATIVE.is_match(between(&all[n - 1], mention));
        is_denied[n] = continues || DENIED.is_match(before(mention));
    }
    let mut denials = is_denied.into_iter();
    all.retain(|_| denials.next() != Some(true));

    // What comes before an equals sign is working. An "or" there offers two solutions.
    let remark = REMARK.find_at(&text, first_end).map_or(text.len(), |remark| remark.start());
    let remark = if !is_announced && text[remark..].contains('=') && !text[remark..].starts_with(" (") {
        text.len()
    } else {
        remark
    };
    let equals =
        text[..remark].rfind(['=', '≈']).filter(|equals| all.iter().any(|mention| mention.span.start > *equals));
    let start = equals.unwrap_or(0);
    let stated: Vec<usize> = (0..all.len()).filter(|n| (start..remark).contains(&all[*n].span.start)).collect();
    let (Some(&first), Some(&last)) = (stated.first(), stated.last()) else { return Reading::Unclear };
    let opens = OPENS_WITH_NUMBER.is_match(text[start..all[first].span.start].trim_start_matches(['=', '≈']));
    let is_only_given = |n: &usize| {
        CIRCUMSTANCE.is_match(before(&all[*n]))
            && mentions(question).1.iter().any(|given| given.number == all[*n].number)
    };
    let position = if opens && (is_announced || equals.is_some()) {
        first
    } else {
        stated.into_iter().rev().take(4).find(|n| !is_only_given(n)).unwrap_or(last)
    };

    let chosen = &all[position];
    let is_rival = |other: &Mention, gap: &str| {
        other.number != chosen.number && (ALTERNATIVE.is_match(gap) || JOINED.is_match(gap))
    };
    let has_rival = all.get(position + 1).is_some_and(|next| {
        is_rival(next, between(chosen, next))
            && (next.span.start < remark || ALTERNATIVE.is_match(between(chosen, next)))
    }) || all[..position].last().is_some_and(|previous| is_rival(previous, between(previous, chosen)));
    let after = &text[chosen.span.end..];
    let is_bound = BOUNDED.is_match(before(chosen)) || OPEN_ENDED.is_match(after);
    let is_operand = chosen.number.is_expression()
        || OPERAND_BEFORE.is_match(before(chosen))
        || OPERAND_AFTER.is_match(after)
        || CONTINUED.is_match(after);
    if has_rival || is_bound || is_operand { Reading::Unclear } else { Reading::One(chosen.number.clone()) }
}

/// Like [`in_sentence`], where a single number in bold is the answer.
fn in_sentence_or_bold(sentence: &str, is_announced: bool, question: &str) -> Reading<Number> {
    let plainly = in_sentence(sentence, is_announced, question);
    let mut bold = bold_spans(sentence);
    bold.retain(|span| !mentions(span).1.is_empty());
    let opens_with_number =
        is_announced && sentence.trim_start_matches(['$', ' ']).starts_with(|c: char| c.is_ascii_digit());
    match bold[..] {
        [only] if plainly != Reading::Unclear && !opens_with_number => in_sentence(only, true, question),
        _ => plainly,
    }
}

fn in_whole_reply(text: &str, question: &str) -> Reading<Number> {
    let all = sentences(text);
    if let [first, _, ..] = all[..]
        && super::number::parse_number(first.trim_matches('*')).is_some()
    {
        return in_sentence(first, true, question);
    }
    let has_digit = |text: &str| !mentions(text).1.is_empty();
    let Some(position) = all.iter().rposition(|sentence| has_digit(sentence)) else {
        return all.last().map_or(Reading::Nothing, |last| in_sentence(&with_digits_for_words(last), false, question));
    };
    let last = all[position];
    if all[position..].iter().any(|sentence| gives_up(sentence)) || last.ends_with('?') {
        return Reading::Unclear;
    }
    in_sentence_or_bold(last, false, question)
}

/// `question` is the task's input.
pub fn number_in(statement: Statement<'_>, question: &str) -> Reading<Number> {
    let mut text = with_ascii_digits(statement.text).replace("{,}", ",").replace(",\\!", ",");
    if let Some(unit) = ASKS_IN_MILLIONS.captures(question) {
        text = text.replace(&unit[1].to_lowercase(), "");
    }
    if question.contains("year") {
        text = DATE.replace_all(&text, "$1").into_owned();
    }
    let text = with_english_separators(&MINUS.replace_all(&text, "$1-$2"), question);
    match statement.marker {
        Marker::None => in_whole_reply(&text, question),
        Marker::Box => {
            in_sentence(&format!("{}$", text.replace("\\text", " ").replace("\\mathbf", " ")), true, question)
        }
        Marker::Label | Marker::Phrase => {
            let all = sentences(&text);
            match all.iter().position(|sentence| sentence.contains(|c: char| c.is_ascii_digit())) {
                Some(0) if all.get(1).is_some_and(|next| next.starts_with("Or ")) => Reading::Unclear,
                Some(0) => in_sentence_or_bold(all[0], true, question),
                _ => match in_sentence(&with_digits_for_words(all.first().unwrap_or(&"")), true, question) {
                    // After "Answer:", a model may go on to work the problem out.
                    Reading::Nothing if statement.marker == Marker::Label => in_whole_reply(&text, question),
                    reading => reading,
                },
            }
        }
    }
}
