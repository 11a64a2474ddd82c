//! The TLS and SASL properties that are not honoured.

use super::{Rule, ignored, refused};

const KERBEROS: &str = "it is for GSSAPI, which is refused as a mechanism";
const ASSERTIONS: &str =
    "tokens are not requested with a signed assertion; fetch them in a token provider";
const ASSERTION_DETAIL: &str = "it describes a signed assertion, whose key or file is refused";
const JAVA_PROVIDERS: &str =
    "Java's security providers cannot run here; give the keys and CAs as files or PEM";

/// Those of Java's client, including those that librdkafka shares.
pub(super) static JAVA: &[Rule] = &[
    ignored(
        &[
            "sasl.kerberos.kinit.cmd",
            "sasl.kerberos.min.time.before.relogin",
            "sasl.kerberos.service.name",
            "sasl.kerberos.ticket.renew.jitter",
            "sasl.kerberos.ticket.renew.window.factor",
        ],
        KERBEROS,
    ),
    ignored(
        &[
            "sasl.login.connect.timeout.ms",
            "sasl.login.read.timeout.ms",
            "sasl.login.retry.backoff.max.ms",
            "sasl.login.retry.backoff.ms",
        ],
        "a token is fetched within a connection's set-up, and retried with it",
    ),
    ignored(
        &[
            "sasl.login.refresh.buffer.seconds",
            "sasl.login.refresh.min.period.seconds",
            "sasl.login.refresh.window.factor",
            "sasl.login.refresh.window.jitter",
        ],
        "a token is always replaced after 80% of its life",
    ),
    ignored(
        &[
            "sasl.oauthbearer.allow.unverified.audience",
            "sasl.oauthbearer.allow.unverified.issuer",
            "sasl.oauthbearer.clock.skew.seconds",
            "sasl.oauthbearer.expected.audience",
            "sasl.oauthbearer.expected.issuer",
            "sasl.oauthbearer.jwks.endpoint.refresh.ms",
            "sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms",
            "sasl.oauthbearer.jwks.endpoint.retry.backoff.ms",
            "sasl.oauthbearer.jwks.endpoint.url",
            "sasl.oauthbearer.jwt.validator.class",
            "sasl.oauthbearer.scope.claim.name",
            "sasl.oauthbearer.sub.claim.name",
        ],
        "it is the broker that validates a token",
    ),
    ignored(
        &[
            "sasl.oauthbearer.assertion.algorithm",
            "sasl.oauthbearer.assertion.claim.aud",
            "sasl.oauthbearer.assertion.claim.exp.seconds",
            "sasl.oauthbearer.assertion.claim.iss",
            "sasl.oauthbearer.assertion.claim.jti.include",
            "sasl.oauthbearer.assertion.claim.nbf.seconds",
            "sasl.oauthbearer.assertion.claim.sub",
            "sasl.oauthbearer.assertion.private.key.passphrase",
            "sasl.oauthbearer.assertion.template.file",
        ],
        ASSERTION_DETAIL,
    ),
    ignored(
        &["ssl.secure.random.implementation"],
        "random numbers always come from the system",
    ),
    // Another provider or algorithm, such as SPIFFE's, has its own idea of whom to trust.
    refused(&["security.providers", "ssl.provider"], JAVA_PROVIDERS).ignoring(&["SunJSSE"]),
    refused(
        &["ssl.keymanager.algorithm", "ssl.trustmanager.algorithm"],
        JAVA_PROVIDERS,
    )
    .ignoring(&[
        "PKIX",
        "SunPKIX",
        "X509",
        "SunX509",
        "NewSunX509",
        "IbmX509",
    ]),
    refused(
        &[
            "sasl.oauthbearer.assertion.file",
            "sasl.oauthbearer.assertion.private.key.file",
        ],
        ASSERTIONS,
    ),
    refused(
        &["sasl.oauthbearer.jwt.retriever.class"],
        "Java's classes cannot run here; fetch tokens in a token provider",
    )
    .unless(&[
        "org.apache.kafka.common.security.oauthbearer.DefaultJwtRetriever",
        "org.apache.kafka.common.security.oauthbearer.ClientCredentialsJwtRetriever",
        "org.apache.kafka.common.security.oauthbearer.FileJwtRetriever",
    ]),
    refused(
        &["sasl.login.class", "ssl.engine.factory.class"],
        "Java's classes cannot run here",
    ),
    refused(
        &["ssl.keystore.type", "ssl.truststore.type"],
        "only JKS, PKCS12 and PEM files can be read, and their bytes tell which they are",
    )
    .unless(&["JKS", "PKCS12", "PEM"]),
];

/// Those that only librdkafka has.
pub(super) static LIBRDKAFKA: &[Rule] = &[
    ignored(
        &["sasl.kerberos.keytab", "sasl.kerberos.principal"],
        KERBEROS,
    ),
    ignored(
        &["sasl.oauthbearer.assertion.jwt.template.file"],
        ASSERTION_DETAIL,
    ),
    ignored(
        &["ssl.engine.id", "ssl_engine_callback_data"],
        "it is for an OpenSSL engine, whose location is refused",
    ),
    refused(&["sasl.oauthbearer.assertion.private.key.pem"], ASSERTIONS),
    refused(&["sasl.oauthbearer.grant.type"], ASSERTIONS).unless(&["client_credentials"]),
    refused(
        &["sasl.oauthbearer.metadata.authentication.type"],
        "no cloud's metadata service is asked for tokens; fetch them in a token provider",
    )
    .unless(&["none"]),
    refused(
        &["ssl.ca.certificate.stores"],
        "only the system's roots are read; name other certificates in ssl.ca.location",
    )
    .unless(&["Root"]),
    refused(
        &["ssl.curves.list", "ssl.sigalgs.list"],
        "rustls's key exchanges and signatures cannot be narrowed",
    ),
    refused(
        &["ssl.engine.location", "ssl.providers"],
        "OpenSSL's modules cannot be loaded",
    )
    .ignoring(&["default", "legacy"]),
    refused(
        &[
            "oauthbearer_token_refresh_cb",
            "ssl.certificate.verify_cb",
            "ssl_ca",
            "ssl_certificate",
            "ssl_key",
        ],
        "it is a pointer in a C program; give certificates as files or PEM, and tokens through \
         a token provider",
    ),
];

/// Those that only librdkafka has, and that are names in the table.
pub(super) const LIBRDKAFKA_IN_TABLE: &[&str] = &[
    "enable.sasl.oauthbearer.unsecure.jwt",
    "enable.ssl.certificate.verification",
    "https.ca.location",
    "https.ca.pem",
    "sasl.mechanisms",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.config",
    "sasl.oauthbearer.extensions",
    "sasl.oauthbearer.method",
    "sasl.password",
    "sasl.username",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.certificate.pem",
    "ssl.crl.location",
    "ssl.key.location",
    "ssl.key.pem",
];
