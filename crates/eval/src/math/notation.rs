//! Brings the many ways to write one answer in LaTeX to one.

use crate::reading::patterns;

const SYMBOLS: [(&str, &str); 24] = [
    ("−", "-"),
    ("–", "-"),
    ("×", "*"),
    ("·", "*"),
    ("÷", "/"),
    ("**", "^"),
    ("π", "\\pi "),
    ("√", "\\sqrt "),
    ("∞", "\\infty "),
    ("±", "\\pm "),
    ("∪", "\\cup "),
    ("≤", "\\le "),
    ("≥", "\\ge "),
    ("<=", "\\le "),
    (">=", "\\ge "),
    ("²", "^2"),
    ("³", "^3"),
    ("θ", "\\theta "),
    ("{,}", ",\\!"),
    ("\\emptyset", "\\{\\}"),
    ("\\varnothing", "\\{\\}"),
    ("∅", "\\{\\}"),
    ("\\mathbb{R}", "(-\\infty,\\infty)"),
    ("+\\infty", "\\infty"),
];

patterns! {
    DECORATION = r"\\(?:left|right|displaystyle|[bB]igg?[lr]?|q?quad)\b|,\\!\s*|\\[,;:!$%()\[\]]|[$%°`]|\^\s*\{?\\circ\}?|\\degree";
    UNIT = r"([0-9}i)])\s*(?:\\ |~)?(?:\\(?:text|mbox|mathrm|textrm)\s*\{[\sa-zA-Z./^23]{2,}\}|\s(?:square )?(?:[a-z]{4,}|[ckm]m|kg|ft|mph))(?:\^\{?[23]\}?)?\s*$";
    /// Words that stand where a unit would, and change the value.
    NO_UNIT = r"\b(?:[mb]illion|thousand|hundred|dozen|cubed|factorial|thirds|halves|or (?:more|less|fewer)|at (?:most|least))\b|[0-9] squared";
    TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname)\s*\{([^{}]*)\}";
    SPACE = r"([^\\])(?:\\ |~)";
    VARIANT = r"\\[dtc](frac|binom)|\\([lg]e)q(?:slant)?";
    OPERATOR = r"\\(?:times|cdot)\b";
    MIXED_NUMBER = r"^(-?)([0-9]+)(?:\s*\\frac\s*(?:\{([0-9]+)\}|([0-9]))\s*(?:\{([0-9]+)\}|([0-9]))|\s+([0-9]+)/([0-9]+))$";
    REPEATING = r"([0-9]*)\.([0-9]*)\\overline\{([0-9]+)\}";
    THOUSANDS = r"^-?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]+)?$";
    EXPONENT = r"^(-?[0-9.]+)[eE]([-+]?[0-9]+)$";
    MATRIX = r"\\(begin|end)\{(?:[pb]?matrix|array)\}(?:\{[lcr]+\})?";
}

pub fn normalised(text: &str) -> String {
    let text = text.trim().trim_end_matches('.').trim_matches('*').replace("\\\\", " \\row ");
    let text = SYMBOLS.iter().fold(text, |text, (symbol, latex)| text.replace(symbol, latex));
    let text = DECORATION.replace_all(&text, "");
    let text = text.trim().trim_end_matches('.');
    let text = if NO_UNIT.is_match(text) && !text.contains(" cubed}") { text.into() } else { UNIT.replace(text, "$1") };
    let text = TEXT.replace_all(&text, "$1");
    let text = SPACE.replace_all(&text, "$1 ");
    let text = VARIANT.replace_all(&text, "\\$1$2");
    let text = OPERATOR.replace_all(&text, "*").replace("\\div", "/");
    let text = MATRIX.replace_all(&text, "\\$1 ");
    let text = REPEATING.replace_all(&text, |found: &regex::Captures<'_>| {
        let (_, [whole, fixed, repeated]) = found.extract();
        format!("(0{whole}.{fixed}0+{repeated}/{}{})", "9".repeat(repeated.len()), "0".repeat(fixed.len()))
    });
    let text = MIXED_NUMBER.replace(text.trim(), "$1($2+$3$4$7/$5$6$8)");
    let text = EXPONENT.replace(&text, "$1*10^{$2}");
    if THOUSANDS.is_match(&text) { text.replace(',', "") } else { text.into_owned() }
}

/// Splits at each separator that stands within no bracket.
pub fn split_outside_brackets<'a>(text: &'a str, separators: &[&str]) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (position, character) in text.char_indices() {
        depth += i32::from("([{".contains(character)) - i32::from(")]}".contains(character));
        if let Some(separator) = separators.iter().find(|separator| text[position..].starts_with(**separator))
            && depth == 0
            && position >= start
        {
            parts.push(text[start..position].trim());
            start = position + separator.len();
        }
    }
    parts.push(text[start..].trim());
    parts
}
