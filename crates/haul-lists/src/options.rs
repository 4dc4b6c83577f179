//! What the user says about how rows become items.

use crate::template::Template;

/// How rows become items.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The heading or number of the column of URLs.
    pub url_column: Option<String>,
    /// The heading or number of the column of names.
    pub name_column: Option<String>,
    /// The heading or number of the column of sizes in bytes.
    pub size_column: Option<String>,
    /// The heading or number of the column of captions.
    pub caption_column: Option<String>,
    /// Whether the rows become the samples of a picture set. Each item then has all columns, with their types.
    pub is_picture_set: bool,
    /// Whether a row that lists several files fails, so that each row is one item.
    pub is_one_item_a_row: bool,
    /// Makes each row's URL.
    pub template: Option<Template>,
    /// Makes each row's name.
    pub name: Option<Template>,
}
