//! A properties file, and the JAAS and token settings inside one. No client is started, since
//! the settings could name any file or host.

use std::fs;
use std::time::UNIX_EPOCH;

use ottla::Config;
use ottla_security::sasl::jaas;
use ottla_security::sasl::jwt::Unsigned;
use tempfile::NamedTempFile;

const JAAS: &str = r#"org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required
    /* a comment */ unsecuredLoginStringClaim_sub="al\"ice" unsecuredLoginLifetimeSeconds=60;"#;

pub fn run(input: &[u8]) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let _ = format!("{:?}", Config::from_file(&file));

    let text = String::from_utf8_lossy(input);
    let from_jaas = jaas::parse(&text)
        .ok()
        .and_then(|entry| Unsigned::from_jaas(&entry.options).ok()?);
    for unsigned in from_jaas
        .into_iter()
        .chain(Unsigned::from_librdkafka(&text))
    {
        unsigned.issue(UNIX_EPOCH);
    }
}

/// Each property that the manual names, with a few kinds of value.
pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = vec![
        JAAS.to_owned(),
        "principal=alice lifeSeconds=60 scope=a,b".to_owned(),
    ];
    seeds.push(format!(
        "# login\nsasl.jaas.config: {}\\u00e9",
        JAAS.replace('\n', "\\\n")
    ));
    let quoted = include_str!("../../docs/settings.md")
        .split('`')
        .skip(1)
        .step_by(2);
    for name in quoted.filter(|text| text.contains('.')) {
        seeds.extend(["5", "true", "by_duration:PT1H"].map(|value| format!("{name}={value}\n")));
    }
    seeds.into_iter().map(String::into_bytes).collect()
}
