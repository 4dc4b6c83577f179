//! The client's side of TLS: its settings, its own certificate, and the handshake.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use haul_core::cause::{Cause, CauseKind};
use rustls::client::{ClientSessionStore, Resumption};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{AlertDescription, CertificateError, ClientConfig, InconsistentKeys, RootCertStore};
use tokio::io::BufReader;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use url::Host;

use super::options::{ClientCert, ConnectOptions};
use super::socket::{AlpnOffer, Dialed, HttpVersion, Socket};
use super::trust::{Trust, is_authority, is_old_version};
use crate::error::{SettingError, client_certificate_refusal, root_cause};

/// rustls asks its socket for only 4 KiB at a time, so a buffer saves system calls. Its size is chosen, not measured.
const READ_AHEAD: usize = 64 << 10;
const PLAIN_HTTP: &str = "http://";

/// The settings of TLS. They are built on first use, which a run without `https` is spared.
pub(super) struct Tls {
    provider: Arc<CryptoProvider>,
    trust: Arc<Trust>,
    client_cert: Option<Arc<CertifiedKey>>,
    http1_only: bool,
    configs: OnceLock<Result<TlsConfigs, rustls::Error>>,
}

/// The same settings, with each [`AlpnOffer`].
struct TlsConfigs {
    http1: Arc<ClientConfig>,
    http2_or_http1: Arc<ClientConfig>,
}

fn unusable(file: &Path, what: &str, why: impl std::fmt::Display) -> SettingError {
    SettingError(format!("cannot use {} as {what}: {why}", file.display()))
}

/// The certificates in a PEM file, of which there is at least one.
fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, SettingError> {
    let pem = std::fs::read(file).map_err(|error| unusable(file, "a certificate", error))?;
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let found = found.map_err(|error| unusable(file, "a certificate", error))?;
    if found.is_empty() {
        let why = "it holds no certificate in PEM form (-----BEGIN CERTIFICATE-----)";
        return Err(unusable(file, "a certificate", why));
    }
    Ok(found)
}

fn read_client_cert(files: &ClientCert, provider: &CryptoProvider) -> Result<CertifiedKey, SettingError> {
    let chain = read_certificates(&files.cert)?;
    let unusable_key = |why: &str| unusable(&files.key, "a private key", why);
    let pem = std::fs::read(&files.key).map_err(|error| unusable_key(&error.to_string()))?;
    if String::from_utf8_lossy(&pem).contains("ENCRYPTED") {
        return Err(unusable_key("it has a passphrase; `openssl pkey` writes a copy without one"));
    }
    // The parser's message could show a line of the key.
    let key = PrivateKeyDer::from_pem_slice(&pem)
        .map_err(|_| unusable_key("it holds no private key in PEM form; name the key's file with --key"))?;
    let key = provider.key_provider.load_private_key(key).map_err(|error| unusable_key(&error.to_string()))?;
    let certified = CertifiedKey::new(chain, key);
    // Any other error means that rustls cannot read the certificate, which the server may well do.
    if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(unusable_key(&format!("it is not the key of {}", files.cert.display())));
    }
    Ok(certified)
}

impl Tls {
    /// Reads the files that `options` names.
    pub(super) fn new(options: &ConnectOptions) -> Result<Self, SettingError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let mut given = Vec::new();
        let mut roots = RootCertStore::empty();
        for file in &options.ca_files {
            for certificate in read_certificates(file)? {
                roots.add(certificate.clone()).map_err(|error| unusable(file, "a certificate", error))?;
                given.push(certificate);
            }
        }
        let trust = if options.insecure {
            Trust::in_anyone(provider.clone())
        } else {
            Trust::in_system_and(given, roots, provider.clone())
        };
        let client_cert = options.client_cert.as_ref().map(|files| read_client_cert(files, &provider)).transpose()?;
        Ok(Self {
            provider,
            trust: Arc::new(trust),
            client_cert: client_cert.map(Arc::new),
            http1_only: options.http1_only,
            configs: OnceLock::new(),
        })
    }

    fn build(&self) -> Result<TlsConfigs, rustls::Error> {
        let builder =
            ClientConfig::builder_with_provider(self.provider.clone()).with_safe_default_protocol_versions()?;
        let builder = builder.dangerous().with_custom_certificate_verifier(self.trust.clone());
        let mut config = match self.client_cert.clone() {
            Some(certified) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified))),
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"http/1.1".into()];
        let mut with_http2 = config.clone();
        with_http2.alpn_protocols.insert(0, b"h2".into());
        Ok(TlsConfigs { http1: Arc::new(config), http2_or_http1: Arc::new(with_http2) })
    }

    fn configs(&self) -> Result<&TlsConfigs, Cause> {
        let configs = self.configs.get_or_init(|| self.build()).as_ref();
        configs.map_err(|error| handshake_failure(&io::Error::other(error.clone()), PLAIN_HTTP))
    }

    pub(super) fn config_with_sessions(
        &self,
        sessions: Arc<dyn ClientSessionStore>,
    ) -> Result<Arc<ClientConfig>, Cause> {
        let mut config = ClientConfig::clone(&self.configs()?.http1);
        config.alpn_protocols.clear();
        config.resumption = Resumption::store(sessions);
        Ok(Arc::new(config))
    }

    pub(super) async fn handshake(&self, host: &Host<&str>, socket: Socket, offer: AlpnOffer) -> Result<Dialed, Cause> {
        let configs = self.configs()?;
        let config = match offer {
            AlpnOffer::Http2OrHttp1 if !self.http1_only => configs.http2_or_http1.clone(),
            _ => configs.http1.clone(),
        };
        let stream = connect(host, socket, config, PLAIN_HTTP).await?;
        let version = stream
            .get_ref()
            .1
            .alpn_protocol()
            .map(|name| if name == b"h2" { HttpVersion::Http2 } else { HttpVersion::Http1 });
        Ok(Dialed { socket: Box::new(stream), version, forward_proxy: None })
    }
}

/// `plain_scheme` is what to try if the server turns out not to speak TLS.
pub(super) async fn connect(
    host: &Host<&str>,
    socket: Socket,
    config: Arc<ClientConfig>,
    plain_scheme: &str,
) -> Result<TlsStream<BufReader<Socket>>, Cause> {
    let name = match *host {
        Host::Ipv4(ip) => ServerName::from(ip),
        Host::Ipv6(ip) => ServerName::from(ip),
        Host::Domain(name) => ServerName::try_from(name.to_owned())
            .map_err(|_| Cause::new(CauseKind::BadRow, "the host's name is not valid for TLS"))?,
    };
    let handshake = TlsConnector::from(config).connect(name, BufReader::with_capacity(READ_AHEAD, socket));
    handshake.await.map_err(|error| handshake_failure(&error, plain_scheme))
}

/// Words a failed handshake so that the user knows what to do.
fn handshake_failure(error: &io::Error, plain_scheme: &str) -> Cause {
    if let Some(cause) = client_certificate_refusal(error) {
        return cause;
    }
    let certificate = |why: &str| Cause::new(CauseKind::Certificate, format!("the server's certificate {why}"));
    let failed = |why: &str| Cause::new(CauseKind::Unreachable, format!("the TLS handshake failed: {why}"));
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(problem)) => certificate(&problem_and_advice(problem)),
        Some(rustls::Error::General(why)) => {
            certificate(&format!("cannot be checked ({why}); pass roots with --cacert"))
        }
        Some(rustls::Error::InvalidMessage(_)) => Cause::new(
            CauseKind::Certificate,
            format!("the server does not speak TLS on this port; try {plain_scheme}"),
        ),
        // TLS 1.2 has no alert of its own for a missing client certificate.
        Some(rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)) => {
            failed("the server wants a client certificate, or has only ciphers that are too old")
        }
        Some(rustls::Error::AlertReceived(AlertDescription::NoApplicationProtocol)) => {
            failed("the server does not speak HTTP/1.1; leave out --http1.1")
        }
        _ => failed(&root_cause(error)),
    }
}

fn problem_and_advice(problem: &CertificateError) -> String {
    let text = match problem {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "is not from a trusted issuer; pass the issuer's certificate with --cacert"
        }
        problem if is_authority(problem) => "is self-signed; pass it with --cacert",
        problem if is_old_version(problem) => "is in an old format; pass that very certificate with --cacert",
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => {
            "has expired; check this machine's clock, or tell the site's owner"
        }
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            "is not valid yet; check this machine's clock"
        }
        CertificateError::NotValidForNameContext { presented, .. } if presented.is_empty() => {
            "has no subjectAltName; pass that very certificate with --cacert"
        }
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            "is for another name; check the host in the URL"
        }
        other => return format!("is not valid: {other}; tell the site's owner"),
    };
    text.into()
}
