//! Private keys under a password, in the three forms that OpenSSL and Java write.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use des::TdesEde3;
use md5::{Digest, Md5};
use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::der::Decode;
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use rustls::pki_types::PrivateKeyDer;
use sha1::Sha1;

use super::Password;

const UNKNOWN_CIPHER: &str =
    "its key's encryption is not supported; convert it with openssl pkcs8 -topk8 -v2 aes256";

/// Opens a PKCS#8 key or, given its `DEK-Info` header, one in OpenSSL's older form.
pub(super) fn decrypt(
    der: &[u8],
    dek_info: Option<&str>,
    password: &Password,
) -> Result<PrivateKeyDer<'static>, String> {
    let plain = match dek_info {
        Some(dek_info) => traditional(der, dek_info, password.text())?,
        None => pkcs8(der, password.text())?,
    };
    let key = plain.and_then(|plain| PrivateKeyDer::try_from(plain).ok());
    key.ok_or_else(|| password.does_not_fit())
}

/// Gives `None` for a wrong password.
fn pkcs8(der: &[u8], password: &str) -> Result<Option<Vec<u8>>, &'static str> {
    let info = EncryptedPrivateKeyInfo::from_der(der).map_err(|_| "its key is damaged")?;
    let algorithm = info.encryption_algorithm;
    if algorithm.oid == pkcs8::pkcs5::pbes2::PBES2_OID {
        let info = EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| UNKNOWN_CIPHER)?;
        return Ok(info
            .decrypt(password)
            .ok()
            .map(|key| key.as_bytes().to_vec()));
    }
    if algorithm.oid != pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC {
        return Err(UNKNOWN_CIPHER);
    }
    let parameters = algorithm.parameters.and_then(|any| any.decode_as().ok());
    let Pkcs12PbeParams { salt, iterations } = parameters.ok_or(UNKNOWN_CIPHER)?;
    let derive = |purpose, len| {
        derive_key_utf8::<Sha1>(password, salt.as_bytes(), purpose, iterations, len)
            .map_err(|_| UNKNOWN_CIPHER)
    };
    let key = derive(Pkcs12KeyType::EncryptionKey, 24)?;
    let iv = derive(Pkcs12KeyType::Iv, 8)?;
    Ok(cbc::<TdesEde3>(&key, &iv, info.encrypted_data.as_bytes()))
}

/// Gives `None` for a wrong password.
fn traditional(
    der: &[u8],
    dek_info: &str,
    password: &str,
) -> Result<Option<Vec<u8>>, &'static str> {
    let (cipher, iv) = dek_info.split_once(',').ok_or(UNKNOWN_CIPHER)?;
    let iv = hex::decode(iv).map_err(|_| UNKNOWN_CIPHER)?;
    let salt = iv.get(..8).ok_or(UNKNOWN_CIPHER)?;
    // OpenSSL's EVP_BytesToKey, with one round.
    let block = |previous: &[u8]| Md5::digest([previous, password.as_bytes(), salt].concat());
    let first = block(&[]);
    let key = [first, block(&first)].concat();
    Ok(match cipher {
        "AES-128-CBC" => cbc::<Aes128>(&key[..16], &iv, der),
        "AES-192-CBC" => cbc::<Aes192>(&key[..24], &iv, der),
        "AES-256-CBC" => cbc::<Aes256>(&key, &iv, der),
        "DES-EDE3-CBC" => cbc::<TdesEde3>(&key[..24], &iv, der),
        _ => return Err(UNKNOWN_CIPHER),
    })
}

fn cbc<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let decryptor = cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?;
    decryptor.decrypt_padded_vec::<Pkcs7>(data).ok()
}
