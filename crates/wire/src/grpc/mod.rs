//! Decodes gRPC, with the types that a descriptor set gives.

mod call;
mod descriptors;
pub(crate) mod messages;
pub(crate) mod status;
mod values;

pub use descriptors::{DescriptorError, Descriptors};

use crate::http::Connection;

/// Reports each call as the operation `grpc`, with the request as `args` and the response as `result`.
pub type Grpc = Connection<call::Call>;
