//! How an answer is found in a reply. Every scorer of text shares this.

/// Declares regular expressions that are compiled when they are first used.
macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $source:expr;)+) => {$(
        $(#[$doc])*
        #[allow(clippy::expect_used, reason = "the pattern is fixed, and the tests use it")]
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("a valid pattern"));
    )+};
}
pub(crate) use patterns;

pub mod letter;
pub mod literal;
pub mod marker;
pub mod number;
pub mod phrase;
pub mod python;
pub mod quantity;
pub mod statement;

/// What a piece of a reply gives as an answer of some form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reading<T> {
    One(T),
    /// Nothing of this form, so an earlier statement may still stand.
    Nothing,
    /// A hedge, a bound, or a part of something else.
    Unclear,
}

impl<T> Reading<T> {
    pub fn one(self) -> Option<T> {
        if let Self::One(value) = self { Some(value) } else { None }
    }
}

/// One spelling for texts that look the same: accents composed, and no-break spaces as spaces.
pub fn as_seen(text: &str) -> String {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text).replace(['\u{a0}', '\u{202f}'], " ")
}

/// NFKC, whitespace collapsed, and fully case-folded.
pub fn normal_form(text: &str) -> String {
    // The same result, without Unicode's tables. Planning reads every task this way.
    if text.is_ascii() {
        return text.split_whitespace().collect::<Vec<_>>().join(" ").to_ascii_lowercase();
    }
    let composed = icu_normalizer::ComposingNormalizerBorrowed::new_nfkc().normalize(text);
    caseless::default_case_fold_str(&composed.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// The position of the brace that closes one which stood just before the text.
pub fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.find(|character| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        depth == 0
    })
}

/// The sentences and lines of a text, each with its closing mark.
pub fn sentences(text: &str) -> Vec<&str> {
    patterns! {
        END = r"[.!?](?:\*\*)?[ \t]+|[\n。！？।]";
        /// A full stop after one of these ends no sentence.
        ABBREVIATION = r"(?:\b(?:Mrs?|Ms|Dr|St|Mt|Prof|Rs|vs|approx|ca|sq)|\b[A-Za-z]\.[A-Za-z])$";
    }
    let (mut sentences, mut start) = (Vec::new(), 0);
    for end in END.find_iter(text) {
        let last_word = &text[text.floor_char_boundary(end.start().saturating_sub(8))..end.start()];
        let is_abbreviation = end.as_str().starts_with('.') && ABBREVIATION.is_match(last_word);
        let is_latex_space = end.as_str().starts_with('!') && last_word.ends_with('\\');
        if !is_abbreviation && !is_latex_space {
            sentences.push(text[start..end.end()].trim());
            start = end.end();
        }
    }
    sentences.push(text[start..].trim());
    sentences.retain(|sentence| !sentence.is_empty());
    sentences
}

/// The texts that stand in bold, but for labels such as `**Step 1:**`.
pub fn bold_spans(text: &str) -> Vec<&str> {
    patterns! { BOLD = r"\*\*([^*\n]+)\*\*(:?)"; }
    let mut spans = Vec::new();
    for found in BOLD.captures_iter(text) {
        let (_, [span, colon]) = found.extract();
        spans.extend((colon.is_empty() && !span.ends_with(':')).then_some(span));
    }
    spans
}

/// Whether the reply says that it has no answer.
pub fn gives_up(text: &str) -> bool {
    patterns! {
        GIVING_UP = r"(?i)\b(?:(?:do not|don['’]t) know|(?:cannot|can['’]t|unable to|impossible to) (?:be )?(?:tell|say|work|determine|answer|solve|decide)|not (?:sure|enough information)|no idea)";
    }
    GIVING_UP.is_match(text)
}
