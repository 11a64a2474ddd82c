//! ACLs, SCRAM users and quotas, which only real Kafka has.

use ottla::admin::{
    Acl, AclFilter, AclOperation, AclPermission, AclResource, AclResourceKind, Admin,
    NewScramCredential, NewTopic, QuotaChange, QuotaEntity, ScramMechanism,
};
use ottla::{Client, Config, ErrorKind, SaslMechanism, SecurityProtocol};
use ottla_rig::{Kafka, Pki, Secured, Tool};
use ottla_tests::{Result, Setup, Stage, Version, settles_on};

use crate::support::{admin, assert_fails};

#[test]
#[ignore = "needs real Kafka"]
fn acls_are_managed_on_kafka_2_8() -> Result<()> {
    let setup = Setup::new().version(Version::V2_8).exclusive();
    let setup = setup.setting(
        "authorizer.class.name",
        "kafka.security.authorizer.AclAuthorizer",
    );
    let setup = setup.setting("super.users", "User:ANONYMOUS");
    setup.run_real(async |stage| acls_are_created_selected_and_deleted(&admin(stage).await?).await)
}

#[tokio::test]
#[ignore = "needs real Kafka"]
async fn a_new_user_logs_in_and_may_do_what_its_acls_allow() -> Result<()> {
    let pki = Pki::new()?;
    let authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let kafka = Kafka::builder()
        .secure(&pki)
        .setting("authorizer.class.name", authorizer);
    let kafka = kafka.setting("super.users", "User:ANONYMOUS").start()?;
    let admin = Client::connect(kafka.bootstrap()).await?.admin();
    acls_are_created_selected_and_deleted(&admin).await?;

    let credentials = [
        NewScramCredential::new("dana", ScramMechanism::Sha256, "first pässword"),
        NewScramCredential::new("dana", ScramMechanism::Sha512, "second").iterations(5000),
    ];
    admin.set_scram_credentials(credentials).await.all()?;
    let may = |operation, topic| Acl::allow("User:dana", operation, topic);
    let acls = [
        may(AclOperation::Create, AclResource::topic("own-").prefixed()),
        may(AclOperation::Describe, AclResource::topic("shared")),
    ];
    admin.create_acls(acls).await.all()?;
    admin.create_topics([NewTopic::new("shared")]).await.one()?;

    let log_in = |mechanism, password| {
        let config = Config::from(kafka.broker(1).secure_address(Secured::SaslPlaintext));
        let config = config.security_protocol(SecurityProtocol::SaslPlaintext);
        Client::connect(
            config
                .sasl_mechanism(mechanism)
                .sasl_username("dana")
                .sasl_password(password),
        )
    };
    log_in(SaslMechanism::ScramSha256, "first pässword").await?;
    let dana = log_in(SaslMechanism::ScramSha512, "second").await?.admin();
    let created = dana
        .create_topics(["own-1", "other"].map(NewTopic::new))
        .await;
    created["own-1"].clone()?;
    assert_fails(&created["other"], ErrorKind::Authorization, "ACLs");
    dana.ensure_topics([NewTopic::new("shared")]).await.one()?;
    assert_fails(
        &dana.delete_topics(["shared"]).await.one(),
        ErrorKind::Authorization,
        "ACLs",
    );
    assert_fails(
        &dana.list_acls(AclFilter::all()).await,
        ErrorKind::Authorization,
        "ACLs",
    );
    assert_eq!(dana.describe_cluster().await?.controller, None);

    admin
        .delete_scram_credentials([("dana", ScramMechanism::Sha256)])
        .await
        .one()?;
    settles_on(Some(ErrorKind::Authentication), async || {
        let login = log_in(SaslMechanism::ScramSha256, "first pässword").await;
        Ok(login.err().map(|error| error.kind()))
    })
    .await
}

async fn acls_are_created_selected_and_deleted(admin: &Admin) -> Result<()> {
    let acls = [
        Acl::allow(
            "User:a",
            AclOperation::Read,
            AclResource::topic("or").prefixed(),
        ),
        Acl::deny("User:b", AclOperation::Write, AclResource::topic("orders")).host("127.0.0.9"),
        Acl::allow("User:a", AclOperation::All, AclResource::group("billing")),
        Acl::allow(
            "User:b",
            AclOperation::DescribeConfigs,
            AclResource::cluster(),
        ),
        Acl::allow(
            "User:b",
            AclOperation::Write,
            AclResource::transactional_id("*"),
        ),
    ];
    let nameless = Acl::allow("User:a", AclOperation::Read, AclResource::topic(""));
    let unknown = Acl::allow("User:a", AclOperation::Unknown, AclResource::cluster());
    let created = admin
        .create_acls(acls.iter().chain([&nameless, &unknown]).cloned())
        .await;
    assert_fails(&created[&nameless], ErrorKind::Broker, "InvalidRequest");
    assert_fails(&created[&unknown], ErrorKind::Config, "Unknown");

    let all = AclFilter::all;
    for (filter, selected) in [
        (all(), &acls[..]),
        (all().affecting(AclResource::topic("orders")), &acls[..2]),
        (all().resource(AclResource::topic("orders")), &acls[1..2]),
        (all().kind(AclResourceKind::Group), &acls[2..3]),
        (all().operation(AclOperation::DescribeConfigs), &acls[3..4]),
        (all().host("127.0.0.9"), &acls[1..2]),
        (
            all().permission(AclPermission::Allow).principal("User:b"),
            &acls[3..],
        ),
    ] {
        settles_on(selected.to_vec(), async || {
            Ok(admin.list_acls(filter.clone()).await?)
        })
        .await?;
    }

    assert_eq!(admin.delete_acls([acls[0].clone()]).await.one()?, acls[..1]);
    settles_on(4, async || Ok(admin.list_acls(all()).await?.len())).await?;
    assert_eq!(admin.delete_acls([all()]).await.one()?, acls[1..]);
    Ok(())
}

real!(without_an_authorizer_the_error_says_what_to_set);
async fn without_an_authorizer_the_error_says_what_to_set(stage: &Stage) -> Result<()> {
    let listed = admin(stage).await?.list_acls(AclFilter::all()).await;
    assert_fails(&listed, ErrorKind::Unsupported, "authorizer.class.name");
    Ok(())
}

real!(scram_credentials_are_set_listed_and_deleted);
async fn scram_credentials_are_set_listed_and_deleted(stage: &Stage) -> Result<()> {
    use ScramMechanism::{Sha256, Sha512};

    let admin = admin(stage).await?;
    let credentials = [
        NewScramCredential::new("erin", Sha256, "hunter2"),
        NewScramCredential::new("erin", Sha512, "hunter2").iterations(5000),
        NewScramCredential::new("weak", Sha256, "hunter2").iterations(1),
    ];
    let results = admin.set_scram_credentials(credentials.clone()).await;
    assert_fails(
        &results[&("weak".into(), Sha256)],
        ErrorKind::Config,
        "4096 to 16384",
    );
    assert!(!format!("{credentials:?} {results:?}").contains("hunter2"));
    let listed = async || {
        let listed = admin.list_scram_credentials().await?.into_iter();
        let listed = listed.map(|it| (it.user, it.mechanism, it.iterations));
        Ok(Vec::from_iter(listed))
    };
    settles_on(
        vec![("erin".into(), Sha256, 4096), ("erin".into(), Sha512, 5000)],
        listed,
    )
    .await?;

    let delete = || admin.delete_scram_credentials([("erin", Sha256)]);
    delete().await.one()?;
    settles_on(vec![("erin".into(), Sha512, 5000)], listed).await?;
    assert_fails(
        &delete().await.one(),
        ErrorKind::NotFound,
        "SCRAM-SHA-256 password of erin",
    );
    Ok(())
}

real!(quotas_are_set_listed_and_removed);
async fn quotas_are_set_listed_and_removed(stage: &Stage) -> Result<()> {
    let admin = admin(stage).await?;
    let (app, user) = (QuotaEntity::client_id("app"), QuotaEntity::user("erin"));
    let users_clients = user.clone().and(QuotaEntity::client_id(None));
    let parts = Vec::from_iter(users_clients.parts());
    assert_eq!(parts, [("client-id", None), ("user", Some("erin"))]);
    let address = QuotaEntity::ip("127.0.0.9");
    let set = |entity: &QuotaEntity, name, limit| QuotaChange::new(entity.clone()).set(name, limit);
    admin
        .alter_quotas([set(&user, "producer_byte_rate", 1.0)])
        .validate_only()
        .await
        .one()?;
    let results = admin.alter_quotas([
        set(&app, "producer_byte_rate", 2048.0).set("request_percentage", 12.5),
        set(&users_clients, "consumer_byte_rate", 4096.0),
        set(&address, "connection_creation_rate", 50.0),
        set(&user, "speed", 1.0),
    ]);
    assert_fails(&results.await[&user], ErrorKind::Broker, "speed");
    admin
        .alter_quotas([QuotaChange::new(app.clone()).reset("producer_byte_rate")])
        .await
        .one()?;

    let expected = [
        (app, [("request_percentage".into(), 12.5)].into()),
        (address, [("connection_creation_rate".into(), 50.0)].into()),
        (
            users_clients,
            [("consumer_byte_rate".into(), 4096.0)].into(),
        ),
    ];
    settles_on(expected.into(), async || Ok(admin.list_quotas().await?)).await?;
    let tool = Tool::java("ConfigCommand", &stage.kafka().bootstrap());
    let shown = tool
        .args(["--describe", "--entity-type", "clients"])
        .run()?;
    assert!(String::from_utf8(shown)?.contains("'app' are request_percentage=12.5"));
    Ok(())
}
