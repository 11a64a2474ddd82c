//! What a file of keys and certificates holds, whatever its format.

use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};

#[cfg(not(feature = "key-stores"))]
use self::{needs_feature as parse_jks, needs_feature as parse_pkcs12};
use super::{Source, pem};
#[cfg(feature = "key-stores")]
use super::{jks::parse as parse_jks, pkcs12::parse as parse_pkcs12};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const JCEKS_MAGIC: [u8; 4] = [0xce; 4];
const DER_SEQUENCE: u8 = 0x30;
/// The integer that opens the outermost sequence of a PKCS12 file.
const PKCS12_VERSION: [u8; 3] = [2, 1, 3];

#[derive(Default)]
pub(super) struct Store {
    /// Those that the format does not tie to a key.
    pub(super) certificates: Vec<CertificateDer<'static>>,
    pub(super) keys: Vec<Key>,
    pub(super) revocations: Vec<CertificateRevocationListDer<'static>>,
}

pub(super) struct Key {
    /// Why it cannot be opened matters only if it is needed: one file may serve as trust store too.
    pub(super) der: Result<PrivateKeyDer<'static>, String>,
    /// From the key's own certificate upwards. Empty if the format does not say.
    pub(super) chain: Vec<CertificateDer<'static>>,
}

impl Store {
    /// Goes by the bytes and not by `ssl.keystore.type`, because Java opens JKS and PKCS12 under
    /// either name, and files are labelled accordingly.
    pub(super) fn parse(bytes: &[u8], source: &Source) -> Result<Self, String> {
        match bytes {
            [] => Err("it is empty".to_owned()),
            _ if bytes.starts_with(&JCEKS_MAGIC) => Err("it is a JCEKS store; convert it with \
                 keytool -importkeystore -deststoretype PKCS12"
                .to_owned()),
            _ if bytes.starts_with(&JKS_MAGIC) => parse_jks(bytes, source),
            [DER_SEQUENCE, length @ 0x80..=0x84, rest @ ..] => {
                let inside = rest.get(usize::from(length - 0x80)..).unwrap_or_default();
                if inside.starts_with(&PKCS12_VERSION) {
                    return parse_pkcs12(bytes, source);
                }
                Ok(Self::of_one_der(bytes))
            }
            _ => pem::parse(&String::from_utf8_lossy(bytes), &source.key_password),
        }
    }

    fn of_one_der(bytes: &[u8]) -> Self {
        let mut store = Self::default();
        match PrivateKeyDer::try_from(bytes) {
            Ok(key) => store.add_key(Ok(key.clone_key())),
            Err(_) => store.certificates.push(bytes.to_vec().into()),
        }
        store
    }

    pub(super) fn add_key(&mut self, der: Result<PrivateKeyDer<'static>, String>) {
        let chain = Vec::new();
        self.keys.push(Key { der, chain });
    }
}

#[cfg(not(feature = "key-stores"))]
fn needs_feature(_: &[u8], _: &Source) -> Result<Store, String> {
    Err("JKS and PKCS12 stores need ottla's \"key-stores\" feature".to_owned())
}
