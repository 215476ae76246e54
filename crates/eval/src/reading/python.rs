//! The Python that a reply gives as its solution.

patterns! {
    FENCED = r"(?sm)(^[ \t]*)?```[ \t]*(\w*)[ \t]*\r?\n(.*?)(?:^[ \t]*```|```|\z)";
    DEFINITION = r"(?m)^(?:async )?(?:def|class) (\w+)";
    IMPORT = r"(?m)^(?:import|from) .*$";
    /// Introduces a block that shows what not to do.
    WARNING = r"(?i)\b(?:common (?:mistake|error|pitfall)|(?:incorrect|wrong|buggy) (?:version|way|approach)|not to do)\b[^\n]*\s*$";
    MENDED = r"(?i)\b(?:fix|avoid|correct(?:ed)? )[^\n]*\s*$";
    FIRST_STATEMENT = r"(?m)^(?:(?:async )?def \w+\(|class \w+[:(]|import \w|from [\w.]+ import |@\w|\w+ = )";
    PROSE = r"(?m)^(?:```|(?:\*\*|\p{Lu})[\w*']*[,:]? (?:[a-z]+|`)[^=\n]*$)";
    /// Where a base model's function ends, and its further inventions begin.
    AFTER_A_BODY = r"\n[^\s#)\]}]";
}

pub fn names_defined(code: &str) -> Vec<&str> {
    DEFINITION.captures_iter(code).map(|found| found.extract::<1>().1[0]).collect()
}

/// Each block of Python, without the indentation of its fence.
fn blocks_of(reply: &str) -> Vec<String> {
    let (mut blocks, mut prose_start) = (Vec::new(), 0);
    for found in FENCED.captures_iter(reply) {
        let introduction = &reply[prose_start..found.get_match().start()];
        prose_start = found.get_match().end();
        let is_python = ["", "python", "python3", "py"].contains(&&*found[2].to_lowercase());
        let is_warning = !blocks.is_empty() && WARNING.is_match(introduction) && !MENDED.is_match(introduction);
        if is_python && !is_warning {
            let margin = found.get(1).map_or("", |margin| margin.as_str());
            let has_margin = found[3].lines().all(|line| line.starts_with(margin) || line.trim().is_empty());
            let lines = found[3]
                .split_inclusive('\n')
                .map(|line| line.strip_prefix(margin).filter(|_| has_margin).unwrap_or(line));
            blocks.push(lines.collect());
        }
    }
    blocks
}

/// The blocks that define something. Tests, examples of use, and drafts that a later block replaces are left out.
fn solution_among(blocks: &[String], entry_point: &str) -> Option<String> {
    let is_test = |name: &&str| *name != entry_point && (name.starts_with("test_") || name.starts_with("Test"));
    let names: Vec<_> = blocks.iter().map(|block| names_defined(block)).collect();
    let solving: Vec<usize> =
        (0..blocks.len()).filter(|n| !names[*n].iter().all(is_test) && !blocks[*n].contains("\n>>> ")).collect();
    let mut kept = Vec::new();
    for (position, block) in blocks.iter().enumerate().take(solving.last()? + 1) {
        let is_replaced = |name| solving.iter().any(|later| *later > position && names[*later].contains(name));
        if solving.contains(&position) && !names[position].iter().all(is_replaced) {
            kept.push(block.as_str());
        } else if !block.contains("assert") {
            kept.extend(IMPORT.find_iter(block).map(|line| line.as_str()));
        }
    }
    Some(kept.join("\n"))
}

/// Code that stands in no block, without the sentences around it.
fn without_prose(reply: &str) -> &str {
    let Some(first) = FIRST_STATEMENT.find(reply) else { return reply };
    let is_in_a_string = |position: usize| reply[first.start()..position].matches("\"\"\"").count() % 2 == 1;
    let after =
        PROSE.find_iter(reply).take(200).find(|prose| prose.start() > first.start() && !is_in_a_string(prose.start()));
    &reply[first.start()..after.map_or(reply.len(), |prose| prose.start())]
}

/// `begun` is the task's input, whose last function a reply may only continue.
pub fn solution_in(reply: &str, begun: &str, entry_point: &str) -> String {
    let is_body = |code: &str| {
        let first_line = code.lines().find(|line| !line.trim().is_empty()).unwrap_or("");
        match first_line.trim_start().starts_with("def ") {
            true => first_line.starts_with("    def ") && !first_line.contains(&format!("def {entry_point}(")),
            false => first_line.starts_with([' ', '\t']),
        }
    };
    let mut blocks = blocks_of(reply);
    blocks.truncate(100);
    let code = match solution_among(&blocks, entry_point) {
        Some(solution) => solution,
        None if is_body(reply)
            && reply.trim_start_matches(['\r', '\n']).starts_with("  ")
            && !reply.trim_start().starts_with('`') =>
        {
            reply.to_owned()
        }
        None if blocks.is_empty() && reply.trim_start().starts_with("def ") && !is_body(reply) => {
            without_prose(reply.trim_start()).to_owned()
        }
        None if blocks.is_empty() && !reply.starts_with('\t') => without_prose(reply).to_owned(),
        None => blocks.into_iter().next().unwrap_or_else(|| reply.to_owned()),
    };
    if !is_body(&code) {
        return code.trim_start().to_owned();
    }
    let end = AFTER_A_BODY.find(&code).map_or(code.len(), |after| after.start());
    format!("{}\n{}", begun.trim_end(), &code[..end])
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_solution_is_kept() {
        let right = "def add(a, b):\n    return a + b\n";
        let replies = [
            format!("```python\n{right}```\nUse it:\n```python\nfrom mine import add\nprint(add(1, 2))\n```"),
            format!("```python\n{right}```\n```python\nimport pytest\ndef test_add():\n    assert add(1, 1) == 2\n```"),
            format!("```\ndef add(a, b):\n    sum them up\n```\nIn full:\n```python\n{right}```"),
            format!("```python\n{right}```\nA common mistake is:\n```python\ndef add(a, b):\n    return a - b\n```"),
            format!("Here it is.\n\n{right}\nThis adds the two."),
            "1. Write:\n   ```python\n   def add(a, b):\n       return a + b\n   ```".to_owned(),
            "    return a + b\n```\nThis adds the two.".to_owned(),
        ];
        for reply in replies {
            assert_eq!(super::solution_in(&reply, "def add(a, b):\n", "add").trim(), right.trim(), "{reply}");
        }
    }
}
