//! Replies that SQS documents and an emulator seldom gives.

use std::time::Duration;

use haul_queue::Error;
use haul_queue::{Extension, Queue, SqsQueue};
use haul_testkit::{Origin, Reply, Request};
use serde_json::{Value, json};

use crate::{message, open_sqs};

fn refusal(name: &str) -> Reply {
    Reply::new(400, json!({"__type": format!("com.amazonaws.sqs#{name}"), "message": "token=secret"}).to_string())
}

fn body(request: &Request) -> Value {
    serde_json::from_slice(&request.body).unwrap()
}

fn open(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> (Origin, haul_queue::Result<SqsQueue>) {
    let origin = Origin::answering(handler).start();
    let queue = open_sqs(&origin.url("/1/q.fifo"), origin.url("").rsplit(':').next().unwrap().parse().unwrap());
    (origin, queue)
}

#[test]
fn of_a_batch_that_partly_fails_only_the_rest_is_sent_again() {
    let (origin, queue) = open(|request| {
        let entries = body(request)["Entries"].as_array().cloned().unwrap_or_default();
        let (sent, failed) = entries.split_at(if request.nth == 1 { 7 } else { entries.len() });
        let failed = Vec::from_iter(
            failed.iter().map(|entry| json!({"Id": entry["Id"], "SenderFault": false, "Code": "InternalError"})),
        );
        if request.nth == 2 {
            refusal("RequestThrottled")
        } else {
            Reply::new(200, json!({"Successful": sent, "Failed": failed}).to_string())
        }
    });
    queue.unwrap().send(&Vec::from_iter((0..12).map(|n| message("g", &format!("{n:x}"))))).unwrap();
    let bodies = |request| {
        String::from_iter(
            body(request)["Entries"].as_array().unwrap().iter().map(|entry| entry["MessageBody"].as_str().unwrap()),
        )
    };
    assert_eq!(Vec::from_iter(origin.log()[1..].iter().map(bodies)), ["0123456789", "789", "789", "ab"]);
}

#[test]
fn an_empty_reply_is_no_message_and_a_stale_receipt_no_error() {
    let (_origin, queue) = open(|request| match request.header("x-amz-target").unwrap() {
        "AmazonSQS.DeleteMessage" => refusal("ReceiptHandleIsInvalid"),
        "AmazonSQS.ChangeMessageVisibility" => refusal("MessageNotInflight"),
        _ => Reply::new(200, "{}"),
    });
    let queue = queue.unwrap();
    assert!(queue.receive(Duration::from_secs(5), Duration::ZERO).unwrap().is_none());
    assert_eq!(queue.extend("old", Duration::ZERO).unwrap(), Extension::Lost);
    queue.acknowledge("old").unwrap();
}

#[test]
fn the_limit_of_twelve_hours_is_told_from_a_stale_receipt() {
    let too_long = "Value 30 for parameter VisibilityTimeout is invalid. Reason: beyond the limit [43200 seconds]";
    let stale = "Value r for parameter ReceiptHandle is invalid. Reason: not available for visibility timeout change";
    for (message, expected) in [(too_long, Extension::LimitReached), (stale, Extension::Lost)] {
        let refusal = json!({"__type": "com.amazonaws.sqs#InvalidParameterValueException", "message": message});
        let (_origin, queue) = open(move |request| match request.nth {
            0 => Reply::new(200, "{}"),
            _ => Reply::new(400, refusal.to_string()),
        });
        assert_eq!(queue.unwrap().extend("r", Duration::from_secs(30)).unwrap(), expected);
    }
}

#[test]
fn a_wrong_queue_or_key_is_told_when_it_is_opened() {
    for (name, told) in
        [("QueueDoesNotExist", "there is no such queue"), ("InvalidSignatureException", "the secret key is wrong")]
    {
        assert!(matches!(open(move |_| refusal(name)).1, Err(Error::Setting(why)) if why.ends_with(told)));
    }
}
