//! What the store promises about leases and limits, also to writers that race on PostgreSQL.

#![allow(clippy::unwrap_used)]

use std::cell::Cell;
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use haul_books::rate_limit::{RateDecision, admit};
use haul_books::{Answer, ApiClient, Book, ConnectOptions, Isbn, OpenLibrary, Service, ServiceLimits, catalogue};
use haul_db::{Database, Result, Tx, params};
use haul_testkit::{Folder, Postgres, books};

use super::accounts::{self, SecretKind};
use super::chunks::LeasedChunk;
use super::imports::{self, RowScope};
use super::jobs::{self, FileNames, JobKind, NewJob, NewRow};
use super::library::LibraryFilter;
use super::location::DataLocation;
use super::quota::{FetchedFile, settle_files};
use super::{JobId, chunks, forms, rows, scheduling, status};

const HOUR: Duration = Duration::from_secs(3600);
/// No more than a database has writers, since all must be in their transactions at once.
const RACERS: usize = 4;

fn services() -> [Box<dyn Service>; 1] {
    let client = ApiClient::new(&ConnectOptions::default()).unwrap();
    [Box::new(OpenLibrary::new(&client, "http://never.invalid", None).unwrap())]
}

fn create_job(tx: &mut Tx, account: i64, kind: JobKind, rows: &[NewRow]) -> Result<JobId> {
    jobs::create(
        tx,
        &services(),
        &NewJob { account, kind, label: "list", warnings: &[], rows, file_names: FileNames::FromUrls },
    )
}

fn create_import(tx: &mut Tx, account: i64, books: usize) -> Result<JobId> {
    let rows = (0..books).map(|n| NewRow { isbn: books::isbn(n).parse().ok(), ..NewRow::default() });
    create_job(tx, account, JobKind::Import, &Vec::from_iter(rows))
}

/// Makes a download job with one row for each name, and leases its first chunk.
fn lease_download(tx: &mut Tx, account: i64, names: &[String]) -> Result<LeasedChunk> {
    let rows = names.iter().map(|name| NewRow { name: Some(name.clone()), ..NewRow::default() });
    create_job(tx, account, JobKind::Download, &Vec::from_iter(rows))?;
    scheduling::make_chunks(tx, &services())?;
    let id = chunks::unsent(tx)?[0].id;
    chunks::mark_sent(tx, id)?;
    Ok(chunks::lease(tx, id)?.unwrap())
}

fn record_found(tx: &mut Tx, isbn: Isbn) -> Result<()> {
    let services = services();
    catalogue::record(tx, services[0].key(), isbn, &Answer::Found(Book::default()))?;
    imports::advance(tx, &services, RowScope::Isbn(isbn))
}

fn only_the_current_lease_finishes_a_chunk_and_finishing_is_safe_to_repeat(tx: &mut Tx) -> Result<()> {
    let account = accounts::create(tx, "user")?.unwrap().id;
    let job = create_import(tx, account, 2)?;
    scheduling::make_chunks(tx, &services())?;
    let id = chunks::unsent(tx)?[0].id;
    let lost = chunks::lease(tx, id)?.unwrap();
    let current = chunks::lease(tx, id)?.unwrap();
    assert!(!lost.is_current(tx)? && !lost.finish(tx)? && current.lost_leases == 1);
    assert!(current.hand_back(tx)?);

    let current = chunks::lease(tx, id)?.unwrap();
    let isbns = current.wanted_isbns(tx)?;
    assert_eq!((current.lost_leases, isbns.len()), (0, 2));
    for _ in 0..2 {
        record_found(tx, isbns[0])?;
        current.fail_rows(tx, "hopeless")?;
    }
    assert!(current.finish(tx)? && chunks::lease(tx, id)?.is_none());
    let job = jobs::get(tx, job)?.unwrap();
    let status = status::of(tx, &services(), &job)?;
    assert_eq!((status.done, status.failed, LibraryFilter { account, ..Default::default() }.count(tx)?), (1, 1, 1));
    Ok(())
}

fn a_service_gets_its_gap_and_its_daily_limit(tx: &mut Tx) -> Result<()> {
    let paced = ServiceLimits { gap: HOUR, daily: None, batch: 1 };
    assert_eq!(
        [admit(tx, "paced", paced)?, admit(tx, "paced", paced)?],
        [RateDecision::Granted, RateDecision::TooSoon(HOUR)]
    );
    let mut ask = || admit(tx, "rationed", ServiceLimits { gap: Duration::ZERO, daily: Some(2), batch: 1 });
    assert_eq!([ask()?, ask()?], [RateDecision::Granted, RateDecision::Granted]);
    assert!(matches!(ask()?, RateDecision::Paused(deferral) if deferral.wait == Some(24 * HOUR)));
    Ok(())
}

fn the_oldest_drafts_go_first(tx: &mut Tx) -> Result<()> {
    for id in [[1], [2], [3]] {
        tx.execute("UPDATE form_draft SET created_at = created_at - $1", params![1_i64])?;
        forms::keep_draft(tx, &id, b"typed")?;
    }
    let all = forms::draft_bytes(tx)?;
    forms::trim_drafts(tx, all - 1)?;
    assert_eq!(forms::draft_bytes(tx)?, all / 3 * 2);
    assert_eq!(forms::draft(tx, &[1])?, None);
    Ok(())
}

fn keeps_its_promises(database: Option<String>) {
    let folder = Folder::new();
    let database = DataLocation { data: folder.path().into(), database }.open().unwrap();
    database.write(only_the_current_lease_finishes_a_chunk_and_finishing_is_safe_to_repeat).unwrap();
    database.write(a_service_gets_its_gap_and_its_daily_limit).unwrap();
    database.write(the_oldest_drafts_go_first).unwrap();
}

#[test]
fn sqlite() {
    keeps_its_promises(None);
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn postgres() {
    let postgres = Postgres::start();
    keeps_its_promises(Some(postgres.url()));
}

/// Runs `work` once for each racer, with the racer's number. All have taken their snapshots before any goes on, so on
/// its first try none sees what the others write.
fn race<T: Send>(database: &Database, work: impl Fn(&mut Tx, usize) -> Result<T> + Sync) -> Vec<T> {
    let all_have_begun = Barrier::new(RACERS);
    let run = |racer| {
        let is_first_try = Cell::new(true);
        database.write(|tx| {
            if is_first_try.replace(false) {
                all_have_begun.wait();
            }
            work(tx, racer)
        })
    };
    thread::scope(|scope| {
        let racers = Vec::from_iter((0..RACERS).map(|racer| scope.spawn(move || run(racer))));
        racers.into_iter().map(|racer| racer.join().unwrap().unwrap()).collect()
    })
}

fn count_true(results: Vec<bool>) -> usize {
    results.into_iter().filter(|&result| result).count()
}

/// Returns the account.
fn one_first_account_is_made(database: &Database) -> i64 {
    let (_, link) = database.write(|tx| accounts::issue(tx, SecretKind::Setup, None, "")).unwrap();
    let made = race(database, |tx, racer| {
        if accounts::may_set_up(tx, &link)? { accounts::create(tx, &format!("first {racer}")) } else { Ok(None) }
    });
    let made = Vec::from_iter(made.into_iter().flatten());
    assert_eq!(made.len(), 1);
    made[0].id
}

fn every_id_is_given_out_once(database: &Database) {
    let mut ids = race(database, |tx, racer| Ok(accounts::create(tx, &format!("user {racer}"))?.unwrap().id));
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), RACERS);
    assert_eq!(count_true(race(database, |tx, _| Ok(accounts::create(tx, "same name")?.is_some()))), 1);
}

fn every_try_at_a_password_counts(database: &Database) {
    let try_once = |tx: &mut Tx, _| Ok(accounts::count_try(tx, "guessed")?.is_none());
    assert_eq!(count_true(race(database, try_once)) + count_true(race(database, try_once)), 5);
}

fn one_request_passes_the_rate_limit(database: &Database) {
    let paced = ServiceLimits { gap: HOUR, daily: None, batch: 1 };
    assert_eq!(count_true(race(database, |tx, _| Ok(admit(tx, "paced", paced)? == RateDecision::Granted))), 1);
    let rationed = ServiceLimits { gap: Duration::ZERO, daily: Some(2), batch: 1 };
    assert_eq!(count_true(race(database, |tx, _| Ok(admit(tx, "rationed", rationed)? == RateDecision::Granted))), 2);
}

fn files_of_different_jobs_stay_within_one_quota(database: &Database, account: i64) {
    let names = Vec::from_iter((0..RACERS).map(|racer| racer.to_string()));
    let chunks = [(); 2].map(|()| database.write(|tx| lease_download(tx, account, &names)).unwrap());
    let was_refused = race(database, |tx, racer| {
        let file = FetchedFile { name: &names[racer], result: Ok(100) };
        Ok(!settle_files(tx, &chunks[racer % 2], &[file], 250)?.unwrap().surplus.is_empty())
    });
    assert_eq!(count_true(was_refused), RACERS - 2);
    assert_eq!(database.read(|tx| jobs::bytes_kept(tx, account)).unwrap(), 200);
}

fn a_file_that_is_settled_by_all_counts_once(database: &Database, account: i64) {
    let chunk = database.write(|tx| lease_download(tx, account, &["file".into(), "file".into()])).unwrap();
    // The quota has room for the file only once.
    let quota = database.read(|tx| jobs::bytes_kept(tx, account)).unwrap() + 7;
    let was_kept = race(database, |tx, _| {
        Ok(settle_files(tx, &chunk, &[FetchedFile { name: "file", result: Ok(7) }], quota)?.unwrap().surplus.is_empty())
    });
    assert_eq!(count_true(was_kept), RACERS);
    assert_eq!(database.read(|tx| jobs::get(tx, chunk.job)).unwrap().unwrap().bytes, 7);
}

fn each_isbn_is_in_one_chunk_and_each_chunk_has_one_holder(database: &Database, account: i64) {
    race(database, |tx, _| create_import(tx, account, 30));
    race(database, |tx, _| scheduling::make_chunks(tx, &services()));
    let mut claimed = Vec::new();
    for chunk in database.read(chunks::unsent).unwrap() {
        let leases = race(database, |tx, _| Ok(chunks::lease(tx, chunk.id)?.unwrap()));
        claimed.extend(database.read(|tx| leases[0].wanted_isbns(tx)).unwrap().iter().map(Isbn::to_string));
        assert_eq!(count_true(race(database, |tx, racer| leases[racer].hand_back(tx))), 1);
    }
    claimed.sort();
    assert_eq!(claimed, Vec::from_iter((0..30).map(books::isbn)));
}

fn a_row_that_is_uploaded_while_its_book_is_found_does_not_wait_for_it(database: &Database, account: i64) {
    let isbn = books::isbn(0).parse().unwrap();
    let jobs = race(database, |tx, racer| match racer {
        0 => record_found(tx, isbn).map(|()| None),
        _ => create_import(tx, account, 1).map(Some),
    });
    for job in jobs.into_iter().flatten() {
        assert_eq!(database.read(|tx| rows::get(tx, job, 1)).unwrap().unwrap().state, rows::RowState::Done);
    }
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn postgres_keeps_every_rule_while_writers_race() {
    let postgres = Postgres::start();
    let database = DataLocation { data: "unused".into(), database: Some(postgres.url()) }.open().unwrap();
    let account = one_first_account_is_made(&database);
    every_id_is_given_out_once(&database);
    every_try_at_a_password_counts(&database);
    one_request_passes_the_rate_limit(&database);
    files_of_different_jobs_stay_within_one_quota(&database, account);
    a_file_that_is_settled_by_all_counts_once(&database, account);
    each_isbn_is_in_one_chunk_and_each_chunk_has_one_holder(&database, account);
    a_row_that_is_uploaded_while_its_book_is_found_does_not_wait_for_it(&database, account);
}
