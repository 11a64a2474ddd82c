use std::fmt;

/// A release of Apache Kafka.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Version {
    /// 2.4.1, on ZooKeeper.
    V2_4,
    /// 2.8.2, on ZooKeeper.
    V2_8,
    /// 3.9.2.
    V3_9,
    /// 4.4.0.
    #[default]
    V4_4,
}

impl Version {
    /// Every release that the rig can start, oldest first.
    pub const ALL: [Self; 4] = [Self::V2_4, Self::V2_8, Self::V3_9, Self::V4_4];

    pub(crate) fn needs_zookeeper(self) -> bool {
        self < Self::V3_9
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::V2_4 => "2.4.1",
            Self::V2_8 => "2.8.2",
            Self::V3_9 => "3.9.2",
            Self::V4_4 => "4.4.0",
        })
    }
}
