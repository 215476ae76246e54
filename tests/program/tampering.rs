//! `verify` on bundles that have been changed.

use rtin_analysis::Bundle;
use rtin_analysis::suite::Analysers;
use rtin_analysis::verify::verify;

use crate::support::machine::Machine;
use crate::support::studies::examples;

fn finished_run() -> Machine {
    let machine = examples();
    machine.ok("run fixture.toml --out out");
    machine
}

#[test]
fn a_changed_byte_in_any_file_is_found_and_named() {
    let machine = finished_run();
    for (name, bytes) in machine.files("out") {
        for position in [0, bytes.len() / 3, bytes.len() / 2, bytes.len() - 1] {
            let mut changed = bytes.clone();
            changed[position] ^= 1;
            machine.write(&name, changed);
            machine.run("verify out").exits(1).says(name.strip_prefix("out/").unwrap());
        }
        machine.write(&name, bytes);
    }
    machine.ok("verify out").prints("intact, signer not checked");
}

/// A segment is named by its digest. These files are parsed, and a parser forgives some changes.
#[test]
fn no_byte_of_the_key_or_of_the_envelopes_frame_can_change() {
    let machine = finished_run();
    let files = machine.files("out");
    for name in ["out/signer.pub", "out/receipt.dsse.json"] {
        let bytes = &files[name];
        for position in (0..bytes.len()).filter(|position| *position < 120 || bytes.len() - position < 220) {
            let mut changed = bytes.clone();
            changed[position] = if bytes[position] == b'\n' { b' ' } else { bytes[position] ^ 1 };
            machine.write(name, changed);
            assert!(
                verify(&Bundle::at(machine.path("out"), Analysers(&[&rtin_tsp::TspSuite])), &[]).is_err(),
                "{name}, byte {position}"
            );
        }
        machine.write(name, bytes);
    }
}

#[test]
fn a_removed_file_is_found_and_named() {
    let machine = finished_run();
    for (name, bytes) in machine.files("out") {
        std::fs::remove_file(machine.path(&name)).unwrap();
        let place = match name.strip_prefix("out/ledger/") {
            Some(segment) => format!("segment {} is missing", segment[..8].trim_start_matches('0')),
            None => name["out/".len()..].to_owned(),
        };
        machine.run("verify out").exits(1).says(&place);
        if name.contains("ledger") {
            machine.run("report out").exits(1).says(&place);
            machine.run("run fixture.toml --out out").exits(1).says(&place);
        }
        machine.write(&name, bytes);
    }
}

#[test]
fn trust_accepts_only_the_signer() {
    let machine = finished_run();
    let signer = machine.ok("verify out --json").json()["signer"].as_str().unwrap().to_owned();
    machine.write("stranger.pub", finished_run().read("out/signer.pub"));
    machine.run("verify out --trust stranger.pub").exits(1).says(&signer);
    machine.ok("verify out --trust stranger.pub --trust out/signer.pub").prints("signed by a trusted key");
    machine.ok(&format!("verify out --trust {signer}")).prints("signed by a trusted key");
}
