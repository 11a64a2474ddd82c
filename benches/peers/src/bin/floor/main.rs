//! Not a client: the least work that moves a job's records through one topic on one broker.
//!
//! It has one blocking socket, reused buffers and a CRC per batch, and no locks, clocks, retries,
//! metadata or idempotence. It shows how much room is left.

mod consume;
mod produce;
mod wire;

fn main() -> anyhow::Result<()> {
    ottla_bench_job::run::<produce::Writer, consume::Reader>(&[])
}
