//! Runs the examples as processes, and checks what they do.

mod program;
mod tour;

use std::time::Duration;

use anyhow::Result;
use ottla_examples::{INVOICES, ORDERS};
use ottla_rig::Kafka;
use ottla_testkit::{Action, Api, Cluster, ErrorCode, When};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::program::{PATIENCE, Program, Service};
use crate::tour::tour;

const BILLING: &str = env!("CARGO_BIN_EXE_billing");
const INVOICING: &str = env!("CARGO_BIN_EXE_invoicing");
const SINK: &str = env!("CARGO_BIN_EXE_sink");

fn order(id: u32) -> String {
    json!({ "id": id, "customer": format!("customer-{}", id % 7), "cents": 100 * id }).to_string()
}

#[tokio::test]
async fn each_order_is_billed_invoiced_and_stored_once_despite_faults() -> Result<()> {
    let cluster = Cluster::builder().loopback()?;
    let lost_reply = When::request(Api::Produce).topic(ORDERS).skip(10);
    let lost_reply = cluster.inject(lost_reply, Action::CloseAfterEffect);
    let refusal = Action::Error(ErrorCode::ILLEGAL_GENERATION);
    let aborted = cluster.inject(When::request(Api::TxnOffsetCommit), refusal);

    tour(&cluster.bootstrap_servers()).await?;
    lost_reply.assert_fired();
    aborted.assert_fired();
    Ok(())
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn each_order_is_billed_invoiced_and_stored_once_on_real_kafka() -> Result<()> {
    let kafka = Kafka::builder().start()?;
    tour(&kafka.bootstrap()).await
}

#[tokio::test]
async fn without_brokers_each_runs_on_a_cluster_of_its_own() -> Result<()> {
    let service = Service::start(None).await?;
    assert_eq!(service.place(&order(11)).await?, 201);
    service.program.stop().await?;

    let mut billing = Program::start(BILLING, None, &[])?;
    for _ in 0..10 {
        assert!(billing.line().await?.starts_with("billed order"));
    }
    billing.stop().await?;

    for path in [INVOICING, SINK] {
        let mut program = Program::start(path, None, &[])?;
        program.counts_to(10).await?;
        program.stop().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_service_is_ready_only_while_a_broker_answers() -> Result<()> {
    let cluster = Cluster::builder().loopback()?;
    let service = Service::start(Some(&cluster.bootstrap_servers())).await?;
    let reaches = async |status| {
        while service.readiness().await? != status {
            sleep(Duration::from_millis(50)).await;
        }
        anyhow::Ok(())
    };
    assert_eq!(service.readiness().await?, 200);
    cluster.stop_broker(1);
    timeout(PATIENCE, reaches(503)).await??;
    cluster.start_broker(1);
    timeout(PATIENCE, reaches(200)).await?
}

#[tokio::test]
async fn the_service_answers_a_request_under_way_before_it_stops() -> Result<()> {
    let cluster = Cluster::builder().loopback()?;
    let delay = Action::Delay(Duration::from_secs(1));
    let slow = cluster.inject(When::request(Api::Produce), delay);
    let mut service = Service::start(Some(&cluster.bootstrap_servers())).await?;

    let stop_meanwhile = async {
        timeout(PATIENCE, slow.wait_until_fired(1)).await?;
        service.program.signal()
    };
    let order = order(1);
    let (status, ()) = tokio::try_join!(service.place(&order), stop_meanwhile)?;
    service.program.end().await?;
    assert_eq!((status, cluster.records(ORDERS).len()), (201, 1));
    Ok(())
}

#[tokio::test]
async fn the_pipeline_stopped_in_a_transaction_loses_and_doubles_nothing() -> Result<()> {
    for api in [Api::Produce, Api::TxnOffsetCommit, Api::EndTxn] {
        let cluster = Cluster::builder().loopback()?;
        cluster.create_topic(ORDERS, 3);
        cluster.seed(ORDERS, 0, (0..5).map(order));
        let slow = cluster.inject(
            When::request(api),
            Action::Delay(Duration::from_millis(500)),
        );
        let brokers = cluster.bootstrap_servers();

        let mut stopped = Program::start(INVOICING, Some(&brokers), &[])?;
        timeout(PATIENCE, slow.wait_until_fired(1)).await?;
        stopped.signal()?;
        stopped.end().await?;
        assert_eq!(cluster.members("example-invoicing").len(), 0);

        cluster.seed(ORDERS, 0, [order(5)]);
        let _next = Program::start(INVOICING, Some(&brokers), &[])?;
        timeout(
            PATIENCE,
            cluster.wait_for_commit("example-invoicing", ORDERS, 0, 6),
        )
        .await?;
        assert_eq!(cluster.records(INVOICES).len(), 6, "stopped in {api:?}");
    }
    Ok(())
}
