//! What each `sslmode` checks of a real server's certificate.

#![allow(clippy::unwrap_used)]

use haul_db::Database;
use haul_testkit::{Authority, Postgres};

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn only_verify_ca_takes_another_name_and_only_from_its_own_authority() {
    let postgres = Postgres::start();
    let url = postgres.url();
    let (address, own_root) = url.split_once('?').unwrap();
    let stranger = Authority::new();
    let other_root = format!("sslrootcert={}", stranger.cacert());
    // `hostaddr` leads to the same server under a name that its certificate does not have.
    let under_other_name = |options: &str| {
        Database::postgres(&format!("{}?hostaddr=127.0.0.1&{options}", address.replace("127.0.0.1", "db.test")))
    };

    for (mode, connects) in [
        // With its own authority, with another, and with none.
        ("prefer", [false, false, false]),
        ("require", [false, false, false]),
        ("verify-ca", [true, false, false]),
        ("verify-full", [false, false, false]),
    ] {
        let roots = [own_root, &other_root, "application_name=test"];
        assert_eq!(roots.map(|root| under_other_name(&format!("sslmode={mode}&{root}")).is_ok()), connects, "{mode}");
    }
    let without_mode = under_other_name(own_root).err().unwrap().to_string();
    assert!(without_mode.contains("sslmode=verify-ca"), "{without_mode}");
    Database::postgres(&format!("{url}&sslmode=verify-full")).unwrap();
}
