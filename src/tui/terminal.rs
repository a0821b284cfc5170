//! Takes the terminal over, and gives it back whatever happens.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
};
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};

pub struct Screen {
    /// Never dropped: its own drop prints, which panics once the terminal has hung up.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
}

pub fn speaks_unicode() -> bool {
    let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()));
    locale.is_some_and(|locale| locale.to_lowercase().replace('-', "").contains("utf8"))
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(
        io::stdout(),
        EnterAlternateScreen,
        Clear(ClearType::All),
        EnableMouseCapture,
        EnableBracketedPaste
    )
}

fn leave() {
    let _ = execute!(
        io::stdout(),
        DisableBracketedPaste,
        DisableMouseCapture,
        LeaveAlternateScreen,
        cursor::Show
    );
    let _ = disable_raw_mode();
}

impl Screen {
    pub fn open(has_color: bool) -> io::Result<Self> {
        crossterm::style::force_color_output(has_color);
        let report = std::panic::take_hook();
        // A panic on any thread ends the program: a screen that goes on without its audit would show old data as live.
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            std::process::exit(101);
        }));
        let screen = Self {
            terminal: ManuallyDrop::new(Terminal::new(CrosstermBackend::new(
                BufWriter::with_capacity(64 << 10, io::stdout()),
            ))?),
        };
        enter().map(|()| screen)
    }

    /// Returns what the view does.
    pub fn draw<T: Default>(&mut self, view: impl FnOnce(&mut Frame) -> T) -> io::Result<T> {
        let mut drawn = T::default();
        self.terminal.draw(|frame| drawn = view(frame))?;
        Ok(drawn)
    }

    /// Through OSC 52, which reaches the user's own clipboard across SSH.
    pub fn copy(&mut self, text: &str) -> io::Result<()> {
        execute!(
            self.terminal.backend_mut(),
            CopyToClipboard::to_clipboard_from(text)
        )
    }

    /// Lets a program have the terminal, and says how it ended.
    pub async fn lend(&mut self, words: &[String]) -> io::Result<String> {
        let Some((program, arguments)) = words.split_first() else {
            return Ok(String::new());
        };
        leave();
        let status = tokio::process::Command::new(program)
            .args(arguments)
            .kill_on_drop(true)
            .status()
            .await;
        enter()?;
        // Forgets the last frame, so that the next is drawn whole.
        self.terminal.swap_buffers();
        Ok(match status {
            Ok(status) if status.success() => "back from the shell".into(),
            Ok(status) => format!(
                "{program} ended with {status}; what it printed is on the screen behind goldiff"
            ),
            Err(error) => format!("cannot start {program}: {error}"),
        })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        leave();
    }
}
