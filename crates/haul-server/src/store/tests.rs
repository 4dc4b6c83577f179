//! What the store promises about leases and limits, on SQLite and on PostgreSQL.

#![allow(clippy::unwrap_used)]

use std::time::Duration;

use haul_books::{Answer, Book, OpenLibrary, Service, ServiceLimits};
use haul_db::{Result, Tx};
use haul_testkit::{Folder, Postgres, books};

use super::jobs::{self, JobKind, NewRow};
use super::services::{Turn, take_turn};
use super::{Location, accounts, catalogue, chunks, library, status};

fn only_the_current_lease_finishes_a_chunk_and_finishing_is_safe_to_repeat(
    tx: &mut Tx,
    services: &[Box<dyn Service>],
) -> Result<()> {
    let account = accounts::create(tx, "user")?.unwrap().id;
    let rows = (0..2).map(|n| NewRow { isbn: books::isbn(n).parse().ok(), ..NewRow::default() });
    let job = jobs::create(tx, services, (account, JobKind::Import, "list"), &[], &Vec::from_iter(rows))?;
    chunks::cut(tx, services)?;
    let id = chunks::unsent(tx)?[0].id;
    let (lost, current) = (chunks::lease(tx, id)?.unwrap(), chunks::lease(tx, id)?.unwrap());
    assert!(!lost.is_current(tx)? && !lost.end_lease(tx, true)? && current.lost_leases == 1);
    assert!(current.end_lease(tx, false)?);

    let current = chunks::lease(tx, id)?.unwrap();
    let isbns = current.wanted(tx)?;
    assert_eq!((current.lost_leases, isbns.len()), (0, 2));
    for _ in 0..2 {
        catalogue::record(tx, services, services[0].key(), isbns[0], &Answer::Found(Book::default()))?;
        current.fail_rows(tx, "hopeless")?;
    }
    assert!(current.end_lease(tx, true)? && chunks::lease(tx, id)?.is_none());
    let job = jobs::get(tx, job)?.unwrap();
    let status = status::of(tx, services, &job)?;
    assert_eq!(
        (status.done, status.failed, library::Selection { account, ..Default::default() }.count(tx)?),
        (1, 1, 1)
    );
    Ok(())
}

fn a_service_gets_its_gap_and_its_daily_limit(tx: &mut Tx) -> Result<()> {
    let paced = ServiceLimits { gap: Duration::from_secs(5), daily: None, batch: 1 };
    assert!(
        matches!([take_turn(tx, "paced", paced)?, take_turn(tx, "paced", paced)?], [Turn::Now, Turn::After(wait)] if wait == paced.gap)
    );
    let mut take = || take_turn(tx, "rationed", ServiceLimits { gap: Duration::ZERO, daily: Some(2), batch: 1 });
    assert!(
        matches!([take()?, take()?, take()?], [Turn::Now, Turn::Now, Turn::Paused(later)] if later.wait == Some(Duration::from_secs(86_400)))
    );
    Ok(())
}

fn keeps_its_promises(database: Option<String>) {
    let folder = Folder::new();
    let client = haul_books::ApiClient::new(&haul_books::ConnectOptions::default()).unwrap();
    let services: [Box<dyn Service>; 1] = [Box::new(OpenLibrary::new(&client, "http://never.invalid", None).unwrap())];
    let database = Location { data: folder.path().into(), database }.open().unwrap();
    database
        .write(|tx| only_the_current_lease_finishes_a_chunk_and_finishing_is_safe_to_repeat(tx, &services))
        .unwrap();
    database.write(a_service_gets_its_gap_and_its_daily_limit).unwrap();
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
