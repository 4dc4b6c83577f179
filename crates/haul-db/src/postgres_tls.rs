//! What `sslmode` and `sslrootcert` ask of a connection to PostgreSQL. `verify-ca` and `verify-full` mean what they do
//! to libpq. The weaker modes, with which libpq takes any certificate, count as `verify-full`.

use std::net::IpAddr;
use std::sync::Arc;

use postgres::config::{Host, SslMode};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;

use crate::error::{Error, Result};

/// The value of `sslrootcert` that stands for the system's authorities.
const SYSTEM_ROOTS: &str = "system";

/// What is checked of the server's certificate. A text is the file of the authorities to trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verification<'a> {
    Authority(&'a str),
    AuthorityAndName(&'a str),
    /// Anyone can get a certificate from one of the system's authorities, so with those the name is always checked.
    SystemAuthorityAndName,
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => name == "localhost" || name.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()),
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

/// Whether TLS is used, and what is checked, given a URL's `sslmode` and `sslrootcert`.
pub(crate) fn choose<'a>(
    mode: Option<&str>,
    root: Option<&'a str>,
    hosts: &[Host],
) -> Result<(SslMode, Verification<'a>)> {
    let ssl_mode = match mode {
        Some("disable") => SslMode::Disable,
        None | Some("allow" | "prefer") if root.is_none() && hosts.iter().all(is_local) => SslMode::Disable,
        None | Some("allow" | "prefer" | "require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => {
            return Err(Error::Setting("the database's sslmode must be disable, verify-ca or verify-full".into()));
        }
    };
    let verification = match root {
        None | Some(SYSTEM_ROOTS) => Verification::SystemAuthorityAndName,
        Some(file) if mode == Some("verify-ca") => Verification::Authority(file),
        Some(file) => Verification::AuthorityAndName(file),
    };
    Ok((ssl_mode, verification))
}

type RootsResult<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn read_roots(file: &str) -> RootsResult<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_file_iter(file)? {
        roots.add(certificate?)?;
    }
    Ok(roots)
}

pub(crate) fn client_config(verification: Verification) -> RootsResult<ClientConfig> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match verification {
        Verification::Authority(file) => {
            let verifier = AnyName { roots: read_roots(file)?, algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
        Verification::AuthorityAndName(file) => builder.with_root_certificates(read_roots(file)?),
        Verification::SystemAuthorityAndName => builder.with_platform_verifier()?,
    };
    Ok(builder.with_no_client_auth())
}

/// Takes a certificate from one of the `roots`, whichever host it is for.
#[derive(Debug)]
struct AnyName {
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        let leaf = ParsedCertificate::try_from(leaf)?;
        verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, chain, now, self.algorithms.all)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
