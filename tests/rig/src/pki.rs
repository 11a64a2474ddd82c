//! Throwaway keys, certificates and stores, made by `openssl` and `keytool`.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::process::Scratch;
use crate::{Tool, java};

const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
const CA: &str = "-addext basicConstraints=critical,CA:TRUE";
const LEAF: &str = "-addext basicConstraints=CA:FALSE";

/// A folder of `NAME.key` and `NAME.pem`, which is deleted on drop. It begins with these names:
///
/// - `ca`, which brokers trust, and `other-ca`, which they do not;
/// - `server`, from `ca`, for the name `localhost` and no address;
/// - `client`, from `intermediate`, which is from `ca`. `client-chain.pem` has both certificates.
#[derive(Debug)]
pub struct Pki(Scratch);

impl Pki {
    /// Makes the folder.
    pub fn new() -> Result<Self> {
        let pki = Self(Scratch::new()?);
        pki.certify("ca", CA)?;
        pki.certify("other-ca", CA)?;
        pki.certify("intermediate", &format!("{CA} -CA @ca.pem -CAkey @ca.key"))?;
        pki.issue("server", "ca", "-addext subjectAltName=DNS:localhost")?;
        pki.issue("client", "intermediate", "")?;
        pki.join("client-chain.pem", &["client.pem", "intermediate.pem"])?;
        pki.join("server-store.pem", &["server.key", "server.pem"])?;
        Ok(pki)
    }

    /// Makes a key and its certificate from `issuer`, with more options of `openssl req`.
    pub fn issue(&self, name: &str, issuer: &str, options: &str) -> Result<()> {
        let signing = format!("-CA @{issuer}.pem -CAkey @{issuer}.key");
        self.certify(name, &format!("{LEAF} {signing} {options}"))
    }

    /// Makes a key and its certificate, which is self-signed unless `options` say otherwise.
    pub fn certify(&self, name: &str, options: &str) -> Result<()> {
        self.openssl(&format!(
            "req -x509 {NEW_KEY} -subj /CN={name} -keyout @{name}.key -out @{name}.pem {options}"
        ))
    }

    /// Runs `openssl`. Arguments are split at spaces, and `@NAME` is a file in the folder.
    pub fn openssl(&self, arguments: &str) -> Result<()> {
        let advice = "install OpenSSL 3 (on Debian: apt-get install openssl)";
        self.run(Tool::program("openssl", advice), arguments)
    }

    /// Runs `keytool`, with arguments as for [`openssl`](Self::openssl).
    pub fn keytool(&self, arguments: &str) -> Result<()> {
        // Java reads its arguments in the locale's encoding.
        let keytool = Tool::program("env", java::INSTALL_ADVICE);
        let keytool = keytool.args(["LC_ALL=C.UTF-8", "keytool", "-J-XX:TieredStopAtLevel=1"]);
        self.run(keytool, &format!("{arguments} -noprompt"))
    }

    /// Writes the text of several files to one.
    pub fn join(&self, name: &str, parts: &[&str]) -> Result<()> {
        let parts = parts.iter().map(|part| self.text(part));
        Ok(fs::write(
            self.path(name),
            parts.collect::<Result<String>>()?,
        )?)
    }

    /// Where a file of the folder is.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// What a file of the folder says.
    pub fn text(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.path(name))?)
    }

    fn run(&self, tool: Tool, arguments: &str) -> Result<()> {
        let arguments = arguments.split_whitespace().map(|argument| {
            let file = argument.strip_prefix('@');
            file.map_or_else(|| argument.into(), |name| self.path(name))
        });
        tool.args(arguments).run().map(drop)
    }
}
