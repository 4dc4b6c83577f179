//! What the table of failed rows shows for one row.

use haul_books::Book;
use haul_core::address::redact;
use haul_core::text::{excerpt, size};

use super::table_form::field_name;
use crate::store::JobId;
use crate::store::jobs::CANCELLED;
use crate::store::mending::fields::{FieldTexts, RowField, fingerprint};
use crate::store::mending::matches::BookMatch;
use crate::store::mending::searches::SearchState;
use crate::store::mending::table::MendingRow;
use crate::store::rows::RowState;
use crate::web::pages::layout::PageFrame;

/// Where a row stands, as its owner sees it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RowResult {
    Failed,
    Cancelled,
    Unsent,
    Refused,
    Waiting,
    FailedAgain,
    Fixed,
}

impl RowResult {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::Cancelled => "Cancelled",
            Self::Unsent => "Not sent yet",
            Self::Refused => "Correction refused",
            Self::Waiting => "Waiting",
            Self::FailedAgain => "Failed again",
            Self::Fixed => "Fixed",
        }
    }

    /// The class that colours it.
    pub(super) fn tone(self) -> &'static str {
        match self {
            Self::Failed | Self::Refused | Self::FailedAgain => "bad",
            Self::Cancelled | Self::Waiting => "plain",
            Self::Unsent => "note",
            Self::Fixed => "good",
        }
    }
}

/// A field with its text.
pub(super) struct FieldView<'a> {
    /// Its name, which is also its ID.
    pub(super) name: String,
    pub(super) label: &'static str,
    pub(super) text: &'a str,
    pub(super) refusal: Option<&'a str>,
}

/// A book that can be chosen.
pub(super) struct MatchView<'a> {
    pub(super) book: &'a BookMatch,
    pub(super) details: String,
    pub(super) is_exact: bool,
    pub(super) is_chosen: bool,
}

/// The book or file that a row has become.
pub(super) struct FixedLink {
    pub(super) address: String,
    pub(super) text: String,
}

pub(super) struct RowView {
    pub(super) stored: MendingRow,
    /// What its fields show.
    texts: FieldTexts,
    /// The book that the catalogue has for a fixed row.
    book: Option<Book>,
}

impl RowView {
    pub(super) fn new(stored: MendingRow, book: Option<Book>, frame: &PageFrame) -> Self {
        // A form that never reached its handler, as after an ended session, has newer text than the drafts.
        let typed_name = |field| field_name(field, stored.row.number);
        let is_in_frame = |field| frame.text_of(&typed_name(field)).map(|text| (field, text.to_owned()));
        let mut texts = FieldTexts::from_iter(RowField::ALL.into_iter().filter_map(is_in_frame));
        if texts.is_empty() || stored.row.state != RowState::Failed {
            texts = stored.texts();
        }
        Self { stored, texts, book }
    }

    pub(super) fn number(&self) -> u64 {
        self.stored.row.number
    }

    pub(super) fn line(&self) -> u64 {
        self.stored.row.line
    }

    pub(super) fn is_failed(&self) -> bool {
        self.stored.row.state == RowState::Failed
    }

    pub(super) fn fingerprint(&self) -> String {
        fingerprint(&self.stored.texts())
    }

    pub(super) fn heading(&self) -> String {
        let row = &self.stored.row;
        let name = row.entry.as_ref().map(|entry| &entry.name).filter(|name| !name.is_empty());
        match row.title.as_ref().or(row.name.as_ref()).or(name) {
            Some(heading) => heading.clone(),
            None if row.value.is_empty() => "No title".into(),
            None => excerpt(&redact(&row.value)),
        }
    }

    pub(super) fn authors(&self) -> String {
        self.stored.row.reading.authors.join(", ")
    }

    pub(super) fn result(&self) -> RowResult {
        let MendingRow { row, draft, .. } = &self.stored;
        match row.state {
            RowState::Waiting => RowResult::Waiting,
            RowState::Done => RowResult::Fixed,
            RowState::Failed if !draft.refusals.is_empty() => RowResult::Refused,
            RowState::Failed if draft.is_correction() => RowResult::Unsent,
            RowState::Failed if row.cause.as_deref() == Some(CANCELLED) => RowResult::Cancelled,
            RowState::Failed if row.retries > 0 => RowResult::FailedAgain,
            RowState::Failed => RowResult::Failed,
        }
    }

    /// Without this, a retry that fails as the one before did would change nothing on the page.
    pub(super) fn tries(&self) -> String {
        if self.result() == RowResult::FailedAgain {
            format!("Try {}", self.stored.row.retries + 1)
        } else {
            String::new()
        }
    }

    pub(super) fn cause(&self) -> &str {
        self.stored.row.cause.as_deref().unwrap_or_default()
    }

    pub(super) fn fixed_link(&self, job: &JobId) -> Option<FixedLink> {
        let row = &self.stored.row;
        if row.state != RowState::Done {
            return None;
        }
        if let Some(name) = &row.name {
            let text = format!("{name} ({})", size(row.bytes.unwrap_or_default()));
            return Some(FixedLink { address: format!("/api/v1/jobs/{job}/rows/{}/file", row.number), text });
        }
        let isbn = row.isbn13.as_ref()?;
        let book = self.book.as_ref()?;
        let title = book.title.clone().unwrap_or_else(|| format!("ISBN {isbn}"));
        let text = if book.authors.is_empty() { title } else { format!("{title}, by {}", book.authors.join(", ")) };
        Some(FixedLink { address: format!("/library/{isbn}"), text })
    }

    fn text(&self, field: RowField) -> &str {
        self.texts.get(&field).map_or("", String::as_str)
    }

    fn field(&self, field: RowField, label: &'static str) -> FieldView<'_> {
        let refusal = self.stored.draft.refusals.get(&field).map(String::as_str);
        FieldView { name: field_name(field, self.number()), label, text: self.text(field), refusal }
    }

    pub(super) fn isbn_field(&self) -> FieldView<'_> {
        self.field(RowField::Value, "ISBN")
    }

    pub(super) fn file_fields(&self) -> [FieldView<'_>; 3] {
        let labels = [(RowField::Value, "URL"), (RowField::Name, "Name"), (RowField::Checksum, "Checksum")];
        labels.map(|(field, label)| self.field(field, label))
    }

    pub(super) fn search_fields(&self) -> [FieldView<'_>; 2] {
        [self.field(RowField::Title, "Title"), self.field(RowField::Author, "Author")]
    }

    pub(super) fn has_checksum(&self) -> bool {
        self.stored.row.checksum.is_some()
    }

    pub(super) fn is_unverified(&self) -> bool {
        !self.text(RowField::Unverified).is_empty()
    }

    /// Whether the fields of its search hold something that the user must see.
    pub(super) fn is_search_open(&self) -> bool {
        let draft = &self.stored.draft;
        draft.has_search_words() || draft.refusals.contains_key(&RowField::Title)
    }

    pub(super) fn is_searching(&self) -> bool {
        self.stored.search.as_ref().is_some_and(|search| search.state == SearchState::Waiting)
    }

    /// What there is to say of its search, other than the matches.
    pub(super) fn search_note(&self) -> &str {
        match self.stored.search.as_ref().map(|search| &search.state) {
            Some(SearchState::Waiting) => "Searching…",
            Some(SearchState::Failed(problem)) => problem,
            Some(SearchState::Found(matches)) if matches.is_empty() => "No book was found. Try other words.",
            Some(SearchState::Found(_)) | None => "",
        }
    }

    pub(super) fn matches(&self) -> Vec<MatchView<'_>> {
        let Some(search) = &self.stored.search else { return Vec::new() };
        let SearchState::Found(matches) = &search.state else { return Vec::new() };
        let mut views = Vec::new();
        for book in matches {
            let details = book.authors.iter().cloned().chain(book.year.map(|year| year.to_string()));
            views.push(MatchView {
                book,
                details: Vec::from_iter(details).join(", "),
                is_exact: book.is_exact(&search.words),
                is_chosen: self.text(RowField::Match) == book.isbn13,
            });
        }
        views
    }

    pub(super) fn has_declined_matches(&self) -> bool {
        self.text(RowField::Match) == "none"
    }
}
