//! Rows that a program hands over as JSON values. Unlike a file's, each is data: none is a title, a header or padding.

use std::sync::Arc;

use crate::columns::NO_URL;
use crate::error::{Error, LONGEST_ROW, ListProblem, MOST_COLUMNS, Result, TOO_LONG, TOO_WIDE};
use crate::formats::parse_json_row;
use crate::items::{self, Items};
use crate::nested;
use crate::options::Options;
use crate::read::url_key;
use crate::row::{Header, RowStream, TableRow};
use crate::source::ListSource;
use crate::table::Table;

/// A program's rows, in batches that are not empty. The columns' roles are found from the first.
pub type RowBatches = Box<dyn Iterator<Item = std::result::Result<Vec<String>, ListProblem>> + Send>;

struct RowParser {
    /// The header of a row that is a lone value. Under a template it has none, and fills any placeholder.
    lone_header: Option<Header>,
    last_header: Header,
    line: u64,
}

impl RowParser {
    fn row(&mut self, json: &str) -> TableRow {
        self.line += 1;
        let line = self.line;
        if json.len() > LONGEST_ROW {
            return TableRow::over_limit(line, json, TOO_LONG);
        }
        match parse_json_row(json, &mut self.last_header) {
            Ok(row) if row.cells.len() > MOST_COLUMNS => TableRow::over_limit(line, json, TOO_WIDE),
            Ok(row) if json.starts_with(['{', '[']) => TableRow { line, ..row },
            Ok(row) => TableRow { line, header: self.lone_header.clone(), ..row },
            Err(error) => {
                TableRow { line, cells: vec![json.into()], problem: Some(error.to_string()), ..TableRow::default() }
            }
        }
    }

    fn rows(&mut self, batch: Result<Vec<String>>) -> Vec<Result<TableRow>> {
        match batch {
            Ok(batch) => batch.iter().map(|json| Ok(self.row(json))).collect(),
            Err(problem) => vec![Err(problem)],
        }
    }
}

/// Waits for the first batch, and turns each row into its items. An item's line is its row's position, from 1.
pub fn read_program_rows(
    source: &ListSource,
    mut batches: RowBatches,
    options: &Options,
) -> std::result::Result<Items, Error> {
    let in_list = |problem: ListProblem| problem.in_list(&source.label);
    let lone_header = options.template.is_none().then(|| Header::from([Arc::from("url")]));
    let mut parser = RowParser { lone_header, last_header: Arc::new([]), line: 0 };
    let first_batch = batches.next().unwrap_or_else(|| Err(ListProblem::no_rows("there are none")));
    let mut sample = parser.rows(first_batch).into_iter().collect::<Result<Vec<_>>>().map_err(in_list)?;
    let mut rest: RowStream = Box::new(batches.flat_map(move |batch| parser.rows(batch)));
    if nested::holds_key_column(&sample, &*url_key(options)) {
        sample = sample.into_iter().map(nested::flatten).collect();
        rest = Box::new(rest.map(|row| row.map(nested::flatten)));
    }
    let table = Table::of_data(&source.label, sample, rest);
    items::from_table(source, table, options.clone()).map_err(|message| {
        let for_all_rows = "no column holds URLs; name one with --url-column, or make them with --template";
        in_list(ListProblem::new(if message == NO_URL { for_all_rows } else { &message }))
    })
}
