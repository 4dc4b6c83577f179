//! Passwords and random secrets, and the forms in which they are stored.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// The least that NIST SP 800-63B allows.
pub(crate) const SHORTEST_PASSWORD: usize = 8;
/// Bounds the work of one hash. Chosen, not measured.
const LONGEST_PASSWORD: usize = 1024;

/// A hash takes 19 MiB and a core, so a flood of sign-ins gets one at a time.
static HASHING: Mutex<()> = Mutex::new(());

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    bytes
}

pub(crate) fn new_secret() -> String {
    URL_SAFE_NO_PAD.encode(random::<32>())
}

/// A secret has 256 random bits, so a fast hash is enough.
pub(crate) fn stored_form(secret: &str) -> [u8; 32] {
    blake3::derive_key("haul 1 stored secret", secret.as_bytes())
}

/// What a session's forms carry to show that they came from its own pages. It compares in constant time.
pub(crate) fn form_key(session: &str) -> blake3::Hash {
    blake3::derive_key("haul 1 form key", session.as_bytes()).into()
}

/// Argon2id, with the library's defaults, which are those that OWASP recommends.
pub(crate) fn hash_password(password: &str) -> Result<String> {
    if !(SHORTEST_PASSWORD..=LONGEST_PASSWORD).contains(&password.chars().count()) {
        return Err(Error::Refused(format!("A password has {SHORTEST_PASSWORD} to 1,024 characters.")));
    }
    let _one_at_a_time = HASHING.lock();
    let hash = Argon2::default().hash_password(password.as_bytes());
    Ok(hash.map_err(|error| std::io::Error::other(error.to_string()))?.to_string())
}

/// It takes as long without a hash as with one, so that the time does not tell which accounts there are.
pub(crate) fn verify_password(password: &str, hash: Option<&str>) -> bool {
    let _one_at_a_time = HASHING.lock();
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
            false
        }
    }
}
