//! Turns a list's rows into items. A row that cannot be used becomes an item with a problem, so that it is counted.

use std::collections::VecDeque;
use std::sync::Arc;

use haul_core::checksum::{Algorithm, Checksum};
use haul_core::item::{Item, Place};

use crate::columns::{Roles, Urls, bare_url, has_extension, is_several_urls, is_url};
use crate::error::Problem;
use crate::formats::{self, Opened, Source};
use crate::table::{Header, Row, Sought, Table};
use crate::{Error, Input, Template};

/// How rows become items.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The heading or number of the column of URLs.
    pub url_column: Option<String>,
    /// The heading or number of the column of names.
    pub name_column: Option<String>,
    /// Makes each row's URL.
    pub template: Option<Template>,
    /// Makes each row's name.
    pub name: Option<Template>,
}

/// A list's items. Nothing follows an error.
pub type Items = Box<dyn Iterator<Item = Result<Item, Error>> + Send>;

/// Opens a list, and reads as much of it as it takes to know that it can be used.
pub fn read_items(source: &Source, input: Input, options: &Options) -> Result<Items, Error> {
    let sought: Arc<dyn Sought> = match &options.template {
        Some(template) => Arc::new(template.clone()),
        None => Arc::new(Urls(options.url_column.clone())),
    };
    let has_columns = options.template.is_some() || options.name.is_some() || options.name_column.is_some();
    let label = source.label.clone();
    match formats::open(source, input, &sought, !has_columns).map_err(|problem| problem.of(&label))? {
        Opened::Items(_) if has_columns => {
            Err(Problem::new("a Metalink has no columns to make URLs or names from").of(&label))
        }
        Opened::Items(items) => {
            let until_broken = |is_broken: &mut bool, item: Result<Item, Problem>| {
                (!std::mem::replace(is_broken, item.is_err())).then_some(item)
            };
            Ok(Box::new(items.scan(false, until_broken).map(move |item| item.map_err(|problem| problem.of(&label)))))
        }
        Opened::Table(table) => {
            of_table(source, table, options.clone()).map_err(|message| Problem::new(message).of(&label))
        }
    }
}

fn of_table(source: &Source, mut table: Table, options: Options) -> Result<Items, String> {
    let sample = std::mem::take(&mut table.sample);
    let first = sample
        .iter()
        .find(|row| row.cells.iter().any(|cell| is_url(cell)))
        .or(sample.iter().find(|row| row.problem.is_none()));
    let header = first.and_then(|row| row.header.clone());
    let alike: Vec<&Row> = sample.iter().filter(|row| row.problem.is_none() && row.header == header).collect();
    let usual = Layout::new(header, &alike, &options)?;
    let warning = usual.roles.warning.iter().map(|warning| format!("{}: {warning}", source.label));
    table.warnings.drain(..).chain(warning).for_each(&*source.warn);

    let (label, has_mirrors) = (source.label.clone(), usual.roles.mirrors.is_some());
    let item = move |row: Row| {
        let place = Some(Place::new(label.clone(), row.line));
        let made = match &row.problem {
            Some(problem) => Err((row.cells.concat(), problem.clone())),
            None if row.header == usual.header => usual.item(row, &options),
            // In JSON each row has its own keys.
            None => match Layout::new(row.header.clone(), &[&row], &options) {
                Ok(layout) => layout.item(row, &options),
                Err(problem) => Err((row.cells.join(","), problem)),
            },
        };
        let mut item = made.unwrap_or_else(|(text, problem)| {
            let mut item = Item::new(text);
            item.problem = Some(problem);
            item
        });
        item.place = place;
        item
    };
    let mut spread = VecDeque::new();
    Ok(Box::new(std::iter::from_fn(move || {
        spread.pop_front().map(Ok).or_else(|| {
            let mut item = table.next()?.map(&item);
            spread.extend(item.iter_mut().filter(|_| !has_mirrors).flat_map(split_off_files));
            Some(item)
        })
    })))
}

/// URLs in an array are mirrors if their row has one name or checksum for them all, and else files of their own.
fn split_off_files(item: &mut Item) -> Vec<Item> {
    let others =
        if item.name.is_none() && item.checksum.is_none() { std::mem::take(&mut item.mirrors) } else { Vec::new() };
    let with_url = |url| {
        let mut other = item.clone();
        other.url = url;
        other
    };
    others.into_iter().map(with_url).collect()
}

/// How rows under one header become items.
struct Layout {
    header: Option<Header>,
    roles: Roles,
    /// The columns of the URL's template and of the name's.
    places: [Vec<usize>; 2],
}

impl Layout {
    fn new(header: Option<Header>, sample: &[&Row], options: &Options) -> Result<Self, String> {
        let roles = Roles::find(header.as_ref(), sample, options)?;
        let width = sample
            .iter()
            .map(|row| row.width())
            .chain(header.as_ref().map(|header| header.len()))
            .max()
            .unwrap_or_default();
        let columns = |template: &Option<Template>| {
            template.as_ref().map_or(Ok(Vec::new()), |template| template.columns(header.as_ref(), width))
        };
        let places = [columns(&options.template)?, columns(&options.name)?];
        Ok(Self { header, roles, places })
    }

    /// Mends a row whose URL was cut at an unquoted separator, where there is one way to do that.
    fn mend(&self, row: &mut Row) -> Result<(), String> {
        let (width, wanted) = (row.width(), self.roles.width);
        let Some(separator) = row.separator.filter(|&separator| width > wanted && separator != '\t') else {
            return Ok(());
        };
        match self.roles.url.filter(|&url| url + 1 == wanted && is_url(row.cell(url)) && !self.roles.has(wanted)) {
            Some(url) if is_cut_url(&row.cells[url..width]) => {
                row.cells[url] = row.cells[url..width].join(&separator.to_string());
                row.cells.truncate(wanted);
                Ok(())
            }
            _ if self.header.is_none() => Ok(()),
            _ => Err(format!(
                "the row has {width} cells and the header has {wanted}; put quotes around a cell that holds a `{separator}`"
            )),
        }
    }

    fn item(&self, mut row: Row, options: &Options) -> Result<Item, (String, String)> {
        let text = |row: &Row| row.cells[..row.width()].join(&row.separator.unwrap_or(',').to_string());
        self.mend(&mut row).map_err(|problem| (text(&row), problem))?;
        let mut item = Item::default();
        let cell = |column: Option<usize>| column.map_or("", |column| row.cell(column));
        match &options.template {
            Some(template) => {
                item.url = template.fill(&self.places[0], &row, true).map_err(|problem| (text(&row), problem))?
            }
            None if cell(self.roles.url).starts_with('[') => {
                item.mirrors = urls_in(cell(self.roles.url));
                item.url = item.mirrors.drain(..item.mirrors.len().min(1)).collect();
            }
            None => item.url = bare_url(cell(self.roles.url)).into(),
        }
        item.mirrors.extend(urls_in(cell(self.roles.mirrors)));
        match options.name.as_ref().map(|name| name.fill(&self.places[1], &row, false)) {
            Some(Ok(name)) => item.name = Some(name),
            Some(Err(problem)) => item.problem = Some(problem),
            None => item.name = Some(cell(self.roles.name)).filter(|name| !name.is_empty()).map(str::to_owned),
        }
        let checksum = self.roles.checksums.iter().find(|(column, _)| !is_blank(row.cell(*column)));
        if let Some(&(column, algorithm)) = checksum {
            set_checksum(&mut item, row.cell(column), algorithm);
        }
        check_text(&mut item);
        let is_spare_checksum = |column| {
            self.roles.checksums.iter().any(|other| other.0 == column) && checksum.is_some_and(|used| used.0 != column)
        };
        for (column, cell) in row.cells.into_iter().enumerate() {
            if !cell.is_empty() && (!self.roles.has(column) || is_spare_checksum(column)) {
                let heading =
                    self.header.as_ref().and_then(|header| header.get(column)).filter(|heading| !heading.is_empty());
                item.columns.push((heading.cloned().unwrap_or_else(|| format!("column{}", column + 1).into()), cell));
            }
        }
        Ok(item)
    }
}

/// Whether cells are more likely the pieces of one URL than a whole URL and something else.
fn is_cut_url(cells: &[String]) -> bool {
    let is_whole = has_extension(&cells[0]) && !cells[0].contains('?');
    !is_whole && !cells.iter().any(|cell| cell.contains(' ') || cell.parse::<Checksum>().is_ok())
}

/// Whether a cell is empty, or says so as spreadsheets and data frames do.
fn is_blank(cell: &str) -> bool {
    ["", "-", "na", "n/a", "#n/a", "nan", "null", "none"].iter().any(|blank| cell.eq_ignore_ascii_case(blank))
}

/// The URLs in a JSON array, or between spaces.
fn urls_in(cell: &str) -> Vec<String> {
    match cell.starts_with('[') {
        true => serde_json::from_str(cell).unwrap_or_else(|_| vec![cell.into()]),
        false => cell.split_whitespace().map(str::to_owned).collect(),
    }
}

/// Text that is no checksum stays with the item, so that its row in the report fails again and is not fetched unchecked.
pub(crate) fn set_checksum(item: &mut Item, text: &str, algorithm: Option<Algorithm>) {
    match Checksum::parse(text, algorithm) {
        Ok(checksum) => item.checksum = Some(checksum),
        Err(error) => {
            item.problem = Some(error.to_string());
            let prefix = algorithm.filter(|_| !text.contains([':', '='])).map(|algorithm| format!("{algorithm}:"));
            item.columns.push(("checksum".into(), prefix.unwrap_or_default() + text));
        }
    }
}

pub(crate) fn undecodable(what: &str) -> String {
    format!("the {what} is not valid text; name the list's encoding, as in --encoding windows-1252")
}

/// Fails an item whose text cannot be what was meant.
pub(crate) fn check_text(item: &mut Item) {
    let is_garbled = |text: &String| text.contains('\u{fffd}');
    if is_garbled(&item.url) || item.mirrors.iter().any(is_garbled) {
        item.problem = Some(undecodable("URL"));
    } else if item.name.iter().any(is_garbled) {
        item.problem = Some(undecodable("name"));
    } else if is_several_urls(&item.url) {
        item.problem = Some("these are several URLs; give each a row of its own".into());
    } else if let Some(name) =
        item.name.as_ref().filter(|name| ["#N/A", "#REF!", "#VALUE!", "#NAME?"].contains(&name.as_str()))
    {
        item.problem = Some(format!("the name is a spreadsheet's error, {name}"));
    }
}
