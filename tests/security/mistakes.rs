//! The usual mistakes, against real listeners. Each is reported without waiting for anything.

use std::time::Duration;

use anyhow::{Context, Result};
use ottla::ErrorKind::{self, Authentication, Network, Protocol};
use ottla::{Config, Token};
use ottla_rig::Secured::{SaslPlaintext, SaslSsl, Ssl};
use tokio::time::timeout;

use crate::real::password_login;
use crate::support::{KAFKA, PKI, SECOND, assert_refused, real, with};
use crate::token_server::unsigned_token;

/// No time-out of the client's could ring within the test's own limit, however slow the machine.
async fn fails(config: Config, settings: &str, kind: ErrorKind, words: &[&str]) -> Result<()> {
    let hour = Duration::from_secs(3600);
    let config = with(config, settings)?
        .connection_setup_timeout(hour)
        .request_timeout(hour);
    let error = timeout(60 * SECOND, assert_refused(config, kind, words)).await;
    let error = error.with_context(|| format!("no error for {words:?}"))?;
    assert!(!format!("{error:?}").contains("hush"), "{error}");
    Ok(())
}

#[tokio::test]
async fn nothing_listening() -> Result<()> {
    let reserved = tokio::net::TcpSocket::new_v4()?;
    reserved.bind("127.0.0.1:0".parse()?)?;
    let config = Config::from(reserved.local_addr()?.to_string());
    fails(config, "", Network, &["refused", "bootstrap.servers"]).await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn the_wrong_protocol() -> Result<()> {
    let plaintext = || Config::from(KAFKA.bootstrap());
    let login = password_login("PLAIN");
    let words = ["answers in TLS", "security.protocol to SSL"];
    fails(real(Ssl)?, "security.protocol=PLAINTEXT", Protocol, &words).await?;
    let words = ["does not answer in TLS", "security.protocol to PLAINTEXT"];
    fails(
        plaintext(),
        "security.protocol=SSL\nssl.ca.location=@ca.pem",
        Network,
        &words,
    )
    .await?;
    let words = ["security.protocol to SASL_PLAINTEXT"];
    fails(
        real(SaslPlaintext)?,
        "security.protocol=PLAINTEXT",
        Network,
        &words,
    )
    .await?;
    let words = ["security.protocol to SASL_SSL"];
    fails(real(SaslSsl)?, "security.protocol=SSL", Network, &words).await?;
    let settings = format!("security.protocol=SASL_PLAINTEXT\n{login}");
    fails(
        plaintext(),
        &settings,
        Authentication,
        &["expects no SASL", "security.protocol"],
    )
    .await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn the_wrong_mechanism() -> Result<()> {
    let keys = || async { Ok(ottla::AwsCredentials::new("id", "hush")) };
    let config = real(SaslSsl)?.aws_credentials_provider(keys);
    let words = [
        "does not offer AWS_MSK_IAM",
        "set sasl.mechanism",
        "SCRAM-SHA-512",
    ];
    fails(config, "sasl.mechanism=AWS_MSK_IAM", Authentication, &words).await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn the_wrong_password_even_with_patience_for_the_cluster() -> Result<()> {
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let login = password_login(mechanism);
        let settings = format!("{login}\nsasl.password=hush\nbootstrap.wait.ms=3600000");
        let words = [mechanism, "Authentication failed", "sasl.password"];
        fails(real(SaslSsl)?, &settings, Authentication, &words).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn the_wrong_password_does_not_wait_for_a_silent_seed() -> Result<()> {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let seeds = format!(
        "{},{}",
        silent.local_addr()?,
        KAFKA.broker(1).secure_address(SaslPlaintext)
    );
    let settings = format!("{}\nsasl.password=hush", password_login("PLAIN"));
    let config = real(SaslPlaintext)?.bootstrap_servers(seeds);
    fails(config, &settings, Authentication, &["sasl.password"]).await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_refused_token_shows_the_brokers_reason() -> Result<()> {
    let expired = || async { Ok(Token::new(unsigned_token("alice", -3600))) };
    let config = real(SaslSsl)?.token_provider(expired);
    fails(
        config,
        "sasl.mechanism=OAUTHBEARER",
        Authentication,
        &["invalid_token"],
    )
    .await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn the_wrong_ca_or_host_name() -> Result<()> {
    let words = ["not issued by a trusted CA", "ssl.ca.location"];
    fails(
        real(Ssl)?,
        "ssl.ca.location=@other-ca.pem",
        Authentication,
        &words,
    )
    .await?;
    fails(real(Ssl)?, "ssl.ca.location=probe", Authentication, &words).await?;

    // A reverse look-up would find `localhost`, which the certificate is for.
    let address = KAFKA
        .broker(1)
        .secure_address(Ssl)
        .replace("localhost", "127.0.0.1");
    let words = [
        "host name 127.0.0.1",
        "localhost",
        "ssl.endpoint.identification.algorithm",
    ];
    fails(
        real(Ssl)?.bootstrap_servers(address),
        "",
        Authentication,
        &words,
    )
    .await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_missing_or_foreign_client_certificate() -> Result<()> {
    PKI.issue("foreign", "other-ca", "")?;
    let foreign = "ssl.key.location=@foreign.key\nssl.certificate.location=@foreign.pem";
    let without_issuer = "ssl.key.location=@client.key\nssl.certificate.location=@client.pem";
    for settings in ["", "ssl.protocol=TLSv1.2", foreign, without_issuer] {
        let words = ["client certificate", "ssl.keystore.location"];
        fails(real(Ssl)?, settings, Authentication, &words).await?;
    }
    Ok(())
}
