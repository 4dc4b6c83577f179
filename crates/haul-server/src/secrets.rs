//! Passwords and random secrets, and the forms in which they are stored.

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use unicode_normalization::UnicodeNormalization;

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

/// Argon2id, with the library's defaults, which are those that OWASP recommends. The password is composed (NFC)
/// first, since keyboards differ in how they send an accent.
pub(crate) fn hash_password(password: &str) -> Result<String> {
    if !(SHORTEST_PASSWORD..=LONGEST_PASSWORD).contains(&password.chars().count()) {
        return Err(Error::Refused(format!("A password has {SHORTEST_PASSWORD} to 1,024 characters.")));
    }
    let _one_at_a_time = HASHING.lock();
    let hash = Argon2::default().hash_password(String::from_iter(password.nfc()).as_bytes());
    Ok(hash.map_err(|error| std::io::Error::other(error.to_string()))?.to_string())
}

/// haul 0.1.0 hashed a password as it was sent, so that form counts too.
pub(crate) fn verify_password(password: &str, hash: Option<&str>) -> bool {
    let composed = String::from_iter(password.nfc());
    matches_hash(&composed, hash) || (composed != password && matches_hash(password, hash))
}

/// It takes as long without a hash as with one, so that the time does not tell which accounts there are.
fn matches_hash(password: &str, hash: Option<&str>) -> bool {
    let _one_at_a_time = HASHING.lock();
    match hash.and_then(|hash| PasswordHash::new(hash).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        None => {
            let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
            false
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_the_same_however_its_accents_are_sent() {
        let composed = "crème brûlée";
        let decomposed = String::from_iter(composed.nfd());
        assert!(verify_password(composed, Some(&hash_password(&decomposed).unwrap())));
        let of_first_release = Argon2::default().hash_password(decomposed.as_bytes()).unwrap().to_string();
        assert!(verify_password(&decomposed, Some(&of_first_release)));
        assert!(!verify_password("creme brulee", Some(&of_first_release)));
    }
}
