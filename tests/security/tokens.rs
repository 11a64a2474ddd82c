//! Tokens from a token server and from a file.

use std::fs;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ottla::{Client, Config, ErrorKind};

use crate::gateway::Gateway;
use crate::support::{PKI, SECOND, assert_refused, round_trip, with};
use crate::token_server::TokenServer;

fn config(settings: &str) -> Result<Config> {
    let gateway = Gateway::new(1);
    gateway.accept("auth=Bearer good\x01");
    let config = with(
        gateway.config(),
        "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER",
    )?;
    with(config, settings)
}

fn grant(_: usize) -> (u16, String) {
    (
        200,
        r#"{"access_token": "good", "expires_in": "3599"}"#.to_owned(),
    )
}

#[tokio::test]
async fn one_request_in_the_form_of_rfc_6749_serves_all_connections() -> Result<()> {
    for (encodes, pair) in [(false, "billing:hush+/"), (true, "billing:hush%2B%2F")] {
        let server = TokenServer::start(false, grant).await?;
        let config = config(&server.settings())?.sasl_oauthbearer_scope("read write&more");
        round_trip(config.sasl_oauthbearer_header_urlencode(encodes)).await?;
        let [request] = &server.requests()[..] else {
            panic!("{:?}", server.requests());
        };
        assert!(request.starts_with("POST /token "), "{request}");
        assert!(request.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode(pair))));
        assert!(request.ends_with("grant_type=client_credentials&scope=read%20write%26more"));
    }
    Ok(())
}

#[tokio::test]
async fn the_token_servers_certificate_is_checked_against_its_own_cas() -> Result<()> {
    let server = TokenServer::start(true, grant).await?;
    let untrusted = config(&format!(
        "{}\nhttps.ca.location=@other-ca.pem",
        server.settings()
    ))?;
    assert_refused(
        untrusted,
        ErrorKind::Authentication,
        &["certificate", "endpoint.url"],
    )
    .await;
    assert!(server.requests().is_empty());
    Client::connect(config(&format!(
        "{}\nhttps.ca.location=@ca.pem",
        server.settings()
    ))?)
    .await?;

    let oauth = "org.apache.kafka.common.security.oauthbearer";
    let java = format!(
        "sasl.login.callback.handler.class={oauth}.OAuthBearerLoginCallbackHandler
         sasl.oauthbearer.token.endpoint.url={}
         sasl.jaas.config={oauth}.OAuthBearerLoginModule required clientId='a' clientSecret='b' \
             scope='kafka' ssl.truststore.location='@ca.pem' ssl.truststore.type='PEM';",
        server.url
    );
    Client::connect(config(&java)?).await?;
    assert!(server.requests()[1].ends_with("&scope=kafka"));
    Ok(())
}

#[tokio::test]
async fn a_busy_token_server_is_waited_for_and_a_refusing_one_is_not() -> Result<()> {
    let server = TokenServer::start(false, |request| match request {
        0 => (
            401,
            r#"{"error": "invalid_client", "error_description": "not hush+/"}"#.into(),
        ),
        1 => (200, "<html>".into()),
        2 => (302, String::new()),
        3 => (503, String::new()),
        4 => (429, String::new()),
        _ => grant(request),
    })
    .await?;
    let config = config(&server.settings())?.wait_for_cluster(100 * SECOND);
    for cause in [
        "401 Unauthorized: invalid_client",
        "no access_token",
        "302 Found",
    ] {
        let error = assert_refused(config.clone(), ErrorKind::Authentication, &[cause]).await;
        assert!(!error.to_string().contains("hush"), "{error}");
    }
    Client::connect(config).await?;
    assert_eq!(server.requests().len(), 6);
    Ok(())
}

#[tokio::test]
async fn a_token_is_read_from_a_file() -> Result<()> {
    let config = config("sasl.oauthbearer.token.endpoint.url=file://@token")?;
    assert_refused(
        config.clone(),
        ErrorKind::Authentication,
        &["cannot read", "token"],
    )
    .await;
    fs::write(PKI.path("token"), "good\n")?;
    round_trip(config).await
}
