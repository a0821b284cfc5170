//! The screen on the live lab, in a pseudo-terminal.

use crate::stage::{GOLDEN, edit, llama_on, sh, wait_for_llama};
use crate::support::assert_has;
use crate::support::terminal::Terminal;

in_lab! {
    fn the_first_screen_agrees_with_the_report_and_follows_the_cluster_by_itself() {
        let mut terminal = Terminal::open(&format!("a3-megagpu-8g {GOLDEN} --refresh 1"), &[]);
        terminal.wait_for("2 ok  2 drift  1 unknown");
        assert_has(&terminal.screen(), &["✗2.21.5", "✗550.90.07", "✗18613.75.102", "✗v10", "✗NCCL_PROTO", "✓ mega-[0-1]", "? mega-4      ssh: no route to host"]);
        let changed = edit("mega-1", "/etc/os-release", "sed -i s/164.38/1.1/ $f");
        terminal.wait_for("mega-1  OS build 18613.164.38 → 18613.1.1");
        drop(changed);
        let pod = llama_on("mega-0");
        sh(&format!("kubectl -n research delete pod {pod}"));
        terminal.press("4").wait_for(&format!("mega-0  research/{pod}/trainer ended"));
        assert_eq!(terminal.press("q").restored(), 0);
        wait_for_llama();
    }

    fn a_colon_switches_to_slurm_and_back_and_a_slip_costs_nothing() {
        let mut terminal = Terminal::open("", &[]);
        terminal.wait_for("mega-3").press(":ctx nowhere\r").wait_for("no context");
        assert_has(&terminal.screen(), &["mega-3"]);
        terminal.press(":slurm\r").wait_for("hpc-2");
        assert!(!terminal.screen().contains("mega-3"));
        terminal.press(":ns serving\r").wait_for("ultra-0");
        assert_eq!(terminal.press("q").restored(), 0);
    }

    fn a_shell_opens_on_the_node_and_in_the_container() {
        let mut terminal = Terminal::open(&format!("-w mega-3 {GOLDEN}"), &[]);
        terminal.wait_for("✗2.21.5").press("s").wait_for("# ").press("echo on-$(hostname)\n").wait_for("on-mega-3").press("exit\n").wait_for("back from the shell");
        terminal.press("S").wait_for("/ # ").press("echo in-$NCCL_DEBUG\n").wait_for("in-WARN").press("exit\n").wait_for("back from the shell");
        assert_eq!(terminal.press("q").restored(), 0);
    }
}
