//! The 11,700-episode matrix on the fixture, through a coordinator and separate workers, and then its page.

use crate::support::studies::examples;
use crate::{Verdicts, peer, thrice, timed};

const MOST_SECONDS: f64 = 120.0;
const MOST_MEGABYTES: f64 = 150.0;
const MOST_SECONDS_TO_WRITE: f64 = 5.0;
const MOST_SECONDS_TO_OPEN: f64 = 2.0;

pub fn measure(verdicts: &mut Verdicts) {
    let mut machine = examples();
    machine.edit("heldout.toml", "kind = \"openai\"", "kind = \"fixture\"");
    let _coordinator = machine.start_coordinator("");
    let _workers = ["a", "b", "c"].map(|name| machine.start(&format!("worker --data {name} --config heldout.toml")));

    // The first run embeds the catalog and the queries, and the second finds them kept.
    for (out, state) in [("first", "no embeddings kept"), ("second", "embeddings kept")] {
        let run = timed(machine.start(&format!("submit heldout.toml --out {out} --json")));
        let report = run.ended.json();
        assert_eq!(report["rows"]["completed"], 11_700);
        let megabytes = machine.files(out).values().map(Vec::len).sum::<usize>() as f64 / 1e6;
        verdicts.judge(
            run.seconds < MOST_SECONDS && megabytes < MOST_MEGABYTES,
            format!(
                "held-out matrix with {state}: {:.0} s, {} calls, {megabytes:.1} MB; the reach is {MOST_SECONDS} s and {MOST_MEGABYTES} MB",
                run.seconds, report["totals"]["model_invocations"]
            ),
        );
    }
    let (writing, writings) = thrice(|| timed(machine.start("report second")).seconds);
    let megabytes = machine.path("second/report.html").metadata().unwrap().len() as f64 / 1e6;
    let (opening, openings) =
        thrice(|| peer(&machine, "open_page second/report.html").ended.stdout.trim().parse().unwrap());
    verdicts.judge(
        writing < MOST_SECONDS_TO_WRITE && opening < MOST_SECONDS_TO_OPEN,
        format!(
            "its page of {megabytes:.1} MB, written in {writings:.1?} s, opens in {openings:.2?} s; the reach is {MOST_SECONDS_TO_WRITE} s and {MOST_SECONDS_TO_OPEN} s"
        ),
    );
}
