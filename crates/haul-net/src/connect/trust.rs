//! Which servers' certificates are trusted.

use std::net::IpAddr;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, TbsCertificate};

/// RFC 5280, appendix A.
const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const SUBJECT_ALT_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.17");

/// Asks the user's certificates first, and the system's only if those do not know the server's.
#[derive(Debug)]
pub(super) struct Trust {
    accepts_any: bool,
    /// The user's certificates, of authorities or of servers.
    given: Vec<CertificateDer<'static>>,
    /// The same, as authorities.
    roots: RootCertStore,
    provider: Arc<CryptoProvider>,
    /// Loaded on first use, since that takes longer than a small download.
    system: OnceLock<Result<rustls_platform_verifier::Verifier, rustls::Error>>,
}

impl Trust {
    pub(super) fn in_system_and(
        given: Vec<CertificateDer<'static>>,
        roots: RootCertStore,
        provider: Arc<CryptoProvider>,
    ) -> Self {
        Self { accepts_any: false, given, roots, provider, system: OnceLock::new() }
    }

    pub(super) fn in_anyone(provider: Arc<CryptoProvider>) -> Self {
        Self { accepts_any: true, ..Self::in_system_and(Vec::new(), RootCertStore::empty(), provider) }
    }

    /// The verdict of the user's certificates, or none if they do not know `leaf`.
    fn verify_by_given(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Option<Result<(), rustls::Error>> {
        let is_given = self.given.contains(leaf);
        if is_given && let Ok(certificate) = Certificate::from_der(leaf) {
            return Some(verify_own_certificate(leaf, &certificate.tbs_certificate, name, now));
        }
        let parsed = ParsedCertificate::try_from(leaf).ok()?;
        let algorithms = self.provider.signature_verification_algorithms.all;
        let is_trusted = match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, algorithms) {
            Ok(()) => true,
            // `openssl req -x509` makes a certificate that is its own authority.
            Err(rustls::Error::InvalidCertificate(problem)) => is_given && is_authority(&problem),
            Err(_) => false,
        };
        is_trusted.then(|| verify_server_name(&parsed, name))
    }
}

/// Checks a server's certificate that the user gave. It needs no issuer, and may be of an old style: X.509 version 1, or
/// with the host only in its common name (RFC 6125, section 6.4.4).
fn verify_own_certificate(
    leaf: &CertificateDer<'_>,
    fields: &TbsCertificate,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), rustls::Error> {
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        return Err(CertificateError::NotValidYet.into());
    }
    if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        return Err(CertificateError::Expired.into());
    }
    if fields.extensions.iter().flatten().any(|extension| extension.extn_id == SUBJECT_ALT_NAME) {
        return verify_server_name(&ParsedCertificate::try_from(leaf)?, name);
    }
    let attributes = fields.subject.0.iter().flat_map(|part| part.0.iter());
    let mut common_names = attributes.filter(|attribute| attribute.oid == COMMON_NAME);
    if common_names.any(|common_name| is_named(name, &String::from_utf8_lossy(common_name.value.value()))) {
        return Ok(());
    }
    Err(CertificateError::NotValidForName.into())
}

fn is_named(host: &ServerName<'_>, common_name: &str) -> bool {
    match (host, common_name.strip_prefix("*.")) {
        (ServerName::IpAddress(ip), _) => common_name.parse() == Ok(IpAddr::from(*ip)),
        // A wildcard stands for one label.
        (_, Some(domain)) => host.to_str().split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain)),
        (_, None) => host.to_str().eq_ignore_ascii_case(common_name),
    }
}

fn is_webpki_error(problem: &CertificateError, error: &webpki::Error) -> bool {
    let CertificateError::Other(other) = problem else { return false };
    other.0.downcast_ref() == Some(error)
}

/// Whether a certificate was refused for being an authority's. webpki checks the dates before it checks that.
pub(super) fn is_authority(problem: &CertificateError) -> bool {
    is_webpki_error(problem, &webpki::Error::CaUsedAsEndEntity)
}

/// Whether a certificate was refused for being older than X.509 version 3.
pub(super) fn is_old_version(problem: &CertificateError) -> bool {
    is_webpki_error(problem, &webpki::Error::UnsupportedCertVersion)
}

/// The public key of a certificate that rustls cannot read, such as one of version 1.
fn key_unknown_to_rustls(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    if ParsedCertificate::try_from(certificate).is_ok() {
        return None;
    }
    let key = Certificate::from_der(certificate).ok()?.tbs_certificate.subject_public_key_info;
    Some(key.to_der().ok()?.into())
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.accepts_any {
            return Ok(ServerCertVerified::assertion());
        }
        if !self.given.is_empty()
            && let Some(verdict) = self.verify_by_given(leaf, chain, name, now)
        {
            return verdict.map(|()| ServerCertVerified::assertion());
        }
        let system = self.system.get_or_init(|| rustls_platform_verifier::Verifier::new(self.provider.clone()));
        system.as_ref().map_err(Clone::clone)?.verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let supported = &self.provider.signature_verification_algorithms;
        let Some(key) = key_unknown_to_rustls(certificate) else {
            return crypto::verify_tls12_signature(message, certificate, signature, supported);
        };
        let key = webpki::RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        // In TLS 1.2 a scheme does not name its curve, so it stands for several algorithms.
        let of_scheme = supported.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        let mut algorithms = of_scheme.flat_map(|(_, algorithms)| algorithms.iter());
        if algorithms.any(|algorithm| key.verify_signature(*algorithm, message, signature.signature()).is_ok()) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let supported = &self.provider.signature_verification_algorithms;
        match key_unknown_to_rustls(certificate) {
            Some(key) => crypto::verify_tls13_signature_with_raw_key(message, &key, signature, supported),
            None => crypto::verify_tls13_signature(message, certificate, signature, supported),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
