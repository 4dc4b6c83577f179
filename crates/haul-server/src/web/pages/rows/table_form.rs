//! Reads the form of the table of failed rows. A row's fields are called as in `value-17`, and the button `do`.

use std::collections::BTreeMap;

use crate::store::mending::commands::{Command, TypedRow};
use crate::store::mending::fields::RowField;

/// What the button that was pressed asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Button {
    Run(Command),
    /// Shows the page that begins after the row with this number.
    Turn(u64),
    /// Shows the page again, at the row with this number. A script would have kept it current.
    Refresh(u64),
}

pub(super) struct TableForm {
    pub(super) rows: Vec<TypedRow>,
    pub(super) button: Button,
}

pub(super) fn field_name(field: RowField, number: u64) -> String {
    format!("{}-{number}", field.key())
}

/// Splits `value-17` into its word and its number.
fn numbered(text: &str) -> Option<(&str, u64)> {
    let (word, number) = text.split_once('-')?;
    Some((word, number.parse().ok()?))
}

impl Button {
    fn parse(value: &str) -> Self {
        match (value, numbered(value)) {
            ("retry", _) => Self::Run(Command::SendAndRetryAll),
            ("search", _) => Self::Run(Command::SearchAll),
            ("exact", _) => Self::Run(Command::ChooseExact),
            (_, Some(("retry", number))) => Self::Run(Command::SendAndRetry(number)),
            (_, Some(("search", number))) => Self::Run(Command::Search(number)),
            (_, Some(("turn", number))) => Self::Turn(number),
            (_, Some(("refresh", number))) => Self::Refresh(number),
            _ => Self::Run(Command::Send),
        }
    }

    /// The number of the row that the button is in.
    pub(super) fn row(self) -> Option<u64> {
        match self {
            Self::Run(Command::SendAndRetry(number) | Command::Search(number)) | Self::Refresh(number) => Some(number),
            Self::Run(_) | Self::Turn(_) => None,
        }
    }
}

impl TableForm {
    pub(super) fn parse(fields: Vec<(String, String)>) -> Self {
        let mut rows = BTreeMap::<u64, TypedRow>::new();
        let mut button = Button::Run(Command::Send);
        for (name, text) in fields {
            if name == "do" {
                button = Button::parse(&text);
            }
            let Some((key, number)) = numbered(&name) else { continue };
            let row = rows.entry(number).or_insert_with(|| TypedRow { number, ..TypedRow::default() });
            if key == "shown" {
                row.shown = Some(text);
            } else if let Some(field) = RowField::ALL.into_iter().find(|field| field.key() == key) {
                row.texts.insert(field, text);
            }
        }
        Self { rows: rows.into_values().collect(), button }
    }
}
