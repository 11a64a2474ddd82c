//! Secrets reach no error and no `Debug`, wherever they stand.

use ottla::{Client, Config, Secret};

use crate::file;

#[test]
fn no_outcome_of_reading_a_file_shows_a_secret() {
    for text in [
        "sasl.password=hunter2",
        "sasl.pasword=hunter2",
        "sasl.passwordhunter2",
        "sasl.password-hunter2",
        "sasl.password=hunter2\\u12",
        "sasl.password=\\\n\n  hunter2",
        "sasl.jaas.config=PlainLoginModule required\n  username=\"a\"\n  password=\"hunter2\";",
        "sasl.jaas.config=hunter2",
        "ssl.key.pem=-----BEGIN PRIVATE KEY-----\nhunter2/MIIE+vQ==\n-----END PRIVATE KEY-----",
        "eyJhbGc.hunter2.c2ln",
        "linger.ms=5\\\nsasl.password=hunter2",
        "linger.ms=5\\\ndatabase.password hunter2",
        "client.id=a\\\nsasl.password=hunter2",
        "basic.auth.user.info=a:hunter2",
        "database.password=hunter2",
        "sasl.oauthbearer.assertion.private.key.passphrase=hunter2",
        "sasl.oauthbearer.assertion.private.key.pem=hunter2",
        "config.providers=hunter2",
    ] {
        let shown = match file(text) {
            Ok(config) => format!("{config:?} {:?}", config.ignored()),
            Err(error) => format!("{error} {error:?}"),
        };
        assert!(!shown.contains("hunter2"), "{text:?} gives {shown}");
    }
}

#[test]
fn a_name_is_quoted_only_up_to_a_mistyped_separator() {
    let error = Config::new().set("sasl.password:hunter2", "").unwrap_err();
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[tokio::test]
async fn credentials_in_an_address_are_not_quoted() {
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("SASL_SSL://a:hunter2@{}", unused.local_addr().unwrap());
    let error = Client::connect(address).await.unwrap_err();
    assert!(error.to_string().contains("sasl.password"), "{error}");
    assert!(!error.to_string().contains("hunter2"), "{error}");
}

#[test]
fn a_secret_hides_its_text() {
    let secret = Secret::from("hunter2");
    assert_eq!(format!("{secret:?}"), "[hidden]");
    assert_eq!(secret.expose(), "hunter2");
}
