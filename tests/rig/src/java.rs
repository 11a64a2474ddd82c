//! Kafka's jars, and JVMs that run them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::{Tool, Version, cache};

pub(crate) const INSTALL_ADVICE: &str = "install a JDK 25 or later, and Maven";

const OLDEST_JAVA: u32 = 25;
const SLF4J_VERSION: &str = "2.0.20";
const COPY_JARS_GOAL: &str =
    "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies";
const FETCH_TIMEOUT: Duration = Duration::from_mins(20);

const JVM_OPTIONS: [&str; 6] = [
    // Short-lived JVMs on a few cores otherwise spend most of a test compiling.
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    // A killed JVM would leave its counters file behind.
    "-XX:-UsePerfData",
    "-Xms128m",
    // Kafka's codecs are native libraries, for each of which the JVM would print a warning.
    "--enable-native-access=ALL-UNNAMED",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
];

/// The class path of a release's broker, clients and tools, which are fetched on first use.
pub fn class_path(version: Version) -> Result<PathBuf> {
    static INSTALLED: LazyLock<Option<u32>> = LazyLock::new(installed_java);
    let recent_enough = INSTALLED.is_some_and(|major| major >= OLDEST_JAVA);
    ensure!(recent_enough, "Kafka needs Java: {INSTALL_ADVICE}");

    let jars = cache::folder(&format!("kafka-{version}"), |into| fetch(version, into))
        .with_context(|| format!("cannot fetch Kafka {version}"))?;
    Ok(jars.join("*"))
}

/// A `java` command that still lacks its main class. Native codecs unpack into `scratch`.
pub(crate) fn command(class_path: &Path, scratch: &Path) -> Command {
    let mut java = Command::new("java");
    java.args(JVM_OPTIONS)
        .arg(format!("-Djava.io.tmpdir={}", scratch.display()))
        .arg("-cp")
        .arg(class_path);
    java
}

/// As [`command`], but logging only warnings and errors.
pub(crate) fn quiet_command(class_path: &Path, scratch: &Path) -> Command {
    let mut java = command(class_path, scratch);
    java.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    java
}

/// The major version in a banner such as `openjdk 25.0.3 2026-04-21`.
fn installed_java() -> Option<u32> {
    let output = Command::new("java").arg("--version").output().ok()?;
    let banner = String::from_utf8(output.stdout).ok()?;
    let version = banner.split_whitespace().nth(1)?;
    version.split(['.', '-']).next()?.parse().ok()
}

fn fetch(version: Version, into: &Path) -> Result<()> {
    let project = into.join("pom.xml");
    fs::write(&project, pom(version))?;
    Tool::program("mvn", INSTALL_ADVICE)
        .args(["--quiet", "--batch-mode", "-Dstyle.color=never", "--file"])
        .arg(project)
        .arg(format!("-DoutputDirectory={}", into.display()))
        .arg(COPY_JARS_GOAL)
        .timeout(FETCH_TIMEOUT)
        .run()?;
    Ok(())
}

fn pom(version: Version) -> String {
    let kafka_version = version.to_string();
    let dependencies = [
        dependency("org.slf4j", "slf4j-api", SLF4J_VERSION),
        dependency("org.slf4j", "slf4j-simple", SLF4J_VERSION),
        dependency("org.apache.kafka", "kafka_2.13", &kafka_version),
        dependency("org.apache.kafka", "kafka-tools", &kafka_version),
    ];
    format!(
        "<project>
            <modelVersion>4.0.0</modelVersion>
            <groupId>ottla</groupId>
            <artifactId>kafka-jars</artifactId>
            <version>1</version>
            <dependencies>{}</dependencies>
        </project>",
        dependencies.concat()
    )
}

fn dependency(group: &str, artifact: &str, version: &str) -> String {
    format!(
        "<dependency>
            <groupId>{group}</groupId>
            <artifactId>{artifact}</artifactId>
            <version>{version}</version>
        </dependency>"
    )
}
