//! Finds where a reply states its answer, as a careful grader would. What the statement means is for a scorer to read.

use rtin_core::reasoning;

use super::{Reading, closing_brace, sentences};
use crate::Sample;

/// Tags that a prompt may ask for. A program may want them, so the runtime leaves them in.
const ASKED_TAGS: [&str; 5] = ["thinking", "reasoning", "thought", "scratchpad", "analysis"];
/// A reply that loops may state its answer thousands of times.
const MOST_STATEMENTS: usize = 32;
const MOST_STATEMENT_BYTES: usize = 4000;

patterns! {
    /// `label` announces the answer. `phrase` may also be a remark about it.
    MARKER = r"(?imx)
        (?<box> \\(?:boxed|fbox) \s* \{ )
      | (?<tag> <answer> | \[answer\] | <\|begin_of_box\|> )
      | (?<label>
            final [\ _*]* (?:answer|result) (?: [\ *]+ is\b [\ *]* :? | [\ *\x22]* [:=] | [\ *]* \r? $ )
          | (?: ^ [\ \t*\#>{-]* | [.!?]\ [*]* ) \x22? (?:(?:the|my|correct|best|short)\ )* answer (?: [\ *\x22]* [:=] | [\ *]* \r? $ )
          | ^ [\ \t*]* (?:antwort|respuesta|réponse|resposta|risposta|ответ|jibu|คำตอบ|উত্তর|సమాధానం) (?:\ \w+)? [\ *]* :
          | (?:答案|答え|정답|答) [\ *]* [:：] )
      | (?<last> ^ \#{4} [\ \t] | \ \#{4}\  | ^ (?-i:A:) )
      | (?<phrase>
            (?: answer (?:\ to\ th\w+\ \w+)? | (?:correct|right|best)\ (?:option|choice) ) ,? (?:\ (?:therefore|then|thus|here|actually),?)?
                \ (?:is|would\ be|must\ be|should\ be|will\ be) \b [\ ]* :?
          | (?:antwort\ (?:ist|lautet) | respuesta\ (?:\w+\ )?es | réponse\ (?:\w+\ )?est | resposta\ é | jibu\ ni) \b [\ ]* :?
          | 答案[是为] [:：]? | 答えは | 정답은 | คำตอบคือ
          | \b I (?:\ will|\ would|['’]ll|['’]d)? \ (?:choose|pick|select|go\ with) \b )
      | (?<correction>
            \b (?:actually|wait|sorry|oops|correction|no) \b [,:.!—-] [^\n.]{0,60}? \b (?:it\ is|it['’]s|it\ should\ be|I\ meant?|make\ that) \b
          | \b correction [\ *]* : )";
    /// A base model goes on to invent further questions, and answers those too.
    NEXT_QUESTION = r"(?m)^[ \t*#]*(?:(?:Question|Q|Problem|Human|User)(?: \d+)?[ *]*:|The following are multiple choice)";
    SUPPOSITION = r"(?i)\b(?:if|whether|unless|suppose|assum\w+)\b[^.,;\n]*$";
    /// Before "the answer would be".
    CONDITION = r"(?i)\b(?:if|had)\b[^.\n]*$";
    /// Before an answer that the reply mentions and does not hold.
    DISBELIEF = r"(?i)(?:\b(?:might|may|people) (?:think|say)|(?:\bnot|n['’]t) (?:think|believe|sure|mean|say))\b[^.,;\n]*$|\b(?:wrong|incorrect|tempting) $";
    BEFORE_A_DENIED_BOX = r"(?:\bnot|n['’]t|\s[<>]|≠|\\neq?)[\s$]*(?:\\\()?\s*$";
    SECOND_GUESS = r"(?i)\b(?:but|though|although|however),? (?:it|the answer) (?:could|might|may)(?: \w+)? be[\s$*(]+(?:[0-9]|(?-i:[A-Z])|\\boxed)|[.!]\s+Or,? (?:maybe|perhaps|possibly)\b";
    RETRACTION = r"(?i)\b(?:wait|actually|oops|sorry|hmm)[,.!:—\s-]+(?:no[,.]? )?th(?:at|is)(?:['’]s| is| was) (?:wrong|incorrect|not (?:right|correct))|\bI (?:made (?:a mistake|an error)|was wrong|miscalculated)|\bscratch that";
    /// What stands between two boxes that are given together.
    BETWEEN_BOXES = r"\}[$\\)\s.]*(?:,|(?:if [^.\n]{1,60}?)?,? ?(?:\\text\{ ?)?(?:or|and)\b[ }]*(?:maybe|perhaps|possibly)?)[$\\(\s]*(?:\w ?= ?)?$";
    DENIAL = r"(?i)^[\s*]*(?:(?:definitely|certainly|clearly) )?not\b([^,;]*?)(?:(?:[,;]? but(?: rather)?|[,;] it(?: is|['’]s))\b(.*)|[,;].*)?$";
    CHANGE_OF_MIND = r"(?i)\b(?:actually|wait|sorry|oops|correction|mistake|slip|misread|wrong|instead|second thought|reconsider)";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// `\boxed{…}`, whose content is mathematics.
    Box,
    /// `Final answer:`, and its like.
    Label,
    /// "The answer is".
    Phrase,
    /// The text is the whole reply.
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Statement<'a> {
    pub text: &'a str,
    /// `text` with the lines that follow it, up to a blank one.
    pub paragraph: &'a str,
    pub marker: Marker,
}

/// A statement, with where it begins.
#[derive(Clone, Copy)]
struct Placed<'a> {
    start: usize,
    statement: Statement<'a>,
    /// As in "I don't think the answer is".
    is_disowned: bool,
}

pub fn without_reasoning(reply: &str) -> String {
    let mut text = reasoning::split(reply).0;
    let asked = ASKED_TAGS.map(|name| (format!("<{name}>"), format!("</{name}>")));
    let asked = asked.iter().map(|(open, close)| (open.as_str(), close.as_str()));
    for (open, close) in asked.chain(reasoning::MODEL_TAGS) {
        let (mut kept, mut rest) = (String::new(), text.as_str());
        while let Some((before, block)) = rest.split_once(open) {
            kept.push_str(before);
            rest = block.split_once(close).map_or("", |(_, after)| after);
        }
        text = kept + rest;
    }
    text
}

/// A reply without its reasoning, and without the questions that it went on to invent.
pub struct Reply {
    pub text: String,
    pub is_cut_off: bool,
}

/// The rest of the line or, where that only introduces the answer, the paragraph below.
fn after_marker(rest: &str, marker: Marker) -> Statement<'_> {
    let mut body = rest.trim_start();
    if body.lines().next().is_some_and(|line| line.matches("**").count() % 2 == 1) {
        body = body.trim_start_matches("**").trim_start();
    }
    let line = body.lines().next().unwrap_or("");
    let length: usize = body.split_inclusive('\n').take_while(|line| !line.trim().is_empty()).map(str::len).sum();
    let is_introduction = line.trim_end().ends_with(':') || ["$$", "\\[", "```"].contains(&line.trim());
    Statement { text: if is_introduction { &body[..length] } else { line }, paragraph: &body[..length], marker }
}

impl Reply {
    pub fn of(sample: &Sample) -> Self {
        let text = without_reasoning(&sample.text);
        for next in NEXT_QUESTION.find_iter(&text).take(MOST_STATEMENTS) {
            let before = text[..next.start()].trim();
            // A chat model may set the question out again, as a heading or beside what is given.
            let is_set_out =
                next.as_str().contains(['*', '#']) || before.ends_with([':', '!']) || before.contains("Given");
            let only_restates = before.is_empty() || (is_set_out && !MARKER.is_match(before));
            if !only_restates {
                return Self { text: before.to_owned(), is_cut_off: false };
            }
        }
        Self { text, is_cut_off: sample.is_cut_off }
    }

    /// The few words that lead up to a position.
    fn before(&self, position: usize) -> &str {
        &self.text[self.text.floor_char_boundary(position.saturating_sub(80))..position]
    }

    /// Whether the statement that this slice of the reply holds had ended when the reply did.
    fn is_finished(&self, statement: &str) -> bool {
        let reaches_the_end = statement.as_bytes().as_ptr_range().end == self.text.as_bytes().as_ptr_range().end;
        !(self.is_cut_off && reaches_the_end) || sentences(statement).len() > 1
    }

    /// In the reply's order.
    fn statements(&self) -> Vec<Placed<'_>> {
        let (text, mut statements) = (self.text.as_str(), Vec::new());
        let markers: Vec<_> = MARKER.captures_iter(text).collect();
        for found in &markers[markers.len().saturating_sub(MOST_STATEMENTS)..] {
            let (span, is) = (found.get_match().range(), |kind| found.name(kind).is_some());
            let before = self.before(span.start);
            let is_disowned = if is("box") {
                BEFORE_A_DENIED_BOX.is_match(before)
            } else {
                is("phrase") && DISBELIEF.is_match(before)
            };
            let rest = &text[span.end..text.floor_char_boundary(span.end + MOST_STATEMENT_BYTES)];
            let enclosed =
                |end: usize, marker| Statement { text: rest[..end].trim(), paragraph: rest[..end].trim(), marker };
            let statement = if is("box") {
                closing_brace(rest).map(|end| enclosed(end, Marker::Box))
            } else if is("tag") {
                let end = ["</", "[/", "<|end"].iter().filter_map(|close| rest.find(close)).min();
                Some(enclosed(end.unwrap_or(rest.len()), Marker::Label))
            } else if is("last") {
                // Elsewhere these begin a heading, or an option.
                (rest.trim().lines().count() == 1 && rest.split_whitespace().count() <= 8)
                    .then(|| after_marker(rest, Marker::Label))
            } else if is("label") {
                Some(after_marker(rest, Marker::Label))
            } else {
                let is_aside = found[0].contains("would be") && CONDITION.is_match(before) && !statements.is_empty();
                let stands = !SUPPOSITION.is_match(before) && !is_aside && (is("phrase") || !statements.is_empty());
                stands.then(|| after_marker(rest, Marker::Phrase))
            };
            let statement =
                statement.filter(|statement| !statement.text.is_empty() && self.is_finished(statement.text));
            statements.extend(statement.map(|statement| Placed { start: span.start, statement, is_disowned }));
        }
        statements
    }

    /// What `read` makes of the last statement that it can read or, with none, of the whole reply, with that text.
    /// `reads_anything` is for a reader that cannot tell an answer from a remark, which must then not displace one.
    pub fn answer<T: PartialEq>(
        &self,
        reads_anything: bool,
        read: impl Fn(Statement<'_>) -> Reading<T>,
    ) -> Option<(T, &str)> {
        let (mut statements, mut denied, mut text) = (self.statements(), Vec::new(), self.text.trim());
        if let Some(rest) = statements.last().and_then(|last| self.after_retraction(last.start)) {
            (statements, text) = (Vec::new(), rest);
        }
        for (position, Placed { start, mut statement, is_disowned }) in statements.iter().copied().enumerate().rev() {
            let announced = statements[..position].iter().rfind(|earlier| earlier.statement.marker != Marker::Phrase);
            let is_remark = announced.is_some_and(|earlier| {
                !CHANGE_OF_MIND.is_match(&self.text[earlier.start..self.text.floor_char_boundary(start + 12)])
            });
            let onwards = self.text[start..self.text.floor_char_boundary(start + MOST_STATEMENT_BYTES)].trim_start();
            if is_disowned {
                denied.extend(read(statement).one());
                continue;
            } else if onwards.lines().next().is_some_and(|line| SECOND_GUESS.is_match(line)) {
                return None;
            } else if let Some(denial) =
                DENIAL.captures(statement.text).filter(|_| !(reads_anything && statement.marker == Marker::Label))
            {
                denied
                    .extend(denial.get(1).and_then(|what| read(Statement { text: what.as_str(), ..statement }).one()));
                let Some(instead) = denial.get(2) else { continue };
                statement.text = instead.as_str();
            } else if reads_anything && statement.marker == Marker::Phrase && is_remark {
                continue;
            }
            match read(statement) {
                Reading::One(value)
                    if denied.contains(&value) || self.is_one_of_several(&statements[..=position], &value, &read) =>
                {
                    return None;
                }
                Reading::One(value) => return Some((value, statement.text.trim())),
                Reading::Unclear => return None,
                Reading::Nothing if statement.marker != Marker::Phrase => return None,
                Reading::Nothing => {}
            }
        }
        let value = read(Statement { text, paragraph: text, marker: Marker::None }).one();
        value.filter(|value| !self.is_cut_off && !denied.contains(value)).map(|value| (value, text))
    }

    /// What the reply goes on to say, if it takes back the statement at `start`.
    fn after_retraction(&self, start: usize) -> Option<&str> {
        let retraction = RETRACTION.find_at(&self.text, start)?;
        let rest = self.text[retraction.end()..].trim_start_matches(['.', ',', '!', ':', ' ', '\n']);
        (!SUPPOSITION.is_match(self.before(retraction.start()))).then_some(rest)
    }

    fn are_given_together(&self, first: &Placed<'_>, second: &Placed<'_>) -> bool {
        [first.statement.marker, second.statement.marker] == [Marker::Box; 2]
            && BETWEEN_BOXES.is_match(&self.text[first.start..second.start])
    }

    /// The boxes that end the reply together, as one list.
    pub fn listed_boxes(&self) -> Option<String> {
        let statements = self.statements();
        let listed = statements.chunk_by(|first, second| self.are_given_together(first, second)).next_back()?;
        (listed.len() > 1).then(|| Vec::from_iter(listed.iter().map(|placed| placed.statement.text)).join(", "))
    }

    /// Whether the last of the statements is a box that is offered beside another, as in `\boxed{2} or \boxed{3}`.
    fn is_one_of_several<T: PartialEq>(
        &self,
        statements: &[Placed<'_>],
        value: &T,
        read: impl Fn(Statement<'_>) -> Reading<T>,
    ) -> bool {
        let [.., other, last] = statements else { return false };
        self.are_given_together(other, last) && read(other.statement).one().as_ref() != Some(value)
    }
}
