//! The two ways to read a list: as items to download, or as a table.

use std::sync::Arc;

use crate::error::{Error, ListProblem};
use crate::formats::{self, OpenedList, UrlLines};
use crate::input::Input;
use crate::items::{self, Items};
use crate::key_column::{KeyColumn, UrlColumn};
use crate::numbered_columns::NumberedColumns;
use crate::options::Options;
use crate::source::ListSource;
use crate::table::Table;

/// What a row needs in order to give a URL.
pub(crate) fn url_key(options: &Options) -> Arc<dyn KeyColumn> {
    match &options.template {
        Some(template) => Arc::new(template.clone()),
        None => Arc::new(UrlColumn {
            heading: options.url_column.clone(),
            numbered: NumberedColumns::of(
                options.url_column.as_deref(),
                options.name_column.as_deref(),
                options.size_column.as_deref(),
            ),
        }),
    }
}

/// Opens a list, and reads as much of it as it takes to know that it can be used.
pub fn read_items(source: &ListSource, input: Input, options: &Options) -> Result<Items, Error> {
    let key = url_key(options);
    let makes_names = options.name.is_some() || options.name_column.is_some();
    let names_a_column = options.size_column.is_some() || options.caption_column.is_some();
    let needs_columns = options.template.is_some() || makes_names || names_a_column;
    let url_lines = if needs_columns { UrlLines::AsRows } else { UrlLines::AsItems };
    let label = source.label.clone();
    match formats::open(source, input, &key, url_lines).map_err(|problem| problem.in_list(&label))? {
        OpenedList::Table(table) => items::from_table(source, table, options.clone())
            .map_err(|message| ListProblem::new(message).in_list(&label)),
        OpenedList::Items(_) if options.size_column.is_some() => {
            Err(ListProblem::new("a Metalink, a script or a curl config has no column of sizes").in_list(&label))
        }
        OpenedList::Items(_) if options.caption_column.is_some() => {
            Err(ListProblem::new("a Metalink, a script or a curl config has no column of captions").in_list(&label))
        }
        OpenedList::Items(_) if needs_columns => {
            Err(ListProblem::new("a Metalink, a script or a curl config has no columns to make URLs or names from")
                .in_list(&label))
        }
        OpenedList::Items(mut items) => {
            let mut has_failed = false;
            Ok(Box::new(std::iter::from_fn(move || {
                if has_failed {
                    return None;
                }
                let item = items.next()?;
                has_failed = item.is_err();
                Some(item.map_err(|problem| problem.in_list(&label)))
            })))
        }
    }
}

/// Opens a list as a table. One with no value for the `key` column is refused.
pub fn read_table(source: &ListSource, input: Input, key: Arc<dyn KeyColumn>) -> Result<Table, Error> {
    let problem = match formats::open(source, input, &key, UrlLines::AsRows) {
        Ok(OpenedList::Table(table)) => return Ok(table),
        Ok(OpenedList::Items(_)) => ListProblem::new(format!("it is a list of downloads, with no {}", key.name())),
        Err(problem) => problem,
    };
    Err(problem.in_list(&source.label))
}
