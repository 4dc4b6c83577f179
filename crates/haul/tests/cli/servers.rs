//! Several servers on one PostgreSQL.

use haul_testkit::books::{self, isbn};
use haul_testkit::{Moto, Origin, Postgres, S3, aws_variables, wait_until};
use reqwest::Method;

use crate::run::*;
use crate::server::*;

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn one_server_finishes_what_a_killed_one_began_and_both_keep_to_one_limit() {
    let postgres = Postgres::start();
    let library = books::open_library();
    let [mut killed, other] = [(); 2].map(|()| Server::start(&library, &[], &[("HAUL_DATABASE", postgres.url())]));
    let user = killed.user("user");
    let job = user.upload("/imports", (0..1000).map(isbn));
    user.until(&job, |status| counts(status)[1] >= 500);
    killed.kill();

    let user = Api { url: other.url.clone(), ..user };
    assert_eq!((user.finished(&job), user.library("")), ([1000, 1000, 0, 0], Vec::from_iter((0..1000).map(isbn))));
    let lookups = books::lookups(&library);
    assert!(lookups.len() <= 54, "{}", lookups.len());
    // Three a second, with a second's grace for a request that was held up on its way.
    for (count, span) in
        (1..lookups.len()).flat_map(|gaps| lookups.windows(gaps + 1).map(move |run| (gaps, run[gaps].at - run[0].at)))
    {
        assert!(count as f64 <= 3.0 * (span.as_secs_f64() + 1.0), "{count} requests in {span:?}");
    }
}

#[test]
#[ignore = "needs PostgreSQL; scripts/test runs it"]
fn an_import_outlives_a_crash_of_the_database() {
    let mut postgres = Postgres::start();
    let library = books::open_library();
    let server = Server::start(&library, &[], &[("HAUL_DATABASE", postgres.url())]);
    let user = server.user("user");
    let job = user.upload("/imports", (0..200).map(isbn));
    user.until(&job, |status| counts(status)[1] >= 60);
    postgres.restart();
    assert_eq!((user.finished(&job), user.library("").len()), ([200, 200, 0, 0], 200));

    let without_authority = postgres.url().replace("sslrootcert", "sslmode=require&application_name");
    server.folder.haul(&["user", "list", "--database", &without_authority]).exits(2).says("sslrootcert");
}

#[test]
#[ignore = "needs PostgreSQL, moto and an S3 server; scripts/test runs it"]
fn servers_share_an_sqs_queue_and_a_bucket() {
    let postgres = Postgres::start();
    let moto = Moto::start();
    let s3 = S3::start();
    let library = books::open_library();
    let mut variables = aws_variables(moto.port());
    variables.extend([
        ("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{}", s3.port())),
        ("HAUL_DATABASE", postgres.url()),
    ]);
    let flags = ["--queue", &moto.queue("server"), "--to", "s3://bucket/files", "--allow-network", "127.0.0.1"];
    let ([first, second], origin) =
        ([(); 2].map(|()| Server::start(&library, &flags, &variables)), Origin::answering(small).start());

    let user = first.user("user");
    let import = user.upload("/imports", (0..60).map(isbn));
    let download = user.upload("/downloads", (0..30).map(|n| origin.url(&format!("/{n}"))));
    let user = Api { url: second.url.clone(), ..user };
    assert_eq!([user.finished(&import), user.finished(&download)], [[60, 60, 0, 0], [30, 30, 0, 0]]);
    let key = format!("files/{}/7", &download["/jobs/".len()..]);
    assert_eq!(
        [user.bytes(&format!("{download}/rows/8/file")), s3.get(&key).unwrap()],
        [small_file("/7"), small_file("/7")]
    );
    user.status(Method::DELETE, &download);
    wait_until("the files are gone", || s3.get(&key).is_none());
}
