//! Renewing a SASL session, with a mechanism that is only a handshake.

use ottla_connection::Authentication;

use super::*;

/// The handshake is the only request here that is sent in this version.
const HANDSHAKE: i16 = 1;
const SECOND: Duration = Duration::from_secs(1);

struct Lasting(Duration);

impl Authentication for Lasting {
    fn authenticate<'a>(
        &'a self,
        connection: &'a Connection,
    ) -> BoxFuture<'a, Result<Option<Duration>, Failure>> {
        Box::pin(async {
            let reply = connection
                .call(SaslHandshakeRequest::default().into())
                .await?;
            match reply.error_code {
                0 => Ok(Some(self.0)),
                _ => Err(Failure::new(Kind::Authentication, "another principal")),
            }
        })
    }
}

impl Broker {
    async fn answer_handshake(&mut self, error_code: i16) {
        let (version, id) = self.request().await;
        assert_eq!(version, HANDSHAKE);
        let response = SaslHandshakeResponse::default().with_error_code(error_code);
        self.reply(id, response, version).await;
    }

    async fn answer_heartbeat(&mut self) {
        let (version, id) = self.request().await;
        assert_ne!(version, HANDSHAKE);
        self.reply(id, HeartbeatResponse::default(), version).await;
    }

    async fn hears_nothing_for(&mut self, wait: Duration) {
        assert!(timeout(wait, self.0.read_u8()).await.is_err());
    }
}

async fn open_for(lifetime: Duration) -> (Connection, Broker) {
    let security = Security::new(None, Some(Arc::new(Lasting(lifetime))), Duration::ZERO);
    let (connection, broker) = open_secured(security, async |brokers| {
        let mut broker = brokers.recv().await.unwrap();
        broker.greet().await;
        broker.answer_handshake(0).await;
        broker
    })
    .await;
    (connection.unwrap(), broker)
}

#[tokio::test(start_paused = true)]
async fn a_renewal_waits_for_replies_and_holds_new_requests() {
    let (connection, mut broker) = open_for(3 * SECOND).await;
    let early = heartbeat(&connection);
    let (version, id) = broker.request().await;
    sleep(2 * SECOND).await;
    let late = heartbeat(&connection);
    broker.hears_nothing_for(SECOND).await;

    broker
        .reply(id, HeartbeatResponse::default(), version)
        .await;
    let (version, id) = broker.request().await;
    assert_eq!(version, HANDSHAKE);
    broker.hears_nothing_for(SECOND).await;
    broker
        .reply(id, SaslHandshakeResponse::default(), version)
        .await;
    broker.answer_heartbeat().await;
    tokio::try_join!(early, late).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_long_session_is_renewed_at_85_percent_and_only_when_it_is_used() {
    let (connection, mut broker) = open_for(300 * SECOND).await;
    for wait in [127, 127] {
        broker.hears_nothing_for(wait * SECOND).await;
        tokio::join!(heartbeat(&connection), broker.answer_heartbeat())
            .0
            .unwrap();
    }
    broker.hears_nothing_for(2 * SECOND).await;
    let reply = heartbeat(&connection);
    broker.answer_handshake(0).await;
    broker.answer_heartbeat().await;
    reply.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_behind_a_request_that_may_park_past_the_session() {
    let (connection, mut broker) = open_for(3 * SECOND).await;
    let join = JoinGroupRequest::default().with_rebalance_timeout_ms(60_000);
    let (join, behind) = (connection.call(join.into()), heartbeat(&connection));
    let (version, id) = broker.request().await;
    broker.hears_nothing_for(50 * SECOND).await;

    broker
        .reply(id, JoinGroupResponse::default(), version)
        .await;
    broker.answer_handshake(0).await;
    sleep(SECOND).await;
    broker.answer_heartbeat().await;
    join.await.unwrap();
    behind.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn renewals_are_a_second_apart_however_short_the_session() {
    let (connection, mut broker) = open_for(SECOND / 5).await;
    let mut renewed_at = Vec::new();
    for _ in 0..2 {
        sleep(SECOND / 5).await;
        let reply = heartbeat(&connection);
        broker.answer_handshake(0).await;
        renewed_at.push(now());
        broker.answer_heartbeat().await;
        reply.await.unwrap();
    }
    assert!(renewed_at[1] - renewed_at[0] >= SECOND);
}

#[tokio::test(start_paused = true)]
async fn a_refused_renewal_leaves_held_requests_unsent_and_retriable() {
    let (connection, mut broker) = open_for(3 * SECOND).await;
    sleep(2 * SECOND).await;
    let held = heartbeat(&connection);
    broker.answer_handshake(58).await;
    let failure = held.await.unwrap_err();
    assert!(failure.is_retriable() && !failure.is_unanswered());
    assert!(
        failure.to_string().contains("another principal"),
        "{failure}"
    );
}
