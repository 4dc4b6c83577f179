//! Turns a table's rows into items. A row that cannot be used becomes an item with a problem, so that it is counted.

use std::collections::VecDeque;
use std::sync::Arc;

use haul_core::item::{Item, Place};

use crate::cells::{bare_url, is_checksum, is_complete_url, is_url, with_scheme};
use crate::checks::{check_text, set_checksum, take_fragment_checksum};
use crate::checksum_cell::nested_checksum;
use crate::columns::{ColumnRoles, ColumnSample};
use crate::error::Error;
use crate::options::Options;
use crate::row::{Header, TableRow, find_column};
use crate::sample_columns::{SharedColumns, push_typed};
use crate::several::split_row;
use crate::size_cell::parse_size;
use crate::source::ListSource;
use crate::table::Table;
use crate::template::{Template, TemplateUse};

/// A list's items. Nothing follows an error.
pub type Items = Box<dyn Iterator<Item = Result<Item, Error>> + Send>;

/// Finds the table's columns from its first rows. The error is a message for the user.
pub(crate) fn from_table(source: &ListSource, mut table: Table, options: Options) -> Result<Items, String> {
    let sample = std::mem::take(&mut table.sample);
    let typical = sample
        .iter()
        .find(|row| !row.is_over_limit() && row.cells.iter().any(|cell| is_url(cell)))
        .or(sample.iter().find(|row| row.problem.is_none()));
    let header = typical.and_then(|row| row.header.clone());
    let alike: Vec<&TableRow> = sample.iter().filter(|row| row.problem.is_none() && row.header == header).collect();
    let mut columns = ColumnSample::new(header.as_ref(), &alike, &options);
    columns.has_commented_header = table.has_commented_header;
    let layout = RowLayout::new(header.clone(), &columns, &options)?;
    for given in options.size_column.iter().chain(&options.caption_column) {
        let is_in_other_row =
            |row: &TableRow| row.header != header && find_column(given, row.header.as_ref(), row.width()).is_ok();
        if let Err(problem) = find_column(given, header.as_ref(), columns.width)
            && !sample.iter().any(is_in_other_row)
        {
            return Err(problem);
        }
    }
    let shared_columns =
        if options.is_picture_set { shared_columns(&sample, &layout, &options) } else { SharedColumns::default() };

    for warning in table.warnings.drain(..) {
        (source.warn)(warning);
    }
    for warning in &layout.roles.warnings {
        (source.warn)(format!("{}: {warning}", source.label));
    }
    Ok(Box::new(TableItems {
        table,
        label: source.label.clone(),
        layout,
        options,
        shared_columns,
        queued: VecDeque::new(),
    }))
}

/// The columns of the `first_rows`, of which most have the layout `usual`.
fn shared_columns(first_rows: &[TableRow], usual: &RowLayout, options: &Options) -> SharedColumns {
    let mut shared = SharedColumns::default();
    shared.extend(usual.sample_headings());
    for row in first_rows.iter().filter(|row| row.problem.is_none() && row.header != usual.header) {
        if let Ok(layout) = RowLayout::of_row(row, options) {
            shared.extend(layout.sample_headings());
        }
    }
    shared
}

struct TableItems {
    table: Table,
    label: Arc<str>,
    /// The layout of the rows in the sample.
    layout: RowLayout,
    options: Options,
    shared_columns: SharedColumns,
    /// The further items of a row that has several.
    queued: VecDeque<Item>,
}

impl Iterator for TableItems {
    type Item = Result<Item, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(item) = self.queued.pop_front() {
            return Some(Ok(item));
        }
        let row = match self.table.next()? {
            Ok(row) => row,
            Err(error) => return Some(Err(error)),
        };
        let place = Place::new(self.label.clone(), row.line);
        let mut item = self.item(row);
        for other in &mut self.queued {
            other.place = Some(place.clone());
            self.shared_columns.fill(other);
        }
        item.place = Some(place);
        self.shared_columns.fill(&mut item);

        // URLs in an array are mirrors if their row has one name, checksum or size for them all, and else several files.
        if self.layout.roles.mirrors.is_none() && item.name.is_none() && item.checksum.is_none() && item.size.is_none()
        {
            for url in std::mem::take(&mut item.mirrors) {
                let mut other = item.clone();
                other.url = url;
                self.queued.push_back(other);
            }
        }
        if self.options.is_one_item_a_row && !self.queued.is_empty() {
            item.problem = Some(format!("the row lists {} files; give each a row of its own", self.queued.len() + 1));
            self.queued.clear();
        }
        Some(Ok(item))
    }
}

impl TableItems {
    fn item(&mut self, row: TableRow) -> Item {
        if let Some(problem) = row.problem {
            return bad_item(row.cells.concat(), problem);
        }
        if row.header == self.layout.header {
            return self.layout.items(row, &self.options, &mut self.queued);
        }
        // In JSON each row has its own keys.
        match RowLayout::of_row(&row, &self.options) {
            Ok(layout) => layout.items(row, &self.options, &mut self.queued),
            Err(problem) => bad_item(row.cells.join(","), problem),
        }
    }
}

/// The item of a row that gives no URL. The row's text stands in for one, so that messages can show it.
fn bad_item(text: String, problem: String) -> Item {
    let mut item = Item::new(text);
    item.problem = Some(problem);
    item
}

fn bad_row(row: &TableRow, problem: String) -> Item {
    bad_item(row.cells[..row.width()].join(&row.separator.unwrap_or(',').to_string()), problem)
}

/// How rows under one header become items.
struct RowLayout {
    header: Option<Header>,
    roles: ColumnRoles,
    /// The column for each placeholder of `--template`.
    url_template_columns: Vec<usize>,
    /// The column for each placeholder of `--name`.
    name_template_columns: Vec<usize>,
    /// The columns with no heading and, in the first rows, no value. A sheet's table often has some to its left.
    blank_columns: Vec<usize>,
}

impl RowLayout {
    fn new(header: Option<Header>, sample: &ColumnSample<'_>, options: &Options) -> Result<Self, String> {
        let roles = ColumnRoles::infer(sample)?;
        let columns = |template: &Option<Template>| match template {
            Some(template) => template.columns(header.as_ref(), sample.width),
            None => Ok(Vec::new()),
        };
        let url_template_columns = columns(&options.template)?;
        let name_template_columns = columns(&options.name)?;
        Ok(Self { header, roles, url_template_columns, name_template_columns, blank_columns: sample.blank_columns() })
    }

    fn of_row(row: &TableRow, options: &Options) -> Result<Self, String> {
        Self::new(row.header.clone(), &ColumnSample::new(row.header.as_ref(), &[row], options), options)
    }

    /// The headings of the columns that a picture's sample gets.
    fn sample_headings(&self) -> impl Iterator<Item = Arc<str>> {
        let is_in_sample = |column: &usize| self.roles.is_in_sample(*column) && !self.blank_columns.contains(column);
        (0..self.roles.width).filter(is_in_sample).map(|column| self.heading(column))
    }

    /// The row's item. If it lists more files, theirs are added to `further`.
    fn items(&self, mut row: TableRow, options: &Options, further: &mut VecDeque<Item>) -> Item {
        if let Err(problem) = self.rejoin_url(&mut row) {
            return bad_row(&row, problem);
        }
        match split_row(&row, &self.roles) {
            None => self.item(row, options),
            Some(Err(problem)) => bad_row(&row, problem),
            Some(Ok(rows)) => {
                further.extend(rows.into_iter().map(|row| self.item(row, options)));
                further.pop_front().unwrap_or_default()
            }
        }
    }

    fn item(&self, row: TableRow, options: &Options) -> Item {
        let mut item = match self.with_urls(&row, options) {
            Ok(item) => item,
            Err(problem) => return bad_row(&row, problem),
        };
        if let Some(template) = &options.name {
            match template.fill(&self.name_template_columns, &row, TemplateUse::Name) {
                Ok(name) => item.name = Some(name),
                Err(problem) => item.problem = Some(problem),
            }
        } else if let Some(column) = self.roles.name
            && !row.cell(column).is_empty()
        {
            item.name = Some(row.cell(column).to_owned());
        }
        let checksum = self.roles.checksums.iter().find(|checksum| checksum.is_filled(row.cell(checksum.column)));
        if let Some(checksum) = checksum {
            let cell = row.cell(checksum.column);
            match nested_checksum(cell) {
                Some((text, algorithm)) => set_checksum(&mut item, &text, Some(algorithm)),
                None => set_checksum(&mut item, cell, checksum.algorithm),
            }
        }
        if let Some(column) = self.roles.size {
            match parse_size(row.cell(column)) {
                Ok(size) => item.size = size,
                Err(problem) => item.problem = Some(problem),
            }
        }
        check_text(&mut item);
        if item.mirrors.is_empty() {
            take_fragment_checksum(&mut item);
        }

        if options.is_picture_set {
            self.add_typed_columns(&mut item, row);
        } else {
            self.add_filled_columns(&mut item, row, checksum.map(|used| used.column), options);
        }
        item
    }

    fn add_typed_columns(&self, item: &mut Item, mut row: TableRow) {
        let width = self.roles.width.max(row.width());
        for column in (0..width).filter(|&column| self.roles.is_in_sample(column)) {
            if self.roles.caption == Some(column) {
                item.caption_column = Some(item.columns.len());
            } else if self.blank_columns.contains(&column) && row.cell(column).is_empty() {
                continue;
            }
            let cell = row.cells.get_mut(column).map(std::mem::take).unwrap_or_default();
            push_typed(item, self.heading(column), cell, row.cell_type(column));
        }
    }

    /// Adds the cells that have no role and are not empty, and the caption that the user has asked for.
    fn add_filled_columns(&self, item: &mut Item, row: TableRow, used_checksum: Option<usize>, options: &Options) {
        for (column, cell) in row.cells.into_iter().enumerate() {
            let is_spare_checksum = self.roles.is_checksum(column) && used_checksum.is_some_and(|used| used != column);
            if options.caption_column.is_some() && self.roles.caption == Some(column) {
                item.caption_column = Some(item.columns.len());
                item.columns.push((self.heading(column), cell));
            } else if !cell.is_empty() && (!self.roles.has_role(column) || is_spare_checksum) {
                item.columns.push((self.heading(column), cell));
            }
        }
        if let (Some(given), None) = (&options.caption_column, item.caption_column) {
            item.caption_column = Some(item.columns.len());
            item.columns.push((given.as_str().into(), String::new()));
        }
    }

    /// An item with the row's URL and mirrors, and nothing else yet.
    fn with_urls(&self, row: &TableRow, options: &Options) -> Result<Item, String> {
        let mut item = Item::default();
        let url_cell = self.roles.url.map_or("", |column| row.cell(column));
        if let Some(template) = &options.template {
            item.url = template.fill(&self.url_template_columns, row, TemplateUse::Url)?;
        } else if url_cell.starts_with('[') {
            let mut urls = urls_in(url_cell).into_iter();
            item.url = urls.next().unwrap_or_default();
            item.mirrors = urls.collect();
        } else if self.roles.lacks_scheme {
            item.url = with_scheme(url_cell);
        } else {
            item.url = bare_url(url_cell).into();
        }
        if let Some(column) = self.roles.mirrors {
            item.mirrors.extend(urls_in(row.cell(column)));
        }
        Ok(item)
    }

    fn heading(&self, column: usize) -> Arc<str> {
        match self.header.as_ref().and_then(|header| header.get(column)) {
            Some(heading) if !heading.is_empty() => heading.clone(),
            _ if self.roles.caption == Some(column) => "caption".into(),
            _ => format!("column{}", column + 1).into(),
        }
    }

    /// Mends a row whose URL was cut at an unquoted separator, where there is only one way to do that: when the URL is
    /// in the last column.
    fn rejoin_url(&self, row: &mut TableRow) -> Result<(), String> {
        let width = row.width();
        let expected = self.roles.width;
        let Some(separator) = row.separator else { return Ok(()) };
        if width <= expected || separator.is_whitespace() {
            return Ok(());
        }
        if let Some(url) = self.roles.url
            && url + 1 == expected
            && is_url(row.cell(url))
            && !self.roles.has_role(expected)
            && self.roles.size != Some(expected)
            && are_pieces_of_one_url(&row.cells[url..width])
        {
            row.cells[url] = row.cells[url..width].join(&separator.to_string());
            row.cells.truncate(expected);
            return Ok(());
        }
        if self.header.is_none() {
            return Ok(());
        }
        Err(format!(
            "the row has {width} cells and the header has {expected}; put quotes around a cell that holds a `{separator}`"
        ))
    }
}

/// Whether cells are more likely the pieces of one URL than a whole URL and something else.
fn are_pieces_of_one_url(cells: &[String]) -> bool {
    !is_complete_url(&cells[0]) && !cells.iter().any(|cell| cell.contains(' ') || is_checksum(cell))
}

/// The URLs in a JSON array, or between spaces.
fn urls_in(cell: &str) -> Vec<String> {
    if cell.starts_with('[') {
        serde_json::from_str(cell).unwrap_or_else(|_| vec![cell.into()])
    } else {
        cell.split_whitespace().map(str::to_owned).collect()
    }
}
