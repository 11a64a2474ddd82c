//! The whole race: building, clusters, rounds and the files of results.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Error, Result, ensure};
use ottla_bench_job::Layer;
use procfs::{CpuInfo, Current};

use crate::cluster::{Cluster, data_folder};
use crate::results::{Entry, Heat, Metric, Outcome, Results};
use crate::trial::Trial;
use crate::variant::Variant;
use crate::workload::Workload;
use crate::{Built, Client, Options, chart, table};

/// A process starts so quickly that one start is mostly noise.
const STARTS_PER_ROUND: usize = 5;
const BROKER_WARMUP_ROUNDS: usize = 2;

/// Runs what the options ask for.
///
/// # Errors
///
/// If the race cannot be run, or if ottla fails in it. A peer's failure is only a result.
pub fn race(options: &Options) -> Result<()> {
    let workloads = Workload::select(options)?;
    if options.list {
        println!("{}", table::of_workloads(&workloads));
        return Ok(());
    }
    let earlier = options
        .cheapest_from
        .as_deref()
        .map(Results::read)
        .transpose()?;
    let mut plan = Vec::new();
    for workload in &workloads {
        plan.push((workload, field(options, workload, earlier.as_ref())?));
    }
    plan.retain(|(_, field)| !field.is_empty());
    ensure!(
        !plan.is_empty(),
        "none of these clients runs these workloads"
    );

    let built = Built::locate()?;
    let output = options.output.clone();
    let output = output.unwrap_or_else(|| built.folder().join("results"));
    fs::create_dir_all(&output).with_context(|| format!("cannot create {}", output.display()))?;
    if !options.no_build {
        let variants = plan.iter().flat_map(|(_, field)| field);
        let mut clients = BTreeSet::from_iter(variants.map(|variant| variant.client));
        clients.extend([Client::Ottla, Client::Franz, Client::Java]);
        built.build(&clients)?;
        if plan.iter().any(|(it, _)| it.job.layer.is_some()) {
            built.build_services()?;
        }
    }

    let mut results = start_results(options);
    for stage in plan.chunk_by(|a, b| a.0.route.brokers() == b.0.route.brokers()) {
        let mut cluster = Cluster::open(options, &built, stage[0].0.route.brokers())?;
        if !options.has_own_cluster() {
            warm_brokers(options, &built, &mut cluster)?;
        }
        for (workload, field) in stage {
            let heat = run_heat(options, &built, &mut cluster, workload, field);
            let heat = heat.or_else(|error| abandon(&mut cluster, workload, field, &error))?;
            results.heats.push(heat);
            // After each, so that a race that is cut short keeps what it has.
            save(&results, &output)?;
        }
    }
    println!("{}", table::of_results(&results));
    eprintln!("the results are in {}", output.display());
    ensure!(
        !results.heats.iter().any(Heat::has_ottla_failed),
        "ottla has failed a workload"
    );
    Ok(())
}

/// The variants that run a workload.
fn field(
    options: &Options,
    workload: &Workload,
    earlier: Option<&Results>,
) -> Result<Vec<Variant>> {
    let mut names = options.clients.clone();
    if options.quick {
        if names.is_empty() {
            names.extend(["ottla", "floor"].map(String::from));
        }
        let known = earlier.and_then(|results| results.cheapest_peers(&workload.name));
        names.extend(known.unwrap_or_else(|| workload.rivals.map(String::from).into()));
        if workload.compares_size() {
            names.push(Heat::SIZE_REFERENCE.to_owned());
        }
    }
    let mut field = if names.is_empty() {
        Variant::all()
    } else {
        Variant::named(&names)?
    };
    field.retain(|variant| match variant.client {
        Client::Floor => workload.has_floor() && !options.has_own_cluster(),
        // Without a runtime, ottla's variants would all be the same.
        _ if workload.job.layer == Some(Layer::Blocking) => *variant == Variant::OTTLA,
        client => workload.has_peers || !client.is_peer(),
    });
    Ok(field)
}

/// Gives the brokers' compiler its work before any client is measured.
fn warm_brokers(options: &Options, built: &Built, cluster: &mut Cluster) -> Result<()> {
    let warmup = Workload::warmup(options.scale);
    let mut trial = Trial::prepare(options, built, cluster, &warmup)?;
    for _ in 0..BROKER_WARMUP_ROUNDS {
        trial.run(Variant::HELPER, false)?;
    }
    trial.finish()
}

fn run_heat(
    options: &Options,
    built: &Built,
    cluster: &mut Cluster,
    workload: &Workload,
    field: &[Variant],
) -> Result<Heat> {
    let mut trial = Trial::prepare(options, built, cluster, workload)?;
    if workload.meets_a_cold_broker() {
        trial.run(Variant::HELPER, false)?;
    }
    let mut entries: Vec<_> = field.iter().copied().map(Entry::new).collect();
    let repeats = if workload.figure == Metric::StartMs {
        STARTS_PER_ROUND
    } else {
        1
    };
    for round in 0..options.rounds() * repeats {
        // Each round starts one further on, so that no variant always follows the set-up.
        for index in (0..field.len()).map(|turn| (turn + round) % field.len()) {
            if entries[index].problem().is_none() {
                let outcome = trial.run(field[index], round == 0)?;
                show(workload, field[index], &outcome);
                entries[index].add(outcome);
            }
        }
    }
    trial.finish()?;
    Ok(Heat::new(workload, entries))
}

/// Shows a workload that could not be run as failed, so that the others run if the cluster lives.
fn abandon(
    cluster: &mut Cluster,
    workload: &Workload,
    field: &[Variant],
    error: &Error,
) -> Result<Heat> {
    eprintln!("{}: {error:#}", workload.name);
    cluster.steward.check_reach()?;
    let mut entries: Vec<_> = field.iter().copied().map(Entry::new).collect();
    for entry in &mut entries {
        entry.add(Outcome::Failed(format!("the harness: {error:#}")));
    }
    Ok(Heat::new(workload, entries))
}

fn show(workload: &Workload, variant: Variant, outcome: &Outcome) {
    let text = match outcome {
        Outcome::Measured(samples) => workload.figure.with_unit(samples[0][&workload.figure]),
        other => other.problem().unwrap_or_default(),
    };
    eprintln!("{:24}{variant:30}{text}", workload.name);
}

fn start_results(options: &Options) -> Results {
    let machine = CpuInfo::current().map(|cpus| {
        let model = cpus.model_name(0).unwrap_or("an unknown processor");
        format!("{} cores of {model}", cpus.num_cores())
    });
    let cluster = if options.has_own_cluster() {
        options.bootstrap_server.join(",")
    } else {
        let (version, folder) = (ottla_rig::Version::default(), data_folder(options.scale));
        format!(
            "Kafka {version} on the same machine, in {}",
            folder.display()
        )
    };
    let arguments = env::args_os().skip(1).map(|it| it.display().to_string());
    Results {
        machine: machine.unwrap_or_default(),
        cluster,
        arguments: arguments.collect(),
        rounds: options.rounds(),
        heats: Vec::new(),
    }
}

fn save(results: &Results, folder: &Path) -> Result<()> {
    let files = [
        ("results.json", serde_json::to_string_pretty(results)?),
        ("results.md", table::of_results(results)),
        ("results.svg", chart::of_results(results)),
    ];
    for (name, text) in files {
        let path = folder.join(name);
        fs::write(&path, text + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
