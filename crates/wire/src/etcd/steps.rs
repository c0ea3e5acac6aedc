//! The reads, puts and deletes that a request holds.

use super::proto::{
    DeleteRangeRequest, DeleteRangeResponse, PutRequest, PutResponse, RangeRequest, RangeResponse, Request, Response,
};

/// One that was run, with its answer.
pub enum Step<'a> {
    Read(&'a RangeRequest, &'a RangeResponse),
    Put(&'a PutRequest, &'a PutResponse),
    Delete(&'a DeleteRangeRequest, &'a DeleteRangeResponse),
}

/// The number of its conditions and steps, at any depth.
pub fn count_parts(request: &Request) -> usize {
    let Request::Txn(txn) = request else { return 0 };
    let steps = txn.success.iter().chain(&txn.failure);
    txn.compare.len() + steps.map(|op| 1 + op.request.as_ref().map_or(0, count_parts)).sum::<usize>()
}

/// Those of both branches of each transaction.
pub fn possible(request: &Request) -> Vec<&Request> {
    let Request::Txn(txn) = request else { return vec![request] };
    txn.success.iter().chain(&txn.failure).flat_map(|op| &op.request).flat_map(possible).collect()
}

/// `None` if the response is no answer to the request.
pub fn taken<'a>(request: &'a Request, response: &'a Response) -> Option<Vec<Step<'a>>> {
    Some(match (request, response) {
        (Request::Range(range), Response::Range(reply)) => vec![Step::Read(range, reply)],
        (Request::Put(put), Response::Put(reply)) => vec![Step::Put(put, reply)],
        (Request::DeleteRange(delete), Response::DeleteRange(reply)) => vec![Step::Delete(delete, reply)],
        (Request::Txn(txn), Response::Txn(reply)) => {
            let branch = if reply.succeeded { &txn.success } else { &txn.failure };
            let mut steps = Vec::new();
            for (index, op) in branch.iter().enumerate() {
                if let Some(request) = &op.request {
                    steps.extend(taken(request, reply.responses.get(index)?.response.as_ref()?)?);
                }
            }
            steps
        }
        _ => return None,
    })
}
