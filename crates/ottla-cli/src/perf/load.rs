//! What a measurement that sends needs before its clock starts.

use anyhow::Result;
use clap::Args;
use ottla::{Client, Config, Producer, Topic};

use super::workload::{Cycle, KeyArgs, Keys, PayloadArgs};
use crate::client_args::ClientArgs;

#[derive(Args)]
pub(super) struct LoadArgs {
    #[command(flatten)]
    payloads: PayloadArgs,

    #[command(flatten)]
    keys: KeyArgs,

    #[command(flatten)]
    client: ClientArgs,
}

pub(super) struct Load {
    pub(super) client: Client,
    pub(super) producer: Producer,
    pub(super) topic: Topic,
    pub(super) payloads: Cycle,
    pub(super) keys: Keys,
}

impl LoadArgs {
    pub(super) async fn set_up(&self, topic: &str) -> Result<Load> {
        let (payloads, keys) = (self.payloads.build()?, self.keys.build()?);
        let client = self.client.connect(Config::new()).await?;
        let producer = client.producer().build()?;
        Ok(Load {
            topic: producer.topic(topic),
            producer,
            client,
            payloads,
            keys,
        })
    }
}
