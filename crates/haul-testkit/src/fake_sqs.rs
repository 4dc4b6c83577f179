//! An SQS queue of one message, for what Amazon documents and emulators do not do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Origin, Reply, Request};

/// How long a poll that finds nothing takes, so that a worker does not spin.
const EMPTY_POLL: Duration = Duration::from_millis(50);

/// How a [`FakeSqs`] differs from an ideal queue.
#[derive(Clone, Copy, Default)]
pub struct SqsQuirks {
    /// The counts are zero and polls find nothing until there have been this many polls.
    pub lagging_polls: usize,
    /// The first delivery is at the end of its 12 hours: it is not extended.
    pub first_delivery_is_at_limit: bool,
}

#[derive(Default)]
struct QueueState {
    quirks: SqsQuirks,
    body: Option<Value>,
    invisible_until: Option<Instant>,
    /// The latest delivery's number, which is also its receipt.
    deliveries: usize,
    polls: usize,
    extensions: usize,
}

/// A running queue.
pub struct FakeSqs {
    /// The server, with its log.
    pub origin: Origin,
    state: Arc<Mutex<QueueState>>,
}

impl FakeSqs {
    /// Starts it.
    pub fn start(quirks: SqsQuirks) -> Self {
        let state = Arc::new(Mutex::new(QueueState { quirks, ..QueueState::default() }));
        let served = state.clone();
        Self { origin: Origin::answering(move |request| served.lock().answer(request)).start(), state }
    }

    /// How many extensions it has granted.
    pub fn extensions(&self) -> usize {
        self.state.lock().extensions
    }
}

fn reply(body: Value) -> Reply {
    Reply::new(200, body.to_string())
}

fn invalid_parameter(name: &str, reason: &str) -> Reply {
    let message = format!("Value 1 for parameter {name} is invalid. Reason: {reason}");
    Reply::new(
        400,
        json!({"__type": "com.amazonaws.sqs#InvalidParameterValueException", "message": message}).to_string(),
    )
}

impl QueueState {
    fn answer(&mut self, request: &Request) -> Reply {
        let call: Value = serde_json::from_slice(&request.body).unwrap();
        let is_latest_receipt = call["ReceiptHandle"] == *self.deliveries.to_string();
        let visible_at = call["VisibilityTimeout"].as_u64().map(|seconds| request.at + Duration::from_secs(seconds));
        let shows_message = self.body.is_some() && self.polls >= self.quirks.lagging_polls;
        match request.header("x-amz-target").unwrap().trim_start_matches("AmazonSQS.") {
            "GetQueueAttributes" => {
                reply(json!({"Attributes": {"ApproximateNumberOfMessages": u8::from(shows_message).to_string()}}))
            }
            "SendMessageBatch" => {
                let [entry] = &call["Entries"].as_array().unwrap()[..] else { panic!("it holds one message") };
                self.body = Some(entry["MessageBody"].clone());
                reply(json!({"Successful": [{"Id": entry["Id"]}]}))
            }
            "ReceiveMessage" => {
                self.polls += 1;
                if !shows_message || self.invisible_until.is_some_and(|until| request.at < until) {
                    return reply(json!({})).after(EMPTY_POLL);
                }
                self.deliveries += 1;
                self.invisible_until = visible_at;
                let number = self.deliveries.to_string();
                let attributes = json!({"ApproximateReceiveCount": number});
                reply(json!({"Messages": [{"Body": self.body, "ReceiptHandle": number, "Attributes": attributes}]}))
            }
            "ChangeMessageVisibility" if !is_latest_receipt => invalid_parameter("ReceiptHandle", "it has expired"),
            "ChangeMessageVisibility" if self.quirks.first_delivery_is_at_limit && self.deliveries == 1 => {
                invalid_parameter("VisibilityTimeout", "the total is beyond the limit [43200 seconds]")
            }
            "ChangeMessageVisibility" => {
                self.extensions += 1;
                self.invisible_until = visible_at;
                reply(json!({}))
            }
            // With a stale receipt, it succeeds and deletes nothing.
            "DeleteMessage" => {
                self.body.take_if(|_| is_latest_receipt);
                reply(json!({}))
            }
            action => panic!("{action} is not known"),
        }
    }
}
