//! The contract that every queue keeps, and SQS's own ways of failing.

#![allow(clippy::unwrap_used)]

mod contract;
mod leases;
mod sqs;

use haul_queue::{Message, SqsQueue};

fn message(group: &str, id: &str) -> Message {
    Message { id: id.into(), group: group.into(), body: id.into() }
}

fn open_sqs(url: &str, port: u16) -> haul_queue::Result<SqsQueue> {
    let variables = haul_testkit::aws_variables(port);
    SqsQueue::open_with(url, &|name| {
        variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.clone())
    })
}
