//! Signature Version 4, by object_store's signer.

use http::HeaderMap;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{HttpRequest, HttpRequestBody};

use crate::error::{Error, root_cause};

/// Adds the signature of a GET from S3 to `headers`. It covers the host and the `x-amz-` headers, which is all that S3
/// demands, so that a proxy may change the others.
pub fn sign_get(keys: &AwsCredential, region: &str, url: &str, headers: &mut HeaderMap) -> Result<(), Error> {
    let unsignable = |why: String| Error::Setting(format!("the request cannot be signed: {why}"));
    // The signer panics at text that no header can hold.
    if !region.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(unsignable("the region's name has a space or a special character".into()));
    }
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.parse().map_err(|error| unsignable(root_cause(&error)))?;
    for (name, value) in headers.iter().filter(|(name, _)| name.as_str().starts_with("x-amz-")) {
        request.headers_mut().append(name, value.clone());
    }
    let signed = AwsAuthorizer::new(keys, "s3", region).try_authorize(&mut request, None);
    signed.map_err(|error| unsignable(root_cause(&error)))?;
    headers.extend(std::mem::take(request.headers_mut()));
    Ok(())
}
