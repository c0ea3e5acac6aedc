//! Decodes ZooKeeper.
