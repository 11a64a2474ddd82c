//! Every format of keys and certificates, as `openssl` and `keytool` write it.

use std::fs;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use ottla::{Config, ErrorKind};
use ottla_rig::Secured;

use crate::gateway::Gateway;
use crate::support::{KAFKA, PKI, assert_refused, bare, real, round_trip, with};

const TRUST: &str = "ssl.ca.location=@ca.pem";
const IDENTITY: &str = "ssl.key.location=@client.key\nssl.certificate.location=@client-chain.pem";

static FILES: LazyLock<()> = LazyLock::new(|| make_files().unwrap());

fn make_files() -> Result<()> {
    let (pkcs8, traditional) = ("pkcs8 -topk8 -in @client.key", "ec -in @client.key");
    let locked = "-passout pass:key-secret";
    let export = "pkcs12 -export -inkey @client.key -in @client-chain.pem";
    for command in [
        format!("{pkcs8} {locked} -v2 aes256 -out @pbes2.key"),
        format!("{pkcs8} {locked} -v2 des3 -v2prf hmacWithSHA1 -out @pbes2-des.key"),
        format!("{pkcs8} {locked} -v1 PBE-SHA1-3DES -out @pbes1.key"),
        format!("{traditional} -out @sec1.key"),
        format!("{traditional} {locked} -aes128 -out @aes.key"),
        format!("{traditional} {locked} -des3 -out @des.key"),
        format!("{export} -passout pass:store-secret -name mine -out @client.p12"),
        format!("{export} -passout pass:store-secret -legacy -out @legacy.p12"),
        format!("{export} -passout pass: -out @open.p12"),
        "pkcs12 -export -inkey @other-ca.key -in @other-ca.pem -passout pass:store-secret \
         -name another -out @another.p12"
            .to_owned(),
        "x509 -in @ca.pem -outform DER -out @ca.der".to_owned(),
        // As the usual tutorials do it, which gives X.509 version 1 with OpenSSL up to 3.1.
        "genrsa -traditional -out @rsa.key 2048".to_owned(),
        "req -new -key @rsa.key -subj /CN=rsa -out @rsa.csr".to_owned(),
        "x509 -req -in @rsa.csr -CA @ca.pem -CAkey @ca.key -out @rsa.pem".to_owned(),
    ] {
        PKI.openssl(&command)?;
    }
    let import = "-importkeystore -srcstorepass store-secret -srckeystore";
    let trust = "-importcert -file @ca.pem -storepass trust-secret";
    for command in [
        format!(
            "{import} @client.p12 -srcalias mine -destkeystore @client.jks -deststoretype JKS \
             -deststorepass störe-秘密 -destkeypass key-secret"
        ),
        format!("{import} @client.p12 -destkeystore @two.p12 -deststorepass store-secret"),
        format!("{import} @another.p12 -destkeystore @two.p12 -deststorepass store-secret"),
        format!("{trust} -keystore @trust.jks -storetype JKS"),
        format!("{trust} -keystore @trust.p12 -storetype PKCS12"),
    ] {
        PKI.keytool(&command)?;
    }
    PKI.join("bundle.pem", &["other-ca.pem", "ca.pem"])?;
    PKI.join("client-store.pem", &["pbes2.key", "client-chain.pem"])?;
    fs::create_dir(PKI.path("cas"))?;
    PKI.join("cas/a.pem", &["other-ca.pem"])?;
    PKI.join("cas/b.pem", &["ca.pem"])?;
    Ok(fs::write(PKI.path("cas/README"), "not a certificate")?)
}

/// The broker wants a client certificate, and knows only the root of its chain.
async fn each_works(cases: impl IntoIterator<Item = String>) -> Result<()> {
    for settings in cases {
        let config = bare(Secured::Ssl);
        let config = with(config, &format!("security.protocol=SSL\n{settings}"))?;
        round_trip(config).await.context(settings)?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn every_form_of_key_works() -> Result<()> {
    *FILES;
    let keys = [
        "client",
        "sec1",
        "pbes2",
        "pbes2-des",
        "pbes1",
        "aes",
        "des",
    ]
    .map(|key| {
        format!("{TRUST}\n{IDENTITY}\nssl.key.location=@{key}.key\nssl.key.password=key-secret")
    });
    each_works(keys).await?;
    each_works([format!(
        "{TRUST}\nssl.key.location=@rsa.key\nssl.certificate.location=@rsa.pem"
    )])
    .await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn every_key_store_works_under_any_type() -> Result<()> {
    *FILES;
    let stores = [
        "client.jks\nssl.keystore.password=störe-秘密\nssl.key.password=key-secret",
        "client.p12\nssl.keystore.password=store-secret\nssl.keystore.type=JKS",
        "legacy.p12\nssl.keystore.password=store-secret\nssl.keystore.type=pkcs12",
        "two.p12\nssl.keystore.password=store-secret",
        "open.p12",
        "client-store.pem\nssl.key.password=key-secret\nssl.keystore.type=PEM",
    ];
    each_works(stores.map(|store| format!("{TRUST}\nssl.keystore.location=@{store}"))).await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn every_form_of_trust_works() -> Result<()> {
    *FILES;
    let trusts = [
        "ssl.truststore.location=@trust.jks\nssl.truststore.password=trust-secret",
        "ssl.truststore.location=@trust.jks",
        "ssl.truststore.location=@trust.p12\nssl.truststore.password=trust-secret",
        "ssl.truststore.location=@bundle.pem\nssl.truststore.type=PEM",
        "ssl.ca.location=@cas",
        "ssl.ca.location=@ca.der",
    ];
    each_works(trusts.map(|trust| format!("{IDENTITY}\n{trust}"))).await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn pem_works_inline_however_its_lines_were_joined() -> Result<()> {
    *FILES;
    for line_end in ["\n", "\r\n", " \\\n  ", "\\\n", "\\n"] {
        let pem = |name| anyhow::Ok(PKI.text(name)?.trim().replace('\n', line_end));
        let (ca, chain, key) = (
            pem("bundle.pem")?,
            pem("client-chain.pem")?,
            pem("pbes2.key")?,
        );
        let config = bare(Secured::Ssl);
        let config = if line_end.contains("\\\n") {
            let text = format!(
                "ssl.truststore.certificates={ca}\nssl.keystore.certificate.chain={chain}\n\
                 ssl.keystore.key={key}\nbootstrap.servers={}\n\
                 topic.metadata.propagation.max.ms=120000",
                KAFKA.broker(1).secure_address(Secured::Ssl)
            );
            fs::write(PKI.path("inline.properties"), text)?;
            Config::from_file(PKI.path("inline.properties"))?
        } else {
            config
                .ssl_ca_pem(ca)
                .ssl_certificate_pem(chain)
                .ssl_key_pem(key)
        };
        let config = with(config, "security.protocol=ssl\nssl.key.password=key-secret")?;
        round_trip(config)
            .await
            .with_context(|| format!("{line_end:?}"))?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn versions_and_cipher_suites_can_be_narrowed() -> Result<()> {
    let choices = [
        "ssl.protocol=TLSv1.2",
        "ssl.enabled.protocols=TLSv1.2,TLSv1.1,TLSv1",
        "ssl.cipher.suites=TLS_AES_256_GCM_SHA384",
        "ssl.cipher.suites=ECDHE-ECDSA-CHACHA20-POLY1305:RC4-MD5",
    ];
    each_works(choices.map(|choice| format!("{TRUST}\n{IDENTITY}\n{choice}"))).await?;

    // The broker's key is not RSA, so these fail only if nothing else was offered.
    let rsa_only = format!("{IDENTITY}\nssl.cipher.suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256");
    let config = with(real(Secured::Ssl)?, &rsa_only)?;
    assert_refused(config, ErrorKind::Authentication, &["ssl.cipher.suites"]).await;
    Ok(())
}

#[tokio::test]
async fn a_bad_file_or_password_is_named_before_any_connection() -> Result<()> {
    *FILES;
    let gateway = Gateway::new(1);
    fs::write(PKI.path("text"), "hello")?;
    fs::write(PKI.path("cut.pem"), &PKI.text("ca.pem")?[..200])?;
    fs::write(PKI.path("huge.pem"), vec![b'\n'; 17 << 20])?;
    let key = |name| format!("{IDENTITY}\nssl.key.location=@{name}.key\nssl.key.password=hush");
    let store = |name| format!("ssl.keystore.location=@{name}\nssl.keystore.password=hush");
    let cases: [(&str, &str); _] = [
        (
            "ssl.ca.location=@missing.pem",
            "cannot read ssl.ca.location=",
        ),
        ("ssl.ca.location=@text", "not PEM, DER, JKS or PKCS12"),
        ("ssl.ca.location=@cut.pem", "cut off"),
        ("ssl.ca.location=@huge.pem", "larger than 16 MiB"),
        ("ssl.ca.location=@client.key", "holds no certificate"),
        (
            "ssl.truststore.location=@trust.p12",
            "set ssl.truststore.password",
        ),
        (&store("client.jks"), "ssl.keystore.password is wrong"),
        (&store("client.p12"), "ssl.keystore.password is wrong"),
        (
            "ssl.keystore.location=@client.jks\nssl.keystore.password=störe-秘密",
            "set ssl.key.password",
        ),
        ("ssl.keystore.location=@trust.jks", "holds no private key"),
        (&key("pbes2"), "ssl.key.password is wrong"),
        (&key("pbes1"), "ssl.key.password is wrong"),
        (&key("aes"), "ssl.key.password is wrong"),
        (&key("server"), "does not belong to the first certificate"),
        (
            "ssl.key.location=@client.key",
            "set ssl.certificate.location",
        ),
        (
            "ssl.key.location=-----BEGIN PRIVATE KEY-----hush",
            "a file's name is expected",
        ),
        (
            "ssl.key.location=@client.key\nssl.keystore.location=@open.p12",
            "keep one",
        ),
        (
            "ssl.enabled.protocols=TLSv1.1",
            "neither TLSv1.2 nor TLSv1.3",
        ),
        ("ssl.cipher.suites=HIGH:!aNULL", "TLS_AES_128_GCM_SHA256"),
    ];
    for (settings, cause) in cases {
        let config = with(
            gateway.config(),
            &format!("security.protocol=SSL\n{TRUST}\n{settings}"),
        )?;
        let error = assert_refused(config, ErrorKind::Config, &[cause]).await;
        assert!(!error.to_string().contains("hush"), "{error}");
    }
    assert_eq!(gateway.cluster.connections_accepted(), 0);
    Ok(())
}

#[tokio::test]
async fn a_damaged_java_store_is_an_error_whatever_its_counts_say() -> Result<()> {
    *FILES;
    let gateway = Gateway::new(1);
    let whole = fs::read(PKI.path("client.jks"))?;
    let cut = (1..whole.len() - 20)
        .step_by(37)
        .map(|len| whole[..len].to_vec());
    let inflated = (8..200).map(|at| [&whole[..at], &[0xff; 4], &whole[at + 4..]].concat());
    for damaged in cut.chain(inflated) {
        fs::write(PKI.path("damaged.jks"), damaged)?;
        let settings =
            format!("security.protocol=SSL\n{TRUST}\nssl.keystore.location=@damaged.jks");
        assert_refused(
            with(gateway.config(), &settings)?,
            ErrorKind::Config,
            &["damaged.jks"],
        )
        .await;
    }
    Ok(())
}
