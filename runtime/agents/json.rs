//! Reading the agents' JSON, which may hold half a character or a shape that varies.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use memchr::memmem;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// A string, or else a list of blocks. A lone surrogate, which JavaScript writes freely, becomes U+FFFD.
#[derive(Debug)]
pub enum Content<B> {
    Text(String),
    Blocks(Vec<B>),
}

impl<'de, B: Deserialize<'de>> Deserialize<'de> for Content<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<B>(PhantomData<B>);

        impl<'de, B: Deserialize<'de>> Visitor<'de> for Either<B> {
            type Value = Content<B>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(Content::Text(String::from_utf8_lossy(bytes).into_owned()))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Content::Blocks)
            }
        }

        // Asked for bytes, serde_json passes lone surrogates through, and accepts a list too.
        deserializer.deserialize_bytes(Either(PhantomData))
    }
}

/// A string read as leniently as [`Content`].
#[derive(Clone, Debug, Default)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Content::<serde::de::IgnoredAny>::deserialize(deserializer)? {
            Content::Text(text) => Ok(Self(text)),
            Content::Blocks(_) => Err(serde::de::Error::custom("a list where a string was expected")),
        }
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

/// The start of a line, which is where the agents say what kind it is.
pub fn head(line: &[u8]) -> &[u8] {
    &line[..line.len().min(400)]
}

pub fn contains(bytes: &[u8], needle: &str) -> bool {
    memmem::find(bytes, needle.as_bytes()).is_some()
}

/// The plain string that `bytes` begins inside of.
pub fn until_quote(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(&bytes[..memchr::memchr(b'"', bytes)?]).ok()
}

/// What stands before and after the first `needle` in some bytes. The searcher is built once, for hot paths.
macro_rules! split_at {
    ($bytes:expr, $needle:literal) => {{
        static FINDER: std::sync::LazyLock<memchr::memmem::Finder<'static>> =
            std::sync::LazyLock::new(|| memchr::memmem::Finder::new($needle));
        let bytes: &[u8] = $bytes;
        FINDER.find(bytes).map(|at| (&bytes[..at], &bytes[at + $needle.len()..]))
    }};
}
pub(super) use split_at;
