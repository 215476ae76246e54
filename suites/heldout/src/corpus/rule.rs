//! What one argument of a gold step must be.

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Step;

/// Written as a bare value, or as a table with one test in it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields)]
pub struct Rule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub equals: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_of: Option<Vec<Value>>,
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
            rule.from.is_some(),
        ];
        if tests.into_iter().filter(|set| *set).count() != 1 {
            return Err(Error::custom("give exactly one of equals, one_of, accepts, number, non_empty and from"));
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

fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// `RX-12` is not in `RX-123`. Korean and Japanese put particles right after a word, so only ASCII continues one.
fn has_word(text: &str, word: &str) -> bool {
    let continues = |next: Option<char>| next.is_some_and(|next| next.is_ascii_alphanumeric());
    text.match_indices(word)
        .any(|(at, _)| !continues(text[..at].chars().next_back()) && !continues(text[at + word.len()..].chars().next()))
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
        match self.source(earlier) {
            Some(source) if self.contains => {
                given.as_str().is_some_and(|text| has_word(&tidy(text), &tidy(&as_text(source))))
            }
            Some(source) => same(source, given),
            None if self.non_empty => !given.is_null() && !as_text(given).trim().is_empty(),
            None => self.equals.iter().chain(self.one_of.iter().flatten()).any(|wanted| same(wanted, given)),
        }
    }

    /// A value for which the rule holds. `None` to leave the argument out.
    pub fn example(&self, earlier: &[Step]) -> Option<Value> {
        match self.source(earlier) {
            Some(source) if self.contains => Some(as_text(source).into()),
            Some(source) => Some(source.clone()),
            None if self.non_empty => Some(self.said.as_deref().unwrap_or("text").into()),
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
            (json!({"number": 2.2, "tolerance": 0.1}), json!([2.1, 2.3]), json!([2.31, "2.2"])),
            (json!({"non_empty": true}), json!(["x"]), json!([" \n", null])),
            (json!({"from": 1, "at": "/ids/1"}), json!(["RX-12"]), json!(["RX-1"])),
            (
                json!({"from": 1, "at": "/ids/0", "contains": true}),
                json!(["see RX-1.", "RX-1을 참고"]),
                json!(["see RX-12"]),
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
        assert!(serde_json::from_value::<Rule>(json!({"said": "x"})).is_err());
    }
}
