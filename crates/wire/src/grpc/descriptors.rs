//! The services and message types that a user gives.

use prost_reflect::{DescriptorPool, MethodDescriptor};

#[derive(Clone, Debug)]
pub struct Descriptors(DescriptorPool);

#[derive(Debug, thiserror::Error)]
pub enum DescriptorError {
    #[error("not a whole descriptor set, as `protoc --include_imports --descriptor_set_out` writes: {0}")]
    Invalid(#[from] prost_reflect::DescriptorError),
    #[error("the descriptor set has no service")]
    NoService,
}

impl Descriptors {
    /// Reads a `FileDescriptorSet`.
    pub fn parse(bytes: &[u8]) -> Result<Descriptors, DescriptorError> {
        let pool = DescriptorPool::decode(bytes)?;
        if pool.services().len() == 0 { Err(DescriptorError::NoService) } else { Ok(Descriptors(pool)) }
    }

    pub(super) fn method(&self, service: &str, name: &str) -> Option<MethodDescriptor> {
        self.0.get_service_by_name(service)?.methods().find(|method| method.name() == name)
    }
}
