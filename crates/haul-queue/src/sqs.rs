//! An Amazon SQS FIFO queue, over its JSON protocol. Requests are signed with the same credentials as those to S3.

use std::sync::Arc;
use std::time::Duration;

use haul_aws::{Credentials, DEFAULT_REGION, Provider, RUNTIME, Settings, Variables};
use haul_core::retry::backoff;
use haul_core::text::excerpt;
use object_store::ClientOptions;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use serde_json::{Value, json};
use tracing::{debug, trace};
use url::Url;

use crate::error::{Error, Result};
use crate::queue::{Delivery, Extension, Message, Queue};

/// SQS's limits on the messages in one request, and on the seconds of a long poll.
const MAX_BATCH: usize = 10;
const MAX_WAIT_SECONDS: u64 = 20;
/// The longest poll, and ten seconds for the reply.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(MAX_WAIT_SECONDS + 10);
/// How often a batch is retried, with backoff, before its sender hears of the failure. Chosen, not measured.
const SEND_RETRIES: u32 = 7;
/// The attributes that count a queue's messages: waiting, leased and delayed.
const COUNTS: [&str; 3] =
    ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible", "ApproximateNumberOfMessagesDelayed"];
/// Amazon's reference for `GetQueueAttributes` allows the counts a minute to catch up with the last message.
const AMAZON_COUNT_LAG: Duration = Duration::from_secs(60);
/// The same for a server that is not Amazon's. Chosen, not measured.
const OTHER_COUNT_LAG: Duration = Duration::from_secs(5);

/// A FIFO queue at Amazon, or at anything that speaks its protocol.
pub struct SqsQueue {
    url: String,
    endpoint: String,
    provider: Provider,
    region: String,
    credentials: Arc<Credentials>,
    client: HttpClient,
}

/// A request that failed, with the name and the message that SQS gives the error if it has answered.
struct SqsFailure {
    name: String,
    message: String,
    error: Error,
}

impl From<Error> for SqsFailure {
    fn from(error: Error) -> Self {
        Self { name: String::new(), message: String::new(), error }
    }
}

impl SqsFailure {
    /// SQS keeps a message invisible for at most 12 hours from its receipt. Only the message tells this refusal from
    /// that of a stale receipt, by naming the parameter.
    fn is_past_visibility_limit(&self) -> bool {
        self.name.contains("InvalidParameterValue") && self.message.contains("VisibilityTimeout")
    }

    fn is_stale_receipt(&self) -> bool {
        // A receipt whose time is over is an invalid parameter.
        ["ReceiptHandleIsInvalid", "MessageNotInflight", "InvalidParameterValue"]
            .iter()
            .any(|name| self.name.contains(name))
    }
}

fn credentials_error(error: haul_aws::Error) -> Error {
    Error::Setting(error.to_string())
}

impl SqsQueue {
    /// Opens the queue at `url` with the process's AWS settings, and checks that it can be used.
    pub fn open(url: &str) -> Result<Self> {
        Self::open_with(url, &haul_aws::process_variable)
    }

    /// The same, with other variables.
    pub fn open_with(url: &str, variables: Variables) -> Result<Self> {
        let wrong = |why: &str| Error::Setting(format!("the queue {}: {why}", excerpt(url)));
        let parsed = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed = parsed.ok_or_else(|| wrong("write it as https://sqs.REGION.amazonaws.com/ACCOUNT/NAME.fifo"))?;
        if !parsed.path().ends_with(".fifo") {
            return Err(wrong("it must be a FIFO queue, whose name ends in .fifo"));
        }
        let settings = Settings::load(variables).map_err(credentials_error)?;
        let endpoint = settings.endpoint("sqs").unwrap_or_else(|| parsed.origin().ascii_serialization());
        let region_in_host =
            parsed.host_str().and_then(|host| Some(host.strip_prefix("sqs.")?.split_once(".amazonaws.com")?.0));
        let region = region_in_host.map(String::from).or_else(|| settings.region());

        let unusable = |error: object_store::Error| wrong(&haul_aws::root_cause(&error));
        let provider = Provider::at(&endpoint);
        let options = ClientOptions::new().with_allow_http(true).with_timeout(REQUEST_TIMEOUT);
        let queue = Self {
            url: url.into(),
            endpoint: format!("{}/", endpoint.trim_end_matches('/')),
            provider,
            region: region.unwrap_or_else(|| DEFAULT_REGION.into()),
            credentials: Credentials::find(&settings, provider).map_err(credentials_error)?,
            client: ReqwestConnector::default().connect(&options).map_err(unusable)?,
        };
        queue.is_empty().map_err(|error| Error::Setting(error.to_string()))?;
        Ok(queue)
    }

    fn call(&self, action: &str, mut body: Value) -> std::result::Result<Value, SqsFailure> {
        body["QueueUrl"] = self.url.clone().into();
        let about_queue = |why: String| format!("the queue {}: {why}", self.url);
        let unavailable =
            |error: &(dyn std::error::Error + 'static)| Error::Unavailable(about_queue(haul_aws::root_cause(error)));
        let request = http::Request::post(&self.endpoint)
            .header("content-type", "application/x-amz-json-1.0")
            .header("x-amz-target", format!("AmazonSQS.{action}"))
            .body(body.to_string().into());
        let mut request =
            request.map_err(|error| Error::Setting(about_queue(format!("its endpoint is wrong: {error}"))))?;
        let (status, reply) = RUNTIME.block_on(async {
            let credential = self.credentials.keys().await.map_err(|error| Error::Unavailable(error.to_string()))?;
            let signed = AwsAuthorizer::new(&credential, "sqs", &self.region).try_authorize(&mut request, None);
            signed.map_err(|error| Error::Setting(about_queue(error.to_string())))?;
            let reply = self.client.execute(request).await.map_err(|error| unavailable(&error))?;
            Result::Ok((reply.status(), reply.into_body().bytes().await.map_err(|error| unavailable(&error))?))
        })?;
        trace!(action, status = status.as_u16(), "SQS answered");
        let reply = serde_json::from_slice::<Value>(if reply.is_empty() { b"{}" } else { &reply }).unwrap_or_default();
        if status.is_success() && reply.is_object() {
            return Ok(reply);
        }
        let name = reply["__type"].as_str().and_then(|name| name.rsplit('#').next()).unwrap_or_default().to_owned();
        let message = reply["message"].as_str().or(reply["Message"].as_str());
        let why = match message {
            _ if name.contains("QueueDoesNotExist") || name.contains("NonExistentQueue") => {
                "there is no such queue".into()
            }
            // The message of a wrong signature repeats the request, with any session token.
            _ if name.contains("Signature") => "the secret key is wrong".into(),
            Some(message) => format!("{name}: {}", excerpt(message)),
            None => format!("it answers {status}, and not as SQS does"),
        };
        let is_transient =
            !status.is_client_error() || status == 429 || name.contains("Throttl") || name == "OverLimit";
        Err(SqsFailure {
            name,
            message: message.unwrap_or_default().into(),
            error: if is_transient { Error::Unavailable(about_queue(why)) } else { Error::Setting(about_queue(why)) },
        })
    }

    /// Sends one request's messages, and leaves those in `batch` that were not taken.
    fn send_batch(&self, batch: &mut Vec<&Message>) -> Result<()> {
        let entry = |(position, message): (usize, &&Message)| {
            let Message { id, group, body } = message;
            json!({"Id": position.to_string(), "MessageDeduplicationId": id, "MessageGroupId": group, "MessageBody": body})
        };
        let entries = Vec::from_iter(batch.iter().enumerate().map(entry));
        let reply = self.call("SendMessageBatch", json!({"Entries": entries})).map_err(|failure| failure.error)?;
        let listed = |key: &str| reply[key].as_array().into_iter().flatten();
        let was_taken = |position: usize| listed("Successful").any(|entry| entry["Id"] == *position.to_string());
        *batch = (0..batch.len()).filter(|&position| !was_taken(position)).map(|position| batch[position]).collect();
        let refused = |entry: &Value| format!("the queue {} did not take a message: {}", self.url, entry["Code"]);
        if let Some(entry) = listed("Failed").find(|entry| entry["SenderFault"] == true) {
            return Err(Error::Setting(refused(entry)));
        }
        if batch.is_empty() { Ok(()) } else { Err(Error::Unavailable(refused(&reply["Failed"][0]))) }
    }
}

impl Queue for SqsQueue {
    fn address(&self) -> &str {
        &self.url
    }

    fn send(&self, messages: &[Message]) -> Result<()> {
        for batch in messages.chunks(MAX_BATCH) {
            let mut batch = Vec::from_iter(batch);
            let mut retries = 0;
            while let Err(error) = self.send_batch(&mut batch) {
                retries += 1;
                if retries > SEND_RETRIES || !error.is_transient() {
                    return Err(error);
                }
                debug!(%error, retries, "cannot send to the queue; will retry");
                std::thread::sleep(backoff(retries));
            }
        }
        Ok(())
    }

    fn receive(&self, lease: Duration, wait: Duration) -> Result<Option<Delivery>> {
        // One at a time, since SQS would fill a larger reply from one group.
        let request = json!({
            "MaxNumberOfMessages": 1,
            "VisibilityTimeout": lease.as_secs(),
            "WaitTimeSeconds": wait.as_secs().min(MAX_WAIT_SECONDS),
            "MessageSystemAttributeNames": ["ApproximateReceiveCount"],
            "AttributeNames": ["ApproximateReceiveCount"],
        });
        let reply = self.call("ReceiveMessage", request).map_err(|failure| failure.error)?;
        let message = &reply["Messages"][0];
        let count = message["Attributes"]["ApproximateReceiveCount"].as_str().and_then(|count| count.parse().ok());
        Ok(message["ReceiptHandle"].as_str().map(|receipt| Delivery {
            body: message["Body"].as_str().unwrap_or_default().into(),
            receipt: receipt.into(),
            count: count.unwrap_or(1),
        }))
    }

    fn extend(&self, receipt: &str, time: Duration) -> Result<Extension> {
        match self
            .call("ChangeMessageVisibility", json!({"ReceiptHandle": receipt, "VisibilityTimeout": time.as_secs()}))
        {
            Ok(_) => Ok(Extension::Granted),
            Err(failure) if failure.is_past_visibility_limit() => Ok(Extension::LimitReached),
            Err(failure) if failure.is_stale_receipt() => Ok(Extension::Lost),
            Err(failure) => Err(failure.error),
        }
    }

    fn acknowledge(&self, receipt: &str) -> Result<()> {
        match self.call("DeleteMessage", json!({"ReceiptHandle": receipt})) {
            Err(failure) if !failure.is_stale_receipt() => Err(failure.error),
            _ => Ok(()),
        }
    }

    fn is_empty(&self) -> Result<bool> {
        let reply =
            self.call("GetQueueAttributes", json!({"AttributeNames": COUNTS})).map_err(|failure| failure.error)?;
        Ok(COUNTS.iter().all(|count| reply["Attributes"][count].as_str().is_none_or(|count| count == "0")))
    }

    fn count_lag(&self) -> Duration {
        if self.provider == Provider::Amazon { AMAZON_COUNT_LAG } else { OTHER_COUNT_LAG }
    }
}
