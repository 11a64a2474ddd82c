//! What is checked of a broker's certificate, and certificates that change while the client runs.

use std::fs;

use anyhow::Result;
use ottla::{Client, Config, ErrorKind, Record};
use ottla_security::tls::{Loader, Location, Password, Settings, Source, Verification, Version};

use crate::gateway::{Gateway, certificate};
use crate::support::{Logs, PKI, SECOND, assert_refused, read, round_trip, unique, with};

const NO_NAME_CHECK: &str = "ssl.endpoint.identification.algorithm=";

/// The option of `openssl req` for the gateway's brokers and `seed.test`.
fn names(gateway: &Gateway) -> String {
    let brokers = gateway
        .brokers()
        .into_iter()
        .map(|(host, _)| format!(",DNS:{host}"));
    format!(
        "-addext subjectAltName=DNS:seed.test{}",
        brokers.collect::<String>()
    )
}

/// Presents a new certificate, and gives its name.
fn present(gateway: &Gateway, issuer: &str, options: &str) -> Result<String> {
    let name = unique("broker");
    PKI.issue(&name, issuer, options)?;
    gateway.present(&name)?;
    Ok(name)
}

fn config(gateway: &Gateway, more: &str) -> Result<Config> {
    with(
        gateway.config(),
        &format!("security.protocol=SSL\nssl.ca.location=@ca.pem\n{more}"),
    )
}

#[tokio::test(start_paused = true)]
async fn each_broker_is_asked_for_by_its_own_name_without_a_trailing_dot() -> Result<()> {
    let gateway = Gateway::new(3);
    present(&gateway, "ca", &names(&gateway))?;
    gateway.cluster.create_topic("spread", 3);
    let client = Client::connect(config(&gateway, "bootstrap.servers=seed.test.:1")?).await?;
    let topic = client.producer().build()?.topic("spread");
    for partition in 0..3 {
        topic.write(Record::new("a").partition(partition)).await?;
    }
    let asked: Vec<_> = gateway
        .state()
        .handshakes
        .iter()
        .map(|(name, _)| name.clone())
        .collect();
    assert_eq!(asked[0].as_deref(), Some("seed.test"));
    for (host, _) in gateway.brokers() {
        assert!(asked.contains(&Some(host)), "{asked:?}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_certificate_for_the_seed_alone_is_refused_at_the_advertised_name() -> Result<()> {
    let gateway = Gateway::new(1);
    present(&gateway, "ca", "-addext subjectAltName=DNS:seed.test")?;
    let config = config(&gateway, "bootstrap.servers=seed.test:1")?;
    let words = ["is not for the host name", &gateway.brokers()[0].0];
    assert_refused(config, ErrorKind::Network, &words).await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn turning_name_checks_off_leaves_the_chain_checked() -> Result<()> {
    let gateway = Gateway::new(1);
    gateway.present("server")?;
    round_trip(config(&gateway, NO_NAME_CHECK)?).await?;

    present(
        &gateway,
        "other-ca",
        "-addext subjectAltName=DNS:elsewhere.test",
    )?;
    let words = ["not issued by a trusted CA"];
    assert_refused(
        config(&gateway, NO_NAME_CHECK)?,
        ErrorKind::Authentication,
        &words,
    )
    .await;
    round_trip(config(
        &gateway,
        "enable.ssl.certificate.verification=false",
    )?)
    .await
}

#[tokio::test(start_paused = true)]
async fn defects_that_java_overlooks_are_named() -> Result<()> {
    let gateway = Gateway::new(1);
    let refused = async |words: &[&str]| {
        assert_refused(config(&gateway, "")?, ErrorKind::Authentication, words).await;
        anyhow::Ok(())
    };
    present(&gateway, "ca", "")?;
    refused(&["no subjectAltName", "ssl.endpoint.identification.algorithm"]).await?;
    Client::connect(config(&gateway, NO_NAME_CHECK)?).await?;

    PKI.certify(
        "marked",
        &format!("-CA @ca.pem -CAkey @ca.key {}", names(&gateway)),
    )?;
    gateway.present("marked")?;
    refused(&["CA:TRUE"]).await?;

    let name = present(&gateway, "ca", &names(&gateway))?;
    PKI.openssl(&format!(
        "req -new -key @{name}.key -subj /CN=old {} -out @old.csr",
        names(&gateway)
    ))?;
    let sign = "x509 -req -in @old.csr -CA @ca.pem -CAkey @ca.key -copy_extensions copy";
    PKI.openssl(&format!("{sign} -days 0 -out @{name}.pem"))?;
    // It ends within the second in which it was made.
    std::thread::sleep(2 * SECOND);
    gateway.present(&name)?;
    refused(&["out of date"]).await?;

    // Newer OpenSSL writes version 3 even without extensions, so the version is patched.
    let mut der = certificate("server")?.to_vec();
    let version = der
        .windows(5)
        .position(|bytes| bytes == [0xa0, 3, 2, 1, 2])
        .unwrap();
    der[version + 4] = 0;
    fs::write(PKI.path("first.der"), der)?;
    PKI.openssl("x509 -inform DER -in @first.der -out @first.pem")?;
    PKI.join("first.key", &["server.key"])?;
    gateway.present("first")?;
    refused(&["X.509 version 1"]).await
}

#[tokio::test(start_paused = true)]
async fn a_self_signed_certificate_serves_if_it_is_trusted_and_has_the_name() -> Result<()> {
    let gateway = Gateway::new(1);
    PKI.certify("own", &names(&gateway))?;
    gateway.present("own")?;
    round_trip(config(&gateway, "ssl.ca.location=@own.pem")?).await?;
    let elsewhere = config(
        &gateway,
        "ssl.ca.location=@own.pem\nbootstrap.servers=other.test",
    )?;
    assert_refused(
        elsewhere,
        ErrorKind::Authentication,
        &["host name other.test"],
    )
    .await;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_revoked_certificate_is_refused() -> Result<()> {
    let gateway = Gateway::new(1);
    let revoked = present(&gateway, "ca", &names(&gateway))?;
    let (index, number) = (PKI.path("index"), PKI.path("number"));
    fs::write(&index, "")?;
    fs::write(&number, "01")?;
    let (index, number) = (index.display(), number.display());
    let settings = format!("[ca]\ndefault_ca=it\n[it]\ndatabase={index}\ncrlnumber={number}\n");
    fs::write(PKI.path("ca.cnf"), settings)?;
    let ca = "ca -config @ca.cnf -cert @ca.pem -keyfile @ca.key -md sha256";
    PKI.openssl(&format!("{ca} -revoke @{revoked}.pem"))?;
    PKI.openssl(&format!("{ca} -gencrl -crldays 1 -out @revoked.crl"))?;

    let config = config(&gateway, "ssl.crl.location=@revoked.crl")?;
    assert_refused(config.clone(), ErrorKind::Authentication, &["is revoked"]).await;
    present(&gateway, "ca", &names(&gateway))?;
    Client::connect(config).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_close_without_close_notify_loses_and_repeats_nothing() -> Result<()> {
    let gateway = Gateway::new(1);
    gateway.present("server")?;
    gateway.cluster.create_topic("cut", 1);
    let client = Client::connect(config(&gateway, NO_NAME_CHECK)?).await?;
    let topic = client.producer().build()?.topic("cut");
    let mut consumer = client.consumer().group("cut").subscribe(["cut"]).build()?;
    for value in ["a", "b", "c"] {
        topic.write(Record::new(value)).await?;
        assert_eq!(read(&mut consumer, 1).await?, [value]);
        gateway.cut();
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn new_connections_use_rotated_files_and_outlast_a_half_done_rotation() -> Result<()> {
    let logs = Logs::collect_all();
    let gateway = Gateway::new(1);
    present(&gateway, "ca", &names(&gateway))?;
    PKI.issue("before", "ca", "")?;
    PKI.issue("after", "ca", "")?;
    PKI.join("rotating.key", &["before.key"])?;
    PKI.join("rotating.pem", &["before.pem"])?;
    PKI.join("rotating-cas.pem", &["ca.pem"])?;
    let files = "ssl.key.location=@rotating.key\nssl.certificate.location=@rotating.pem
                 ssl.ca.location=@rotating-cas.pem";
    let client = Client::connect(config(&gateway, files)?).await?;
    let topic = client.producer().build()?.topic("rotated");
    let assert_presents = async |name| {
        gateway.cut();
        topic.write(Record::new("a")).await?;
        let presented = gateway.state().handshakes.pop().unwrap().1;
        assert_eq!(presented, Some(certificate(name)?.to_vec()));
        anyhow::Ok(())
    };

    fs::remove_file(PKI.path("rotating.key"))?;
    assert_presents("before").await?;
    PKI.join("rotating.key", &["after.key"])?;
    assert_presents("before").await?;
    assert_eq!(logs.text().matches("does not belong to").count(), 1);
    PKI.join("rotating.pem", &["after.pem"])?;
    assert_presents("after").await?;

    present(&gateway, "other-ca", &names(&gateway))?;
    PKI.join("rotating-cas.pem", &["ca.pem", "other-ca.pem"])?;
    assert_presents("after").await
}

#[test]
fn files_are_parsed_again_only_if_they_have_changed() -> Result<()> {
    let none = Password {
        setting: "",
        value: None,
    };
    let source = Source {
        setting: "",
        location: Location::Path(PKI.path("watched.pem")),
        store_password: none.clone(),
        key_password: none,
    };
    let mut loader = Loader::new(Settings {
        trust: vec![source],
        identity: Vec::new(),
        revocations: Vec::new(),
        verification: Verification::Full,
        versions: vec![Version::Tls13],
        cipher_suites: Vec::new(),
    });
    let mut load = |ca| {
        PKI.join("watched.pem", &[ca])
            .and_then(|()| Ok(loader.load()?))
    };
    let (first, same, other) = (load("ca.pem")?, load("ca.pem")?, load("other-ca.pem")?);
    assert!(std::ptr::eq(&*first, &*same) && !std::ptr::eq(&*first, &*other));
    Ok(())
}
