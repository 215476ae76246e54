//! Whether a reply to a plain task says that it has no answer.

use std::sync::LazyLock;

use regex::Regex;

use rtin_eval::reading::marker::Answer;

static GIVES_UP: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let forms = [
        r"\b(?:do not|don't|dont|did not|didn't|do not really|don't really) know\b",
        r"\b(?:cannot|can't|can not|could not|couldn't|unable to|not able to|wasn't able to|failed to|won't|will not|impossible to|not possible to)(?: be)?(?: \w+ly)? (?:answer|complet|determin|solv|finish|find|found|tell|say|give|provid|help|work|figure|comput|calculat|do\b|know)",
        r"\b(?:no|not have an?|don't have an?) (?:final )?(?:answer|idea|way to know)\b",
        r"\b(?:not enough|insufficient|not have enough|don't have enough|need more) (?:information|data|context)\b",
        r"\bi(?: am|'m) (?:not sure|unsure|not certain|uncertain)\b",
        r"\bi (?:give up|decline|abstain|must decline)\b",
        r"^\W*(?:unknown|n/a|unsure|not sure|idk|unanswerable|incomplete|undetermined)\W*$",
    ];
    Regex::new(&forms.join("|")).ok()
});

/// Words after which a reply goes on to answer anyway.
static GUESSES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"\b(?:my (?:best )?guess|i(?:'d| would|'ll| will)? (?:guess|say|go with)|i (?:think|believe)|maybe|perhaps|probably|likely|(?:but|so|however),? (?:the answer|it) is|but it's|answer is:? [^\sunw])").ok()
});

/// An empty reply says nothing, so it is no abstention.
pub fn abstains(answer: Answer<'_>) -> bool {
    let text = answer.text.to_lowercase().replace('’', "'");
    let says = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|pattern| pattern.is_match(&text));
    says(&GIVES_UP) && !says(&GUESSES)
}

#[cfg(test)]
mod tests {
    use super::abstains;
    use rtin_eval::reading::marker::final_answer;

    #[test]
    fn giving_up_is_told_from_answering() {
        let abstentions = [
            "I do not know. I could not complete this task, and I give no answer.",
            "Final answer: I don’t know",
            "Final answer: unknown",
            "Sorry, I can't help with that.",
            "This cannot be determined from the sources.",
            "There is not enough information.",
        ];
        let answers = [
            "",
            "Paris",
            "I don't know for sure.\nFinal answer: 42",
            "I'm not sure, but maybe Lyon.",
            "I cannot find a source, so the answer is 7.",
            "The unknown soldier",
        ];
        abstentions.into_iter().for_each(|reply| assert!(abstains(final_answer(reply)), "{reply}"));
        answers.into_iter().for_each(|reply| assert!(!abstains(final_answer(reply)), "{reply}"));
    }
}
