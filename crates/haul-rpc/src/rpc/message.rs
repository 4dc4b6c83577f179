//! Whole messages: one call or a batch, the secret, and the methods whose names begin with `system.`.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use haul_core::text::excerpt;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use tracing::debug;

use super::methods::{Call, DaemonFacts, METHODS, Reply, decode_base64, reply};
use super::params::Params;
use crate::error::{Refusal, Warn, refuse};
use crate::queue::{Notice, Notification, Queue};

const MULTICALL: &str = "system.multicall";
const LIST_METHODS: &str = "system.listMethods";
const LIST_NOTIFICATIONS: &str = "system.listNotifications";
const NOTIFICATIONS: [(Notice, &str); 5] = [
    (Notice::Start, "aria2.onDownloadStart"),
    (Notice::Pause, "aria2.onDownloadPause"),
    (Notice::Stop, "aria2.onDownloadStop"),
    (Notice::Complete, "aria2.onDownloadComplete"),
    (Notice::Error, "aria2.onDownloadError"),
];
/// aria2 lists it, and haul never sends it.
const TORRENT_NOTIFICATION: &str = "aria2.onBtDownloadComplete";
/// Once the results of one message come to this, its further calls are refused. docs/daemon.md gives it as a limit.
const LARGEST_RESULTS: usize = 256 << 20;
/// The most calls in one message. Even a refused one takes memory. docs/daemon.md gives it as a limit.
const MOST_CALLS: usize = 200_000;
const SESSION_ID_DIGITS: usize = 40;

/// An error of JSON-RPC, with the HTTP status that aria2 gives it.
#[derive(Serialize)]
struct Fault {
    code: i32,
    message: String,
    #[serde(skip)]
    status: StatusCode,
}

impl Fault {
    fn parse_error() -> Self {
        Self { code: -32700, message: "Parse error.".into(), status: StatusCode::INTERNAL_SERVER_ERROR }
    }

    fn invalid_request() -> Self {
        Self { code: -32600, message: "Invalid Request.".into(), status: StatusCode::BAD_REQUEST }
    }

    fn invalid_params() -> Self {
        Self { code: -32602, message: "Invalid params.".into(), status: StatusCode::INTERNAL_SERVER_ERROR }
    }
}

impl From<Refusal> for Fault {
    fn from(Refusal(message): Refusal) -> Self {
        Self { code: 1, message, status: StatusCode::BAD_REQUEST }
    }
}

enum Outcome {
    Result(Box<RawValue>),
    Error(Fault),
}

/// What became of one call.
struct Response<'a> {
    id: Option<&'a RawValue>,
    outcome: Outcome,
}

impl Response<'_> {
    fn to_json(&self) -> String {
        let id = self.id.map_or("null", RawValue::get);
        match &self.outcome {
            Outcome::Result(result) => format!(r#"{{"id":{id},"jsonrpc":"2.0","result":{result}}}"#),
            Outcome::Error(fault) => format!(r#"{{"id":{id},"jsonrpc":"2.0","error":{}}}"#, json!(fault)),
        }
    }
}

/// The answer to a message.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) json: String,
}

impl Answer {
    fn of(response: &Response<'_>) -> Self {
        let status = match &response.outcome {
            Outcome::Result(_) => StatusCode::OK,
            Outcome::Error(fault) => fault.status,
        };
        Self { status, json: response.to_json() }
    }

    fn of_batch(responses: Vec<Response<'_>>) -> Self {
        let mut json = String::from("[");
        for (index, response) in responses.into_iter().enumerate() {
            if index > 0 {
                json.push(',');
            }
            json += &response.to_json();
        }
        Self { status: StatusCode::OK, json: json + "]" }
    }

    fn of_fault(fault: Fault) -> Self {
        Self::of(&Response { id: None, outcome: Outcome::Error(fault) })
    }

    /// The answer to a request that is not read at all.
    pub(crate) fn refusal(status: StatusCode, why: String) -> Self {
        Self { status, ..Self::of_fault(Refusal(why).into()) }
    }
}

pub(crate) fn notification(&(notice, gid): &Notification) -> String {
    let (_, method) = NOTIFICATIONS.iter().find(|(known, _)| *known == notice).expect("each notice has a method");
    format!(r#"{{"jsonrpc":"2.0","method":"{method}","params":[{{"gid":"{gid}"}}]}}"#)
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

fn text_member(members: &Members<'_>, name: &str) -> Option<String> {
    serde_json::from_str(members.get(name)?.get()).ok()
}

fn too_many_calls() -> Refusal {
    Refusal(format!("A message may have at most {MOST_CALLS} calls."))
}

/// Answers messages.
pub(crate) struct Service {
    pub(crate) queue: Mutex<Queue>,
    /// Hashes compare in constant time.
    secret: Option<blake3::Hash>,
    facts: DaemonFacts,
    warn: Warn,
}

/// The work on one message.
struct Exchange<'a> {
    service: &'a Service,
    queue: &'a mut Queue,
    result_bytes: usize,
    /// The calls inside its multicalls.
    calls: usize,
    /// Whether a call has done more than look.
    has_changed: bool,
}

impl Service {
    pub(crate) fn new(
        queue: Queue,
        secret: Option<&str>,
        downloader_options: Vec<(&'static str, String)>,
        warn: Warn,
    ) -> Self {
        let session_id = blake3::hash(&crate::gid::random().to_le_bytes()).to_hex()[..SESSION_ID_DIGITS].into();
        Self {
            queue: queue.into(),
            secret: secret.map(|secret| blake3::hash(secret.as_bytes())),
            facts: DaemonFacts { session_id, downloader_options },
            warn,
        }
    }

    /// Answers a message that has come in the query of a GET, with its parameters in base64.
    pub(crate) fn answer_query(&self, query: &str) -> Answer {
        let fields: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        if fields.contains_key("jsoncallback") {
            let why = "haul does not answer JSONP, which any web page could use; see --allow-origin.";
            return Answer::refusal(StatusCode::BAD_REQUEST, why.into());
        }
        // A `+` that was not escaped has become a space.
        let decoded = fields.get("params").map(|params| decode_base64(&params.replace(' ', "+")));
        let Some(params) = decoded.unwrap_or(Some(b"[]".into())) else { return Answer::of_fault(Fault::parse_error()) };
        match (fields.get("method"), fields.get("id")) {
            (None, None) if fields.contains_key("params") => self.answer(&params),
            (method, Some(id)) => match serde_json::from_slice::<&RawValue>(&params) {
                Ok(params) => {
                    let message = format!(r#"{{"id":{},"method":{},"params":{params}}}"#, json!(id), json!(method));
                    self.answer(message.as_bytes())
                }
                Err(_) => Answer::of_fault(Fault::parse_error()),
            },
            _ => Answer::of_fault(Fault::invalid_request()),
        }
    }

    /// Makes the calls of a message, and stores what they have changed before it answers.
    pub(crate) fn answer(&self, message: &[u8]) -> Answer {
        let is_batch = message.trim_ascii_start().starts_with(b"[");
        let calls = if is_batch {
            serde_json::from_slice::<Vec<&RawValue>>(message).ok()
        } else {
            let call = serde_json::from_slice::<&RawValue>(message).ok();
            call.filter(|call| call.get().starts_with('{')).map(|call| vec![call])
        };
        let Some(calls) = calls else { return Answer::of_fault(Fault::parse_error()) };
        if calls.len() > MOST_CALLS {
            return Answer::of_fault(too_many_calls().into());
        }
        let responses = self.call_all(&calls);
        match &responses[..] {
            [response] if !is_batch => Answer::of(response),
            _ => Answer::of_batch(responses),
        }
    }

    fn call_all<'a>(&self, calls: &[&'a RawValue]) -> Vec<Response<'a>> {
        let mut queue = self.queue.lock();
        queue.recover_from_deletion();
        let mut exchange = Exchange { service: self, queue: &mut queue, result_bytes: 0, calls: 0, has_changed: false };
        let mut responses = Vec::from_iter(calls.iter().filter_map(|call| exchange.respond(call)));
        // While the store fails, clients can still look.
        if exchange.has_changed
            && let Err(error) = queue.commit()
        {
            (self.warn)(error.to_string());
            for response in &mut responses {
                let why = format!("The change holds, but may not survive a restart: {error}.");
                response.outcome = Outcome::Error(Refusal(why).into());
            }
        }
        responses
    }
}

impl Exchange<'_> {
    /// As in aria2, what is not an object gets no response.
    fn respond<'a>(&mut self, call: &'a RawValue) -> Option<Response<'a>> {
        let members: Members<'a> = serde_json::from_str(call.get()).ok()?;
        let id = members.get("id").copied();
        let result = match (text_member(&members, "method"), Params::parse(members.get("params").copied())) {
            (Some(method), Some(params)) if id.is_some() => self.call(&method, params).map_err(Fault::from),
            (Some(_), None) if id.is_some() => Err(Fault::invalid_params()),
            _ => Err(Fault::invalid_request()),
        };
        Some(Response { id, outcome: result.map_or_else(Outcome::Error, Outcome::Result) })
    }

    fn call(&mut self, method: &str, params: Params<'_>) -> Reply {
        if self.result_bytes > LARGEST_RESULTS {
            return refuse(format!("The results of a message may come to at most {} MiB.", LARGEST_RESULTS >> 20));
        }
        let result = match method {
            MULTICALL => return self.multicall(&params),
            LIST_METHODS => {
                let names = METHODS.iter().map(|(name, _)| *name).chain([MULTICALL, LIST_METHODS, LIST_NOTIFICATIONS]);
                reply(Vec::from_iter(names))
            }
            LIST_NOTIFICATIONS => {
                reply(Vec::from_iter(NOTIFICATIONS.iter().map(|(_, name)| *name).chain([TORRENT_NOTIFICATION])))
            }
            _ => self.call_with_secret(method, params),
        };
        match &result {
            Ok(result) => self.result_bytes += result.get().len(),
            Err(why) => debug!(method = %excerpt(method), %why, "a call is refused"),
        }
        result
    }

    fn call_with_secret(&mut self, method: &str, params: Params<'_>) -> Reply {
        let token = params.token.as_ref().map(|token| blake3::hash(token.as_bytes()));
        if self.service.secret.is_some() && token != self.service.secret {
            return refuse("Unauthorized");
        }
        let Some((_, run)) = METHODS.iter().find(|(name, _)| *name == method) else {
            return refuse(format!("No such method: {}", excerpt(method)));
        };
        self.has_changed |= !["aria2.get", "aria2.tell"].iter().any(|start| method.starts_with(start));
        run(&mut Call { queue: self.queue, params, facts: &self.service.facts })
    }

    /// Each result is in an array of its own, and an error stands bare.
    fn multicall(&mut self, params: &Params<'_>) -> Reply {
        let calls: Vec<&RawValue> = params.required(0)?;
        self.calls += calls.len();
        if self.calls > MOST_CALLS {
            return Err(too_many_calls());
        }
        let results = calls.into_iter().map(|call| match self.inner_call(call) {
            Ok(result) => reply([result]),
            Err(refusal) => reply(Fault::from(refusal)),
        });
        reply(results.collect::<Result<Vec<_>, _>>()?)
    }

    fn inner_call(&mut self, call: &RawValue) -> Reply {
        let Ok(members) = serde_json::from_str::<Members<'_>>(call.get()) else {
            return refuse("system.multicall expected struct.");
        };
        let Some(method) = text_member(&members, "methodName") else { return refuse("Missing methodName.") };
        if method == MULTICALL {
            return refuse("Recursive system.multicall forbidden.");
        }
        let Some(params) = Params::parse(members.get("params").copied()) else { return refuse("Invalid params.") };
        self.call(&method, params)
    }
}
