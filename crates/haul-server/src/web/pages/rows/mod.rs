//! A job's rows: the table in which the failed ones are mended, and the list of those that are done.

mod progress;
mod row_view;
mod table_form;
mod table_view;

use askama::Template;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{Redirect, Response};
use haul_core::text::size;
use haul_db::Tx;
use serde::Deserialize;

use self::progress::MendingProgress;
use self::table_form::{Button, TableForm, field_name};
use self::table_view::{FailedRowsPage, table_address};
use super::form::CheckedForm;
use super::layout::{PageFrame, page};
use super::query::PageQuery;
use crate::store::mending::commands::{self, SentRow};
use crate::store::mending::corrections::Correction;
use crate::store::mending::table::TablePosition;
use crate::store::rows::{JobRow, RowState};
use crate::store::status::{self, JobStatus};
use crate::web::auth::Visitor;
use crate::web::events;
use crate::web::problem::Result;
use crate::web::site::WebApp;

/// Chosen, not measured.
const LISTED_ROWS_PER_PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct RowsQuery {
    /// Asks for a plain list of the rows in this state, in place of the table of failed ones.
    state: Option<RowState>,
    /// The number of the last row before the page.
    cursor: u64,
    since: Option<i64>,
}

impl RowsQuery {
    fn position(&self, tx: &Tx) -> TablePosition {
        TablePosition { since: self.since.unwrap_or(tx.now()), after: self.cursor }
    }
}

#[derive(Template)]
#[template(path = "rows.html")]
struct RowListPage {
    frame: PageFrame,
    job: JobStatus,
    state: RowState,
    files: Vec<JobRow>,
    next: Option<String>,
}

pub(super) async fn show(
    State(site): State<WebApp>,
    visitor: Visitor,
    Path(id): Path<String>,
    PageQuery(query): PageQuery<RowsQuery>,
) -> Result<Response> {
    site.run(move |site| {
        let job = site.job(visitor.account.id, &id)?;
        let frame = PageFrame::of(&visitor, "jobs");
        if let Some(state @ (RowState::Done | RowState::Waiting)) = query.state {
            let (files, next) = site.rows(&job, Some(state), &query.cursor.to_string(), LISTED_ROWS_PER_PAGE)?;
            return page(RowListPage { frame, job: site.status(visitor.account.id, &id)?, state, files, next });
        }
        let table = site.app.database.read(|tx| {
            let status = status::of(tx, site.app.services(), &job)?;
            FailedRowsPage::read(tx, frame, &job, status, query.position(tx))
        })?;
        page(table)
    })
    .await
}

pub(super) async fn follow(State(site): State<WebApp>, visitor: Visitor, Path(id): Path<String>) -> Result<Response> {
    let account = visitor.account.id;
    events::follow(site, move |site| MendingProgress::read(site, account, &id)).await
}

/// The ID of what a browser without a script should scroll to, so that its user goes on where they were.
fn place_to_return_to(form: &TableForm, sent: &[SentRow]) -> Option<String> {
    let is_in_view = |number| match form.button.row() {
        Some(pressed) => number == pressed,
        None => form.rows.iter().any(|typed| typed.number == number),
    };
    let in_view = Vec::from_iter(sent.iter().filter(|row| is_in_view(row.number)));
    let refused_field = in_view.iter().find_map(|row| Some(field_name(row.refused?, row.number)));
    let last_row = form.button.row().or(in_view.last().map(|row| row.number));
    refused_field.or(last_row.map(|number| format!("row-{number}")))
}

pub(super) async fn submit(
    State(site): State<WebApp>,
    Path(id): Path<String>,
    PageQuery(query): PageQuery<RowsQuery>,
    CheckedForm(visitor, fields): CheckedForm<Vec<(String, String)>>,
) -> Result<Redirect> {
    let form = TableForm::parse(fields);
    site.run(move |site| {
        let job = site.job(visitor.account.id, &id)?;
        let address = site.app.change(|tx| {
            commands::keep(tx, &job, &form.rows)?;
            let mut position = query.position(tx);
            let mut sent = Vec::new();
            match form.button {
                Button::Run(command) => sent = commands::run(tx, site.app.services(), &job, position, command)?,
                Button::Turn(after) => position.after = after,
                Button::Refresh(_) => {}
            }
            let fragment = place_to_return_to(&form, &sent).map(|id| format!("#{id}")).unwrap_or_default();
            Ok(table_address(job.id, position) + &fragment)
        })?;
        Ok(Redirect::to(&address))
    })
    .await
}

/// Takes what the page's script sends while the user types.
pub(super) async fn keep_drafts(
    State(site): State<WebApp>,
    Path(id): Path<String>,
    CheckedForm(visitor, fields): CheckedForm<Vec<(String, String)>>,
) -> Result<StatusCode> {
    let form = TableForm::parse(fields);
    let job = site.run(move |site| site.job(visitor.account.id, &id)).await?;
    site.write(move |tx| commands::keep(tx, &job, &form.rows)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// No page sends this form, but a script may. It leads to the other failed rows while there are any, and else to the job.
pub(super) async fn correct_one(
    State(site): State<WebApp>,
    Path((id, number)): Path<(String, u64)>,
    PageQuery(query): PageQuery<RowsQuery>,
    CheckedForm(visitor, mut correction): CheckedForm<Correction>,
) -> Result<Redirect> {
    correction.value.get_or_insert_default();
    let job = site.run(move |site| site.correct(visitor.account.id, &id, number, &correction)).await?;
    let place = if job.failed == 0 { "?follow".into() } else { format!("/rows?cursor={}", query.cursor) };
    Ok(Redirect::to(&format!("/jobs/{}{place}", job.id)))
}
