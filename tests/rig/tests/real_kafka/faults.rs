//! Each fault of the proxy, between Java's producer and a real broker.

use std::time::Duration;

use ottla_rig::{Afterwards, ApiKey, Fault, Isolation, NewTopic, Result, Rule, Witness};

use crate::{read_values, records, shared_kafka};

const DELAY: Duration = Duration::from_millis(100);

#[test]
#[ignore = "needs a JDK and Maven"]
fn only_a_lost_reply_doubles_a_record_without_idempotence() -> Result<()> {
    let kafka = shared_kafka();
    let copies_by_fault = [
        (Fault::DropRequest(Afterwards::Close), 1),
        (Fault::DropRequest(Afterwards::Silence), 1),
        (Fault::CutRequest, 1),
        (Fault::DelayRequest(DELAY), 1),
        (Fault::DelayReply(DELAY), 1),
        (Fault::DropReply(Afterwards::Close), 2),
        (Fault::DropReply(Afterwards::Silence), 2),
        (Fault::CutReply, 2),
    ];
    for (index, (fault, copies)) in copies_by_fault.into_iter().enumerate() {
        let name = format!("fault-{index}");
        kafka.witness().create_topic(&NewTopic::new(&name))?;
        let injection = kafka.inject(Rule::nth(1, ApiKey::PRODUCE, fault).client_id(&name));
        Witness::new(&kafka.bootstrap())?
            .writer(&name)
            .setting("client.id", &name)
            .setting("enable.idempotence", false)
            .setting("request.timeout.ms", 5000)
            .write(&records(&["once"]))?;

        assert_eq!(injection.fired(), 1, "{fault:?}");
        let values = read_values(&kafka.witness(), &name, Isolation::ReadCommitted)?;
        assert_eq!(values, vec!["once"; copies], "{fault:?}");
    }
    Ok(())
}
