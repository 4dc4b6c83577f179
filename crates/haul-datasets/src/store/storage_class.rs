//! The storage class of a bucket's files and shards. Its records keep the bucket's default, since every run reads them.

use object_store::multipart::MultipartStore;
use object_store::{Attribute, Attributes, PutMultipartOptions};

use super::bucket::{Bucket, BucketReply, wait};
use crate::error::Result;

impl Bucket {
    /// Finds out whether the store knows the storage class, by starting an upload and giving it up. An empty object
    /// would be billed for the class's shortest stay.
    pub(super) fn check_storage_class(&self) -> Result<()> {
        let Some(class) = &self.storage_class else { return Ok(()) };
        let attributes = Attributes::from_iter([(Attribute::StorageClass, class.clone())]);
        let options = PutMultipartOptions { attributes, ..Default::default() };
        let start = || self.client.create_multipart_opts(&self.probe, options.clone());
        if let BucketReply::Success(id) = wait(self.send("start upload", &self.probe, start))? {
            // An upload without parts that stays behind costs nothing.
            let _ = wait(self.send("abort upload", &self.probe, || self.client.abort_multipart(&self.probe, &id)));
        }
        Ok(())
    }
}
