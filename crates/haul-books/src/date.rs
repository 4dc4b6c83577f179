//! Dates as the book sites write them, and as a spreadsheet saves them again in its user's own form.

use std::ops::Range;

use chrono::{Datelike, Days, NaiveDate};

const ISO_FORMAT: &str = "%Y-%m-%d";
/// Dates that name their month. Those with a year of two digits come first, since `%Y` would take `21` for the year 21.
const FORMATS_WITH_NAMES: [&str; 4] = ["%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%B %d, %Y"];
/// Calibre writes the year 101 for a date that is not set.
const FIRST_YEAR: i32 = 1000;
/// A spreadsheet's cell that has lost its format shows the days since this one.
const SPREADSHEET_EPOCH: NaiveDate = NaiveDate::from_ymd_opt(1899, 12, 30).expect("it is a date");
/// Such counts, from 1954 to 2064. A smaller number may be a year.
const SPREADSHEET_DAYS: Range<u64> = 20_000..60_000;

/// Which comes first in a date such as `03/04/2021`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
}

/// What a cell says as a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ListedDate {
    Certain(NaiveDate),
    /// Its year comes last, and only this order makes a date of it.
    Ordered(NaiveDate, DateOrder),
    Ambiguous {
        day_first: NaiveDate,
        month_first: NaiveDate,
    },
    Unknown,
}

fn parse(text: &str, format: &str) -> Option<NaiveDate> {
    NaiveDate::parse_from_str(text, format).ok().filter(|date| date.year() >= FIRST_YEAR)
}

pub(crate) fn is_iso_date(text: &str) -> bool {
    parse(text, ISO_FORMAT).is_some_and(|date| date.to_string() == text)
}

/// Whether text is a recent date such as `20240112`.
pub(crate) fn is_compact_date(text: &str) -> bool {
    text.len() == "20240112".len() && text.starts_with("20") && parse(text, "%Y%m%d").is_some()
}

impl ListedDate {
    /// Any time of day is left out, and so are LibraryThing's brackets.
    pub(crate) fn read(cell: &str) -> Self {
        let cell = cell.trim_matches(['[', ']']);
        if let Some(date) = FORMATS_WITH_NAMES.iter().find_map(|format| parse(cell, format)) {
            return Self::Certain(date);
        }
        if let Some(days) = cell.parse().ok().filter(|days| SPREADSHEET_DAYS.contains(days)) {
            return Self::Certain(SPREADSHEET_EPOCH + Days::new(days));
        }
        let day = cell.split_once([' ', 'T']).filter(|(_, time)| time.contains(':')).map_or(cell, |(day, _)| day);
        let numbers = day.replace(['/', '.'], "-");
        if let Some(date) = parse(&numbers, ISO_FORMAT) {
            return Self::Certain(date);
        }
        let with_year_last =
            |start: &str| ["%y", "%Y"].iter().find_map(|year| parse(&numbers, &format!("{start}-{year}")));
        // No country writes the month first with points.
        let month_first = if day.contains('.') { None } else { with_year_last("%m-%d") };
        match (with_year_last("%d-%m"), month_first) {
            (Some(day_first), Some(month_first)) if day_first == month_first => Self::Certain(day_first),
            (Some(day_first), Some(month_first)) => Self::Ambiguous { day_first, month_first },
            (Some(date), None) => Self::Ordered(date, DateOrder::DayFirst),
            (None, Some(date)) => Self::Ordered(date, DateOrder::MonthFirst),
            (None, None) => Self::Unknown,
        }
    }

    /// The day that it names, in a list whose dates have this order.
    pub(crate) fn day(self, order: Option<DateOrder>) -> Option<NaiveDate> {
        match self {
            Self::Certain(date) | Self::Ordered(date, _) => Some(date),
            Self::Ambiguous { day_first, month_first } => match order? {
                DateOrder::DayFirst => Some(day_first),
                DateOrder::MonthFirst => Some(month_first),
            },
            Self::Unknown => None,
        }
    }
}

impl DateOrder {
    /// The order of a list's dates, if some of them show it and none contradicts it.
    pub(crate) fn of<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut shown = cells.filter_map(|cell| match ListedDate::read(cell) {
            ListedDate::Ordered(_, order) => Some(order),
            _ => None,
        });
        let first = shown.next()?;
        shown.all(|order| order == first).then_some(first)
    }
}
