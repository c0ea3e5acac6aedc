//! `telltale`, which is also `kubectl telltale`: lint bundles, replay events, and steer a rollout in a cluster.
//!
//! Each layer uses only those below it:
//!
//! | Layer | Job |
//! |---|---|
//! | `app` | Parses the command line, and runs one command |
//! | `commands` | Each command's flags and steps |
//! | `cluster`, `input` | Read the Kubernetes API, and files |
//! | `output` | Writes to the terminal, and draws what `telltale_view` describes |

mod app;
mod cluster;
mod commands;
mod input;
mod output;

pub use app::{command, main};
