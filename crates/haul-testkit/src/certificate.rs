//! A certificate authority that exists for one test.

use std::path::PathBuf;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::Folder;

/// An authority, and a certificate from it for `127.0.0.1` and `localhost`, as PEM files.
pub struct Authority(Folder);

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

impl Authority {
    /// Makes new keys.
    pub fn new() -> Self {
        let mut root = CertificateParams::default();
        root.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        root.distinguished_name.push(DnType::CommonName, "haul test authority");
        let root = CertifiedIssuer::self_signed(root, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let leaf =
            CertificateParams::new(["127.0.0.1".into(), "localhost".into()]).unwrap().signed_by(&key, &root).unwrap();
        let folder = Folder::new();
        folder.write("ca.pem", root.pem());
        folder.write("cert.pem", leaf.pem());
        folder.write("key.pem", key.serialize_pem());
        Self(folder)
    }

    /// The file that a client must trust.
    pub fn cacert(&self) -> String {
        self.file("ca.pem").display().to_string()
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub(crate) fn server(&self, protocol: &str) -> Arc<ServerConfig> {
        let chain = vec![CertificateDer::from_pem_file(self.file("cert.pem")).unwrap()];
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let mut config = builder
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(self.file("key.pem")).unwrap())
            .unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config)
    }
}
