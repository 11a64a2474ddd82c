//! How both of ottla's drivers connect.

use anyhow::Result;
use ottla::{Client, Config, Consumer, Start};
use ottla_bench_job::Job;
use tokio::runtime::Handle;

/// The properties, and what else the job asks for.
pub fn config(job: &Job, properties: Vec<(&str, String)>) -> Result<Config> {
    let mut config = Config::new();
    for (name, value) in properties.into_iter().chain(job.java_tls_properties()) {
        config = config.set(name, value)?;
    }
    if job.one_per_batch {
        config = config.set("batch.size", "0")?;
    }
    if job.on_callers_runtime {
        config = config.runtime(Handle::current());
    }
    Ok(config)
}

/// A client with that [`config`].
pub async fn connect(job: &Job, properties: Vec<(&str, String)>) -> Result<Client> {
    Ok(Client::connect(config(job, properties)?).await?)
}

/// A consumer of the job's topics, from their start.
pub async fn consumer(job: &Job) -> Result<Consumer> {
    let mut builder = connect(job, job.consumer_properties()).await?.consumer();
    if job.group {
        builder = builder.subscribe(&job.topics);
    } else {
        for topic in &job.topics {
            builder = builder.assign_topic(topic, Start::Earliest);
        }
    }
    Ok(builder.build()?)
}
