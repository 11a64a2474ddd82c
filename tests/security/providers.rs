//! Credential providers: where they run, how often, and what their failures cost.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::Result;
use ottla::{AwsCredentials, BoxError, Client, Config, ErrorKind, Login, Record, Token};
use serde_json::Value;
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use crate::gateway::Gateway;
use crate::sessions::PLAIN;
use crate::support::{SECOND, assert_refused, both_ends, read, round_trip, with};

const OAUTH: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER";
const IAM: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=AWS_MSK_IAM";

#[derive(Clone, Default)]
struct Calls(Arc<AtomicUsize>);

impl Calls {
    fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

/// Tokens come from `provide`, which is given the number of the call, from 0.
fn with_tokens<F>(provide: fn(usize) -> F) -> Result<(Gateway, Config, Calls)>
where
    F: Future<Output = Result<Token, BoxError>> + Send + 'static,
{
    let (gateway, calls) = (Gateway::new(1), Calls::default());
    gateway.accept("good");
    gateway.cluster.create_topic("topic", 1);
    let counter = calls.clone();
    let config = with(gateway.config(), OAUTH)?
        .token_provider(move || provide(counter.0.fetch_add(1, Ordering::Relaxed)));
    Ok((gateway, config, calls))
}

fn lasting(seconds: u32) -> Token {
    Token::new("good").expires_at(SystemTime::now() + seconds * SECOND)
}

#[tokio::test]
async fn a_provider_runs_on_the_callers_runtime_and_not_on_the_io_thread() -> Result<()> {
    let gateway = Gateway::new(1);
    gateway.accept("good");
    let threads = Arc::new(Mutex::new(Vec::new()));
    let seen = threads.clone();
    let note = move || seen.lock().unwrap().push(std::thread::current().id());
    let config = Config::from(gateway.cluster.bootstrap_servers())
        .connector(Via(gateway, Handle::current()));
    let config = with(config, PLAIN)?.login_provider(move || {
        note();
        let note = note.clone();
        async move {
            note();
            Ok(Login::new("alice", "good"))
        }
    });
    round_trip(config).await?;
    let threads = threads.lock().unwrap();
    assert!(threads.len() > 2 && threads.iter().all(|id| *id == std::thread::current().id()));
    Ok(())
}

/// Keeps the gateway on the test's runtime while the client has its own thread.
struct Via(Gateway, Handle);

impl ottla::Connector for Via {
    fn connect<'a>(
        &'a self,
        host: &'a str,
        port: u16,
    ) -> ottla::Connecting<'a, Box<dyn ottla::Socket>> {
        let (gateway, host) = (self.0.clone(), host.to_owned());
        Box::pin(async move {
            self.1
                .spawn(async move { gateway.connect(&host, port).await })
                .await?
        })
    }
}

#[tokio::test(start_paused = true)]
async fn a_token_serves_every_connection_and_is_replaced_unasked_until_the_client_goes()
-> Result<()> {
    let (gateway, config, calls) = with_tokens(|_| async { Ok(lasting(100)) })?;
    let client = Client::connect(config).await?;
    for _ in 0..5 {
        let producer = client.producer().build()?;
        producer.topic("topic").write(Record::new("a")).await?;
        producer.close().await?;
    }
    assert!(gateway.state().logins.len() > 5);
    sleep(79 * SECOND).await;
    assert_eq!(calls.count(), 1);
    sleep(2 * SECOND).await;
    assert_eq!(calls.count(), 2);
    drop(client);
    sleep(1000 * SECOND).await;
    assert_eq!(calls.count(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_revoked_token_is_replaced_before_its_time() -> Result<()> {
    let (gateway, config, calls) = with_tokens(|call| async move {
        Ok(Token::new(format!("good-{call}")).expires_at(SystemTime::now() + 3600 * SECOND))
    })?;
    let client = Client::connect(config).await?;
    gateway.accept("good-1");
    client
        .producer()
        .build()?
        .topic("topic")
        .write(Record::new("a"))
        .await?;
    assert_eq!(calls.count(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn an_outage_past_the_tokens_end_fails_no_record_and_no_poll() -> Result<()> {
    let (gateway, config, calls) = with_tokens(|call| async move {
        match call {
            1..40 => Err("the vault is sealed".into()),
            _ => Ok(lasting(5)),
        }
    })?;
    gateway.state().session_lifetime = Some(3 * SECOND);
    let client = Client::connect(config.authentication_grace(SECOND)).await?;
    let (mut consumer, topic) = both_ends(&client)?;
    for _ in 0..10 {
        topic.write(Record::new("a")).await?;
        read(&mut consumer, 1).await?;
        sleep(SECOND).await;
    }
    assert!(calls.count() > 40);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_hangs_is_passed_over_for_its_last_answer() -> Result<()> {
    let (_gateway, config, calls) = with_tokens(|call| async move {
        if call > 0 {
            std::future::pending::<()>().await;
        }
        Ok(Token::new("good"))
    })?;
    round_trip(config).await?;
    assert_eq!(calls.count(), 2);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_fails_at_the_start_is_named_or_waited_for() -> Result<()> {
    let (_gateway, config, _) = with_tokens(|call| async move {
        match call {
            0 => panic!("a bug"),
            1..4 => Err("the vault is sealed".into()),
            4 => Ok(Token::new("good")),
            _ => std::future::pending().await,
        }
    })?;
    let kind = ErrorKind::Authentication;
    assert_refused(config.clone(), kind, &["provider panicked"]).await;
    assert_refused(
        config.clone(),
        kind,
        &["provider failed: the vault is sealed"],
    )
    .await;
    Client::connect(config.clone().wait_for_cluster(5 * SECOND)).await?;
    let start = Instant::now();
    assert_refused(config, kind, &["provider gave no answer"]).await;
    assert!(start.elapsed() < 10 * SECOND);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn extensions_come_from_the_settings_and_from_the_token() -> Result<()> {
    let (gateway, config, _) =
        with_tokens(|_| async { Ok(Token::new("good").extension("trace", "7")) })?;
    let settings = "sasl.oauthbearer.extensions=logicalCluster=lkc-1
                    sasl.jaas.config=OAuthBearerLoginModule required extension_identityPoolId='pool-2';";
    Client::connect(with(config, settings)?).await?;
    let expected = "n,,|auth=Bearer good|identityPoolId=pool-2|logicalCluster=lkc-1|trace=7||";
    assert_eq!(gateway.state().logins[0].replace('\x01', "|"), expected);
    Ok(())
}

fn with_aws_keys(gateway: &Gateway) -> Result<Config> {
    let keys = || async { Ok(AwsCredentials::new("AKID", "hush").session_token("temporary")) };
    Ok(with(gateway.config(), IAM)?
        .aws_credentials_provider(keys)
        .sasl_aws_region("eu-north-1"))
}

#[tokio::test(start_paused = true)]
async fn an_iam_login_is_signed_for_the_broker_and_the_given_region() -> Result<()> {
    let gateway = Gateway::new(1);
    gateway.accept("/eu-north-1/kafka-cluster/aws4_request");
    round_trip(with_aws_keys(&gateway)?).await?;
    let login = gateway.state().logins[0].clone();
    assert!(!login.contains("hush"));
    let login: Value = serde_json::from_str(&login)?;
    assert_eq!(login["host"], gateway.brokers()[0].0);
    assert_eq!(login["x-amz-security-token"], "temporary");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn msks_rate_limit_is_waited_out_a_second_at_a_time() -> Result<()> {
    let gateway = Gateway::new(1);
    let limit_for = |seconds: u32| {
        let end = Instant::now() + seconds * SECOND;
        gateway.judge(move |_| match Instant::now() < end {
            true => Err("[446c81dc]: Too many connects".to_owned()),
            false => Ok("role".to_owned()),
        });
    };
    limit_for(3);
    let client = Client::connect(with_aws_keys(&gateway)?).await?;
    assert_eq!(gateway.state().logins.len(), 4);
    limit_for(60);
    client
        .producer()
        .build()?
        .topic("topic")
        .write(Record::new("a"))
        .await?;
    limit_for(60);
    assert_refused(
        with_aws_keys(&gateway)?,
        ErrorKind::Authentication,
        &["limits the rate"],
    )
    .await;
    Ok(())
}
