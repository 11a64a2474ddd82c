//! The task that carries a dispatcher's requests to the cluster, and the replies back.

use std::future::poll_fn;
use std::sync::Arc;

use ottla_accumulator::{
    Compressed, Dispatcher, Intake, Output, RequestId, TopicLanes, TransactionReply,
};
use ottla_cluster::{Cluster, Pool, Watch};
use ottla_connection::{Alarm, now};
use ottla_protocol::messages::{InitProducerIdResponse, ProduceResponse};
use ottla_protocol::{BrokerId, Failure, Kind, Produce, TopicName};
use tokio::sync::mpsc;
use tokio::task::{JoinSet, coop};

use super::transaction_driver::{Step, TransactionDriver};
use crate::io::next_result;

/// What the application asks of the driver.
#[derive(Debug)]
pub(super) enum Command {
    Transaction(Step),
    /// End every record now, and stop.
    GiveUp(Failure),
}

/// A finished piece of work.
enum Finished {
    Produce(RequestId, Result<Option<ProduceResponse>, Failure>),
    Connect(BrokerId, Result<(), Failure>),
    Compress(Compressed),
    LookUp(Vec<Arc<TopicLanes>>),
    InitProducerId(Result<InitProducerIdResponse, Failure>),
    Coordinate(Result<TransactionReply, Failure>),
    MinInsyncReplicas(TopicName, Option<String>),
}

pub(super) struct Driver {
    dispatcher: Dispatcher,
    intake: Arc<Intake>,
    cluster: Cluster,
    pool: Pool,
    in_use: Watch,
    creatable: Watch,
    transactions: Option<TransactionDriver>,
    tasks: JoinSet<Finished>,
}

impl Driver {
    pub(super) fn new(
        pool: Pool,
        intake: Arc<Intake>,
        transactional_id: Option<String>,
        may_create: bool,
    ) -> Self {
        let cluster = pool.cluster().clone();
        let creatable = cluster.watch();
        creatable.change(|interest| {
            interest.create = may_create;
            false
        });
        Self {
            dispatcher: Dispatcher::new(intake.clone(), cluster.rng()),
            intake,
            in_use: cluster.watch(),
            cluster,
            creatable,
            transactions: transactional_id.map(|id| TransactionDriver::new(&pool, &id)),
            pool,
            tasks: JoinSet::new(),
        }
    }

    pub(super) async fn run(mut self, mut commands: mpsc::UnboundedReceiver<Command>) {
        let (mut alarm, mut outputs) = (Alarm::default(), Vec::new());
        loop {
            self.advance(&mut outputs);
            let is_shut = self.intake.check_open().is_err();
            if is_shut && self.dispatcher.is_idle() && commands.is_empty() {
                break;
            }

            let deadline = self.dispatcher.deadline();
            // A stream of news from other threads must not keep the sockets' tasks from running.
            let news = coop::cooperative(poll_fn(|cx| self.intake.poll_news(cx, deadline)));
            tokio::select! {
                biased;
                Some(command) = commands.recv() => match command {
                    Command::GiveUp(failure) => break self.dispatcher.give_up(&failure, now()),
                    Command::Transaction(step) => self.take_step(step),
                },
                () = alarm.until(deadline) => {}
                metadata = self.in_use.next() => self.dispatcher.on_metadata(metadata, now()),
                finished = next_result(&mut self.tasks) => self.take_in(finished),
                () = news => {}
            }
        }
        // `close` returns when the channel closes, and nothing may outlive that.
        self.tasks.shutdown().await;
        drop(self);
    }

    fn advance(&mut self, outputs: &mut Vec<Output>) {
        let is_connected = |broker| self.pool.ready(broker).is_some();
        self.dispatcher.poll(now(), is_connected, outputs);
        outputs.drain(..).for_each(|output| self.carry_out(output));
        if let Some(transactions) = &mut self.transactions {
            transactions.answer_waiters(&self.dispatcher);
        }
    }

    fn take_step(&mut self, step: Step) {
        if let Some(transactions) = &mut self.transactions {
            transactions.take(step, &mut self.dispatcher);
        }
    }

    fn take_in(&mut self, finished: Finished) {
        let dispatcher = &mut self.dispatcher;
        match finished {
            Finished::Produce(id, reply) => dispatcher.on_produced(id, reply, now()),
            Finished::Connect(broker, result) => dispatcher.on_connected(broker, result, now()),
            Finished::Compress(compressed) => dispatcher.on_compressed(compressed, now()),
            Finished::LookUp(topics) => {
                dispatcher.on_looked_up(&topics, &self.cluster.metadata(), now())
            }
            Finished::InitProducerId(reply) => dispatcher.on_producer_id(reply, now()),
            Finished::Coordinate(reply) => dispatcher.on_transaction_reply(reply, now()),
            Finished::MinInsyncReplicas(topic, Some(value)) => {
                dispatcher.on_min_insync_replicas(&topic, value)
            }
            Finished::MinInsyncReplicas(_, None) => {}
        }
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Produce(broker, id, request) => self.produce(broker, id, &request),
            Output::Connect(broker) => {
                let pool = self.pool.clone();
                self.tasks.spawn(async move {
                    Finished::Connect(broker, pool.connect(broker).await.map(drop))
                });
            }
            Output::Compress(job) => {
                drop(self.tasks.spawn_blocking(|| Finished::Compress(job.run())))
            }
            Output::InitProducerId(request) => {
                let cluster = self.cluster.clone();
                self.tasks.spawn(async move {
                    Finished::InitProducerId(cluster.ask_any(request.into()).await)
                });
            }
            Output::ReadMinInsyncReplicas(topic) => {
                let cluster = self.cluster.clone();
                self.tasks.spawn(async move {
                    let value = cluster.topic_setting(&topic, "min.insync.replicas").await;
                    Finished::MinInsyncReplicas(topic, value)
                });
            }
            Output::Coordinate(request) => {
                if let Some(transactions) = &mut self.transactions {
                    let reply = transactions.send(request);
                    self.tasks
                        .spawn(async { Finished::Coordinate(reply.await) });
                }
            }
            Output::Transaction(event) => {
                if let Some(transactions) = &mut self.transactions {
                    transactions.on_event(event);
                }
            }
            Output::LookUp(topics) => {
                let names = topics.iter().map(|topic| topic.name().clone());
                let lookup = self.in_use.look_up(names.collect());
                self.tasks.spawn(async {
                    lookup.await;
                    Finished::LookUp(topics)
                });
            }
            Output::Watch(topics) => self.in_use.set_topics(topics),
            Output::Create(topics) => self.creatable.set_topics(topics),
            Output::Hint(place, leader, at) => self.cluster.hint(&place, leader, at),
            Output::Refresh => self.cluster.refresh(),
        }
    }

    /// The request is queued here and now, not in the task, so that requests keep their order.
    fn produce(&mut self, broker: BrokerId, id: RequestId, request: &Produce) {
        let Some(connection) = self.pool.ready(broker) else {
            let message = format!("the connection to broker {broker} closed");
            let closed = Failure::new(Kind::Network, message).at_broker(Some(broker));
            self.tasks
                .spawn(async move { Finished::Produce(id, Err(closed)) });
            return;
        };
        let reply = connection.produce(request);
        self.tasks
            .spawn(async move { Finished::Produce(id, reply.await) });
    }
}
