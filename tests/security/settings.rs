//! Security settings that cannot work are refused before anything is sent.

use anyhow::Result;
use ottla::{AwsCredentials, Client, ErrorKind, Login, Token};

use crate::gateway::Gateway;
use crate::support::{Logs, assert_refused, with};

#[tokio::test(start_paused = true)]
async fn each_mistake_is_named_and_shows_no_secret() -> Result<()> {
    let gateway = Gateway::new(1);
    let jaas = |mechanism, entry| format!("sasl.mechanism={mechanism}\nsasl.jaas.config={entry}");
    let cases: [(&str, &str); _] = [
        ("", "sasl.mechanism is not set"),
        (
            "sasl.mechanism=gssapi",
            "GSSAPI (Kerberos) is not supported",
        ),
        (
            &jaas("PLAIN", "com.sun.Krb5LoginModule required;"),
            "GSSAPI (Kerberos)",
        ),
        (
            "sasl.mechanism=PLAIN\nsasl.username=a\nsasl.password=",
            "needs sasl.password",
        ),
        (
            &jaas("PLAIN", "PlainLoginModule required password=\"hush;"),
            "quote is not closed",
        ),
        (&jaas("PLAIN", "hush required;"), "not one of Kafka's"),
        (
            &jaas(
                "PLAIN",
                "PlainLoginModule required username=a;\nsasl.username=b",
            ),
            "disagree",
        ),
        ("sasl.mechanism=OAUTHBEARER", "no source of tokens"),
        (
            "sasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.extensions=a_b=c",
            "letters only",
        ),
        (
            "sasl.mechanism=OAUTHBEARER\nsasl.login.callback.handler.class=a.Vault",
            "names Vault",
        ),
        (
            &jaas("AWS_MSK_IAM", "IAMLoginModule required awsRoleArn='r';"),
            "aws_credentials_provider",
        ),
    ];
    for (settings, cause) in cases {
        let config = with(
            gateway.config(),
            &format!("security.protocol=SASL_PLAINTEXT\n{settings}"),
        )?;
        let error = assert_refused(config, ErrorKind::Config, &[cause]).await;
        assert!(!error.to_string().contains("hush"), "{error}");
    }
    let config = with(gateway.config(), crate::sessions::PLAIN)?;
    let config = config.token_provider(|| async { Ok(Token::new("a")) });
    assert_refused(config, ErrorKind::Config, &["does not fit sasl.mechanism"]).await;
    assert_eq!(gateway.cluster.connections_accepted(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_protocol_does_not_mean_plaintext() -> Result<()> {
    let logs = Logs::collect_all();
    let gateway = Gateway::new(1);
    for name in [
        "ssl.truststore.location",
        "ssl.key.pem",
        "sasl.jaas.config",
        "sasl.password",
    ] {
        let config = gateway.config().set(name, "given")?;
        assert_refused(
            config.clone(),
            ErrorKind::Config,
            &[name, "security.protocol"],
        )
        .await;
        Client::connect(config.set("security.protocol", "PLAINTEXT")?).await?;
        assert!(logs.text().contains(&format!("{name} is not used")));
    }
    let stock =
        "sasl.mechanism=GSSAPI\nssl.protocol=TLSv1.3\nssl.ca.location=\nssl.keystore.type=JKS";
    Client::connect(with(gateway.config(), stock)?).await?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn debug_shows_no_secret() -> Result<()> {
    let secrets =
        "sasl.password=hush\nsasl.jaas.config=hush\nssl.key.pem=hush\nssl.key.password=hush
                   ssl.keystore.password=hush\nssl.truststore.password=hush
                   sasl.oauthbearer.client.secret=hush\nsasl.oauthbearer.config=hush";
    let config = with(Gateway::new(1).config(), secrets)?;
    let keys = AwsCredentials::new("id", "hush").session_token("hush");
    let shown = format!(
        "{:?}",
        (config, Login::new("a", "hush"), Token::new("hush"), keys)
    );
    assert!(!shown.contains("hush"), "{shown}");
    Ok(())
}

#[test]
fn settings_that_would_change_whom_to_trust_are_never_ignored() {
    for (name, value) in [
        ("ssl.trustmanager.algorithm", "Spiffe"),
        ("ssl.keymanager.algorithm", "Spiffe"),
        ("security.providers", "io.spiffe.Creator"),
        ("ssl.provider", "BCJSSE"),
        ("ssl.keystore.type", "PKCS11"),
        ("ssl.truststore.type", "Windows-ROOT"),
        ("ssl.endpoint.identification.algorithm", "ldaps"),
    ] {
        let error = ottla::Config::new().set(name, value).unwrap_err();
        assert!(error.to_string().contains(name), "{error}");
    }
}
