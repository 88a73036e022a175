//! LangGraph's encryption: AES-EAX, stored as nonce, tag, ciphertext.

use aes::{Aes128, Aes192, Aes256};
use eax::Eax;
use eax::aead::{AeadInOut, KeyInit};

use super::{Error, Result};

const BLOCK: usize = 16;

pub enum AesKey {
    Short(Eax<Aes128>),
    Medium(Eax<Aes192>),
    Long(Eax<Aes256>),
}

impl AesKey {
    /// `None` unless the key has 16, 24 or 32 bytes.
    pub fn new(key: &[u8]) -> Option<Self> {
        match key.len() {
            16 => Eax::new_from_slice(key).map(Self::Short).ok(),
            24 => Eax::new_from_slice(key).map(Self::Medium).ok(),
            _ => Eax::new_from_slice(key).map(Self::Long).ok(),
        }
    }

    pub(super) fn decrypt(&self, stored: &[u8]) -> Result<Vec<u8>> {
        let cut_short = || Error::damaged("the encrypted row is cut short");
        let (nonce, rest) = stored.split_first_chunk::<BLOCK>().ok_or_else(cut_short)?;
        let (tag, ciphertext) = rest.split_first_chunk::<BLOCK>().ok_or_else(cut_short)?;
        let (nonce, mut buffer) = (nonce.into(), [ciphertext, tag].concat());
        match self {
            Self::Short(cipher) => cipher.decrypt_in_place(nonce, &[], &mut buffer),
            Self::Medium(cipher) => cipher.decrypt_in_place(nonce, &[], &mut buffer),
            Self::Long(cipher) => cipher.decrypt_in_place(nonce, &[], &mut buffer),
        }
        .map_err(|_| Error::WrongKey)?;
        Ok(buffer)
    }

    pub(super) fn encrypt(&self, mut buffer: Vec<u8>) -> Vec<u8> {
        let random = uuid::Uuid::new_v4().into_bytes();
        let nonce = (&random).into();
        let encrypted = match self {
            Self::Short(cipher) => cipher.encrypt_in_place(nonce, &[], &mut buffer),
            Self::Medium(cipher) => cipher.encrypt_in_place(nonce, &[], &mut buffer),
            Self::Long(cipher) => cipher.encrypt_in_place(nonce, &[], &mut buffer),
        };
        // Only an input of over 64 GiB is refused; it must not come out in clear.
        let (ciphertext, tag) =
            encrypted.map_or((&[][..], &[][..]), |()| buffer.split_at(buffer.len() - BLOCK));
        [&random, tag, ciphertext].concat()
    }
}
