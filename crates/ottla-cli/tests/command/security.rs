//! TLS and SASL from a properties file, and what the command says of the usual mistakes.

use ottla_rig::Secured::{SaslPlaintext, SaslSsl, Ssl};
use ottla_rig::{Kafka, NewTopic, PASSWORD, Pki, USERNAME};

use crate::process::{Ended, Ottla};
use crate::{cluster, file_with};

/// With these, an error that comes at all has not waited for a time-out.
const ENDLESS: &str = "socket.connection.setup.timeout.ms=3600000\nrequest.timeout.ms=3600000";

async fn consume_with(properties: &str) -> Ended {
    let file = file_with(&format!("{properties}\n{ENDLESS}"));
    Ottla::new("consume -t t -e -F")
        .arg(file.path())
        .run()
        .await
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_java_file_connects_and_each_mistake_in_it_is_named() -> ottla_rig::Result<()> {
    let pki = Pki::new()?;
    let kafka = Kafka::builder().secure(&pki).start()?;
    kafka.witness().create_topic(&NewTopic::new("t"))?;
    let at = |listener| {
        format!(
            "bootstrap.servers={}",
            kafka.broker(1).secure_address(listener)
        )
    };
    let trust = |name| format!("ssl.truststore.location={}", pki.path(name).display());
    let login = |password| {
        format!(
            "sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \\\n\
             username=\"{USERNAME}\" password=\"{password}\";"
        )
    };
    let protocol = "security.protocol=SASL_SSL\nsasl.mechanism=SCRAM-SHA-512".to_owned();
    let right = [at(SaslSsl), protocol, trust("ca.pem"), login(PASSWORD)].join("\n");

    let file = file_with(&right);
    Ottla::new("produce -t t -F")
        .arg(file.path())
        .feed("safe\n")
        .await
        .bytes();
    assert_eq!(consume_with(&right).await.text(), "safe\n");

    let plaintext = "security.protocol=PLAINTEXT";
    for (mistake, causes) in [
        (
            format!("{}\n{plaintext}", at(Ssl)),
            ["answers in TLS", "security.protocol"],
        ),
        (
            at(SaslPlaintext),
            ["does not answer in TLS", "security.protocol"],
        ),
        (
            format!("{}\n{plaintext}", at(SaslPlaintext)),
            ["wants SASL", "security.protocol"],
        ),
        (login("wrong"), ["invalid credentials", "sasl.jaas.config"]),
        (
            trust("other-ca.pem"),
            ["trusted CA", "ssl.truststore.location"],
        ),
        (
            trust("missing.pem"),
            ["cannot read ssl.truststore.location", "missing.pem"],
        ),
        (
            at(SaslSsl).replace("localhost", "127.0.0.1"),
            ["host name", "bootstrap.servers"],
        ),
    ] {
        consume_with(&format!("{right}\n{mistake}"))
            .await
            .assert_failed_with(&causes);
    }

    let iam = Ottla::new("consume -t t -X sasl.mechanism=AWS_MSK_IAM -F").arg(file.path());
    let iam = iam
        .env("AWS_ACCESS_KEY_ID", "id")
        .env("AWS_SECRET_ACCESS_KEY", "key");
    iam.run()
        .await
        .assert_failed_with(&["does not offer AWS_MSK_IAM", "sasl.mechanism"]);
    Ok(())
}

#[tokio::test]
async fn nothing_listening_is_named() -> std::io::Result<()> {
    let unused = tokio::net::TcpSocket::new_v4()?;
    unused.bind(([127, 0, 0, 1], 0).into())?;
    let ended = consume_with(&format!("bootstrap.servers={}", unused.local_addr()?)).await;
    ended.assert_failed_with(&["refused", "bootstrap.servers"]);
    Ok(())
}

#[tokio::test]
async fn iam_without_keys_names_the_variable() {
    let cluster = cluster(1);
    let words = "consume -t t -X security.protocol=SASL_PLAINTEXT -X sasl.mechanism=AWS_MSK_IAM";
    let command = Ottla::on(&cluster, words).env("AWS_ACCESS_KEY_ID", "");
    command
        .run()
        .await
        .assert_failed_with(&["AWS_ACCESS_KEY_ID"]);
}
