use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rtin_core::testing::NoSandbox;

use super::*;
use crate::reading::marker::json_object;

fn ballot(kind: &str, reply: &str) -> Option<String> {
    Scorers::new(&Map::new()).unwrap().of_kind(kind).unwrap().ballot(&Task::default(), &Sample::whole(reply))
}

#[tokio::test]
async fn each_scorer_accepts_right_answers_and_no_hedges() {
    let cases = [
        ("exact", " Oslo ", "Hmm.\nFinal answer: Oslo", true),
        ("exact", "Oslo", "oslo", false),
        ("exact", "Sa\u{303}o\u{a0}Paulo", "São\u{202f}Paulo", true),
        ("contains", "Sa\u{303}o", "Sao Paulo", false),
        ("exact", "Oslo", "Oslo? No.\nFinal answer: Bergen", false),
        ("contains", "oslo", "It is Oslo, I think.", true),
        ("contains", "oslo", "Not Oslo.\nFinal answer: Bergen", false),
        ("numeric", "1200", "3 × 400 makes $1,200.", true),
        ("numeric", "42", "Final answer: 6 * 7 = 42 (in 2 steps)", true),
        ("numeric", "42", "Final answer: 41 or 42", false),
        ("numeric", "42", "Final answer: 142", false),
        ("numeric", "18", "The answer is 18 (30 - 12).", true),
        ("numeric", "42", "Final answer: -42", false),
        ("numeric", "0.5", r"So \boxed{\frac{1}{2}}, after 3 steps.", true),
        ("numeric", "3", "Final answer: x = 2 or x = 3", false),
        ("numeric", "42", "Final answer: 42 (or 41)", false),
        ("numeric", "3", r"\boxed{2} or \boxed{3}", false),
        ("numeric", "3", r"x = 2 or x = 3, so \boxed{3}", true),
        ("numeric", "0.5", "Final answer: 1/2 or 0.5", true),
        ("numeric", "25", r"\boxed{25 \text{ cm}^2}", true),
        ("numeric", "18", "Final answer: 18\nThat is because 12 are taken.", true),
        ("exact", "a\nb", "Final answer: a\nb\n\nDone.", true),
        ("choice", "B", "Final answer: (b)", true),
        ("choice", "B", "Final answer: C", false),
        ("regex", r"^\d{4}$", "Final answer: 1969", true),
        ("regex", r".*", "", false),
    ];
    let scorers = Scorers::new(&Map::new()).unwrap();
    for (kind, target, reply, expected) in cases {
        let (task, reply) = (Task { target: vec![target.into()], ..Task::default() }, Sample::whole(reply));
        let score = scorers
            .of_kind(kind)
            .unwrap()
            .score(&task, &reply, ScoringTools { sandbox: &NoSandbox, judge: None })
            .await;
        assert_eq!(score.unwrap().passed(), expected, "{kind} {target:?} {:?}", reply.text);
    }
}

const PIECES: &str =
    "Final answer:|final|Answer|**|\n|\r\n| |İ|²|½|–|\u{a0}|\\boxed{|\\frac|{|}|\"|(|)|^|.|,|/|=|-| or |e|A|B|0|1|9999";

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_last_marked_answer_decides_whatever_came_before(
        pieces in prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..24)
    ) {
        let noise = pieces.concat();
        let marked = |answer: &str| format!("{noise}\nFinal answer: {answer}");
        for (kind, answer) in [("exact", "x"), ("numeric", "7"), ("choice", "C")] {
            prop_assert_ne!(ballot(kind, &noise), ballot(kind, answer));
            prop_assert_eq!(ballot(kind, &marked(answer)), ballot(kind, answer));
        }
        prop_assert_eq!(json_object(&noise, |object| object.contains_key("a")), None);
        prop_assert!(json_object(&marked(r#"{"a": 1}"#), |object| object.contains_key("a")).is_some(), "no object");
    }
}
