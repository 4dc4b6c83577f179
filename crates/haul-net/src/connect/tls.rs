//! TLS, trusting the system's roots and any that the user adds.

use std::io;
use std::sync::{Arc, OnceLock};

use haul_core::cause::{Cause, CauseKind};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::io::BufReader;
use tokio_rustls::TlsConnector;
use url::Host;

use super::socket::{AlpnOffer, Dialed, HttpVersion, Socket};
use crate::error::root_cause;

/// rustls asks its socket for only 4 KiB at a time, so a buffer saves system calls. Its size is chosen, not measured.
const READ_AHEAD: usize = 64 << 10;

/// The certificates to trust. The system's are loaded on first use, since that takes longer than a small download.
#[derive(Default)]
pub(super) struct Trust {
    extra: Vec<CertificateDer<'static>>,
    configs: OnceLock<Result<TlsConfigs, rustls::Error>>,
}

/// The same settings, with each [`AlpnOffer`].
struct TlsConfigs {
    http1: Arc<ClientConfig>,
    http2_or_http1: Arc<ClientConfig>,
}

impl Trust {
    /// Also trusts the certificates in `pem`.
    pub(super) fn add(&mut self, pem: &[u8]) -> Result<(), String> {
        let found: Vec<_> =
            CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        if found.is_empty() {
            return Err("it holds no certificate in PEM form (-----BEGIN CERTIFICATE-----)".into());
        }
        for certificate in &found {
            RootCertStore::empty().add(certificate.clone()).map_err(|error| error.to_string())?;
        }
        self.extra.extend(found);
        Ok(())
    }

    fn build(&self) -> Result<TlsConfigs, rustls::Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier =
            UserRootsFirst { extra: self.extra.clone(), provider: provider.clone(), system: OnceLock::new() };
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
        let mut config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".into()];
        let mut with_http2 = config.clone();
        with_http2.alpn_protocols.insert(0, b"h2".into());
        Ok(TlsConfigs { http1: Arc::new(config), http2_or_http1: Arc::new(with_http2) })
    }

    pub(super) async fn handshake(&self, host: &Host<&str>, socket: Socket, offer: AlpnOffer) -> Result<Dialed, Cause> {
        let configs = self
            .configs
            .get_or_init(|| self.build())
            .as_ref()
            .map_err(|error| handshake_failure(&io::Error::other(error.clone())))?;
        let config = match offer {
            AlpnOffer::Http1 => configs.http1.clone(),
            AlpnOffer::Http2OrHttp1 => configs.http2_or_http1.clone(),
        };
        let name = match *host {
            Host::Ipv4(ip) => ServerName::from(ip),
            Host::Ipv6(ip) => ServerName::from(ip),
            Host::Domain(name) => ServerName::try_from(name.to_owned())
                .map_err(|_| Cause::new(CauseKind::BadRow, "the host's name is not valid for TLS"))?,
        };
        let handshake = TlsConnector::from(config).connect(name, BufReader::with_capacity(READ_AHEAD, socket));
        let stream = handshake.await.map_err(|error| handshake_failure(&error))?;
        let version = stream
            .get_ref()
            .1
            .alpn_protocol()
            .map(|name| if name == b"h2" { HttpVersion::Http2 } else { HttpVersion::Http1 });
        Ok(Dialed { socket: Box::new(stream), version, forward_proxy: None })
    }
}

/// Words a failed handshake so that the user knows what to do.
fn handshake_failure(error: &io::Error) -> Cause {
    let certificate = |why: &str| Cause::new(CauseKind::Certificate, format!("the server's certificate {why}"));
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(problem)) => match problem {
            CertificateError::UnknownIssuer | CertificateError::BadSignature => {
                certificate("is not from a trusted issuer; to trust its issuer, pass that certificate with --cacert")
            }
            problem if is_authority(problem) => certificate("is self-signed; to trust it, pass it with --cacert"),
            CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
                certificate("has expired; check this machine's clock, or tell the site's owner")
            }
            CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
                certificate("is not valid yet; check this machine's clock")
            }
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
                certificate("is for another name; check the host in the URL")
            }
            other => certificate(&format!("is not valid: {other}")),
        },
        Some(rustls::Error::General(why)) => {
            certificate(&format!("cannot be checked ({why}); pass roots with --cacert"))
        }
        Some(rustls::Error::InvalidMessage(_)) => {
            Cause::new(CauseKind::Certificate, "the server does not speak TLS on this port; try http://")
        }
        _ => Cause::new(CauseKind::Unreachable, format!("the TLS handshake failed: {}", root_cause(error))),
    }
}

/// Whether a certificate was refused for being an authority's. webpki checks the dates before it checks that.
fn is_authority(problem: &CertificateError) -> bool {
    let CertificateError::Other(other) = problem else { return false };
    other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
}

/// Asks the user's roots first, and the system's only if those do not know the certificate.
#[derive(Debug)]
struct UserRootsFirst {
    extra: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    system: OnceLock<Result<rustls_platform_verifier::Verifier, rustls::Error>>,
}

impl ServerCertVerifier for UserRootsFirst {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.extra.is_empty() {
            let parsed = ParsedCertificate::try_from(leaf)?;
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.extra.iter().cloned());
            let algorithms = self.provider.signature_verification_algorithms.all;
            let is_trusted = match rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed, &roots, chain, now, algorithms,
            ) {
                Ok(()) => true,
                // `openssl req -x509` makes a certificate that is its own authority. It is trusted if it is the very
                // one that the user gave.
                Err(rustls::Error::InvalidCertificate(problem)) => is_authority(&problem) && self.extra.contains(leaf),
                Err(_) => false,
            };
            if is_trusted {
                return rustls::client::verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion());
            }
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
        rustls::crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
