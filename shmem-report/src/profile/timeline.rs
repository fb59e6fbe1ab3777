//! The timeline, in the JSON form of the Trace Event Format, which Perfetto opens.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use serde_json::json;

use super::Counts;
use super::merge::known;

/// `sites` has the text of each PE's call sites.
pub fn write(path: &Path, pes: &[Option<Counts>], sites: &[Vec<String>]) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    file.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    for (index, (pe, counts)) in known(pes).enumerate() {
        // Process 0 is the kernel's to Perfetto.
        let pid = pe + 1;
        let name = format!("PE {pe} on {}", counts.host_name);
        let separator = if index == 0 { "" } else { "," };
        write!(
            file,
            "{separator}\n{}",
            json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        )?;
        for event in &counts.events {
            let [start, time] = [event.start, event.time].map(|nanoseconds| nanoseconds as f64 / 1000.0);
            let slice = json!({
                "ph": "X", "name": counts.sites[event.site].routine, "args": {"site": sites[pe][event.site]},
                "pid": pid, "tid": pid + pes.len() * event.thread as usize, "ts": start, "dur": time,
            });
            write!(file, ",\n{slice}")?;
        }
    }
    file.write_all(b"\n]}\n")?;
    file.flush()
}
