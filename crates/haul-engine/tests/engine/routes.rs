//! Where connections go.

use std::net::{IpAddr, Ipv4Addr};

use haul_engine::{CauseKind, Downloader, Event, Item};
use haul_testkit::Origin;

#[test]
fn the_guard_is_asked_about_an_address_that_was_given_for_a_name() {
    let origin = Origin::serving(b"abc").start();
    for (is_allowed, failure) in [(false, Some(CauseKind::Barred)), (true, None)] {
        let builder = Downloader::builder().resolve("files.test", origin.port(), [IpAddr::from(Ipv4Addr::LOCALHOST)]);
        let mut job = builder.guard(move |_| is_allowed).build().unwrap().fetch();
        let mut events = job.events();
        let _job = job.start([Item::new(format!("http://files.test:{}/f", origin.port()))]).unwrap();
        let cause =
            events.find_map(|event| if let Event::Failed(failure) = event { Some(failure.cause) } else { None });
        assert_eq!((cause.map(|cause| cause.kind()), origin.requests()), (failure, usize::from(is_allowed)));
    }
}
