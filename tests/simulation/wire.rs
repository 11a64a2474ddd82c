//! The network between one actor and the brokers: it notes requests, takes time, and can fail.

use std::future::pending;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fastrand::Rng;
use ottla::{Connecting, Connector, Socket};
use ottla_tests::millis;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, duplex, split};
use tokio::time::sleep;

use crate::history::{ActorId, Fact};
use crate::plan::{Weather, pick};
use crate::world::World;

/// Past this the network stalls, so that a loop of requests ends and can be reported.
const MOST_ENTRIES: usize = 200_000;
const GARBLED_ONE_IN: u8 = 12;

#[derive(Clone)]
pub(crate) struct Wire {
    pub(crate) world: Arc<World>,
    pub(crate) actor: ActorId,
    /// After a crash, nothing that the client does in the background reaches a broker.
    pub(crate) has_crashed: Arc<AtomicBool>,
}

impl Connector for Wire {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
        Box::pin(async move {
            if self.is_dead() {
                return pending().await;
            }
            self.world.note(self.actor, Fact::Dialled);
            let broker = self.world.cluster.connector().connect(host, port).await?;
            let (socket, client) = duplex(64 * 1024);
            tokio::spawn(self.clone().relay(client, broker));
            Ok(Box::new(socket) as Box<dyn Socket>)
        })
    }
}

impl Wire {
    async fn relay(self, client: impl Socket, broker: impl Socket) {
        let ((from_client, to_client), (from_broker, to_broker)) = (split(client), split(broker));
        tokio::select! {
            biased;
            _ = self.carry_requests(from_client, to_broker) => {}
            _ = self.carry_replies(from_broker, to_client) => {}
        }
    }

    async fn carry_requests(
        &self,
        mut client: impl AsyncRead + Unpin,
        mut broker: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let mut rng = self.world.rng();
        loop {
            let len = client.read_u32().await?;
            let mut frame = vec![0; 4 + len as usize];
            frame[..4].copy_from_slice(&len.to_be_bytes());
            client.read_exact(&mut frame[4..]).await?;
            if self.is_dead() {
                return Ok(());
            }
            let mut hasher = DefaultHasher::new();
            hasher.write(&frame);
            let (api, digest) = (i16::from_be_bytes([frame[4], frame[5]]), hasher.finish());
            self.world.note(self.actor, Fact::Request { api, digest });
            self.travel(&mut rng).await;
            broker.write_all(&frame).await?;
        }
    }

    async fn carry_replies(
        &self,
        mut broker: impl AsyncRead + Unpin,
        mut client: impl AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let (mut rng, mut bytes) = (self.world.rng(), Vec::with_capacity(4096));
        while broker.read_buf(&mut bytes).await? > 0 {
            let may_garble = self.world.plan.weather == Weather::Garbled && !self.world.is_healed();
            if may_garble && rng.u8(..GARBLED_ONE_IN) == 0 {
                garble(&mut bytes, &mut rng);
            }
            self.travel(&mut rng).await;
            client.write_all(&bytes).await?;
            bytes.clear();
        }
        Ok(())
    }

    /// As with TCP, what is sent during an outage arrives after it.
    async fn travel(&self, rng: &mut Rng) {
        let plan = &self.world.plan;
        let outage = plan.rest_of_outage(self.actor.part, self.world.time());
        let delay = outage + millis(rng.u64(0..=plan.most_latency));
        if !delay.is_zero() {
            sleep(delay).await;
        }
    }

    fn is_dead(&self) -> bool {
        self.has_crashed.load(Ordering::Relaxed) || self.world.entry_count() > MOST_ENTRIES
    }
}

/// Overwrites a few bytes, mostly with the edges of a number's range.
fn garble(bytes: &mut [u8], rng: &mut Rng) {
    let any = rng.u64(..);
    let number = pick(
        rng,
        &[0, u64::MAX, i64::MAX as u64, i64::MIN as u64, any, any],
    );
    let (start, len) = (rng.usize(..bytes.len()), pick(rng, &[1, 1, 2, 4, 8]));
    for (byte, garbled) in bytes[start..].iter_mut().zip(&number.to_be_bytes()[..len]) {
        *byte = *garbled;
    }
}
