//! Whether alerts can leave the cluster, as far as the operator can tell.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Monitoring {
    pub reason: MonitoringReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MonitoringReason {
    /// The operator is scraped, and a Prometheus object that has an Alertmanager selects its PodMonitor and rules.
    Selected,
    /// The operator is scraped, and any rules are loaded in a way that it cannot see.
    Unverified,
    /// The operator is scraped, and the Prometheus Operator's objects would not deliver its alerts.
    Misconfigured,
    /// The operator has not been scraped, and started less than five minutes ago.
    NotScrapedYet,
    NotScraped,
}

impl Monitoring {
    /// The condition of each bundle that has an Alerting stage.
    pub const CONDITION: &str = "Monitored";
    /// The operator's Lease has it as JSON under this annotation, for `doctor` in a cluster with no bundle.
    pub const ANNOTATION: &str = "telltale.dev/monitoring";

    /// `previous` are the bundle's stored conditions.
    pub fn condition(&self, previous: &[Condition], generation: i64, now: Time) -> Condition {
        let status = match self.reason {
            MonitoringReason::Selected => "True",
            MonitoringReason::NotScraped => "False",
            _ => "Unknown",
        };
        let unchanged = previous.iter().find(|known| known.type_ == Self::CONDITION && known.status == status);
        Condition {
            type_: Self::CONDITION.into(),
            status: status.into(),
            reason: format!("{:?}", self.reason),
            message: self.message.clone(),
            observed_generation: Some(generation),
            last_transition_time: unchanged.map_or(now, |known| known.last_transition_time.clone()),
        }
    }

    pub fn from_conditions(conditions: &[Condition]) -> Option<Monitoring> {
        let condition = conditions.iter().find(|condition| condition.type_ == Self::CONDITION)?;
        let reason = serde_json::from_value(condition.reason.clone().into()).ok()?;
        Some(Monitoring { reason, message: condition.message.clone() })
    }
}
