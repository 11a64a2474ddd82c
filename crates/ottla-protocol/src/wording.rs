//! Counts as they read in a message.

use std::fmt::Display;

/// A count with the words that agree with it: `1 record was`, or `3 records were`.
pub fn counted<T: Display + PartialEq + From<u8>>(count: T, one: &str, many: &str) -> String {
    let words = if count == T::from(1) { one } else { many };
    format!("{count} {words}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_takes_the_singular() {
        let told = [0, 1, 2].map(|count| counted(count, "record", "records"));
        assert_eq!(told, ["0 records", "1 record", "2 records"]);
    }
}
