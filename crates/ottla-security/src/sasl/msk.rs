//! Amazon MSK's mechanism, `AWS_MSK_IAM`: one message, which is a signed request written as JSON.

use std::env;
use std::time::SystemTime;

use serde_json::{Map, Value};

use super::sigv4::Request;
use super::{AwsKeys, Credential, Issued};
use crate::Hidden;

/// What AWS's own library asks for.
const VALID_SECONDS: u32 = 900;

/// The message for the broker at `host`. Without a `region`, that of the host's name is used, or
/// else the environment's.
pub fn message(
    keys: &AwsKeys,
    host: &str,
    region: Option<&str>,
    now: SystemTime,
) -> Result<Vec<u8>, String> {
    let region = region.or_else(|| region_of(host)).map(str::to_owned);
    let region = region
        .or_else(|| variable("AWS_REGION"))
        .or_else(|| variable("AWS_DEFAULT_REGION"))
        .ok_or_else(|| format!("the name {host} shows no AWS region; set sasl.aws.region"))?;
    let request = Request {
        host,
        region: &region,
        service: "kafka-cluster",
        query: &[("Action", "kafka-cluster:Connect")],
        time: now.try_into().map_err(|_| "the clock is out of range")?,
        valid_seconds: VALID_SECONDS,
    };
    let signed = request.presign(keys).into_iter();
    let mut fields: Map<_, _> = signed
        .map(|(name, value)| (name.to_ascii_lowercase(), value.into()))
        .collect();
    let user_agent = concat!("ottla/", env!("CARGO_PKG_VERSION"));
    fields.insert("version".into(), "2020_10_22".into());
    fields.insert("host".into(), host.into());
    fields.insert("user-agent".into(), user_agent.into());
    Ok(Value::Object(fields).to_string().into_bytes())
}

/// The keys in AWS's usual environment variables.
pub fn keys_from_environment() -> Result<Issued, String> {
    let required = |name| {
        variable(name).ok_or(format!(
            "AWS_MSK_IAM needs the environment variable {name}, or Config::aws_credentials_provider"
        ))
    };
    Ok(Issued {
        credential: Credential::Aws(AwsKeys {
            access_key_id: required("AWS_ACCESS_KEY_ID")?,
            secret_access_key: Hidden(required("AWS_SECRET_ACCESS_KEY")?),
            session_token: variable("AWS_SESSION_TOKEN").map(Hidden),
        }),
        lifetime: None,
    })
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn region_of(host: &str) -> Option<&str> {
    let (before, _) = host.rsplit_once(".amazonaws.com")?;
    let mut labels = before.rsplit('.');
    let region = labels.next()?;
    labels.next()?.starts_with("kafka").then_some(region)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use serde_json::json;

    use super::*;

    #[test]
    fn the_region_is_read_from_a_brokers_name() {
        for (host, region) in [
            (
                "b-1.a.b.c2.kafka.eu-west-1.amazonaws.com",
                Some("eu-west-1"),
            ),
            (
                "boot-a.c1.kafka-serverless.us-east-2.amazonaws.com",
                Some("us-east-2"),
            ),
            (
                "b-1.a.b.c2.kafka.cn-north-1.amazonaws.com.cn",
                Some("cn-north-1"),
            ),
            ("balancer.elb.amazonaws.com", None),
            ("kafka.example.com", None),
        ] {
            assert_eq!(region_of(host), region, "{host}");
        }
    }

    /// The signature is the one that AWS's botocore gives for the same request.
    #[test]
    fn the_message_has_the_fields_that_aws_documents() {
        let keys = AwsKeys {
            access_key_id: "AKIDEXAMPLE".into(),
            secret_access_key: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
            session_token: Some("a/b+c=".into()),
        };
        let now = UNIX_EPOCH + Duration::from_secs(1_440_938_160);
        let message = message(&keys, "kafka.example.com", Some("eu-west-1"), now).unwrap();
        let expected = json!({
            "version": "2020_10_22",
            "host": "kafka.example.com",
            "user-agent": concat!("ottla/", env!("CARGO_PKG_VERSION")),
            "action": "kafka-cluster:Connect",
            "x-amz-algorithm": "AWS4-HMAC-SHA256",
            "x-amz-credential": "AKIDEXAMPLE/20150830/eu-west-1/kafka-cluster/aws4_request",
            "x-amz-date": "20150830T123600Z",
            "x-amz-security-token": "a/b+c=",
            "x-amz-signedheaders": "host",
            "x-amz-expires": "900",
            "x-amz-signature": "e541574ccfab81bcd6243bac903531b02400db18990e55cdca851619f69f673f",
        });
        assert_eq!(serde_json::from_slice::<Value>(&message).unwrap(), expected);
    }
}
