//! Works out, when a function is inlined, the parts of its body that are the same for every event.

use telltale_core::value::Value;

use super::cost::Fuel;
use super::eval::Frame;
use super::expr::{Expr, LoopBody};

/// `expr`, whose parts are folded already. What ends in an error is left to do so for each event that reaches it.
pub(super) fn fold(expr: Expr, fuel: &mut Fuel) -> Expr {
    match expr {
        Expr::Conditional(parts) => match *parts {
            [Expr::Constant(Value::Bool(true)), branch, _] | [Expr::Constant(Value::Bool(false)), _, branch] => branch,
            parts => Expr::Conditional(Box::new(parts)),
        },
        Expr::Loop(ref looping)
            if let Expr::Constant(Value::List(range)) = &looping.range
                && range.items.is_empty()
                && let LoopBody::All(_) | LoopBody::Exists(_) = &looping.body =>
        {
            Expr::Constant(Value::Bool(matches!(looping.body, LoopBody::All(_))))
        }
        Expr::Call(..) | Expr::List(_) | Expr::Map(_) | Expr::Entry(_) | Expr::In(_) | Expr::And(_) | Expr::Or(_)
            if expr.parts().iter().all(|part| matches!(part, Expr::Constant(_))) =>
        {
            Frame::without_event(&[]).eval(&expr, &mut Vec::new(), fuel).map_or(expr, Expr::Constant)
        }
        other => other,
    }
}
