//! Where a service is, who runs it, and the URL of a bucket there.

use url::{Host, Position, Url};

/// The region if none is set. It tells where a bucket of another region is.
pub const DEFAULT_REGION: &str = "us-east-1";

/// The domains of Amazon's endpoints, those of VPCs included.
const AMAZON_DOMAINS: [&str; 4] = [".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"];
const R2_DOMAIN: &str = ".r2.cloudflarestorage.com";
/// The limit on one label of a host's name (RFC 1035, section 2.3.4).
const LONGEST_LABEL: usize = 63;

/// Who runs the service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// Amazon, at a public endpoint or at a VPC's.
    Amazon,
    /// Cloudflare's R2.
    R2,
    /// Anyone else who speaks the protocol.
    Compatible,
}

impl Provider {
    /// Who runs the service at this URL.
    pub fn at(endpoint: &str) -> Self {
        let url = Url::parse(endpoint).ok();
        let host = url.as_ref().and_then(Url::host_str).unwrap_or_default();
        if AMAZON_DOMAINS.iter().any(|domain| host.ends_with(domain)) {
            Self::Amazon
        } else if host.ends_with(R2_DOMAIN) {
            Self::R2
        } else {
            Self::Compatible
        }
    }
}

/// Amazon's public host for `service` in `region`.
pub(crate) fn amazon_host(service: &str, region: &str) -> String {
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    format!("{service}.{region}.{domain}")
}

fn is_label(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=LONGEST_LABEL).contains(&text.len()) && text.bytes().all(is_allowed)
}

/// Whether a server's word for a region is fit to go into a host's name.
pub fn is_region(text: &str) -> bool {
    is_label(text)
}

/// Where a URL names the bucket.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addressing {
    /// In the host at Amazon's public endpoints, and in the path at any other.
    #[default]
    Auto,
    /// In the path.
    Path,
    /// In the host.
    Virtual,
}

/// Where buckets are. The default is Amazon's public endpoints.
#[derive(Clone, Debug, Default)]
pub struct S3Endpoint {
    pub(crate) url: Option<Url>,
    pub(crate) addressing: Addressing,
}

impl S3Endpoint {
    /// Who runs it.
    pub fn provider(&self) -> Provider {
        self.url.as_ref().map_or(Provider::Amazon, |url| Provider::at(url.as_str()))
    }

    /// The URL of a bucket, without a slash at its end.
    pub fn bucket_url(&self, bucket: &str, region: &str) -> String {
        // No certificate covers a host with a bucket whose name has dots, and old names may have capitals.
        let fits_host = is_label(bucket);
        let Some(url) = &self.url else {
            let host = amazon_host("s3", region);
            if fits_host && self.addressing != Addressing::Path {
                return format!("https://{bucket}.{host}");
            }
            return format!("https://{host}/{bucket}");
        };
        let scheme = url.scheme();
        let place = url[Position::BeforeHost..Position::AfterPath].trim_end_matches('/');
        let is_virtual = self.addressing == Addressing::Virtual && matches!(url.host(), Some(Host::Domain(_)));
        if is_virtual && place.starts_with(&format!("{bucket}.")) {
            format!("{scheme}://{place}")
        } else if is_virtual && fits_host {
            format!("{scheme}://{bucket}.{place}")
        } else {
            format!("{scheme}://{place}/{bucket}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_is_named_in_the_host_only_where_a_certificate_can_cover_it() {
        let url = |bucket, region| S3Endpoint::default().bucket_url(bucket, region);
        assert_eq!(url("data", "eu-west-1"), "https://data.s3.eu-west-1.amazonaws.com");
        assert_eq!(url("data", "cn-north-1"), "https://data.s3.cn-north-1.amazonaws.com.cn");
        assert_eq!(url("data.example", "us-east-1"), "https://s3.us-east-1.amazonaws.com/data.example");
        assert_eq!(url("Old_Data", "us-east-1"), "https://s3.us-east-1.amazonaws.com/Old_Data");
    }

    #[test]
    fn another_endpoint_has_the_bucket_in_its_path_unless_told_otherwise() {
        let url = |url: &str, addressing| S3Endpoint { url: url.parse().ok(), addressing }.bucket_url("data", "r");
        assert_eq!(url("http://store.test:9000/s3/", Addressing::Auto), "http://store.test:9000/s3/data");
        assert_eq!(url("https://store.test", Addressing::Virtual), "https://data.store.test");
        assert_eq!(url("https://data.store.test", Addressing::Virtual), "https://data.store.test");
        assert_eq!(url("http://127.0.0.1:9000", Addressing::Virtual), "http://127.0.0.1:9000/data");
    }
}
