//! `kibitz tui`: the dashboard.

mod app;
mod board;
mod draw;
mod pairs;
mod policies;
mod source;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{self, Event};
use ratatui::layout::Rect;
use ratatui::text::Span;

use crate::paths::{Paths, project_root};
use crate::records::watcher::Watcher;
use crate::tmux::Tmux;
use crate::{files, records, upkeep};
use app::{App, Wish};
use board::Tone;
use draw::Look;
use source::{Snapshot, Source, View};

/// Nothing announces what an agent's screen shows or that a lease has run out, so the view is also read this often.
const REFRESH: Duration = Duration::from_secs(2);
const FRAME: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    /// The view to open: pairs, policies, or the name of a policy that offers one
    #[arg(long, value_name = "NAME")]
    view: Option<String>,
    /// The item to select, such as a workstream
    #[arg(long, visible_alias = "workstream", value_name = "NAME")]
    select: Option<String>,
    /// The project [default: the one that this folder is in]
    #[arg(long, value_name = "DIR")]
    project_root: Option<PathBuf>,
    /// Use no colour, as with NO_COLOR
    #[arg(long)]
    no_color: bool,
    /// Animate nothing
    #[arg(long)]
    no_motion: bool,
    /// Print a plain snapshot and exit
    #[arg(long)]
    once: bool,
    /// The snapshot's columns
    #[arg(long, requires = "once", default_value_t = 64, value_parser = clap::value_parser!(u16).range(20..=1000))]
    width: u16,
    /// The snapshot's lines
    #[arg(long, requires = "once", default_value_t = 28, value_parser = clap::value_parser!(u16).range(5..=1000))]
    height: u16,
}

enum Signal {
    Input(io::Result<Event>),
    Changed,
    Loaded(Box<Snapshot>),
    Performed(Result<String>),
}

pub fn cmd_tui(paths: &Paths, tmux: Tmux, args: Args) -> Result<()> {
    let variable = |name| std::env::var(name).unwrap_or_default();
    ensure!(
        args.once || io::stdout().is_terminal() && io::stdin().is_terminal() && variable("TERM") != "dumb",
        "the dashboard needs a terminal; `kibitz tui --once` prints a plain snapshot"
    );
    let folder = args.project_root.clone().unwrap_or(".".into());
    let folder = folder.canonicalize().with_context(|| format!("cannot find {}", folder.display()))?;
    let source = Source { paths: paths.clone(), project: project_root(&folder).to_owned(), tmux };
    let mut app = first_look(&source, &args)?;
    let look = Look {
        project: files::name(&source.project).to_owned(),
        colour: !args.no_color && variable("NO_COLOR").is_empty(),
        frame: (!args.no_motion && !args.once).then_some(0),
        live: !args.once,
    };
    if args.once {
        return snapshot(&mut app, &look, Rect::new(0, 0, args.width, args.height));
    }
    let _ = upkeep::revive(paths);
    let result = ratatui::try_init().map_err(Into::into).and_then(|terminal| run(terminal, &source, app, look));
    ratatui::restore();
    result
}

/// Unless told otherwise, it opens on the first view of a policy's that has something to show, or else on the pairs.
fn first_look(source: &Source, args: &Args) -> Result<App> {
    let views = source.views();
    let names = views.iter().map(View::name).collect::<Vec<_>>().join(", ");
    let look = |view| source.look(view, args.select.clone(), None);
    let shown = match &args.view {
        Some(name) => {
            let view = views.iter().find(|view| view.name() == name);
            look(view.with_context(|| format!("there is no such view; there are: {names}"))?.clone())
        }
        None => {
            let mut offered = views.into_iter().filter(|view| matches!(view, View::Policy(_))).map(look);
            offered.find(|shown| !shown.board.items.is_empty()).unwrap_or_else(|| look(View::Pairs))
        }
    };
    let mut app = App::new(shown);
    if let Some(name) = &args.select {
        ensure!(app.selected == args.select, "the view {} has no `{name}`", app.view.name());
    }
    if app.is_behind() {
        app.show(source.look(app.view.clone(), app.selected.clone(), None));
    }
    Ok(app)
}

fn snapshot(app: &mut App, look: &Look, area: Rect) -> Result<()> {
    let mut buffer = Buffer::empty(area);
    draw::draw(app, look, area, &mut buffer);
    let mut text = String::new();
    for row in buffer.content.chunks(area.width.into()) {
        let mut cells = row.iter();
        while let Some(cell) = cells.next() {
            text += cell.symbol();
            // A wide character covers the cell after it.
            cells.by_ref().take(Span::raw(cell.symbol()).width().saturating_sub(1)).for_each(drop);
        }
        text.push('\n');
    }
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// Does slow work without holding up the keys.
fn in_background(signals: &Sender<Signal>, source: &Source, work: impl FnOnce(Source) -> Signal + Send + 'static) {
    let (signals, source) = (signals.clone(), source.clone());
    std::thread::spawn(move || signals.send(work(source)));
}

fn run(mut terminal: DefaultTerminal, source: &Source, mut app: App, mut look: Look) -> Result<()> {
    let (signals, received) = mpsc::channel();
    let (keys, changes) = (signals.clone(), signals.clone());
    std::thread::spawn(move || while keys.send(Signal::Input(event::read())).is_ok() {});
    let mut watcher = Watcher::new(&records::folder(&source.project), move || _ = changes.send(Signal::Changed)).ok();
    let (start, mut loaded, mut loading, mut stale) = (Instant::now(), Instant::now(), false, false);
    loop {
        if !loading && (stale || app.is_behind() || loaded.elapsed() >= REFRESH) {
            // If files cannot be watched, the view is still refreshed in time.
            let _ = watcher.as_mut().map(Watcher::arm);
            let (view, selected, opened) = (app.view.clone(), app.selected.clone(), app.opened());
            in_background(&signals, source, |source| Signal::Loaded(source.look(view, selected, opened).into()));
            (loading, stale) = (true, false);
        }
        look.frame = look.frame.map(|_| (start.elapsed().as_millis() / FRAME.as_millis()) as usize);
        terminal.draw(|frame| draw::draw(&mut app, &look, frame.area(), frame.buffer_mut()))?;

        let busy = app.items().iter().flat_map(|item| &item.badges).any(|badge| badge.tone == Tone::Busy);
        let first = received.recv_timeout(if busy && look.frame.is_some() { FRAME } else { REFRESH });
        for signal in first.into_iter().chain(received.try_iter()) {
            match signal {
                Signal::Changed => stale |= matches!(app.view, View::Policy(_)),
                Signal::Loaded(snapshot) => {
                    (loading, loaded) = (false, Instant::now());
                    app.show(*snapshot);
                }
                Signal::Performed(result) => {
                    (app.notice, stale) = (Some(result.map_err(|error| format!("{error:#}"))), true);
                }
                Signal::Input(input) => match input?.as_key_press_event().map_or(Wish::Nothing, |key| app.press(key)) {
                    Wish::Nothing => {}
                    Wish::Reload => stale = true,
                    Wish::Quit => return Ok(()),
                    Wish::Perform(deed) => {
                        let view = app.view.clone();
                        in_background(&signals, source, move |source| Signal::Performed(source.perform(&view, deed)));
                    }
                },
            }
        }
    }
}
