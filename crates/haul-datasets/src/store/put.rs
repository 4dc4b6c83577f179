//! Writes an object in one request, and finds out what the store does with writes: whether it honours their conditions,
//! and whether it refuses one key or all.

use std::time::Duration;

use bytes::Bytes;
use haul_engine::{Cause, CauseKind};
use object_store::{ObjectStore, PutMode, PutOptions, PutPayload, PutResult, UpdateVersion};
use tracing::debug;

use super::bucket::{Bucket, BucketReply, ObjectMetadata, wait};
use super::fault::UNKNOWN_STORAGE_CLASS;
use super::file::Written;
use crate::error::{Error, Result};

/// How long the write that tells a refused key from a refused bucket is retried. It outlasts a hiccup, and does not
/// wait out an outage a second time. Chosen, not measured.
const PROBE_PATIENCE: Duration = Duration::from_secs(5);

/// Which object a write may replace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PutCondition {
    IfAbsent,
    IfEtag(String),
    Always,
}

impl Bucket {
    pub(crate) fn put(
        &self,
        name: &str,
        bytes: Bytes,
        metadata: &ObjectMetadata,
        condition: PutCondition,
    ) -> Result<Written> {
        let path = self.path(name)?;
        let mode = match condition {
            PutCondition::Always => PutMode::Overwrite,
            _ if !self.honours_conditions()? => {
                if !self.holds_now(name, &condition)? {
                    return Ok(Written::NameTaken);
                }
                PutMode::Overwrite
            }
            PutCondition::IfAbsent => PutMode::Create,
            PutCondition::IfEtag(etag) => PutMode::Update(UpdateVersion { e_tag: Some(etag), version: None }),
        };
        let options = PutOptions { mode, attributes: metadata.to_attributes(), ..PutOptions::default() };
        match wait(self.send("put", &path, || self.client.put_opts(&path, bytes.clone().into(), options.clone())))? {
            BucketReply::ConditionFailed => Ok(Written::NameTaken),
            reply => self.expect_success(reply).map(|_| Written::Stored),
        }
    }

    /// Looks whether an object may be written. Another writer can still come between this and the write.
    pub(super) fn holds_now(&self, name: &str, condition: &PutCondition) -> Result<bool> {
        Ok(match condition {
            PutCondition::IfAbsent => self.head(name)?.is_none(),
            PutCondition::IfEtag(etag) => self.head(name)?.is_none_or(|object| object.etag.as_ref() == Some(etag)),
            PutCondition::Always => true,
        })
    }

    async fn put_probe(&self, mode: PutMode) -> object_store::Result<PutResult> {
        self.client.put_opts(&self.probe, PutPayload::new(), mode.into()).await
    }

    /// Whether the store refuses a write with `If-None-Match: *` over an object. Some ignore the header and some
    /// answer 501, and only a try tells.
    pub(super) fn honours_conditions(&self) -> Result<bool> {
        if let Some(&known) = self.honours_conditions.get() {
            return Ok(known);
        }
        let create_probe = || wait(self.send("put", &self.probe, || self.put_probe(PutMode::Create)));
        let mut reply = create_probe()?;
        // The probe may not have been there yet.
        if matches!(reply, BucketReply::Success(_)) {
            reply = create_probe()?;
        }
        let honours = match reply {
            BucketReply::ConditionFailed => true,
            BucketReply::NotImplemented(_) => false,
            reply => self.expect_success(reply).map(|_| false)?,
        };
        if self.honours_conditions.set(honours).is_ok() && !honours {
            let advice = "haul looks before each write, so let nothing else write to the same names meanwhile";
            self.outage.warn(format!("{self}: the store has no conditional writes; {advice}"));
        }
        Ok(honours)
    }

    /// Turns the failure of a request for one item's object into a refusal of that item, if the store still takes
    /// other writes. A status does not tell: a policy on one key and revoked credentials both give 403.
    pub(crate) fn blame_item_or_bucket(&self, error: Error) -> Error {
        let (Error::Setting(why) | Error::Service(why)) = &error else { return error };
        // The probe has no storage class, so it would be taken.
        if why.ends_with(UNKNOWN_STORAGE_CLASS) {
            return error;
        }
        // A store checks the permission before the condition. Some allow only one write a second to a key, and a
        // write whose condition fails is none.
        let mode = if self.honours_conditions.get() == Some(&true) { PutMode::Create } else { PutMode::Overwrite };
        match wait(self.unless_stopped(self.retry(PROBE_PATIENCE, || self.put_probe(mode.clone())))) {
            Ok(Ok(BucketReply::Success(_) | BucketReply::ConditionFailed)) => {
                debug!(cause = why, "the bucket refuses one object and takes others");
                Error::Refused(Cause::new(CauseKind::Abandoned, format!("{why}, for this object and not for others")))
            }
            Ok(_) => error,
            Err(cancelled) => cancelled,
        }
    }
}
