//! Reading one table of an SQLite file that nobody has vouched for.

use std::path::Path;

use anyhow::{Result, ensure};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};

use crate::limits;
use crate::sandbox::{Clock, Spent};

pub fn rows(path: &Path, table: &str, columns: &[String], clock: &Clock) -> Result<Vec<Vec<Option<String>>>> {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let named = is_name(table) && columns.iter().all(|column| is_name(column));
    ensure!(named, "a table or column is named by letters, digits and `_`");
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NOFOLLOW;
    let database = Connection::open_with_flags(path, flags)?;
    database.busy_timeout(clock.left() / 2)?;
    database.set_limit(rusqlite::limits::Limit::SQLITE_LIMIT_LENGTH, limits::FILE_BYTES as i32)?;
    // The file comes with a checkout, and a view or a virtual table in it could compute for ever.
    database.pragma_update(None, "trusted_schema", false)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    let (_finished, watched) = std::sync::mpsc::channel::<()>();
    let (patience, handle) = (clock.left(), database.get_interrupt_handle());
    std::thread::spawn(move || {
        // This ends early, and interrupts nothing, when the function returns.
        let _ = watched.recv_timeout(patience);
        handle.interrupt();
    });
    let plain = "SELECT count(*) FROM sqlite_schema WHERE type = 'table' AND rootpage > 0 AND name = ?1";
    ensure!(database.query_row(plain, [table], |row| row.get::<_, i64>(0))? == 1, "it has no table {table}");
    let names: Vec<_> = columns.iter().map(|column| format!("[{column}]")).collect();
    let mut query = database.prepare(&format!("SELECT {} FROM [{table}]", names.join(", ")))?;
    let (mut found, mut rows, mut bytes) = (query.query([])?, Vec::new(), 0);
    while let Some(row) = found.next()? {
        let cells = (0..columns.len()).map(|at| row.get_ref(at).map(text)).collect::<Result<Vec<_>, _>>()?;
        bytes += cells.iter().map(|cell| size_of_val(cell) + cell.as_ref().map_or(0, String::len)).sum::<usize>();
        ensure!(bytes <= limits::FILE_BYTES, "{table} is larger than the limit of {} bytes", limits::FILE_BYTES);
        ensure!(!clock.left().is_zero(), Spent::time());
        rows.push(cells);
    }
    Ok(rows)
}

fn text(value: ValueRef<'_>) -> Option<String> {
    match value {
        ValueRef::Null => None,
        ValueRef::Integer(number) => Some(number.to_string()),
        ValueRef::Real(number) => Some(number.to_string()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => Some(String::from_utf8_lossy(bytes).into_owned()),
    }
}
