//! A setting that needs a feature which is off says which. Each test runs only in a build without it.

#![cfg(not(all(feature = "tls-core", feature = "oidc", feature = "msk-iam")))]

use ottla::{Client, Config, ErrorKind};

async fn assert_needs(feature: &str, settings: &[(&str, &str)]) {
    let unused = tokio::net::TcpSocket::new_v4().unwrap();
    unused.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let mut config = Config::from(unused.local_addr().unwrap().to_string());
    for (name, value) in settings {
        config = config.set(name, value).unwrap();
    }
    let error = Client::connect(config).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config, "{error}");
    let advice = format!("turn on ottla's \"{feature}\" feature");
    assert!(error.to_string().contains(&advice), "{error}");
}

#[cfg(not(feature = "tls-core"))]
#[tokio::test]
async fn tls() {
    assert_needs("tls", &[("security.protocol", "SSL")]).await;
}

#[cfg(not(feature = "sasl"))]
#[tokio::test]
async fn sasl() {
    assert_needs("sasl", &[("security.protocol", "SASL_PLAINTEXT")]).await;
}

#[cfg(all(feature = "sasl", not(feature = "oidc")))]
#[tokio::test]
async fn oidc() {
    let settings = [
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "OAUTHBEARER"),
        ("sasl.oauthbearer.token.endpoint.url", "https://localhost"),
    ];
    assert_needs("oidc", &settings).await;
}

#[cfg(all(feature = "sasl", not(feature = "msk-iam")))]
#[tokio::test]
async fn msk_iam() {
    let settings = [
        ("security.protocol", "SASL_PLAINTEXT"),
        ("sasl.mechanism", "AWS_MSK_IAM"),
    ];
    assert_needs("msk-iam", &settings).await;
}
