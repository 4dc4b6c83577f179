//! The contract: what the scheduler counts on, whatever the protocol.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use haul_core::address::{Address, Scheme};
use haul_core::cause::CauseKind;
use haul_core::listing::{self, EntryKind, ListingRequest};
use haul_core::request::{BodySpan, FetchRequest, ReplyKind, RequestedRange};
use haul_core::version::VersionMatch;
use haul_net::ConnectOptions;
use haul_testkit::{KIB, MIB, Socks, content};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::client::{Client, in_time};

/// More than the buffers of a loopback connection hold, so that a transfer is under way when it is dropped.
const BIG: usize = 12 * MIB;
const ODD_NAMES: [&str; 7] =
    ["a b.txt", " leading", "50%25+#1?.txt", "-rf", "é ü 日本.txt", "it's \"q\" & [x]*", "a;type=i"];
const LATIN_1_NAME: &[u8] = b"caf\xe9.txt";

/// Stores bytes on the server, under a path below the base URL.
pub(crate) type PutFile = Box<dyn Fn(&[u8], &[u8])>;

/// A server, and how to reach it.
pub(crate) struct Subject {
    pub(crate) base: Address,
    pub(crate) put: PutFile,
    pub(crate) login: Option<(&'static str, &'static str)>,
    pub(crate) connect: ConnectOptions,
    /// Whether a name need not be UTF-8.
    pub(crate) has_byte_names: bool,
    /// Whether it needs none of the machine's own keys and settings.
    pub(crate) is_reachable_with_guard: bool,
}

/// Puts files into `folder`. Each has a later date than the one before, and all lie in the past.
pub(crate) fn files_in(folder: &Path) -> PutFile {
    const START_OF_2025: u64 = 1_735_689_600;
    let folder = folder.to_owned();
    let seconds = AtomicU64::new(START_OF_2025);
    Box::new(move |name, bytes| {
        let path = folder.join(OsStr::from_bytes(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        let date = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.fetch_add(1, SeqCst));
        File::open(&path).unwrap().set_modified(date).unwrap();
    })
}

impl Subject {
    pub(crate) fn new(base: &str, put: PutFile) -> Self {
        Self {
            base: Address::parse(base).unwrap(),
            put,
            login: None,
            connect: ConnectOptions::default(),
            has_byte_names: true,
            is_reachable_with_guard: true,
        }
    }

    fn client(&self, change: impl FnOnce(&mut ConnectOptions)) -> Client {
        let mut options = ConnectOptions { proxy: Some(String::new()), ..self.connect.clone() };
        change(&mut options);
        Client::new(&options, self.login)
    }

    fn address(&self, path: &[u8]) -> Address {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
        let spelling = match self.base.scheme() {
            Scheme::S3 => String::from_utf8(path.to_vec()).unwrap(),
            _ => percent_encode(path, ESCAPED).to_string(),
        };
        Address::parse(&format!("{}{spelling}", self.base.as_sent())).unwrap()
    }

    fn request(&self, path: &str) -> FetchRequest {
        FetchRequest::new(self.address(path.as_bytes()))
    }

    fn range(&self, path: &str, start: usize, end: Option<usize>) -> FetchRequest {
        let range = RequestedRange { start: start as u64, end: end.map(|end| end as u64) };
        FetchRequest { range: Some(range), ..self.request(path) }
    }

    fn odd_names(&self) -> Vec<&'static [u8]> {
        let mut names = Vec::from(ODD_NAMES.map(str::as_bytes));
        if self.has_byte_names {
            names.push(LATIN_1_NAME);
        }
        names
    }
}

/// Panics unless the transport keeps the contract with this server.
pub(crate) fn run(subject: &Subject) {
    let big = content("big", BIG);
    (subject.put)(b"big", &big);
    (subject.put)(b"small", b"one\r\ntwo\n");
    (subject.put)(b"empty", b"");
    (subject.put)(b"odd/inner/file", b"deep");
    for name in subject.odd_names() {
        (subject.put)(&[b"odd/", name].concat(), name);
    }
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    // One client serves all, so that each step finds the connections as the steps before have left them.
    let client = subject.client(|_| ());
    runtime.block_on(async {
        a_whole_file_comes_with_its_version(subject, &client, &big).await;
        an_empty_file_is_a_file(subject, &client).await;
        ranges_are_served_side_by_side(subject, &client, &big).await;
        a_range_past_the_end_is_unsatisfiable(subject, &client).await;
        a_missing_file_is_not_found(subject, &client).await;
        odd_names_reach_their_files(subject, &client).await;
        an_abandoned_body_spoils_no_later_request(subject, &client, &big).await;
        a_wrong_password_gets_no_signed_in_connection(subject, &client).await;
        a_folder_is_listed(subject, &client).await;
        the_guard_decides(subject).await;
    });
    the_version_changes_with_the_file(subject, &client, &runtime);

    let socks = Socks::start();
    let client = subject.client(|options| options.proxy = Some(socks.url()));
    runtime.block_on(async {
        a_whole_file_comes_with_its_version(subject, &client, &big).await;
        a_folder_is_listed(subject, &client).await;
    });
    let sockets_of_a_transfer = if subject.base.scheme().is_ftp() { 2 } else { 1 };
    assert!(socks.connections() >= sockets_of_a_transfer, "a connection went around the proxy");
}

async fn a_whole_file_comes_with_its_version(subject: &Subject, client: &Client, big: &[u8]) {
    let (head, bytes) = client.get(&subject.request("big")).await;
    assert!(bytes == big && head.is_whole());
    assert_eq!(head.version.length, Some(BIG as u64));
    assert!(head.version.etag.is_some() || head.version.modified.is_some(), "{head:?}");
    assert_eq!(client.get(&subject.request("small")).await.1, b"one\r\ntwo\n");
}

async fn an_empty_file_is_a_file(subject: &Subject, client: &Client) {
    let (head, bytes) = client.get(&subject.request("empty")).await;
    assert_eq!((head.version.length, bytes.len()), (Some(0), 0));
}

async fn ranges_are_served_side_by_side(subject: &Subject, client: &Client, big: &[u8]) {
    let ranges = [(0, Some(1)), (KIB + 1, Some(MIB)), (BIG - 100 * KIB, None), (BIG - 1, Some(BIG + KIB))];
    let fetches = ranges.map(async |(start, end)| {
        let (head, bytes) = client.get(&subject.range("big", start, end)).await;
        let BodySpan::Range(span) = head.span else { panic!("{head:?}") };
        // A protocol that can name no end may run on to the file's.
        assert!(span.start == start as u64 && [end.unwrap_or(BIG).min(BIG), BIG].contains(&(span.end as usize)));
        assert!(bytes == big[start..span.end as usize], "{span:?}");
        head.version
    });
    let versions = join_all(fetches).await;
    assert!(versions.iter().all(|version| version.length == Some(BIG as u64)), "{versions:?}");
    assert!(versions.iter().all(|version| version.compare(&versions[0]) == VersionMatch::Same), "{versions:?}");
}

async fn a_range_past_the_end_is_unsatisfiable(subject: &Subject, client: &Client) {
    let reply = client.open(&subject.range("big", BIG + 1, None)).await.unwrap();
    assert!(matches!(reply.head.kind, ReplyKind::RangeUnsatisfiable { empty_file: None, .. }), "{:?}", reply.head);
    in_time(reply.body.discard()).await;
}

fn is_not_found(kind: CauseKind) -> bool {
    matches!(kind, CauseKind::NotFound | CauseKind::Status(404))
}

async fn a_missing_file_is_not_found(subject: &Subject, client: &Client) {
    for request in [subject.request("missing"), subject.request("missing/too"), subject.range("missing", 1, None)] {
        let kind = client.refusal(&request).await;
        assert!(is_not_found(kind), "{kind:?}");
    }
}

async fn odd_names_reach_their_files(subject: &Subject, client: &Client) {
    for name in subject.odd_names() {
        // This is the way that a URL takes through the ledger.
        let stored = subject.address(&[b"odd/", name].concat()).as_sent();
        assert_eq!(client.get(&FetchRequest::new(Address::parse(&stored).unwrap())).await.1, name);
    }
}

async fn an_abandoned_body_spoils_no_later_request(subject: &Subject, client: &Client, big: &[u8]) {
    for ending in ["drop", "finish", "discard"] {
        let mut reply = client.open(&subject.request("big")).await.unwrap();
        let piece = in_time(reply.body.piece()).await.unwrap().unwrap();
        assert!(big.starts_with(&piece));
        match ending {
            "drop" => drop(reply),
            "finish" => reply.body.finish(),
            _ => in_time(reply.body.discard()).await,
        }
        assert_eq!(client.get(&subject.request("odd/inner/file")).await.1, b"deep", "after {ending}");
    }
}

async fn a_wrong_password_gets_no_signed_in_connection(subject: &Subject, client: &Client) {
    let Some((user, _)) = subject.login else { return };
    let kind = client.signed_in_as(user, "not the password").refusal(&subject.request("small")).await;
    assert!(matches!(kind, CauseKind::Login | CauseKind::Status(401 | 403)), "{kind:?}");
}

/// HTTP has only pages, which the walker reads.
async fn a_folder_is_listed(subject: &Subject, client: &Client) {
    if subject.base.scheme().is_http() {
        return;
    }
    let mut request = FetchRequest::listing(subject.address(b"odd").as_folder());
    let mut found = BTreeSet::new();
    while request.listing.is_some() {
        let (_, body) = client.get(&request).await;
        request.listing = None;
        for entry in listing::entries(&body[..]).map(Result::unwrap) {
            match (entry.kind, &entry.name[..]) {
                (_, b"." | b"..") => {}
                (EntryKind::Continuation, token) => {
                    let continuation = Some(str::from_utf8(token).unwrap().into());
                    request.listing = Some(ListingRequest { continuation, is_shallow: false });
                }
                // A bucket may list all that is below.
                (EntryKind::Folder, b"inner") | (EntryKind::File, b"inner/file") => {
                    assert!(found.insert(b"inner".into()))
                }
                (EntryKind::File, name) => assert!(found.insert(name.to_vec())),
                (kind, name) => panic!("{kind:?}: {}", name.escape_ascii()),
            }
        }
    }
    let expected = subject.odd_names().into_iter().chain([&b"inner"[..]]);
    assert_eq!(found, BTreeSet::from_iter(expected.map(Vec::from)));

    for no_folder in ["missing", "small"] {
        let kind = client.refusal(&FetchRequest::listing(subject.address(no_folder.as_bytes()).as_folder())).await;
        assert!(is_not_found(kind) || kind == CauseKind::Denied, "{no_folder}: {kind:?}");
    }
}

/// A bucket is left out, since with a guard its requests would go to AWS.
async fn the_guard_decides(subject: &Subject) {
    if subject.base.bucket_and_key().is_some() {
        return;
    }
    let barred = subject.client(|options| options.guard = Some(Arc::new(|_| false)));
    assert_eq!(barred.refusal(&subject.request("small")).await, CauseKind::Barred);
    if !subject.is_reachable_with_guard {
        return;
    }
    let port = subject.base.port();
    let one_port = subject.client(|options| options.guard = Some(Arc::new(move |address| address.port() == port)));
    if subject.base.scheme().is_ftp() {
        assert_eq!(one_port.refusal(&subject.request("small")).await, CauseKind::Barred, "the data connection");
    }
    let allowed = subject.client(|options| options.guard = Some(Arc::new(|address| address.ip().is_loopback())));
    assert_eq!(allowed.get(&subject.request("odd/inner/file")).await.1, b"deep");
}

/// Putting a file may block, so this is outside the runtime.
fn the_version_changes_with_the_file(subject: &Subject, client: &Client, runtime: &tokio::runtime::Runtime) {
    (subject.put)(b"changing", b"before");
    let (first, _) = runtime.block_on(client.get(&subject.request("changing")));
    let if_changed = FetchRequest { saved_version: Some(first.version.clone().into()), ..subject.request("changing") };
    let reply = runtime.block_on(client.open(&if_changed)).unwrap();
    let is_current = reply.head.content().is_some_and(|head| first.version.is_current(&head.version));
    assert!(reply.head.kind == ReplyKind::NotModified || is_current, "{:?}", reply.head);
    runtime.block_on(async { in_time(reply.body.discard()).await });

    (subject.put)(b"changing", b"after!");
    let (second, bytes) = runtime.block_on(client.get(&if_changed));
    assert_eq!(bytes, b"after!");
    assert_eq!(first.version.compare(&second.version), VersionMatch::OtherValidator);
}
