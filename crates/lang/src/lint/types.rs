//! The types that a value may have.

use std::fmt;
use std::rc::Rc;

use telltale_core::value::Value;

/// A set of types, one bit each.
pub type Kinds = u16;

pub const NULL: Kinds = 1;
pub const BOOL: Kinds = 1 << 1;
pub const INT: Kinds = 1 << 2;
pub const UINT: Kinds = 1 << 3;
pub const DOUBLE: Kinds = 1 << 4;
pub const STRING: Kinds = 1 << 5;
pub const BYTES: Kinds = 1 << 6;
pub const TIMESTAMP: Kinds = 1 << 7;
pub const DURATION: Kinds = 1 << 8;
pub const LIST: Kinds = 1 << 9;
pub const MAP: Kinds = 1 << 10;
pub const OPTIONAL: Kinds = 1 << 11;
pub const TYPE: Kinds = 1 << 12;
pub const NUMBER: Kinds = INT | UINT | DOUBLE;
pub const ANY: Kinds = (1 << NAMES.len()) - 1;

/// In the order of the bits.
const NAMES: [&str; 13] = [
    "null",
    "bool",
    "int",
    "uint",
    "double",
    "string",
    "bytes",
    "timestamp",
    "duration",
    "list",
    "map",
    "optional",
    "type",
];
/// Elements nested deeper than this are dyn, so that `state.a = [state.a]` has a finite type.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Type {
    pub kinds: Kinds,
    /// What a list, a map or an optional holds. `None` is dyn.
    element: Option<Rc<Type>>,
}

impl Type {
    pub const DYN: Type = Type::of(ANY);
    /// The type of an expression that never has a value, such as state that nothing sets.
    pub const NEVER: Type = Type::of(0);

    pub const fn of(kinds: Kinds) -> Type {
        Type { kinds, element: None }
    }

    pub fn holding(kinds: Kinds, element: Type) -> Type {
        Type { kinds, element: (element != Type::DYN && element.depth() < MAX_DEPTH).then(|| Rc::new(element)) }
    }

    pub fn of_value(value: &Value) -> Type {
        let kind = NAMES.iter().position(|name| *name == value.type_name()).map_or(ANY, |bit| 1 << bit);
        match value {
            Value::List(list) => Type::holding(kind, Type::any_of(list.items.iter().map(Type::of_value))),
            Value::Map(map) => Type::holding(kind, Type::any_of(map.iter().map(|(_, value)| Type::of_value(value)))),
            Value::Optional(inner) => Type::holding(kind, inner.as_deref().map_or(Type::NEVER, Type::of_value)),
            _ => Type::of(kind),
        }
    }

    pub fn any_of(types: impl IntoIterator<Item = Type>) -> Type {
        types.into_iter().fold(Type::NEVER, |all, next| all.or(&next))
    }

    pub fn or(&self, other: &Type) -> Type {
        let kinds = self.kinds | other.kinds;
        if kinds & (LIST | MAP | OPTIONAL) == 0 {
            return Type::of(kinds);
        }
        match (self.element(), other.element()) {
            (a, b) if a == Type::DYN || b == Type::DYN => Type::of(kinds),
            (a, b) => Type::holding(kinds, a.or(&b)),
        }
    }

    pub fn element(&self) -> Type {
        if self.may_be(LIST | MAP | OPTIONAL) {
            self.element.as_deref().cloned().unwrap_or(Type::DYN)
        } else {
            Type::NEVER
        }
    }

    pub fn may_be(&self, kinds: Kinds) -> bool {
        self.kinds & kinds != 0
    }

    /// Whether the expression can have a value, but never one of these kinds.
    pub fn is_never_of(&self, kinds: Kinds) -> bool {
        !self.is_never() && !self.may_be(kinds)
    }

    pub fn is_never(&self) -> bool {
        self.kinds == 0
    }

    pub fn may_equal(&self, other: &Type) -> bool {
        self.may_be(other.kinds) || self.may_be(NUMBER) && other.may_be(NUMBER)
    }

    fn depth(&self) -> usize {
        self.element.as_ref().map_or(0, |element| element.depth() + 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = (0..NAMES.len()).filter(|bit| self.may_be(1 << bit)).map(|bit| NAMES[bit]).collect();
        if self.kinds == ANY { f.write_str("dyn") } else { f.write_str(&names.join("|")) }
    }
}
