//! The values that go into statements and come out of rows.

/// A value of one of the three column types. Even a null has a type, which PostgreSQL needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A `BIGINT`. It also stands for a truth value, as 0 or 1.
    Integer(Option<i64>),
    /// A `TEXT`.
    Text(Option<String>),
    /// A `BYTEA`.
    Bytes(Option<Vec<u8>>),
}

macro_rules! into_value {
    ($($type:ty => $variant:ident($convert:expr)),*) => {$(
        impl From<$type> for Value {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl From<Option<$type>> for Value {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

into_value! {
    i64 => Integer(i64::from),
    u64 => Integer(|number| i64::try_from(number).unwrap_or(i64::MAX)),
    bool => Integer(i64::from),
    // PostgreSQL refuses a NUL in text.
    &str => Text(|text| text.replace('\0', "\u{fffd}")),
    &[u8] => Bytes(<[u8]>::to_vec)
}

/// What a cell can be read as.
pub trait FromValue: Sized {
    /// None if the value is of another type.
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! from_value {
    ($($type:ty: $variant:ident($name:ident) => $convert:expr),*) => {$(
        impl FromValue for $type {
            fn from_value(value: Value) -> Option<Self> {
                if let Value::$variant(Some($name)) = value { $convert } else { None }
            }
        }
    )*};
}

from_value! {
    i64: Integer(number) => Some(number),
    u64: Integer(number) => number.try_into().ok(),
    bool: Integer(number) => Some(number != 0),
    String: Text(text) => Some(text),
    Vec<u8>: Bytes(bytes) => Some(bytes)
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Integer(None) | Value::Text(None) | Value::Bytes(None) => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}

/// What a row can be read as: a tuple, or one value.
pub trait FromRow: Sized {
    /// None if the row is of another shape.
    fn from_row(row: Vec<Value>) -> Option<Self>;
}

impl<T: FromValue> FromRow for T {
    fn from_row(row: Vec<Value>) -> Option<Self> {
        T::from_value(row.into_iter().next()?)
    }
}

macro_rules! tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: FromValue, $($rest: FromValue),+> FromRow for ($first, $($rest),+) {
            fn from_row(row: Vec<Value>) -> Option<Self> {
                let mut cells = row.into_iter();
                Some(($first::from_value(cells.next()?)?, $($rest::from_value(cells.next()?)?),+))
            }
        }
        tuples!($($rest)+);
    };
}

tuples!(A B C D E F G H I J K L M N);
