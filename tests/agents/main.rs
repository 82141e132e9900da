//! Tests on the real agents.
