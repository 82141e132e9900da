//! A `policy.db` with the tables that the `modes` policy reads.

use std::path::{Path, PathBuf};

const SQL: &str = "
CREATE TABLE entities(id INTEGER PRIMARY KEY, type_name, entity_id);
CREATE TABLE cascade_candidates(
    entity_id, property_name, property_value, comparison, specificity, rule_index, source_file, source_line
);
CREATE TABLE cascade_context_qualifiers(candidate_rowid, taxon, type_name, entity_id);
CREATE TABLE fixed_constraints(entity_id, property_name, property_value, selector);
INSERT INTO entities VALUES (1, 'mode', 'implement'), (2, 'tool', 'Bash'), (3, 'tool', 'WebFetch');
INSERT INTO cascade_candidates VALUES
    (1, 'writable', 'src/, tests/', 'exact', '1', 0, 'p.umw', 1),
    (1, 'writable', 'src/, lib/', 'exact', '1', 1, 'p.umw', 2),
    (2, 'deny-pattern', 'git push *', 'pattern-in', '1', 2, 'p.umw', 3),
    (2, 'deny-pattern', 'git commit *', 'pattern-in', '2', 3, 'p.umw', 4),
    (3, 'allow', 'true', 'exact', '1', 4, 'p.umw', 5);
INSERT INTO cascade_context_qualifiers VALUES (4, 'state', 'mode', 'review');
INSERT INTO fixed_constraints VALUES (3, 'allow', 'false', 'tool#WebFetch');
";

/// `implement` writes `src/` and `lib/`; WebFetch and `git push` are denied, and `git commit` too in `review`.
pub fn write_policy_db(project: &Path) -> PathBuf {
    let path = project.join(".kibitz/policy.db");
    std::fs::create_dir_all(project.join(".kibitz")).unwrap();
    rusqlite::Connection::open(&path).unwrap().execute_batch(SQL).unwrap();
    path
}
