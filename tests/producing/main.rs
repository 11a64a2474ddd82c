//! The producer: order, outcomes, limits and faults.
