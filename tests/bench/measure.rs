//! Medians of interleaved runs.

use std::time::Duration;

/// Enough rounds to fill the caches.
const WARM_UP: usize = 2;

type Run<'a> = Box<dyn FnMut() -> Duration + 'a>;

/// Cases that take turns, so that a change in the machine's load falls on all of them alike.
#[derive(Default)]
pub struct Cases<'a>(Vec<(String, Run<'a>)>);

/// The median of each case in milliseconds, in the order that they were added.
pub struct Medians(pub Vec<(String, f64)>);

impl<'a> Cases<'a> {
    pub fn add(&mut self, name: impl Into<String>, run: impl FnMut() -> Duration + 'a) {
        self.0.push((name.into(), Box::new(run)));
    }

    pub fn measure(mut self, rounds: u16) -> Medians {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut order: Vec<_> = (0..self.0.len()).collect();
        let mut times = vec![Vec::new(); self.0.len()];
        for _ in 0..WARM_UP + usize::from(rounds) {
            rng.shuffle(&mut order);
            for &case in &order {
                times[case].push(self.0[case].1());
            }
        }
        let medians = times.iter_mut().map(|times| median(&mut times[WARM_UP..]));
        Medians(self.0.into_iter().map(|(name, _)| name).zip(medians).collect())
    }
}

impl Medians {
    pub fn find(&self, name: &str) -> Option<f64> {
        self.0.iter().find(|(case, _)| case == name).map(|&(_, median)| median)
    }

    #[track_caller]
    pub fn of(&self, name: &str) -> f64 {
        self.find(name).unwrap_or_else(|| panic!("no case is called {name}"))
    }
}

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1000.0
}

fn median(times: &mut [Duration]) -> f64 {
    times.sort();
    milliseconds(times[times.len() / 2])
}
