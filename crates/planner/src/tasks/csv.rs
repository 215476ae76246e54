//! A table with a header row, as spreadsheets save it.

use csv::{ReaderBuilder, StringRecord};
use rtin_core::text::excerpt;

use super::record::{Cell, Flaw, Record, check_size, plain_name};

/// Room for a title and notes above the header.
const LINES_SEARCHED_FOR_HEADER: usize = 50;

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

struct Header {
    names: StringRecord,
    delimiter: u8,
    line: usize,
    /// Where the next line begins.
    end: usize,
}

/// How a table's columns get their names.
#[derive(Clone, Copy)]
pub(super) enum Naming<'a> {
    /// By the first line that has this column among others.
    HeaderWith(&'a str),
    HeaderWithAny(&'a [&'a str]),
    FirstLine,
    /// It has no header. Columns past these go by their numbers.
    Given(&'a [String]),
}

/// The separator that parts the first rows into equally many cells. Prose has commas, so those come last.
fn separator_of(text: &str) -> (u8, usize) {
    let width = |delimiter: u8| {
        let widths: Vec<_> =
            reader(text, delimiter).records().take(LINES_SEARCHED_FOR_HEADER).flatten().map(|row| row.len()).collect();
        Some((delimiter, *widths.first()?)).filter(|(_, first)| *first > 1 && widths.iter().all(|width| width == first))
    };
    (*b"\t;,|")
        .into_iter()
        .find_map(width)
        .unwrap_or((b',', reader(text, b',').records().flatten().next().map_or(0, |row| row.len())))
}

/// The first line that names one of these columns, and another.
fn header_with(text: &str, wanted: &[&str]) -> Option<Header> {
    let mut end = 0;
    for (line, source) in (1..).zip(text.split_inclusive('\n')).take(LINES_SEARCHED_FOR_HEADER) {
        end += source.len();
        for delimiter in *b",;\t|" {
            let Some(Ok(names)) = reader(source, delimiter).records().next() else { continue };
            if names.len() > 1 && names.iter().any(|name| wanted.contains(&plain_name(name).as_str())) {
                return Some(Header { names, delimiter, line, end });
            }
        }
    }
    None
}

fn find_header(text: &str, naming: Naming<'_>) -> Result<Header, Flaw> {
    let input_column = match naming {
        Naming::HeaderWith(column) => column,
        Naming::HeaderWithAny(columns) => {
            return header_with(text, columns).ok_or_else(|| (1, format!("no header has a column `{}`", columns[0])));
        }
        Naming::FirstLine => {
            let (delimiter, first) = (separator_of(text).0, text.split_inclusive('\n').next().unwrap_or(""));
            let names = reader(first, delimiter).records().flatten().next().unwrap_or_default();
            return Ok(Header { names, delimiter, line: 1, end: first.len() });
        }
        Naming::Given(given) => {
            let (delimiter, width) = separator_of(text);
            let names =
                (0..width).map(|position| given.get(position).cloned().unwrap_or((position + 1).to_string())).collect();
            return Ok(Header { names, delimiter, line: 0, end: 0 });
        }
    };
    if let Some(header) = header_with(text, &[input_column, input_column.split('.').next().unwrap_or("")]) {
        return Ok(header);
    }
    let (line, first) = (1..).zip(text.lines()).find(|(_, source)| !source.trim().is_empty()).unwrap_or((1, ""));
    let problem = format!(
        "no header has a column `{input_column}` (this line is `{}`); name your own in the study, as in \
         tasks.columns = {{ input = \"question\", target = \"answer\" }} or, with no header, tasks.columns = {{ input = 1, target = 2 }}",
        excerpt(first, 120),
    );
    Err((line, problem))
}

/// The reader accepts any quoting, and an unclosed quote would swallow the tasks below it. So each cell must stand in
/// the source either bare or wholly quoted.
fn is_quoted_soundly(source: &str, cells: &StringRecord, delimiter: u8) -> bool {
    let rest = cells.iter().try_fold(source, |rest, cell| {
        let after = match rest.strip_prefix('"') {
            Some(quoted) => quoted.strip_prefix(&cell.replace('"', "\"\""))?.strip_prefix('"')?,
            None if cell.trim_start().starts_with('"') => return None,
            None => rest.strip_prefix(cell)?,
        };
        Some(after.strip_prefix(char::from(delimiter)).unwrap_or(after))
    });
    rest.is_some()
}

pub(super) fn read(
    text: &str,
    naming: Naming<'_>,
    mut add: impl FnMut(Record<'_>) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    let Header { names, delimiter, line: header_line, end } = find_header(text, naming)?;
    let named_cells = names.iter().collect::<Vec<_>>().iter().rposition(|name| !name.trim().is_empty());
    let named_cells = named_cells.map_or(0, |last| last + 1);
    let body = &text[end..];
    let mut reader = reader(body, delimiter);
    let (mut cells, mut start, mut next_line) = (StringRecord::new(), 0, header_line + 1);
    while reader.read_record(&mut cells).map_err(|error| (next_line, error.to_string()))? {
        let stop = reader.position().byte() as usize;
        let with_blank_lines = body.get(std::mem::replace(&mut start, stop)..stop).unwrap_or("");
        let source = with_blank_lines.trim_start_matches('\n');
        let line = next_line + with_blank_lines.len() - source.len();
        next_line = line + source.matches('\n').count();

        if !is_quoted_soundly(source, &cells, delimiter) {
            let fix = "a quoted cell has its quotes right beside the separators, and doubles each quote inside it";
            return Err((line, format!("a quote is unclosed or out of place; {fix}")));
        }
        let repeats_header = header_line > 0 && cells.iter().map(plain_name).eq(names.iter().map(plain_name));
        if repeats_header || cells.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        check_size(line, source)?;
        if cells.len() < named_cells || cells.iter().skip(named_cells).any(|cell| !cell.trim().is_empty()) {
            let problem = format!(
                "the row has {} cells and the header {named_cells}; a cell that holds `{}` or a line break needs quotes",
                cells.len(),
                char::from(delimiter).escape_default(),
            );
            return Err((line, problem));
        }
        let cells = names.iter().zip(&cells).map(|(name, cell)| (name, Cell::Text(cell.trim()))).collect();
        add(Record { line, cells, decimal_comma: delimiter == b';' })?;
    }
    Ok(())
}
