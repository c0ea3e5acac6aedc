//! Why a tap cannot capture at all.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Fault {
    #[error("the tap lacks the NET_RAW capability; run it as root, or grant it with `setcap cap_net_raw+p`")]
    NoCapability,
    #[error("the tap cannot capture: {0}")]
    Other(String),
}
