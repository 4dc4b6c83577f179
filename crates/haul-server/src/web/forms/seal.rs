//! Encrypts what is stored for a browser, so that the database alone cannot give it away.

use aws_lc_rs::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::secrets;

/// The id and the key of one stored value. Neither can be worked out from the other.
#[derive(Clone, Copy)]
pub(super) struct Seal {
    pub(super) id: [u8; 32],
    key: [u8; 32],
}

impl Seal {
    /// `secret` is something random that the browser will send again, and that is stored nowhere.
    pub(super) fn of(secret: &[u8]) -> Self {
        Self { id: blake3::derive_key("haul 1 seal id", secret), key: blake3::derive_key("haul 1 seal key", secret) }
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &self.key).expect("the key has the cipher's length"))
    }

    /// A nonce, and then the value as encrypted JSON.
    pub(super) fn close(&self, value: &impl Serialize) -> Vec<u8> {
        let nonce = secrets::random::<NONCE_LEN>();
        let mut bytes = serde_json::to_vec(value).expect("the value is made of text and numbers");
        self.cipher()
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut bytes)
            .expect("the value is far below the cipher's limit");
        [&nonce[..], &bytes].concat()
    }

    pub(super) fn open<T: DeserializeOwned>(&self, sealed: &[u8]) -> Option<T> {
        let (nonce, encrypted) = sealed.split_first_chunk::<NONCE_LEN>()?;
        let mut bytes = encrypted.to_vec();
        let json = self.cipher().open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut bytes).ok()?;
        serde_json::from_slice(json).ok()
    }
}
