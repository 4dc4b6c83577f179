//! How many items a second the pipeline passes with neither a network nor a disk in its way.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use bytes::Bytes;
use haul_core::request::{ContentHead, FetchRequest, ReplyHead, ReplyKind, RequestError};
use haul_core::version::Version;
use haul_engine::sink::{Commit, Committed, FileInfo, Part, Sink, SinkError, SinkOptions};
use haul_engine::{Downloader, Item, Place};
use haul_net::{BoxFuture, ItemAccess, JobAccess, ReplyBody, Transport, TransportReply};

use crate::scale::{ResultRows, ScaleCase};

pub(crate) const ALL: &[ScaleCase] = &[("pipeline", items_a_second)];

const ITEMS: u64 = 1_000_000;
const BODY: &[u8] = b"x";

/// Answers every request at once.
struct InstantTransport;

struct InstantBody(Option<Bytes>);

/// Takes files under their names, and keeps nothing.
struct NullSink;

impl Transport for InstantTransport {
    fn open<'a>(
        &'a self,
        _: &'a FetchRequest,
        _: &'a JobAccess,
        _: &'a ItemAccess,
    ) -> BoxFuture<'a, Result<TransportReply, RequestError>> {
        let version = Version { length: Some(BODY.len() as u64), ..Version::default() };
        let head = ReplyHead::from(ReplyKind::Content(ContentHead { version, ..ContentHead::default() }));
        let body = Box::new(InstantBody(Some(Bytes::from_static(BODY))));
        Box::pin(std::future::ready(Ok(TransportReply { head, body })))
    }
}

impl ReplyBody for InstantBody {
    fn poll_piece(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<Bytes>, RequestError>> {
        Poll::Ready(Ok(self.0.take()))
    }
}

impl Sink for NullSink {
    fn options(&self) -> SinkOptions {
        let mut options = SinkOptions::default();
        options.expects_free_names = true;
        options
    }

    fn open(&self, _: &FileInfo) -> Result<Box<dyn Part>, SinkError> {
        Ok(Box::new(NullSink))
    }
}

impl Part for NullSink {
    fn write(&mut self, _: u64, _: &[u8]) -> Result<(), SinkError> {
        Ok(())
    }

    fn commit(self: Box<Self>, _: &Commit) -> Result<Committed, SinkError> {
        Ok(Committed::default())
    }
}

fn items_a_second() -> ResultRows {
    let downloader = Downloader::builder().build_with_transport(Arc::new(InstantTransport)).unwrap();
    let list: Arc<str> = "list.csv".into();
    let items = (0..ITEMS).map(move |number| {
        let mut item = Item::new(format!("http://a.test/{number}")).named(number.to_string());
        item.place = Some(Place::new(list.clone(), number + 1));
        item
    });
    let began = Instant::now();
    let progress = downloader.job_into(Arc::new(NullSink)).start(items).unwrap().wait().unwrap();
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!((progress.done, progress.bytes), (ITEMS, ITEMS * BODY.len() as u64));
    let result = format!("{seconds:.1} s; {:.0} items a second", ITEMS as f64 / seconds);
    vec![("1,000,000 items through the ledger and the scheduler, from a made-up transport into a null sink", result)]
}
