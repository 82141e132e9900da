//! Claude Code's own record of its running sessions. It promises no stability, so kibitz uses it only to be
//! more careful, to find the pane of a session that was detached, and to tell whose MCP call it is serving.

use std::path::Path;

use serde::Deserialize;

use crate::files;
use crate::ids::SessionId;
use crate::process::Pid;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub pid: Pid,
    pub session_id: Option<SessionId>,
    status: Option<String>,
    job_id: Option<String>,
    parked_job_id: Option<String>,
}

impl Record {
    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&files::read_limited(path, 1 << 16).ok()??).ok()
    }

    pub fn of(home: &Path, pid: Pid) -> Option<Self> {
        Self::read(&home.join(format!("sessions/{pid}.json")))
    }

    pub fn busy(&self) -> bool {
        self.status.as_deref() == Some("busy")
    }

    pub fn at_dialog(&self) -> bool {
        self.status.as_deref() == Some("waiting")
    }
}

/// The process whose pane shows `session`, which the Left arrow moved to the background.
pub fn viewer(home: &Path, session: &SessionId) -> Option<Pid> {
    let records: Vec<_> = files::entries(&home.join("sessions")).filter_map(|path| Record::read(&path)).collect();
    let job = records
        .iter()
        .filter(|record| record.session_id.as_ref() == Some(session))
        .find_map(|record| record.job_id.as_ref())?;
    records.iter().find(|record| record.parked_job_id.as_ref() == Some(job)).map(|record| record.pid)
}
