//! The consumer without a group: fetching, positions and leases.
