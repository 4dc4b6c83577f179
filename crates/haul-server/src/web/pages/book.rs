//! The page of one book, where its shelves and rating are changed and it is taken out of the library.

use askama::Template;
use axum::extract::{Path, State};
use axum::response::{Redirect, Response};
use haul_books::{MAX_SHELVES, SHELF_SEPARATORS, without_markup};
use haul_core::text::excerpt;

use super::confirm::Confirmation;
use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use super::library_view::LibraryView;
use super::query::PageQuery;
use crate::error::Error;
use crate::store::library::{self, BookEdit, LibraryBook, Shelf};
use crate::web::actions::isbn_in_path;
use crate::web::auth::Visitor;
use crate::web::forms::Notice;
use crate::web::problem::{ProblemDetails, Result};
use crate::web::site::WebApp;

/// The fullest shelves get a checkbox, as do the book's own. Any other can be typed. Chosen, not measured.
const OFFERED_SHELVES: usize = 30;
/// The name of a shelf's checkbox is this and the shelf's.
const SHELF_FIELD_PREFIX: &str = "shelf:";
/// In hundredths of a star.
const HALF_STAR: u64 = 50;
const FIVE_STARS: u64 = 500;

struct ShelfChoice<'a> {
    name: &'a str,
    field: String,
    is_checked: bool,
}

struct RatingChoice {
    value: String,
    label: String,
    is_selected: bool,
}

#[derive(Template)]
#[template(path = "book.html")]
struct BookPage {
    frame: PageFrame,
    view: LibraryView,
    shelved: LibraryBook,
    /// All of the library's.
    shelves: Vec<Shelf>,
}

fn stars_text(hundredths: u64) -> String {
    (hundredths as f64 / 100.0).to_string()
}

impl BookPage {
    fn shelf_choices(&self) -> Vec<ShelfChoice<'_>> {
        let own = &self.shelved.reading.shelves;
        let mut names = Vec::from_iter(self.shelves.iter().take(OFFERED_SHELVES).map(|shelf| &shelf.name));
        let other_own = Vec::from_iter(own.iter().filter(|name| !names.contains(name)));
        names.extend(other_own);
        let mut choices = Vec::new();
        for name in names {
            let field = format!("{SHELF_FIELD_PREFIX}{name}");
            let is_checked = if self.frame.has_draft() { self.frame.was_typed(&field) } else { own.contains(name) };
            choices.push(ShelfChoice { name, field, is_checked });
        }
        choices
    }

    /// Every half star, and the book's own rating, which a list may have given more finely.
    fn rating_choices(&self) -> Vec<RatingChoice> {
        let own = self.shelved.reading.rating.unwrap_or(0);
        let selected = self.frame.typed_or("rating", stars_text(own));
        let choice = |hundredths| {
            let value = stars_text(hundredths);
            let label = if hundredths == 0 { "Not rated".into() } else { format!("{value} of 5 stars") };
            RatingChoice { is_selected: value == selected, value, label }
        };
        let is_offered = |hundredths: &u64| hundredths.is_multiple_of(HALF_STAR) || *hundredths == own;
        (0..=FIVE_STARS).rev().filter(is_offered).map(choice).collect()
    }

    /// A whole shelf, whatever search has led here.
    fn shelf_address(&self, shelf: &str) -> String {
        LibraryView { q: String::new(), ..self.view.clone() }.shelf_address(shelf)
    }
}

async fn owned_book(site: &WebApp, visitor: &Visitor, isbn: &str) -> Result<LibraryBook> {
    let account = visitor.account.id;
    let isbn = isbn_in_path(isbn)?;
    Ok(site.read(move |tx| library::get(tx, account, isbn)).await?.ok_or(Error::Missing("book"))?)
}

pub(super) async fn show(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(isbn): Path<String>,
    PageQuery(view): PageQuery<LibraryView>,
) -> Result<Response> {
    let frame = PageFrame::of(&visitor, "library");
    let shelved = owned_book(&site, &visitor, &isbn).await?;
    let shelves = site.read(move |tx| library::shelves(tx, visitor.account.id)).await?;
    page(BookPage { frame, view, shelved, shelves })
}

/// The library's own spelling of a typed shelf, so that "Read" makes no second shelf beside "read".
fn known_spelling<'a>(typed: &'a str, known: &'a [Shelf]) -> &'a str {
    let names = || known.iter().map(|shelf| shelf.name.as_str());
    let lower_case = typed.to_lowercase();
    names()
        .find(|name| *name == typed)
        .or_else(|| names().find(|name| name.to_lowercase() == lower_case))
        .unwrap_or(typed)
}

fn read_edit(fields: &[(String, String)], known: &[Shelf]) -> Result<BookEdit> {
    let mut edit = BookEdit::default();
    let mut shelves = Vec::new();
    for (field, value) in fields {
        if let Some(shelf) = field.strip_prefix(SHELF_FIELD_PREFIX) {
            shelves.push(shelf.to_owned());
        } else if field == "new_shelves" {
            let names = value.split(SHELF_SEPARATORS).map(str::trim).filter(|name| !name.is_empty());
            // More are refused below, and looking each up would take long.
            shelves.extend(names.take(MAX_SHELVES + 1).map(|name| known_spelling(name, known).to_owned()));
        } else if field == "rating" {
            let stars = value.parse().unwrap_or(f64::NAN);
            edit.set_rating(stars).map_err(|error| ProblemDetails::from(error).at("rating"))?;
        }
    }
    edit.set_shelves(shelves).map_err(|error| ProblemDetails::from(error).at("new_shelves"))?;
    Ok(edit)
}

pub(super) async fn edit(
    State(site): State<WebApp>,
    Path(isbn): Path<String>,
    PageQuery(view): PageQuery<LibraryView>,
    CheckedForm(visitor, fields): CheckedForm<Vec<(String, String)>>,
) -> Result<(Notice, Redirect)> {
    let isbn = isbn_in_path(&isbn)?;
    let account = visitor.account.id;
    let known = site.read(move |tx| library::shelves(tx, account)).await?;
    let edit = read_edit(&fields, &known)?;
    site.write(move |tx| library::edit(tx, account, isbn, &edit)).await?.ok_or(Error::Missing("book"))?;
    Ok((Notice::new("Your changes are saved."), Redirect::to(&view.book_address(&isbn))))
}

pub(super) async fn ask_to_remove(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(isbn): Path<String>,
    PageQuery(view): PageQuery<LibraryView>,
) -> Result<Response> {
    let shelved = owned_book(&site, &visitor, &isbn).await?;
    let confirmation = Confirmation {
        question: "Take this book out of your library?".into(),
        consequence: format!("“{}” will be gone, with your rating, dates, review and notes.", shelved.title()),
        button: "Take it out",
        action: view.book_address(&shelved.isbn),
        back: view.book_address(&shelved.isbn),
    };
    confirmation.show(PageFrame::of(&visitor, "library"))
}

pub(super) async fn remove(
    State(site): State<WebApp>,
    Path(isbn): Path<String>,
    PageQuery(view): PageQuery<LibraryView>,
    CheckedForm(visitor, _): CheckedForm,
) -> Result<(Notice, Redirect)> {
    let isbn = isbn_in_path(&isbn)?;
    let account = visitor.account.id;
    let shelved = site.read(move |tx| library::get(tx, account, isbn)).await?;
    site.write(move |tx| library::remove(tx, account, isbn)).await?;
    let name = shelved.map_or("The book".into(), |shelved| format!("“{}”", excerpt(&shelved.title())));
    Ok((Notice::new(format!("{name} is out of your library.")), Redirect::to(&view.address())))
}
