//! Self-signed certificates of the kinds that old servers and appliances have.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{CertificateParams, DnType, KeyPair, SigningKey};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

/// A certificate that names its host only in its common name, and its key.
#[derive(Clone)]
pub struct SelfSigned {
    pub(crate) certificate: Vec<u8>,
    pub(crate) key: Vec<u8>,
}

impl SelfSigned {
    /// One of X.509 version 3, which is valid until the start of `last_year`.
    pub fn new(common_name: &str, last_year: i32) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        Self { certificate: params.self_signed(&key).unwrap().der().to_vec(), key: key.serialize_der() }
    }

    /// The same as X.509 version 1, which `openssl x509 -req` used to write.
    #[must_use]
    pub fn as_version_1(&self) -> Self {
        let mut certificate = Certificate::from_der(&self.certificate).unwrap();
        certificate.tbs_certificate.version = Version::V1;
        certificate.tbs_certificate.extensions = None;
        let key = KeyPair::try_from(&self.key[..]).unwrap();
        let signature = key.sign(&certificate.tbs_certificate.to_der().unwrap()).unwrap();
        certificate.signature = BitString::from_bytes(&signature).unwrap();
        Self { certificate: certificate.to_der().unwrap(), key: self.key.clone() }
    }

    /// The same certificate in the hands of someone who has another key.
    #[must_use]
    pub fn with_other_key(&self) -> Self {
        Self { certificate: self.certificate.clone(), key: KeyPair::generate().unwrap().serialize_der() }
    }

    /// The certificate in PEM form.
    pub fn pem(&self) -> String {
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(&self.certificate))
    }

    /// The key in PEM form.
    pub fn key_pem(&self) -> String {
        KeyPair::try_from(&self.key[..]).unwrap().serialize_pem()
    }
}
