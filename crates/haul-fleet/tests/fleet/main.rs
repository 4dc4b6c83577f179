//! The contract that every queue keeps, and SQS's own ways of failing. The fleet as a whole is tested through the command.

#![allow(clippy::unwrap_used)]

mod contract;
mod sqs;

use haul_fleet::queue::{Message, Sqs};

fn message(group: &str, id: &str) -> Message {
    Message { id: id.into(), group: group.into(), body: id.into() }
}

fn open_sqs(url: &str, port: u16) -> haul_fleet::Result<Sqs> {
    let variables = haul_testkit::aws_variables(port);
    Sqs::open_with(url, &|name| variables.iter().find(|variable| variable.0 == name).map(|variable| variable.1.clone()))
}
