use rtin_core::study::{Column, Columns};

use super::*;

fn parse<T>(
    name: &Path,
    text: &str,
    format: &TaskFormat<'_>,
    make_task: impl FnMut(Object) -> Result<T, String>,
) -> Result<TaskFile<T>, InputError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), text).unwrap();
    super::read(&[folder.path().join(name)], format, make_task)
}

fn read(name: &str, text: &str) -> Result<Vec<Task>, String> {
    let (columns, scorers) = (Columns::default(), Scorers::new(&Default::default()).unwrap());
    let format = TaskFormat { most_tasks: 100, keeps_other_fields: true, ..TaskFormat::new(&columns) };
    let file = parse(Path::new(name), text, &format, |fields| ordinary_task(fields, &scorers));
    file.map(|file| file.tasks).map_err(|error| error.to_string())
}

#[track_caller]
fn refuses(name: &str, text: &str, expected: &str) {
    let error = read(name, text).unwrap_err();
    assert!(error.contains(expected), "{error}");
}

#[test]
fn every_spelling_of_a_file_gives_the_same_tasks() {
    let clean = r#"{"id": "1", "input": "a, \"b\"\nc", "target": "4"}
                   {"id": "2", "input": "5\" nail", "target": "x"}"#;
    let spellings = [
        (
            "t.jsonl",
            "\n{\"ID\": 1, \"Input\": \"a, \\\"b\\\"\\nc\", \"target\": 4}\n\n{\"input\": \"5\\\" nail\", \"target\": [\"x\"], \"match\": null}",
        ),
        ("t.csv", "id,input,target\n1,\"a, \"\"b\"\"\nc\",4\n2,5\" nail,x"),
        ("t.csv", "sep=;\nMy tasks;;\n\n Input ;TARGET;\n\"a, \"\"b\"\"\nc\"; 4 ;\n;;\n\n\"5\"\" nail\";x;\n"),
        ("t.txt", "id\tinput\ttarget\tmatch\n1\t\"a, \"\"b\"\"\nc\"\t4\tAnswer\n2\t5\" nail\tx\t\n"),
    ];
    let clean = read("t.jsonl", clean).unwrap();
    assert_eq!((clean[0].input.as_str(), clean.len()), ("a, \"b\"\nc", 2));
    for (name, text) in spellings {
        assert_eq!(read(name, text).unwrap(), clean, "{text}");
    }
}

#[test]
fn a_long_number_keeps_its_digits() {
    let tasks = read("t.jsonl", r#"{"id": 123456789012345678901234567890, "input": "q", "target": 0.10}"#).unwrap();
    assert_eq!((tasks[0].id.as_str(), tasks[0].target[0].as_str()), ("123456789012345678901234567890", "0.10"));
}

#[test]
fn a_flaw_is_named_with_its_line() {
    let task = r#"{"id": 7, "input": "q", "target": "a"}"#;
    refuses("t.jsonl", &format!("{task}\n\n{}", task.replace('7', "\"7\"")), "line 3: duplicate id `7`: line 1");
    refuses("t.jsonl", &format!("{task}\n{{\"id\": 8,"), "line 2: not a JSON object");
    refuses("t.jsonl", "[7]", "line 1: each task must be a JSON object");
    refuses("t.jsonl", r#"{"input": "q", "target": "a", "Target": "b"}"#, "`target` stands twice");
    refuses("t.jsonl", r#"{"question": "q", "answer": "a"}"#, "no `input` (found: question, answer)");
    refuses("t.csv", "title\ninput,target\n\"a\nb\",1\n\n\nc,d,2\n", "line 7: the row has 3 cells and the header 2");
    refuses("t.csv", "input,target\nq,1\nr,\"2\ns,3\n", "line 3: a quote is unclosed");
    refuses("t.csv", "input,target\n\"Hi\" she said,1\n", "line 2: a quote is unclosed or out of place");
    refuses("t.csv", "input,target\nq,\n", "line 2: `target`: it is missing or blank");
    refuses("t.csv", "input,target\n", "it holds no task");
}

#[test]
fn a_whole_number_with_a_point_is_accepted_both_ways() {
    let task = read("t.jsonl", r#"{"id": 7.0, "input": "q", "target": 3.0}"#).unwrap().remove(0);
    assert_eq!((task.id.as_str(), task.target), ("7", vec!["3".to_owned(), "3.0".to_owned()]));
}

#[test]
fn a_trailing_separator_in_the_header_hides_no_broken_row() {
    refuses("t.csv", "id,input,target,\n1,What is 1,000 plus 1?,1001", "line 2: the row has 4 cells");
}

#[test]
fn a_decimal_comma_is_read_unless_it_is_ambiguous() {
    let file = |target: &str| format!("input;target;match\nq;{target};numeric\n");
    assert_eq!(read("t.csv", &file("-2,5")).unwrap()[0].target, ["-2.5"]);
    assert_eq!(read("t.csv", &file("0,125")).unwrap()[0].target, ["0.125"]);
    refuses("t.csv", &file("1,234"), "line 2: the target 1,234 is ambiguous");
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep =
        |levels| format!(r#"{{"input": "q", "target": "a", "schema": {}{}}}"#, "[".repeat(levels), "]".repeat(levels));
    refuses("t.jsonl", &deep(65), "nested past the limit of 64");
    refuses("t.jsonl", &deep(100_000), "nested past the limit of 64");
    refuses("t.csv", &format!("input,target\n{},a", "q".repeat(limits::TASK_BYTES)), "line 2: the task is over");
    refuses("t.csv", &format!("input,target\n{}", "q,a\n".repeat(101)), "line 102: this task takes the run past");
}

#[test]
fn a_column_that_the_study_names_must_exist() {
    let columns = Columns {
        input: Some(Column::Name("Question".into())),
        stratum: Some(Column::Name("topic".into())),
        ..Columns::default()
    };
    let read = |text| parse(Path::new("t.csv"), text, &TaskFormat::new(&columns), Ok);
    assert_eq!(read("question,target,topic\nq,a,maths").unwrap().tasks[0]["stratum"], "maths");
    assert!(read("question,target,subject\nq,a,maths").is_err_and(|error| error.problem.contains("no `topic`")));
}
