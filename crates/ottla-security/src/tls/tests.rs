//! Which keys and certificates are taken from the files that `openssl` writes.

use std::fs;
use std::process::Command;

use rustls::SignatureScheme::ECDSA_NISTP256_SHA256;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;

use super::*;

const PASSWORD: &str = "secret";

/// Keys and certificates for `ca`, for `client` whom that has certified, and for `stranger`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, issuer) in [
            ("ca", ""),
            ("client", "-CA ca.pem -CAkey ca.key"),
            ("stranger", ""),
        ] {
            folder.openssl(&format!("ecparam -genkey -name prime256v1 -out {name}.key"));
            folder.openssl(&format!(
                "req -x509 -key {name}.key -subj /CN={name} {issuer} -out {name}.pem"
            ));
        }
        folder
    }

    fn openssl(&self, arguments: &str) {
        let mut command = Command::new("openssl");
        let command = command
            .args(arguments.split_whitespace())
            .current_dir(&self.0);
        let output = command.output().unwrap();
        assert!(output.status.success(), "{arguments}: {output:?}");
    }

    fn export(&self, name: &str, contents: &str) {
        self.openssl(&format!(
            "pkcs12 -export {contents} -passout pass:{PASSWORD} -out {name}"
        ));
    }

    fn certificate(&self, name: &str) -> CertificateDer<'static> {
        CertificateDer::from_pem_file(self.0.path().join(format!("{name}.pem"))).unwrap()
    }

    fn read(&self, names: &[&str]) -> Vec<Contents> {
        let password = Password {
            setting: "password",
            value: Some(PASSWORD.into()),
        };
        let sources = names.iter().map(|name| Source {
            setting: "location",
            location: Location::Path(self.0.path().join(name)),
            store_password: password.clone(),
            key_password: password.clone(),
        });
        source::read_all(&Vec::from_iter(sources)).unwrap()
    }

    fn trusted(&self, name: &str) -> Result<Vec<CertificateDer<'static>>, Failure> {
        verifier::trusted(&self.read(&[name]))
    }

    /// The chain that is shown to a broker that asks for one from `issuer`.
    fn shown(&self, names: &[&str], issuer: &str) -> Vec<CertificateDer<'static>> {
        let identities = Identities::new(&self.read(names), &cryptography().unwrap()).unwrap();
        assert!(identities.has_certs());
        let issuer = self.certificate(issuer);
        let name = webpki::anchor_from_trusted_cert(&issuer).unwrap().subject;
        let chosen = identities.resolve(&[&name], &[ECDSA_NISTP256_SHA256]);
        chosen.unwrap().cert.clone()
    }
}

#[test]
fn a_key_is_read_in_every_form() {
    let folder = Folder::new();
    for form in [
        "pkcs8 -topk8 -nocrypt -outform DER",
        "pkcs8 -topk8 -v2 aes256",
        "pkcs8 -topk8 -v1 PBE-SHA1-3DES",
        "ec -aes128",
        "ec -aes192",
        "ec -aes256",
        "ec -des3",
    ] {
        folder.openssl(&format!(
            "{form} -in client.key -passout pass:{PASSWORD} -out key"
        ));
        let shown = folder.shown(&["key", "client.pem"], "ca");
        assert_eq!(shown, [folder.certificate("client")], "{form}");
    }
}

#[test]
fn the_parameters_in_front_of_a_key_are_passed_over() {
    let folder = Folder::new();
    assert_eq!(folder.shown(&["client.key", "client.pem"], "ca").len(), 1);
}

#[test]
fn of_several_keys_the_one_from_the_brokers_ca_is_shown_with_its_chain() {
    let folder = Folder::new();
    folder.export(
        "client.p12",
        "-inkey client.key -in client.pem -certfile ca.pem",
    );
    folder.export("stranger.p12", "-inkey stranger.key -in stranger.pem");
    let chain = ["client", "ca"].map(|name| folder.certificate(name));
    assert_eq!(folder.shown(&["stranger.p12", "client.p12"], "ca"), chain);
}

#[test]
fn a_stores_certificates_are_trusted_but_not_the_issuers_of_its_key() {
    let folder = Folder::new();
    folder.export("trust.p12", "-nokeys -in ca.pem");
    assert_eq!(
        folder.trusted("trust.p12").unwrap(),
        [folder.certificate("ca")]
    );
    folder.export(
        "client.p12",
        "-inkey client.key -in client.pem -certfile ca.pem",
    );
    assert_eq!(
        folder.trusted("client.p12").unwrap(),
        [folder.certificate("client")]
    );
}

#[test]
fn of_a_folder_only_the_certificates_without_a_key_are_trusted() {
    let folder = Folder::new();
    let path = |name| folder.0.path().join(name);
    let with_key = ["client.pem", "client.key"].map(|name| fs::read(path(name)).unwrap());
    fs::write(path("client.pem"), with_key.concat()).unwrap();
    let others = ["ca", "stranger"].map(|name| folder.certificate(name));
    assert_eq!(folder.trusted(".").unwrap(), others);
}

#[test]
fn an_empty_file_and_a_jceks_store_are_named() {
    let folder = Folder::new();
    for (bytes, cause) in [(&[][..], "empty"), (&[0xce; 40], "JCEKS")] {
        fs::write(folder.0.path().join("store"), bytes).unwrap();
        let failure = folder.trusted("store").unwrap_err();
        assert!(failure.to_string().contains(cause), "{failure}");
    }
}
