//! What one argument of a gold step must be.

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Step;
use super::names::{is_fuller_name, is_part_of_name, is_same_name};
use crate::wording::{fold, has_word, mentions, places};

/// Written as a bare value, or as a table with one test in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Rule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub equals: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Value>>,
    /// Makes `equals` and `one_of` take no other case or form of a name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// BFCL's list of possible answers: text is compared loosely, `""` lets the argument be left out, and each field
    /// of an object is such a list again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepts: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<serde_json::Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<f64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub non_empty: bool,
    /// What a free text must say. Each entry is a term, or several with `|` between them, of which one will do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mentions: Vec<String>,
    /// Terms that it must not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoids: Vec<String>,
    /// An earlier step, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<usize>,
    /// A JSON Pointer into that step's output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub contains: bool,
    /// The words of the query that give the value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
}

impl Serialize for Rule {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Self::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let rule = match Value::deserialize(deserializer)? {
            table @ Value::Object(_) => Self::deserialize(table).map_err(|error| {
                Error::custom(format!("{error} (for an object as the value, write {{\"equals\": …}})"))
            })?,
            bare => Self { equals: Some(bare), ..Self::default() },
        };
        let tests = [
            rule.equals.is_some(),
            rule.one_of.is_some(),
            rule.accepts.is_some(),
            rule.number.is_some(),
            rule.non_empty,
            !rule.mentions.is_empty() && !rule.contains,
            rule.from.is_some(),
        ];
        if tests.into_iter().filter(|set| *set).count() != 1 {
            return Err(Error::custom(
                "give exactly one of equals, one_of, accepts, number, non_empty, mentions and from",
            ));
        }
        if rule
            .mentions
            .iter()
            .chain(&rule.avoids)
            .flat_map(|terms| terms.split('|'))
            .any(|term| term.trim().is_empty())
        {
            return Err(Error::custom("`mentions` or `avoids` has a blank term"));
        }
        Ok(rule)
    }
}

fn tidy(text: &str) -> std::borrow::Cow<'_, str> {
    ComposingNormalizerBorrowed::new_nfkc().normalize(text.trim())
}

/// Equal but for the spelling of numbers, and for text's Unicode form and outer spaces.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => tidy(a) == tidy(b),
        (Value::Number(a), Value::Number(b)) => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

pub(crate) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// As [`same`], but a name may be in another case or form.
fn names_the_same(wanted: &Value, given: &Value) -> bool {
    match (wanted, given) {
        (Value::String(a), Value::String(b)) => same(wanted, given) || is_same_name(&tidy(a), &tidy(b)),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| names_the_same(a, b)),
        _ => same(wanted, given),
    }
}

fn is_accepted(answers: &[Value], given: Option<&Value>) -> bool {
    let Some(given) = given else { return answers.iter().any(|answer| answer == "" || answer.is_null()) };
    answers.iter().any(|answer| resembles(answer, given))
}

fn resembles(answer: &Value, given: &Value) -> bool {
    let loosely =
        |text: &str| text.replace([' ', ',', '.', '/', '-', '_', '*', '^'], "").replace('\'', "\"").to_lowercase();
    match (answer, given) {
        (Value::String(answer), Value::String(given)) => loosely(answer) == loosely(given),
        (Value::Array(answer), Value::Array(given)) => {
            answer.len() == given.len() && answer.iter().zip(given).all(|(a, b)| resembles(a, b))
        }
        (Value::Object(answer), Value::Object(given)) => {
            given.keys().all(|key| answer.contains_key(key))
                && answer.iter().all(|(key, answers)| is_accepted(as_list(answers), given.get(key)))
        }
        _ => same(answer, given),
    }
}

fn as_list(answers: &Value) -> &[Value] {
    answers.as_array().map_or(std::slice::from_ref(answers), Vec::as_slice)
}

fn first_accepted(answers: &[Value]) -> Option<Value> {
    fn plain(answer: &Value) -> Value {
        match answer {
            Value::Array(items) => items.iter().map(plain).collect(),
            Value::Object(fields) => {
                let field = |(key, answers): (&String, _)| Some((key.clone(), first_accepted(as_list(answers))?));
                fields.iter().filter_map(field).collect::<Map<_, _>>().into()
            }
            other => other.clone(),
        }
    }
    answers.iter().find(|answer| *answer != "" && !answer.is_null()).map(plain)
}

impl Rule {
    /// The part of an earlier output that the rule names. `earlier` are the steps before its own.
    pub fn source<'a>(&self, earlier: &'a [Step]) -> Option<&'a Value> {
        earlier.get(self.from?.checked_sub(1)?)?.output.pointer(self.at.as_deref().unwrap_or(""))
    }

    /// `given` is `None` when the argument was left out.
    pub fn holds(&self, given: Option<&Value>, earlier: &[Step]) -> bool {
        if let Some(answers) = &self.accepts {
            return is_accepted(answers, given);
        }
        let Some(given) = given else { return false };
        if let Some(number) = self.number.as_ref().and_then(serde_json::Number::as_f64) {
            let reach = self.tolerance.unwrap_or(0.0) + 1e-9 * number.abs();
            return given.as_f64().is_some_and(|given| (given - number).abs() <= reach);
        }
        let is_wanted = if self.exact { same } else { names_the_same };
        self.says_enough(given)
            && match self.source(earlier) {
                Some(source) if self.contains => given.as_str().is_some_and(|text| self.quotes(text, source, earlier)),
                Some(source) => same(source, given),
                None if self.non_empty => !given.is_null() && !as_text(given).trim().is_empty(),
                None if !self.mentions.is_empty() => given.is_string(),
                None => self.wanted().any(|wanted| is_wanted(wanted, given)),
            }
    }

    /// Whether a read finds the record by this value: by a fuller name, or in a search by a part of it.
    pub fn finds(&self, given: Option<&Value>, is_search: bool) -> bool {
        let Some(given) = given.and_then(Value::as_str).filter(|_| !self.exact) else { return false };
        let mut names = self.wanted().filter_map(Value::as_str);
        names.any(|name| is_fuller_name(name, given) || (is_search && is_part_of_name(name, given)))
    }

    pub fn is_free_text(&self) -> bool {
        self.non_empty || self.contains || !self.mentions.is_empty()
    }

    fn wanted(&self) -> impl Iterator<Item = &Value> {
        self.equals.iter().chain(self.one_of.iter().flatten())
    }

    fn says_enough(&self, given: &Value) -> bool {
        if self.mentions.is_empty() && self.avoids.is_empty() {
            return true;
        }
        let text = fold(&as_text(given));
        let has_any = |terms: &String| terms.split('|').any(|term| mentions(&text, &fold(term)));
        self.mentions.iter().all(has_any) && !self.avoids.iter().any(has_any)
    }

    /// The same field of the other items of the list that the source is in.
    fn look_alikes(&self, earlier: &[Step]) -> Option<Vec<String>> {
        let parts: Vec<_> = self.at.as_deref()?.split('/').collect();
        let index = parts.iter().rposition(|part| part.parse::<usize>().is_ok())?;
        let list = earlier.get(self.from?.checked_sub(1)?)?.output.pointer(&parts[..index].join("/"))?.as_array()?;
        let field: String = parts[index + 1..].iter().map(|part| format!("/{part}")).collect();
        let others = list.iter().filter_map(|item| item.pointer(&field)).filter(|v| Some(*v) != self.source(earlier));
        Some(others.map(as_text).collect())
    }

    /// Whether the text has the source, and is no list of every candidate or of another one first.
    fn quotes(&self, text: &str, source: &Value, earlier: &[Step]) -> bool {
        let (text, source) = (tidy(text), as_text(source));
        let Some(place) = places(&text, &tidy(&source)).next() else { return false };
        let mut others = self.look_alikes(earlier).unwrap_or_default();
        others.retain(|other| !self.said.as_ref().is_some_and(|said| has_word(said, other)));
        let has_all = others.len() > 1 && others.iter().all(|other| has_word(&text, other));
        !has_all && !others.iter().any(|other| has_word(&text[..place.start], other))
    }

    /// A value for which the rule holds. `None` to leave the argument out.
    pub fn example(&self, earlier: &[Step]) -> Option<Value> {
        let first_terms = Vec::from_iter(self.mentions.iter().filter_map(|terms| terms.split('|').next())).join(" ");
        match self.source(earlier) {
            Some(source) if self.contains => Some(format!("{} {first_terms}", as_text(source)).trim().into()),
            Some(source) => Some(source.clone()),
            None if self.non_empty => Some(self.said.as_deref().unwrap_or("text").into()),
            None if !self.mentions.is_empty() => Some(self.said.clone().unwrap_or(first_terms).into()),
            None => (self.equals.clone())
                .or_else(|| self.one_of.as_ref()?.first().cloned())
                .or_else(|| self.number.clone().map(Value::Number))
                .or_else(|| first_accepted(self.accepts.as_ref()?)),
        }
    }

    /// Whether the query holds the value, or the words that are said to give it.
    pub fn is_grounded_in(&self, query: &str) -> bool {
        match (&self.said, &self.equals) {
            (Some(said), _) => !said.trim().is_empty() && query.contains(said),
            (None, Some(value)) => as_list(value).iter().all(|item| query.contains(&as_text(item))),
            (None, None) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_rule_takes_its_values_and_no_others() {
        let earlier: [Step; 1] =
            [serde_json::from_value(json!({"route": "r", "output": {"ids": ["RX-1", "RX-12"]}})).unwrap()];
        let cases = [
            (json!("RX-7"), json!([" RX-7", "ＲＸ-７"]), json!(["rx-7", "RX-70", 7])),
            (json!(3), json!([3.0]), json!(["3", 3.5])),
            (json!(9007199254740993u64), json!([9007199254740993u64]), json!([9007199254740992u64])),
            (json!({"one_of": ["a", "b"]}), json!(["b"]), json!(["c"])),
            (json!("Night Owl"), json!(["night owl"]), json!(["Night", "Night Owl Plus"])),
            (json!({"equals": "Night Owl", "exact": true}), json!(["Night Owl "]), json!(["night owl"])),
            (
                json!({"mentions": ["lid|tapa", "crack"], "avoids": ["not"]}),
                json!(["Cracked lid.", "tapa: crack"]),
                json!(["x", "The lid", "The lid is not cracked", ["lid", "crack"]]),
            ),
            (json!({"number": 2.2, "tolerance": 0.1}), json!([2.1, 2.3]), json!([2.31, "2.2"])),
            (json!({"non_empty": true}), json!(["x"]), json!([" \n", null])),
            (json!({"from": 1, "at": "/ids/1"}), json!(["RX-12"]), json!(["RX-1"])),
            (
                json!({"from": 1, "at": "/ids/0", "contains": true}),
                json!(["see RX-1.", "RX-1을 참고"]),
                json!(["see RX-12", "RX-12, or else RX-1"]),
            ),
            (json!({"accepts": ["New York, NY", 5]}), json!(["new york ny", 5.0]), json!(["NY"])),
            (
                json!({"accepts": [{"a": [1, 2], "b": ["x", ""]}]}),
                json!([{"a": 2}, {"a": 1, "b": "X"}]),
                json!([{"b": "x"}, {"a": 1, "c": 1}]),
            ),
        ];
        for (written, right, wrong) in cases {
            let rule: Rule = serde_json::from_value(written.clone()).unwrap();
            assert_eq!(serde_json::from_value::<Rule>(json!(rule)).unwrap(), rule);
            assert!(rule.holds(rule.example(&earlier).as_ref(), &earlier) && !rule.holds(None, &earlier), "{written}");
            for (values, expected) in [(right, true), (wrong, false)] {
                for value in values.as_array().unwrap() {
                    assert_eq!(rule.holds(Some(value), &earlier), expected, "{written} on {value}");
                }
            }
        }
        for written in [json!({"said": "x"}), json!({"mentions": ["a|"]}), json!({"mentions": ["a"], "equals": "a"})] {
            assert!(serde_json::from_value::<Rule>(written).is_err());
        }
    }
}
