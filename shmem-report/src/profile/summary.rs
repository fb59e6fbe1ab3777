//! The few lines of a profile that go to the terminal.

use super::merge::Profile;

const SITES_SHOWN: usize = 5;
const THREADS_SHOWN: usize = 8;

impl Profile {
    pub fn summary(&self) -> String {
        let percent = |time: u64| 100.0 * time as f64 / self.total_time.max(1) as f64;
        let mut text = format!(
            "profile of {} on {} PE{}: {}, {:.0}% of it in the library, peak heap {} per PE\n",
            self.program,
            self.pes,
            if self.pes == 1 { "" } else { "s" },
            duration(self.elapsed),
            percent(self.library_time),
            bytes(self.peak_heap),
        );
        self.notes.iter().for_each(|note| text += &format!("  {note}\n"));
        if self.threads.len() > 1 {
            let shares = self.threads.iter().take(THREADS_SHOWN);
            let shares = shares.map(|thread| format!(" {}%", 100 * thread.library_time / thread.time.max(1)));
            let more = if self.threads.len() > THREADS_SHOWN { " ..." } else { "" };
            text += &format!(
                "  shares are of all threads' time; in the library, by thread:{}{more}\n",
                String::from_iter(shares)
            );
        }
        text += &format!("  {:>6} {:>11} {:>10}  call site\n", "time", "calls", "bytes");
        for row in self.sites.iter().take(SITES_SHOWN) {
            let (share, moved, at) =
                (percent(row.time), bytes(row.bytes), if row.site.is_empty() { "" } else { " at " });
            text += &format!("  {share:5.1}% {:>11} {moved:>10}  {}{at}{}\n", row.calls, row.routine, row.site);
        }
        let caused = |cell: usize| self.cells.iter().map(|waiter| waiter.waits[cell]).sum::<u64>();
        if let Some(cell) = (0..self.cells.len()).max_by_key(|&cell| caused(cell)).filter(|&cell| caused(cell) > 0) {
            let (label, share) = (&self.cells[cell].label, percent(caused(cell)));
            text += &format!("  most waited for: {label} ({share:.1}% of all time)\n");
        }
        text
    }
}

fn scaled(value: u64, base: f64, units: &[&str]) -> String {
    let power = (value.max(1).ilog(base as u64) as usize).min(units.len() - 1);
    format!("{:.*} {}", usize::from(power > 0), value as f64 / base.powi(power as i32), units[power])
}

fn bytes(count: u64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

fn duration(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}
