//! Tells why an uploaded list is refused, in the form's words and beside the field that can mend it.

use std::fs::File;

use haul_lists::Options;

use super::problem::ProblemDetails;
use crate::error::Error;
use crate::list_advice::{NAME_COLUMN, URL_COLUMN, UploadOption, without_flags};
use crate::store::jobs::JobKind;
use crate::upload;

/// Stands for the tabs Books and Files among the form's fields.
const KIND_FIELD: &str = "kind";

/// A list that its reader has refused.
pub(super) struct RefusedList<'a> {
    pub(super) kind: JobKind,
    pub(super) label: &'a str,
    pub(super) file: &'a File,
    /// The field that it came in.
    pub(super) field: &'static str,
    pub(super) options: &'a Options,
}

pub(super) fn refusal(why: impl Into<String>, field: &str) -> ProblemDetails {
    ProblemDetails::from(Error::Refused(why.into())).at(field)
}

impl RefusedList<'_> {
    /// `cause` is the reader's message.
    pub(super) fn explain(&self, cause: &str) -> ProblemDetails {
        let cause = without_flags(cause);
        if let Some(option) = self.option_at_fault(&cause) {
            return refusal(cause, option.field);
        }
        let (other_kind, pointer) = match self.kind {
            JobKind::Import => (JobKind::Download, "This looks like a list of URLs, which belongs under Files."),
            JobKind::Download => (JobKind::Import, "This looks like a list of ISBNs, which belongs under Books."),
        };
        let suits = |kind| upload::starts_with_usable_rows(kind, self.label, self.file);
        if suits(other_kind) && !suits(self.kind) {
            // The cause stays, since a list of books may have links, and one of files may have ISBNs.
            return refusal(format!("{pointer} {cause}"), KIND_FIELD);
        }
        refusal(cause, self.field)
    }

    /// The option that the message advises, or whose column it quotes.
    fn option_at_fault(&self, cause: &str) -> Option<UploadOption> {
        let is_quoted =
            |given: &Option<String>| given.as_ref().is_some_and(|given| cause.contains(&format!("column `{given}`")));
        if is_quoted(&self.options.url_column) {
            Some(URL_COLUMN)
        } else if is_quoted(&self.options.name_column) {
            Some(NAME_COLUMN)
        } else {
            UploadOption::mentioned_in(cause)
        }
    }
}
