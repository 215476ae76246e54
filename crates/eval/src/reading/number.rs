//! Numbers as people and models write them, compared exactly.

use std::ops::Range;

use super::closing_brace;

patterns! {
    /// A sign, an optional currency mark, digits with thousands separators, then decimals, an exponent or a denominator.
    NUMBER = r"(?x) (?<sign>(?-u:\B)-)? [$€£]?
        (?: (?<whole> [0-9]{1,3} (?:[,_'\u{202f}\u{a0}\ ][0-9]{3})+ (?-u:\b) | [0-9]+ ) (?:\.(?<decimals>[0-9]+))? | \B\.(?<bare>[0-9]+) )
        (?: [eE](?<exponent>[-+]?[0-9]{1,4})\b | (?:\ (?<numerator>[0-9]+))? \ ?/\ ? (?<denominator>[0-9]+) )?";
    LATEX_FRACTION = r"([0-9]?)\\[dt]?frac\s*(?:\{\s*(-?[0-9.]+)\s*\}|([0-9]))\s*(?:\{\s*([0-9]+)\s*\}|([0-9]))";
    /// A digit with a unit joined to it, which would hide the end of `1,000`.
    JOINED_UNIT = "([0-9])([A-Za-z]{2}|[A-DF-JLN-Zcdfghlmostv])";
    /// Each group is named after its power of ten.
    SCALE = r"(?x) ^ (?:
        (?<e3> k\b | \s?(?i:thousand|tausend|mil|тысяч\w*)\b | \s?千(?:[^米克]|$) ) | (?<e4> \s?[万萬만] ) | (?<e5> \s?(?i:lakhs?)\b )
      | (?<e6> M\b | \s?(?i:millions?|millionen|millones|millón|mio|mn|миллион\w*)\b ) | (?<e7> \s?(?i:crores?)\b ) | (?<e8> \s?[亿億억] )
      | (?<e9> \s?(?i:billions?|bn|milliard\w*)\b ) | (?<e12> \s?(?i:trillions?)\b ) )";
    /// Such as 7万5千 or 5万7500.
    MYRIADS = r"([0-9]+)万(?:([0-9])千|([0-9],?[0-9]{3}))";
    POWER_OF_TEN = r"([0-9]) ?(?:\\times|\\cdot|[×x*]) ?10\^\{?(-?[0-9]+)\}?";
}

const RESPELLINGS: [(&str, &str); 18] = [
    ("−", "-"),
    ("–", "-"),
    ("negative ", "-"),
    ("{,}", ","),
    ("\\,", ""),
    ("\\!", ""),
    ("\\$", "$"),
    ("- \\frac", "-\\frac"),
    ("- \\dfrac", "-\\dfrac"),
    (" \\pi", "\\pi"),
    ("sqrt ", "sqrt"),
    ("^\\circ", "°"),
    ("^{\\circ}", "°"),
    ("½", "\\frac12"),
    ("⅓", "\\frac13"),
    ("⅔", "\\frac23"),
    ("¼", "\\frac14"),
    ("¾", "\\frac34"),
];
/// Digits in a word with one of these are part of an expression that is not worked out here.
const SYMBOLS: [&str; 5] = ["sqrt", "√", "\\pi", "π", "frac"];
const MOST_WORD_BYTES: usize = 40;

/// A canonical spelling: two numbers are equal exactly when these are. An expression keeps its own, and equals none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number(pub String);

impl Number {
    pub fn is_expression(&self) -> bool {
        self.0.starts_with('(')
    }
}

pub struct Mention {
    pub number: Number,
    pub span: Range<usize>,
}

fn plain_notation(text: &str) -> String {
    let text = RESPELLINGS.iter().fold(text.to_owned(), |text, (written, plain)| text.replace(written, plain));
    let text = POWER_OF_TEN.replace_all(&text, "${1}e$2");
    let text = MYRIADS.replace_all(&text, |found: &regex::Captures<'_>| match found.get(2) {
        Some(thousands) => format!("{}{}000", &found[1], thousands.as_str()),
        None => format!("{}{}", &found[1], found[3].replace(',', "")),
    });
    let text = JOINED_UNIT.replace_all(&text, "$1 $2");
    let spelled = |found: &regex::Captures<'_>| {
        let part = |group| found.get(group).map_or("", |part| part.as_str());
        // The space keeps the whole part of a mixed number apart from its numerator.
        let gap = if part(1).is_empty() { "" } else { " " };
        format!("{}{gap}{}{}/{}{}", part(1), part(2), part(3), part(4), part(5))
    };
    LATEX_FRACTION.replace_all(&text, spelled).into_owned()
}

fn greatest_common_divisor(a: u128, b: u128) -> u128 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// `scale` is a power of ten.
fn from_captures(found: &regex::Captures<'_>, scale: i64) -> Option<Number> {
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    let decimals = format!("{}{}", part("decimals"), part("bare"));
    let mut digits: String = part("whole").chars().filter(char::is_ascii_digit).chain(decimals.chars()).collect();
    let mut exponent = part("exponent").parse().unwrap_or(0) + scale - decimals.len() as i64;
    let mut denominator = 1;
    if !part("denominator").is_empty() {
        denominator = part("denominator").parse::<u128>().ok().filter(|denominator| *denominator > 0)?;
        let mut numerator: u128 = digits.parse().ok()?;
        if let Ok(extra) = part("numerator").parse() {
            numerator = numerator.checked_mul(denominator)?.checked_add(extra)?;
        }
        let common = greatest_common_divisor(numerator, denominator);
        (numerator, denominator) = (numerator / common, denominator / common);
        // Twos and fives move into the exponent, so that 1/4 and 0.25 come out alike.
        for (factor, partner) in [(2, 5), (5, 2)] {
            while denominator % factor == 0 {
                (numerator, denominator, exponent) =
                    (numerator.checked_mul(partner)?, denominator / factor, exponent - 1);
            }
        }
        digits = numerator.to_string();
    }
    let significant = digits.trim_end_matches('0');
    exponent += (digits.len() - significant.len()) as i64;
    Some(Number(match significant.trim_start_matches('0') {
        "" => "0".to_owned(),
        significant => format!("{}{significant}e{exponent}/{denominator}", part("sign")),
    }))
}

/// The text in plain notation, and every number in that, in order. An exponent, as in `m^2`, is not one.
pub fn mentions(text: &str) -> (String, Vec<Mention>) {
    let (text, mut all) = (plain_notation(text), Vec::new());
    for found in NUMBER.captures_iter(&text) {
        let span = found.get_match().range();
        let before = &text[text.floor_char_boundary(span.start.saturating_sub(MOST_WORD_BYTES))..span.start];
        let after = &text[span.end..text.floor_char_boundary(span.end + MOST_WORD_BYTES)];
        if before.trim_end_matches(['{', '(', '-']).ends_with('^') {
            continue;
        }
        let is_boundary = |character: char| character.is_whitespace() || character == '=';
        let word = [before.rsplit(is_boundary).next(), Some(&found[0]), after.split(is_boundary).next()];
        let word: String = word.into_iter().flatten().collect();
        let number = if after.starts_with(['^', '²', '³']) || SYMBOLS.iter().any(|symbol| word.contains(symbol)) {
            Some(Number(format!("({word})")))
        } else {
            from_captures(&found, scale_in(after).unwrap_or(0))
        };
        all.extend(number.map(|number| Mention { number, span }));
    }
    (text, all)
}

/// The power of ten that the text's first word stands for.
fn scale_in(text: &str) -> Option<i64> {
    let found = SCALE.captures(text)?;
    SCALE.capture_names().flatten().find(|name| found.name(name).is_some())?[1..].parse().ok()
}

pub fn numbers_in(text: &str) -> Vec<Number> {
    mentions(text).1.into_iter().map(|mention| mention.number).collect()
}

/// The text as one number, with nothing around it but a percent sign or LaTeX marks.
pub fn parse_number(text: &str) -> Option<Number> {
    let text = plain_notation(last_boxed(text).unwrap_or(text));
    let text = text.trim_matches([' ', '$', '+']).trim_end_matches(['%', '\\']);
    from_captures(&NUMBER.captures(text).filter(|found| found[0].len() == text.len())?, 0)
}

/// The content of the last `\boxed{…}`.
fn last_boxed(text: &str) -> Option<&str> {
    let (_, rest) = text.rsplit_once("\\boxed{")?;
    Some(&rest[..closing_brace(rest)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_number_are_equal_and_no_others() {
        let groups: [&[&str]; 8] = [
            &[
                "1234.5",
                "1,234.50",
                "$1 234.5",
                "1.2345e3",
                "2469/2",
                "1234 1/2",
                r"1234\frac{1}{2}",
                r"\boxed{1{,}234.5}",
            ],
            &["0.25", ".25", "1/4", r"\frac{1}{4}", r"\dfrac14", r"$\boxed{\frac{2}{8}}$"],
            &["-3", "−3.0", "-$3", "-6/2", r"-\frac{9}{3}"],
            &["3", "+3", "003", "3%"],
            &["1/3", "2/6"],
            &["0", "-0.0", "0/5"],
            &["123456789012345678901234567890123456789012"],
            &["123456789012345678901234567890123456789013"],
        ];
        let spellings = || groups.iter().enumerate().flat_map(|(n, group)| group.iter().map(move |text| (n, *text)));
        for (group, text) in spellings() {
            for (other_group, other) in spellings() {
                let equal = parse_number(text).expect(text) == parse_number(other).expect(other);
                assert_eq!(equal, group == other_group, "{text} and {other}");
            }
        }
        for text in ["", "3,5", "1,2345", "1/0", "three", "1.2.3"] {
            assert_eq!(parse_number(text), None, "{text}");
        }
    }

    #[test]
    fn what_stands_beside_the_digits_counts() {
        let read = [
            ("1,000USD", "1000"),
            ("9.8 m/s^2", "9.8"),
            ("1.5 million", "1500000"),
            ("2½", "2.5"),
            ("–5", "-5"),
            ("negative 5", "-5"),
            (r"- \frac{1}{2}", "-0.5"),
            (r"90^\circ", "90"),
        ];
        for (text, value) in read {
            assert_eq!(numbers_in(text), [parse_number(value).unwrap()], "{text}");
        }
        for text in [r"\sqrt{2}", "2^2", "2²", r"2 \pi", r"\frac{x}{2}", r"2\sqrt 2"] {
            assert!(!numbers_in(text).contains(&parse_number("2").unwrap()), "{text}");
        }
    }

    #[test]
    fn a_dash_between_numbers_is_no_sign() {
        assert_eq!(numbers_in("10-3 gives 7."), ["10", "3", "7"].map(|text| parse_number(text).unwrap()));
        assert_eq!(numbers_in("- 5 apples"), [parse_number("5").unwrap()]);
    }
}
