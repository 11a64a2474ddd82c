//! Transactions, in both protocol versions.
