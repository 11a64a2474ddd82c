//! Sessions that expire while the client works, and brokers that refuse it for a while.

use anyhow::Result;
use ottla::{Acks, Client, Config, ErrorKind, Login, Outcome, Problem, Record};
use ottla_testkit::{Action, Api, When};
use tokio::time::{Instant, sleep};

use crate::gateway::Gateway;
use crate::support::{Logs, SECOND, assert_refused, both_ends, read, with};

pub(crate) const PLAIN: &str = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN";

fn gateway_and_config() -> Result<(Gateway, Config)> {
    let gateway = Gateway::new(1);
    gateway.accept("first");
    gateway.cluster.create_topic("topic", 1);
    let config = with(gateway.config(), PLAIN)?
        .sasl_username("alice")
        .sasl_password("first");
    Ok((gateway, config))
}

#[tokio::test(start_paused = true)]
async fn pipelined_sends_parked_fetches_and_slow_joins_outlast_short_sessions() -> Result<()> {
    for acks in [Acks::All, Acks::None] {
        let (gateway, config) = gateway_and_config()?;
        gateway.state().session_lifetime = Some(3 * SECOND);
        let slow_join = gateway
            .cluster
            .inject(When::request(Api::JoinGroup), Action::Delay(10 * SECOND));
        let client = Client::connect(with(config, "fetch.max.wait.ms=8000")?).await?;
        let mut consumer = client
            .consumer()
            .group("group")
            .subscribe(["topic"])
            .build()?;
        let producer = client.producer().acks(acks).build()?;
        let values: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
        let sending = async {
            let topic = producer.topic("topic");
            for (index, value) in values.iter().enumerate() {
                drop(topic.send(Record::new(value)).await?);
                sleep(if index % 1000 == 999 {
                    20 * SECOND
                } else {
                    SECOND / 100
                })
                .await;
            }
            anyhow::Ok(producer.flush().await?)
        };
        let ((), received) = tokio::try_join!(sending, read(&mut consumer, values.len()))?;
        assert!(received == values);
        assert_eq!(slow_join.fired(), 1);
        let state = gateway.state();
        assert!(state.renewals > 30, "{}", state.renewals);
        assert_eq!(state.requests_without_session, 0);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_password_that_reaches_the_client_late_fails_no_record_and_no_poll() -> Result<()> {
    let logs = Logs::collect_all();
    let (gateway, config) = gateway_and_config()?;
    gateway.state().session_lifetime = Some(3 * SECOND);
    let known_from = Instant::now() + 9 * SECOND;
    let config = config.login_provider(move || async move {
        let password = if Instant::now() < known_from {
            "first"
        } else {
            "second-hush"
        };
        Ok(Login::new("alice", password))
    });
    let client = Client::connect(config).await?;
    let (mut consumer, topic) = both_ends(&client)?;
    topic.write(Record::new("a")).await?;
    read(&mut consumer, 1).await?;

    gateway.accept("second");
    sleep(2 * SECOND).await;
    let delivery = topic.send(Record::new("b")).await?;
    assert_eq!(read(&mut consumer, 1).await?, ["b"]);
    delivery.await?;
    assert!(Instant::now() >= known_from);
    let logged = logs.text() + &format!("{client:?}");
    assert!(
        logged.contains("Invalid credentials") && !logged.contains("hush"),
        "{logged}"
    );
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_lasting_refusal_fails_sends_and_polls_after_the_grace_and_can_be_mended() -> Result<()> {
    let (gateway, config) = gateway_and_config()?;
    let client = Client::connect(config).await?;
    let (mut consumer, topic) = both_ends(&client)?;
    topic.write(Record::new("a")).await?;
    read(&mut consumer, 1).await?;

    gateway.accept("second");
    gateway.cut();
    sleep(SECOND).await;
    let start = Instant::now();
    let (sent, polled) = tokio::join!(topic.write(Record::new("b")), consumer.poll());
    let (sent, polled) = (sent.unwrap_err(), polled.unwrap_err());
    assert_eq!(
        [sent.kind(), polled.kind()],
        [ErrorKind::Authentication; 2],
        "{sent}; {polled}"
    );
    assert_eq!(sent.outcome(), Some(Outcome::NotWritten));
    assert!(
        (8 * SECOND..14 * SECOND).contains(&start.elapsed()),
        "{:?}",
        start.elapsed()
    );

    let health = client.health();
    let is_refused = matches!(health.problems(), [Problem::AuthenticationFailed(_)]);
    assert!(is_refused && !health.is_ready(), "{health}");

    gateway.accept("first");
    sleep(10 * SECOND).await;
    topic.write(Record::new("c")).await?;
    assert!(client.health().is_healthy());
    let mut stale_errors = 0;
    while let Err(error) = read(&mut consumer, 1).await {
        stale_errors += 1;
        assert!(stale_errors < 10, "{error}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_renewal_under_a_new_principal_moves_to_a_new_connection() -> Result<()> {
    let (gateway, config) = gateway_and_config()?;
    gateway.state().session_lifetime = Some(3 * SECOND);
    let mut sessions = 0..;
    gateway.judge(move |_| Ok(format!("role/{:?}", sessions.next())));
    // Even a producer that may not retry has sent nothing that would need it.
    let client = Client::connect(with(config, "retries=0\nauthentication.grace.ms=0")?).await?;
    let topic = client.producer().build()?.topic("topic");
    for _ in 0..10 {
        topic.write(Record::new("a")).await?;
        sleep(SECOND).await;
    }
    assert_eq!(gateway.cluster.records("topic").len(), 10);
    assert!(gateway.state().renewals >= 4);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_refusal_at_the_start_is_reported_at_once_after_one_login() -> Result<()> {
    let (gateway, config) = gateway_and_config()?;
    let start = Instant::now();
    let config = config.sasl_password("wrong").wait_for_cluster(60 * SECOND);
    let error = assert_refused(config, ErrorKind::Authentication, &["sasl.password"]).await;
    assert_eq!(error.code(), Some(58));
    assert!(start.elapsed() < SECOND);
    assert_eq!(gateway.state().logins.len(), 1);
    Ok(())
}
