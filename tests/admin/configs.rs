//! The settings of topics and brokers.

use ottla::ErrorKind;
use ottla::admin::{Admin, ConfigChange, ConfigResource, ConfigSource};
use ottla_tests::{Result, Stage, assert_mentions, settles_on};

use crate::support::{admin, assert_fails};

async fn wait_for(
    admin: &Admin,
    of: &ConfigResource,
    name: &str,
    value: &str,
    from: ConfigSource,
) -> Result<()> {
    settles_on((Some(value.to_owned()), from), async || {
        let configs = admin.describe_configs([of.clone()]).await.one()?;
        Ok((configs[name].value.clone(), configs[name].source))
    })
    .await
}

old_and_new!(a_change_touches_only_the_settings_that_it_names);
async fn a_change_touches_only_the_settings_that_it_names(stage: &Stage) -> Result<()> {
    let (admin, name) = (admin(stage).await?, stage.name("topic"));
    stage.create_topic(
        &name,
        1,
        &[("retention.bytes", "777777"), ("retention.ms", "555555")],
    )?;
    let topic = ConfigResource::topic(name);
    let change = || ConfigChange::new(topic.clone());
    let wait_for = async |name, value, from| wait_for(&admin, &topic, name, value, from).await;

    admin
        .alter_configs([change().set("retention.bytes", "1")])
        .validate_only()
        .await
        .one()?;
    let half_wrong = change()
        .set("retention.bytes", "2")
        .set("retention.ms", "long");
    let misspelt = change().set("retention.millis", "1");
    let impossible = change().set("cleanup.policy", "compacted");
    for (refused, name) in [
        (half_wrong, "retention.ms"),
        (misspelt, "retention.millis"),
        (impossible, "cleanup.policy"),
    ] {
        let refusal = admin.alter_configs([refused]).await.one().unwrap_err();
        assert_mentions(&refusal, name);
    }

    let edits = change()
        .set("max.message.bytes", "4321")
        .reset("retention.ms");
    admin
        .alter_configs([edits.append("cleanup.policy", "compact")])
        .await
        .one()?;
    wait_for("max.message.bytes", "4321", ConfigSource::Topic).await?;
    wait_for("retention.ms", "604800000", ConfigSource::Default).await?;
    wait_for("cleanup.policy", "delete,compact", ConfigSource::Topic).await?;
    wait_for("retention.bytes", "777777", ConfigSource::Topic).await?;

    admin
        .alter_configs([change().subtract("cleanup.policy", "delete")])
        .await
        .one()?;
    wait_for("cleanup.policy", "compact", ConfigSource::Topic).await
}

real!(a_brokers_setting_shows_where_it_comes_from);
async fn a_brokers_setting_shows_where_it_comes_from(stage: &Stage) -> Result<()> {
    const NAME: &str = "log.cleaner.backoff.ms";
    let (admin, broker) = (admin(stage).await?, ConfigResource::Broker(1));
    let configs = admin.describe_configs([broker.clone()]).await.one()?;
    let (rack, password) = (&configs["broker.rack"], &configs["ssl.key.password"]);
    assert_eq!(
        (rack.value.as_deref(), rack.source),
        (Some("rack1"), ConfigSource::BrokerFile)
    );
    assert!(rack.is_read_only && !rack.is_sensitive && password.is_sensitive);

    for (resource, value, source) in [
        (
            ConfigResource::AllBrokers,
            "15001",
            ConfigSource::AllBrokers,
        ),
        (broker.clone(), "15002", ConfigSource::Broker),
    ] {
        admin
            .alter_configs([ConfigChange::new(resource).set(NAME, value)])
            .await
            .one()?;
        wait_for(&admin, &broker, NAME, value, source).await?;
    }
    wait_for(
        &admin,
        &ConfigResource::AllBrokers,
        NAME,
        "15001",
        ConfigSource::AllBrokers,
    )
    .await?;

    let absent = admin
        .describe_configs([ConfigResource::Broker(9)])
        .await
        .one();
    assert_fails(&absent, ErrorKind::NotFound, "broker 9");
    Ok(())
}

#[test]
fn debug_shows_no_value_of_a_change() {
    let change = ConfigChange::new(ConfigResource::Broker(1)).set("ssl.key.password", "hunter2");
    let shown = format!("{change:?}");
    assert!(
        shown.contains("ssl.key.password") && !shown.contains("hunter2"),
        "{shown}"
    );
}
