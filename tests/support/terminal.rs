//! The real binary in a pseudo-terminal.

use std::io::{Read, Write};
use std::process::Child;
use std::sync::{Arc, Mutex};

use pty_process::Size;
use pty_process::blocking::{Command, Pty};
use rustix::process::{Pid, Signal, kill_process};

use super::{BINARY, PATIENCE, PROJECT, environment, wait_until};

pub struct Terminal {
    pty: Arc<Pty>,
    child: Child,
    /// The screen, and every byte that made it.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    modes_before: String,
}

impl Terminal {
    pub fn open(arguments: &str, variables: &[(&str, &str)]) -> Self {
        let (pty, its_other_end) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        let modes_before = modes(&pty);
        let child = Command::new(BINARY)
            .args(shlex::split(arguments).unwrap())
            .env_clear()
            .envs(environment())
            .envs(variables.iter().copied())
            .current_dir(PROJECT)
            .spawn(its_other_end)
            .unwrap();
        let seen = Arc::new(Mutex::new((
            vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0),
            Vec::new(),
        )));
        let pty = Arc::new(pty);
        let (reader, shared) = (pty.clone(), seen.clone());
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = (&*reader).read(&mut chunk) {
                let mut seen = shared.lock().unwrap();
                seen.0.process(&chunk[..length]);
                seen.1.extend(&chunk[..length]);
            }
        });
        Self {
            pty,
            child,
            seen,
            modes_before,
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn screen(&self) -> String {
        self.seen.lock().unwrap().0.screen().contents()
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> &mut Self {
        let started = std::time::Instant::now();
        while !self.screen().contains(text) {
            assert!(
                started.elapsed() < PATIENCE,
                "no {text:?} in:\n{}",
                self.screen()
            );
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        self
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.seen
            .lock()
            .unwrap()
            .0
            .screen_mut()
            .set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.pty.resize(Size::new(rows, cols)).unwrap();
        self
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&mut self, name: &str) -> &mut Self {
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill -{name} {}", self.pid())])
                .status()
                .unwrap()
                .success()
        );
        self
    }

    /// Waits for the exit, checks that the terminal is as it was, and returns the exit code.
    #[track_caller]
    pub fn restored(&mut self) -> i32 {
        wait_until("the exit", || self.child.try_wait().unwrap().is_some());
        wait_until("the screen to be given back", || {
            let seen = self.seen.lock().unwrap();
            let screen = seen.0.screen();
            !screen.alternate_screen()
                && !screen.hide_cursor()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        });
        assert_eq!(modes(&self.pty), self.modes_before);
        self.child.wait().unwrap().code().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            // A hang-up lets goldiff close its logins.
            let _ = kill_process(Pid::from_child(&self.child), Signal::HUP);
            std::thread::sleep(std::time::Duration::from_millis(250));
            let _ = (self.child.kill(), self.child.wait());
        }
    }
}

fn modes(pty: &Pty) -> String {
    format!("{:?}", rustix::termios::tcgetattr(pty).unwrap())
}
