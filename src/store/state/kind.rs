//! What a kind of STATE key says about itself, and the macro that declares the kinds.

/// A key in STATE. Declare one in `keys.rs` rather than implementing this by hand, so that retention finds it.
pub trait Key {
    type Value;
    const KIND: Kind;

    fn subject(&self) -> String;
}

#[derive(Clone, Copy)]
pub struct Kind {
    /// The NATS filter that matches every key of the kind, with a wildcard for each token of a key.
    pub pattern: &'static str,
    pub retention: Retention,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    /// The sweep never removes the key.
    Permanent,
    /// The sweep removes each value once it is older than `retention.runs`.
    Expiring,
    /// The key is written once, and its owner removes it. That happens too often to tell the census each time, so
    /// the census does not count such keys.
    Transient,
}

impl Kind {
    /// Replaces the pattern's first wildcards with `tokens`. With a token for each, the result is one key's subject.
    pub fn subjects(&self, tokens: &[&str]) -> String {
        let mut tokens = tokens.iter().copied();
        let parts = self.pattern.split('.').map(|part| match part {
            "*" | ">" => tokens.next().unwrap_or(part),
            literal => literal,
        });
        parts.collect::<Vec<_>>().join(".")
    }
}

/// Declares a struct and its [`Key`] implementation for each entry, and lists them all in `KINDS`.
macro_rules! declare_keys {
    ($(
        $(#[$doc:meta])*
        $name:ident $(<$($generic:tt),+>)? { $($field:ident: $field_type:ty),* }
            subject: $pattern:literal $(with [$($token:expr),+])?,
            value: $value:ty,
            retention: $retention:ident;
    )+) => {
        $(
            $(#[$doc])*
            pub struct $name $(<$($generic),+>)? {
                $(pub $field: $field_type),*
            }

            impl $(<$($generic),+>)? Key for $name $(<$($generic),+>)? {
                type Value = $value;
                const KIND: Kind = Kind { pattern: $pattern, retention: Retention::$retention };

                fn subject(&self) -> String {
                    let Self { $($field),* } = self;
                    Self::KIND.subjects(&[$($(&$token.to_string()),+)?])
                }
            }
        )+

        const KINDS: &[Kind] = &[$(Kind { pattern: $pattern, retention: Retention::$retention }),+];
    };
}

pub(super) use declare_keys;
