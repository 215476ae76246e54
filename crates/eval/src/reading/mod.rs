//! How an answer is found in a reply. Every scorer of text shares this.

pub mod letter;
pub mod marker;
pub mod number;

/// One spelling for texts that look the same: accents composed, and no-break spaces as spaces.
pub fn as_seen(text: &str) -> String {
    icu_normalizer::ComposingNormalizerBorrowed::new_nfc().normalize(text).replace(['\u{a0}', '\u{202f}'], " ")
}

/// NFKC, whitespace collapsed, and fully case-folded.
pub fn normal_form(text: &str) -> String {
    let composed = icu_normalizer::ComposingNormalizerBorrowed::new_nfkc().normalize(text);
    caseless::default_case_fold_str(&composed.split_whitespace().collect::<Vec<_>>().join(" "))
}
