//! Which keys a host may show, by the `known_hosts` files of OpenSSH (sshd(8), "SSH_KNOWN_HOSTS FILE FORMAT").

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use aws_lc_rs::hmac;
use haul_core::cause::{Cause, CauseKind};
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, Certificate, HashAlg, PublicKeyOrCertificate};

const SSH_PORT: u16 = 22;

/// What the files say about one host.
pub(super) struct KnownHost {
    /// In lower case, and without the brackets of an IPv6 address.
    host: String,
    port: u16,
    /// The file that a new key belongs in, unless messages must not name this machine's files.
    own_file: Option<PathBuf>,
    keys: Vec<KnownKey>,
    /// The keys of the host's usual port. As in OpenSSH, they count for a port that has none of its own.
    keys_of_usual_port: Vec<KeyData>,
    authorities: Vec<KeyData>,
    revoked: Vec<KnownKey>,
}

struct KnownKey {
    key: KeyData,
    file: PathBuf,
    line: usize,
}

impl KnownHost {
    /// Reads those of `files` that exist.
    pub(super) fn read(host: &str, port: u16, files: &[PathBuf], own_file: Option<PathBuf>) -> Result<Self, Cause> {
        let mut known = Self::new(host, port, own_file);
        for file in files {
            match std::fs::read(file) {
                Ok(bytes) => known.add(file, &String::from_utf8_lossy(&bytes)),
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                Err(error) => {
                    let file = if known.own_file.is_some() { file } else { Path::new("known_hosts") };
                    return Err(Cause::new(CauseKind::HostKey, format!("cannot read {}: {error}", file.display())));
                }
            }
        }
        Ok(known)
    }

    fn new(host: &str, port: u16, own_file: Option<PathBuf>) -> Self {
        Self {
            host: host.trim_matches(['[', ']']).to_ascii_lowercase(),
            port,
            own_file,
            keys: Vec::new(),
            keys_of_usual_port: Vec::new(),
            authorities: Vec::new(),
            revoked: Vec::new(),
        }
    }

    /// The host as the files write it.
    fn name(&self) -> String {
        if self.port == SSH_PORT { self.host.clone() } else { format!("[{}]:{}", self.host, self.port) }
    }

    fn add(&mut self, file: &Path, text: &str) {
        let name = self.name();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            if line.trim_start().starts_with('#') {
                continue;
            }
            // OpenSSH too passes over a line that it cannot read.
            let Ok(entry) = line.parse::<Entry>() else { continue };
            let has_port = matches(entry.host_patterns(), &name);
            if !has_port && !matches(entry.host_patterns(), &self.host) {
                continue;
            }
            let key = entry.public_key().key_data().clone();
            match entry.marker() {
                Some(Marker::Revoked) => self.revoked.push(KnownKey { key, file: file.into(), line: index + 1 }),
                Some(Marker::CertAuthority) => self.authorities.push(key),
                None if has_port => self.keys.push(KnownKey { key, file: file.into(), line: index + 1 }),
                None => self.keys_of_usual_port.push(key),
            }
        }
    }

    fn trusted_keys(&self) -> Vec<&KeyData> {
        if self.keys.is_empty() {
            return self.keys_of_usual_port.iter().collect();
        }
        self.keys.iter().map(|known| &known.key).collect()
    }

    fn revocation(&self, key: &KeyData) -> Option<&KnownKey> {
        self.revoked.iter().find(|revoked| revoked.key == *key)
    }

    /// Puts first the algorithms for which a key is known, so that a host with several keys shows that one.
    pub(super) fn in_order_of_trust(&self, algorithms: &[Algorithm]) -> Vec<Algorithm> {
        let mut trusted = self.trusted_keys();
        trusted.retain(|key| self.revocation(key).is_none());
        // One RSA key serves for all of RSA's hashes.
        let is_known = |algorithm: &Algorithm| {
            let is_rsa = matches!(algorithm, Algorithm::Rsa { .. });
            trusted.iter().any(|key| key.algorithm() == *algorithm || (is_rsa && key.is_rsa()))
        };
        let mut algorithms = algorithms.to_vec();
        algorithms.sort_by_key(|algorithm| !is_known(algorithm));
        algorithms
    }

    pub(super) fn has_authority(&self) -> bool {
        !self.authorities.is_empty()
    }

    /// Refuses a key that is not known to be the host's.
    pub(super) fn check(&self, shown: &PublicKeyOrCertificate) -> Result<(), Cause> {
        let key = shown.public_key();
        let key = key.key_data();
        let certificate = shown.certificate();
        let revoked = self.revocation(key).or_else(|| self.revocation(certificate?.signature_key()));
        let is_trusted = self.trusted_keys().contains(&key) || certificate.is_some_and(|shown| self.certifies(shown));
        if is_trusted && revoked.is_none() {
            return Ok(());
        }
        let problem = match (revoked, self.keys.first()) {
            (Some(revoked), _) => self.revoked_key(key, revoked),
            (None, Some(known)) => self.changed_key(key, known),
            (None, None) => self.unknown_key(key),
        };
        Err(Cause::new(CauseKind::HostKey, format!("the host key of {} {problem}", self.name())))
    }

    fn certifies(&self, certificate: &Certificate) -> bool {
        let authorities = Vec::from_iter(self.authorities.iter().map(|key| key.fingerprint(HashAlg::Sha256)));
        certificate.validate(&authorities).is_ok()
            && certificate.cert_type().is_host()
            && certificate.critical_options().is_empty()
            && certificate
                .valid_principals()
                .iter()
                .any(|name| is_wildcard_match(name.as_bytes(), self.host.as_bytes()))
    }

    fn place(&self, known: &KnownKey) -> String {
        if self.own_file.is_some() { format!("{}:{}", known.file.display(), known.line) } else { "known_hosts".into() }
    }

    fn revoked_key(&self, key: &KeyData, revoked: &KnownKey) -> String {
        format!("({}) is revoked by {}. The host needs a new key", fingerprint(key), self.place(revoked))
    }

    fn changed_key(&self, key: &KeyData, known: &KnownKey) -> String {
        let remedy = if self.own_file.is_some() {
            format!("remove the old key with: ssh-keygen -R {} -f {}", quoted(&self.name()), quoted_path(&known.file))
        } else {
            "have the administrator replace the old key".into()
        };
        format!(
            "has changed to {}, which is not the key in {}. Someone may be posing as the host. \
             If its owner confirms the new fingerprint, {remedy}",
            fingerprint(key),
            self.place(known),
        )
    }

    fn unknown_key(&self, key: &KeyData) -> String {
        let remedy = match &self.own_file {
            Some(file) => {
                let mut command =
                    format!("ssh-keyscan -p {} {} >> {}", self.port, quoted(&self.host), quoted_path(file));
                if let Some(folder) = file.parent().filter(|folder| folder.is_absolute() && !folder.exists()) {
                    command = format!("mkdir -p {} && {command}", quoted_path(folder));
                }
                format!("add the key with: {command}")
            }
            None => "have the administrator add the key to known_hosts".into(),
        };
        format!("is unknown: {}. If the host's owner confirms that fingerprint, {remedy}", fingerprint(key))
    }
}

fn fingerprint(key: &KeyData) -> String {
    format!("{} {}", key.algorithm(), key.fingerprint(HashAlg::Sha256))
}

/// One word of a command that the user may paste into a shell.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

fn quoted_path(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

fn matches(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            hmac::verify(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt), name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let is_match = |pattern: &str| is_wildcard_match(pattern.as_bytes(), name.as_bytes());
            let is_excluded = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!')).any(is_match);
            !is_excluded && patterns.iter().any(|pattern| is_match(pattern))
        }
    }
}

/// Only `*` and `?` are special. A glob would take the brackets around a host for a class.
fn is_wildcard_match(pattern: &[u8], name: &[u8]) -> bool {
    match pattern {
        [] => name.is_empty(),
        [b'*', rest @ ..] => (0..=name.len()).any(|skipped| is_wildcard_match(rest, &name[skipped..])),
        [wanted, rest @ ..] => name.split_first().is_some_and(|(letter, name)| {
            (*wanted == b'?' || wanted.eq_ignore_ascii_case(letter)) && is_wildcard_match(rest, name)
        }),
    }
}

#[cfg(test)]
mod tests {
    use russh::Preferred;
    use russh::keys::PublicKey;

    use super::*;

    const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAILbhkm6VDZotjfU7fKCR24qLJ1qWoiH7zI93CSPUuWP5";
    const OTHER: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIK09kNxbx9XWUoQB7Y86mKTz9bhznuIbaWFlqIuXOB1j";
    const ECDSA: &str = "ecdsa-sha2-nistp256 AAAAE2VjZHNhLXNoYTItbmlzdHAyNTYAAAAIbmlzdHAyNTYAAABBBIcYsbQUUaePRkZal6IwUS1/vhS0afEmGFOMmQByoHghZcAIooDSQ8VBbdBH5yeOcZiV/icREJAkMQ1fouaeFDI=";
    /// `[example.org]:2222`, as `ssh-keygen -H` hashed it.
    const HASHED: &str = "|1|U4MORFF4p0ozNjkNeKf+kWZpa7I=|Mvlmh+bNE1IjJtaPm1AaLGVoN5I=";

    fn known(host: &str, port: u16, text: &str) -> KnownHost {
        let mut known = KnownHost::new(host, port, Some("my hosts".into()));
        known.add(Path::new("hosts"), text);
        known
    }

    fn check(known: &KnownHost) -> Result<(), String> {
        known.check(&KEY.parse::<PublicKey>().unwrap().into()).map_err(|cause| cause.to_string())
    }

    #[test]
    fn names_match_as_in_openssh() {
        let cases = [
            ("example.org", "EXAMPLE.org", 22, true),
            ("a.test,Example.ORG", "example.org", 22, true),
            ("example.org", "www.example.org", 22, false),
            ("*.example.org", "a.b.example.org", 22, true),
            ("*.example.org,!old.*", "old.example.org", 22, false),
            ("!old.example.org", "example.org", 22, false),
            ("192.0.2.?", "192.0.2.7", 22, true),
            ("192.0.2.?", "192.0.2.77", 22, false),
            ("[example.org]:2222", "example.org", 2222, true),
            ("[example.org]:2222", "example.org", 22, false),
            ("[example.org]:2222", "example.org", 2223, false),
            ("example.org", "example.org", 2222, true),
            ("::1", "[::1]", 22, true),
            ("[::1]:2222", "[::1]", 2222, true),
            (HASHED, "example.org", 2222, true),
            (HASHED, "example.com", 2222, false),
        ];
        for (patterns, host, port, is_known) in cases {
            let text = format!("# mine\r\nnonsense\r\n\r\n {patterns}\t{KEY} a comment\r\n");
            assert_eq!(check(&known(host, port, &text)).is_ok(), is_known, "{patterns} for {host}:{port}");
        }
    }

    #[test]
    fn an_unknown_key_comes_with_its_fingerprint_and_a_command() {
        let message = check(&known("h", 2222, &format!("#h,[h]:2222 {KEY}\nh {OTHER}"))).unwrap_err();
        assert!(
            message.contains("[h]:2222 is unknown: ssh-ed25519 SHA256:TAw9eIRgj8GNOOmL6Yjr3WWPvZQDAL7iFSuQT/QHfLo"),
            "{message}"
        );
        assert!(message.ends_with("ssh-keyscan -p 2222 h >> 'my hosts'"), "{message}");
    }

    #[test]
    fn a_changed_key_names_the_line_of_the_old_one() {
        let message = check(&known("h", 2222, &format!("h {KEY}\n[h]:2222 {OTHER}"))).unwrap_err();
        assert!(message.contains("has changed") && message.contains("hosts:2."), "{message}");
        assert!(message.ends_with("ssh-keygen -R '[h]:2222' -f hosts"), "{message}");
        assert_eq!(check(&known("h", 22, &format!("h {OTHER}\nh {KEY}"))), Ok(()));
    }

    #[test]
    fn a_revoked_key_is_refused_though_it_is_known() {
        let message = check(&known("h", 22, &format!("h {KEY}\n@revoked * {KEY}"))).unwrap_err();
        assert!(message.contains("is revoked by hosts:2"), "{message}");
    }

    #[test]
    fn an_authority_is_no_host_key() {
        assert!(check(&known("h", 22, &format!("@cert-authority h {KEY}"))).is_err());
    }

    #[test]
    fn the_known_type_of_key_is_asked_for_first() {
        let first = |text: &str| known("h", 22, text).in_order_of_trust(&Preferred::DEFAULT.key)[0].to_string();
        assert_eq!(first(""), "ssh-ed25519");
        assert_eq!(first(&format!("h {ECDSA}")), "ecdsa-sha2-nistp256");
        assert_eq!(first(&format!("h {ECDSA}\nh {KEY}\n@revoked h {KEY}")), "ecdsa-sha2-nistp256");
    }
}
