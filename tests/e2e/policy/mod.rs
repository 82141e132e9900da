//! `kibitz policy`, and what a well-behaved policy can do.

mod adding;
mod changing;
mod config;
mod puppet;
mod trial;
mod verdicts;
