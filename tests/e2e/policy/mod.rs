//! `kibitz policy`, and what a well-behaved policy can do.

mod adding;
mod changing;
mod config;
pub mod puppet;
mod trial;
mod verdicts;
