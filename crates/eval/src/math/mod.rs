//! Whether two answers are mathematically equal. Expressions are compared by their values at fixed points, and the time
//! that it takes is bounded by [`MOST_BYTES`] and the bounds in `expression.rs`.

mod expression;
mod notation;
mod value;

use self::expression::evaluate;
use self::notation::{normalised, split_outside_brackets};
use self::value::Value;
use crate::reading::patterns;

/// A longer answer is compared as text.
const MOST_BYTES: usize = 1000;
const MOST_PARTS: usize = 64;

patterns! {
    NAMED = r"^(?:[a-zA-Z]{1,3}|\\[a-z]+|\([a-z, ]+\))(?:_\{?\w+\}?|\([a-z]\))?\s*(?:=|\\in\b)";
    IN_A_BASE = r"^([0-9A-F]+)_\{?([0-9]+)\}?$";
    INEQUALITY = r"^(?:([^<>]+?)\s*(<|\\le\b)\s*)?[a-z]\s*(?:(<|>|\\le\b|\\ge\b)\s*([^<>]+))?$";
    PRODUCT_OF_LETTERS = r"^\(?[a-zA-Z]+\)?$";
}

#[derive(Clone, Debug)]
pub enum Object {
    /// An expression's value at each point. The first is known.
    Scalar(Vec<Option<Value>>),
    /// Likewise, of one side less the other.
    Equation(Vec<Option<Value>>),
    /// A tuple, an interval or a matrix's row, with its brackets.
    Sequence(String, Vec<Object>),
    /// A set, a union or a list of solutions.
    Unordered(Vec<Object>),
    Text(String),
}

fn values_of(text: &str) -> Option<Vec<Option<Value>>> {
    let first = evaluate(text, 0)?;
    let has_variables = evaluate(text, 2).is_none_or(|other| !other.equals(&first));
    Some(vec![Some(first.clone()), if has_variables { evaluate(text, 1) } else { Some(first) }])
}

fn as_interval(text: &str) -> Option<String> {
    let found = INEQUALITY.captures(text)?;
    let part = |group| found.get(group).map(|part| part.as_str());
    let (open, close) =
        (|sign| if matches!(sign, "<" | ">") { '(' } else { '[' }, |sign| if sign == "<" { ')' } else { ']' });
    Some(match (part(1).zip(part(2)), part(3).zip(part(4))) {
        (None, Some((sign @ (">" | "\\ge"), low))) | (Some((low, sign)), None) => {
            format!("{}{low},\\infty)", open(sign))
        }
        (None, Some((sign, high))) => format!("(-\\infty,{high}{}", close(sign)),
        (Some((low, first)), Some((second @ ("<" | "\\le"), high))) => {
            format!("{}{low},{high}{}", open(first), close(second))
        }
        _ => return None,
    })
}

/// Reads an answer's structure. It stops dividing once it has read so many parts.
struct Reader {
    parts_left: usize,
}

impl Reader {
    fn all(&mut self, parts: &[&str]) -> Vec<Object> {
        parts.iter().map(|part| self.read(part)).collect()
    }

    fn solutions(&mut self, parts: &[&str]) -> Object {
        let mut members = Vec::new();
        for part in parts.iter().filter(|part| !part.is_empty()) {
            if part.contains("\\pm") {
                members.extend(
                    [("+", "-"), ("-", "+")].map(|(pm, mp)| self.read(&part.replace("\\pm", pm).replace("\\mp", mp))),
                );
            } else {
                members.push(self.read(part));
            }
        }
        if members.len() == 1 { members.remove(0) } else { Object::Unordered(members) }
    }

    fn read(&mut self, text: &str) -> Object {
        let text = text.trim();
        let as_text = || Object::Text(text.trim_matches(['(', ')']).replace([' ', '{', '}'], "").to_lowercase());
        let Some(parts_left) = self.parts_left.checked_sub(1) else { return as_text() };
        self.parts_left = parts_left;

        let listed = split_outside_brackets(text, &[",", ";", " and ", " or ", "\\cup"]);
        // In "x = 1, y = 2", each value belongs to its name.
        let names: Vec<_> =
            listed.iter().filter_map(|part| Some(NAMED.find(part)?.as_str().replace(' ', ""))).collect();
        if names.len() == listed.len() && names.windows(2).any(|pair| pair[0] != pair[1]) {
            let mut named: Vec<_> = names.iter().zip(listed).collect();
            named.sort_unstable();
            return Object::Sequence("()".into(), named.iter().map(|(_, part)| self.read(part)).collect());
        }
        if listed.len() > 1 || (text.contains("\\pm") && !text.starts_with("\\{")) {
            return self.solutions(&listed);
        }
        if let Some(members) = text.strip_prefix("\\{").and_then(|inner| inner.strip_suffix("\\}")) {
            return self.solutions(&split_outside_brackets(members, &[","]));
        }
        if let Some(rows) = text
            .trim_matches(['(', ')', '[', ']', ' '])
            .strip_prefix("\\begin")
            .and_then(|inner| inner.strip_suffix("\\end"))
        {
            let rows = rows.split("\\row").filter(|row| !row.trim().is_empty());
            let mut rows: Vec<_> = rows.map(|row| self.all(&row.split('&').collect::<Vec<_>>())).collect();
            let is_vector = rows.iter().all(|row| row.len() == 1);
            let entries = if is_vector {
                rows.concat()
            } else {
                rows.drain(..).map(|row| Object::Sequence("row".into(), row)).collect()
            };
            return Object::Sequence("()".into(), entries);
        }
        if text.starts_with(['(', '[']) && text.ends_with([')', ']']) {
            let entries = split_outside_brackets(&text[1..text.len() - 1], &[","]);
            if entries.len() > 1 {
                return Object::Sequence(format!("{}{}", &text[..1], &text[text.len() - 1..]), self.all(&entries));
            }
        }
        if let Some(interval) = as_interval(text) {
            return self.read(&interval);
        }
        let sides = split_outside_brackets(text, &["="]);
        if let Some(name) = NAMED.find(text) {
            return self.read(&text[name.end()..]);
        }
        match sides[..] {
            [_] if PRODUCT_OF_LETTERS.is_match(text) && !["i", "e", "pi"].contains(&text) && text.len() > 2 => {
                as_text()
            }
            [_] => values_of(text).map_or_else(as_text, Object::Scalar),
            [.., left, right] => match values_of(&format!("{left}-({right})")) {
                // Working, as in "2 + 3 = 5".
                Some(values) if are_same(&values, &[Some(Value::fraction(0, 1))]) => self.read(right),
                values => values.map_or_else(as_text, Object::Equation),
            },
            [] => as_text(),
        }
    }
}

/// A point at which either is undefined says nothing.
fn are_same(values: &[Option<Value>], others: &[Option<Value>]) -> bool {
    values.iter().zip(others).all(|(value, other)| value.as_ref().zip(other.as_ref()).is_none_or(|(a, b)| a.equals(b)))
}

impl Object {
    pub fn read(text: &str) -> Self {
        if text.len() > MOST_BYTES {
            return Self::Text(text.to_owned());
        }
        Reader { parts_left: MOST_PARTS }.read(&normalised(text))
    }

    pub fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => are_same(a, b),
            // One is a multiple of the other.
            (Self::Equation(a), Self::Equation(b)) => {
                let ratio = |point: usize| a[point].as_ref()?.apply('/', b[point].as_ref()?);
                ratio(0).zip(ratio(1)).is_some_and(|(first, second)| first.equals(&second))
            }
            (Self::Sequence(brackets, a), Self::Sequence(other_brackets, b)) => {
                brackets == other_brackets && a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b))
            }
            (Self::Unordered(a), Self::Unordered(b)) => {
                let count = |all: &[Self], member: &Self| all.iter().filter(|other| other.equals(member)).count();
                a.len() == b.len()
                    && a.iter().all(|member| count(a, member) == count(b, member) && count(b, member) > 0)
            }
            (Self::Text(a), Self::Text(b)) => a == b,
            _ => false,
        }
    }

    /// The same for equal answers, so that samples can vote.
    pub fn spelling(&self) -> String {
        match self {
            Self::Scalar(values) | Self::Equation(values) => {
                values.iter().flatten().take(1).map(Value::spelling).collect()
            }
            Self::Sequence(brackets, entries) => {
                format!("{brackets}{:?}", Vec::from_iter(entries.iter().map(Self::spelling)))
            }
            Self::Unordered(members) => {
                format!("{:?}", std::collections::BTreeSet::from_iter(members.iter().map(Self::spelling)))
            }
            Self::Text(text) => text.clone(),
        }
    }
}

pub fn are_equal(answer: &str, target: &str) -> bool {
    let (plain_answer, plain_target) = (normalised(answer), normalised(target));
    let squeezed = |text: &str| text.replace(' ', "");
    // The question names the base, so an answer may leave it out.
    if let Some(in_a_base) = IN_A_BASE.captures(&plain_target) {
        let stated = IN_A_BASE.captures(&plain_answer);
        return stated
            .map_or(plain_answer == in_a_base[1], |stated| stated[1] == in_a_base[1] && stated[2] == in_a_base[2]);
    }
    let as_equation = |text: &str| Some(Object::Equation(values_of(&format!("{})", text.replacen('=', "-(", 1)))?));
    // "y = 2x" is also the line "2x - y = 0", and "x = 5" is not "y = 5".
    if let [Some(name), Some(other)] =
        [&plain_answer, &plain_target].map(|text| text.split_once('=').map(|(left, _)| squeezed(left)))
        && name != other
        && let Some((answer, target)) = as_equation(&plain_answer).zip(as_equation(&plain_target))
    {
        return answer.equals(&target);
    }
    (!plain_answer.is_empty() && squeezed(&plain_answer) == squeezed(&plain_target))
        || Object::read(answer).equals(&Object::read(target))
}
