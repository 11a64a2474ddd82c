//! Records what each release of the embedded cluster says to a client that copies a record.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use ottla::{Client, Connecting, Connector, GroupProtocol, Record, Socket};
use ottla_testkit::{Cluster, Release};
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

use crate::on_a_paused_clock;

/// The longest reply to each key and version, from after its correlation id.
type Replies = Arc<Mutex<BTreeMap<(u8, u8), Vec<u8>>>>;

struct Tap(Cluster, Replies);

pub(crate) fn record() -> Vec<(u8, u8, Vec<u8>)> {
    let replies = Replies::default();
    for release in [Release::V2_8, Release::V3_9, Release::V4_4] {
        on_a_paused_clock(copy(release, GroupProtocol::Classic, replies.clone())).unwrap();
    }
    on_a_paused_clock(copy(
        Release::V4_4,
        GroupProtocol::Consumer,
        replies.clone(),
    ))
    .unwrap();
    let replies = std::mem::take(&mut *replies.lock().unwrap());
    replies
        .into_iter()
        .map(|((key, version), reply)| (key, version, reply))
        .collect()
}

async fn copy(release: Release, protocol: GroupProtocol, replies: Replies) -> ottla::Result<()> {
    let cluster = Cluster::builder().release(release).brokers(2).in_memory();
    cluster.create_topic("orders", 2);
    cluster.seed("orders", 0, ["paid"]);
    let client = Client::connect(cluster.config().connector(Tap(cluster.clone(), replies))).await?;
    let consumer = client.consumer().group("billing").group_protocol(protocol);
    let mut consumer = consumer.subscribe(["orders"]).build()?;
    let mut producer = client.producer().transactional("billing").await?;
    let (records, invoices) = (consumer.poll().await?, producer.topic("invoices"));
    consumer.commit().await?;
    let mut transaction = producer.begin().await?;
    transaction.send(&invoices, Record::new("billed")).await?;
    transaction.consume(records);
    transaction.commit().await?;
    consumer.close().await
}

impl Connector for Tap {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> Connecting<'a, Box<dyn Socket>> {
        Box::pin(async move {
            let broker = self.0.connector().connect(host, port).await?;
            let (socket, client) = duplex(1 << 16);
            tokio::spawn(relay(client, broker, self.1.clone()));
            Ok(Box::new(socket) as Box<dyn Socket>)
        })
    }
}

async fn relay(
    mut client: impl Socket,
    mut broker: impl Socket,
    replies: Replies,
) -> io::Result<()> {
    loop {
        let request = pass_frame(&mut client, &mut broker).await?;
        let reply = pass_frame(&mut broker, &mut client).await?.split_off(4);
        let mut replies = replies.lock().unwrap();
        let longest = replies.entry((request[1], request[3])).or_default();
        if reply.len() > longest.len() {
            *longest = reply;
        }
    }
}

async fn pass_frame(from: &mut impl Socket, to: &mut impl Socket) -> io::Result<Vec<u8>> {
    let mut frame = vec![0; from.read_u32().await? as usize];
    from.read_exact(&mut frame).await?;
    to.write_u32(frame.len() as u32).await?;
    to.write_all(&frame).await?;
    Ok(frame)
}
