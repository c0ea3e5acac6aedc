//! The sidecar's requests and limits.

use serde_json::{Value as Json, json};

use super::pod_spec::QosClass;

/// With a lower limit, the sidecar could be killed as it starts, and the application would never run.
pub const MIN_MEMORY_LIMIT: u64 = 64 << 20;
const MIN_CPU_LIMIT: u64 = 20;

/// Millicores and bytes, each as a request and a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resources {
    cpu: [u64; 2],
    memory: [u64; 2],
}

pub fn parse_cpu(text: &str) -> Result<u64, String> {
    let (number, unit) = text.strip_suffix('m').map_or((text, 1000.0), |number| (number, 1.0));
    let millicores =
        number.parse::<f64>().ok().map(|number| (number * unit).round()).filter(|m| (1.0..1e7).contains(m));
    millicores
        .map(|millicores| millicores as u64)
        .ok_or_else(|| format!("{text:?} is not an amount of CPU; write it like 100m"))
}

pub fn parse_memory(text: &str) -> Result<u64, String> {
    telltale_core::quantity::parse_bytes(text).map(|bytes| bytes as u64)
}

impl Resources {
    /// A request above its limit would make the pod invalid, so the limit gives way.
    pub fn new([cpu_request, cpu_limit]: [u64; 2], [memory_request, memory_limit]: [u64; 2]) -> Resources {
        Resources {
            cpu: [cpu_request, cpu_limit.max(cpu_request).max(MIN_CPU_LIMIT)],
            memory: [memory_request, memory_limit.max(memory_request).max(MIN_MEMORY_LIMIT)],
        }
    }

    /// Changes only what is given. A default request comes down to a given limit.
    pub fn overridden(self, cpu: [Option<u64>; 2], memory: [Option<u64>; 2]) -> Resources {
        let merge = |[request, limit]: [Option<u64>; 2], [usual_request, usual_limit]: [u64; 2]| {
            let limit = limit.unwrap_or(usual_limit);
            [request.unwrap_or(usual_request.min(limit)), limit]
        };
        Resources::new(merge(cpu, self.cpu), merge(memory, self.memory))
    }

    /// The rest of the limit is for the program itself, its buffers, and what the estimates of size miss.
    pub fn memory_budget(self) -> u64 {
        (self.memory[1] - MIN_MEMORY_LIMIT / 2) / 2
    }

    /// For a container's `resources`, such that the pod keeps its class of service.
    pub fn to_json(self, qos_class: QosClass) -> Json {
        let amounts = |i: usize| json!({"cpu": format!("{}m", self.cpu[i]), "memory": memory_text(self.memory[i])});
        match qos_class {
            QosClass::Guaranteed => json!({"requests": amounts(1), "limits": amounts(1)}),
            QosClass::Burstable => json!({"requests": amounts(0), "limits": amounts(1)}),
            QosClass::WithoutContainerResources => json!({}),
        }
    }
}

fn memory_text(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{}Mi", bytes >> 20) } else { bytes.to_string() }
}
