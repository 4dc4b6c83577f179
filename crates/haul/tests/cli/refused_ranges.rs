//! Servers that refuse any request that names a range.

use haul_testkit::{MIB, Origin, Reply, Request};

use crate::big_files::{OLD, SLOW, fetches, slow};
use crate::run::*;

fn refusing(refusal: Reply, plain: impl Fn(&Request) -> Reply) -> impl Fn(&Request) -> Reply {
    move |request| match (request.path(), request.range()) {
        ("/sorry", _) => Reply::new(200, "<html>Sorry</html>"),
        (_, Some(_)) => refusal.clone(),
        (_, None) => plain(request),
    }
}

fn plain_requests(origin: &Origin) -> usize {
    origin.log().iter().filter(|request| request.path() == "/f" && request.range().is_none()).count()
}

#[test]
fn small_files_are_asked_for_once_and_without_a_range() {
    let origin = Origin::answering(refusing(Reply::status(400), small)).start();
    let folder = with_list(&origin, 20);
    folder.get_list(&[]).succeeds();
    assert_has_small_files(&folder, 0..20);
    assert_eq!(origin.requests(), 20);
}

#[test]
fn a_big_file_comes_on_its_first_request() {
    for refusal in [Reply::status(503), Reply::status(416), Reply::redirect("/sorry")] {
        let origin = fetches(&OLD, &[], refusing(refusal, |request| slow(request).at_rate(2 * SLOW)));
        assert_eq!(plain_requests(&origin), 1);
    }
}

#[test]
fn a_file_that_breaks_off_starts_over() {
    for refusal in [Reply::status(403), Reply::new(200, ""), Reply::redirect("/sorry")] {
        let plain = |request: &Request| {
            Reply::file(request, OLD.clone()).cut_after(if request.nth == 0 { MIB } else { usize::MAX })
        };
        fetches(&OLD, &[], refusing(refusal, plain));
    }
}
