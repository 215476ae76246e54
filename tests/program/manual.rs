//! What the program says of its own commands.

use crate::support::machine::Machine;

#[test]
fn the_reference_page_is_what_the_program_prints() {
    let printed = Machine::new().ok("reference").stdout;
    assert!(printed == include_str!("../../docs/reference.md"), "run `rtinctl reference > docs/reference.md`");
}

#[test]
fn bash_completes_commands_and_flags() {
    let machine = Machine::new();
    let complete = r#"COMP_WORDS=(rtinctl "$@"); COMP_CWORD=$#; _rtinctl rtinctl "${!#}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    machine.write("complete.sh", machine.ok("completions bash").stdout + complete);
    for (typed, completed) in [("ver", "verify\n"), ("worker --allow", "--allow-programs\n")] {
        assert_eq!(machine.start_program(&format!("bash complete.sh {typed}")).wait().exits(0).stdout, completed);
    }
}

#[test]
fn the_schemas_are_what_the_program_prints() {
    for kind in ["study", "task", "row", "receipt"] {
        let path = format!("{}/../schemas/{kind}.schema.json", env!("CARGO_MANIFEST_DIR"));
        let printed = Machine::new().ok(&format!("reference --schema {kind}")).stdout;
        assert!(printed == std::fs::read_to_string(path).unwrap(), "run `rtinctl reference --schema {kind}` into it");
    }
}

#[test]
fn help_lists_every_command_once_under_its_purpose() {
    let machine = Machine::new();
    let help = machine.ok("--help").stdout;
    assert!(help.contains("\n\nEveryday:\n  init "), "{help}");
    for heading in machine.ok("reference").stdout.lines().filter_map(|line| line.strip_prefix("### ")) {
        let name = heading.split(' ').next().unwrap();
        assert_eq!(help.matches(&format!("\n  {name} ")).count(), 1, "{name}");
    }
    assert!(help.lines().take_while(|line| *line != "Options:").all(|line| line.chars().count() <= 100), "{help}");
}
