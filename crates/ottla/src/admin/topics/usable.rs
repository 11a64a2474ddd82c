//! Waiting until new partitions can be used.

use ottla_protocol::{Failure, Kind, Outcome, TopicName};

use crate::admin::engine::{Answer, Session};
use crate::admin::{At, Results, TopicDescription};
use crate::{Error, ErrorKind, Isolation};

impl Session {
    /// Waits for changes that were accepted. The right to make one does not include that to look.
    pub(super) async fn confirm(&self, counts: Results<TopicName, i32>) -> Results<String> {
        let accepted = counts.clone();
        let usable = self.when_usable(counts).await;
        let confirmed = accepted.and_then(|name, _| match &usable[name] {
            Err(error) if error.kind() != ErrorKind::Authorization => {
                let failure = error.failure().clone().with_outcome(Outcome::Unknown);
                Err(Error::new(failure.in_context("the change was accepted")))
            }
            _ => Ok(()),
        });
        confirmed.by_name()
    }

    /// Waits until each topic has at least so many partitions, and each leader answers for its own.
    /// The controller replies before the brokers have heard.
    pub(super) async fn when_usable(
        &self,
        counts: Results<TopicName, i32>,
    ) -> Results<TopicName, TopicDescription> {
        let is_known = |name: &TopicName, topic: Answer<TopicDescription>| {
            let count = counts[name].as_ref().map_or(0, |count| *count as usize);
            match topic {
                Ok(topic) if topic.partitions.len() >= count => Ok(topic),
                Err(failure) if failure.kind() != Kind::UnknownTopic => Err(failure),
                _ => Err(Failure::new(
                    Kind::Timeout,
                    "the brokers have not heard of it yet",
                )),
            }
        };
        let names = counts.successes().map(|(name, _)| name.clone()).collect();
        let mut described = self.sparing().topics("use", names, is_known).await;

        let partitions = described.successes().flat_map(|(_, it)| &it.partitions);
        let partitions = partitions.map(|it| it.partition.clone()).collect();
        let isolation = Isolation::ReadUncommitted;
        for (partition, served) in self.offsets(partitions, At::Earliest, isolation).await {
            if let Err(error) = served {
                described.0.insert(partition.0.topic, Err(error));
            }
        }
        counts.and_then(|name, _| described[name].clone())
    }
}
