//! The limits that the manual states are the ones in force.

use std::collections::BTreeMap;

use kibitz::limits;

macro_rules! by_name {
    ($($name:ident),*) => { BTreeMap::from([$((stringify!($name), limits::$name as u128)),*]) };
}

fn stated(row: &str) -> Option<(&str, u128)> {
    let (name, rest) = row.strip_prefix("| `")?.split_once("` | ")?;
    let value = rest.split(" |").next()?.replace(',', "");
    let (number, scale) = match value.split_once(' ') {
        Some((number, "KiB")) => (number, 1 << 10),
        Some((number, "MiB")) => (number, 1 << 20),
        Some((number, "ms")) => (number, 1),
        _ => (value.as_str(), 1),
    };
    Some((name, scale * number.parse::<u128>().unwrap_or_else(|_| panic!("no number in {row}"))))
}

#[test]
fn the_table_of_limits_matches_the_constants() {
    let (_, table) = include_str!("../../../docs/security.md").split_once("## Limits").unwrap();
    let mut constants = by_name!(
        FUEL,
        FUEL_PER_BYTE,
        MEMORY_BYTES,
        TABLE_ELEMENTS,
        INSTANCES,
        STACK_BYTES,
        MODULE_BYTES,
        DESCRIPTION_BYTES,
        DESCRIPTION_ITEMS,
        TRANSFER_BYTES,
        HOST_CALLS,
        VERDICT_BYTES,
        CONTEXT_BYTES,
        RECENT_TURNS,
        SENDS,
        SECTIONS,
        MESSAGE_BYTES,
        TYPED_BYTES,
        QUEUE_MESSAGES,
        STASH_BYTES,
        STASH_KEYS,
        RECORD_BYTES,
        RECORD_DATA_BYTES,
        RECORD_FUEL_BYTES,
        RECORD_WRITES,
        FILE_BYTES,
        RANDOM_BYTES,
        NOTES,
        NOTE_CHARS,
        TIMERS,
        TIMER_NOTE_BYTES,
        LOG_BYTES
    );
    constants.insert("CALL_TIME", limits::CALL_TIME.as_millis());
    assert_eq!(table.lines().filter_map(stated).collect::<BTreeMap<_, _>>(), constants);
}
