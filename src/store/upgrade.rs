//! Fills in what results of earlier releases lack.

use crate::record::RunRecord;

/// How 0.1.0 ended its warnings about reports. It stored no other sign of them. Never reword these.
const REPORT_WARNING_ENDS: [&str; 5] = [
    "update_latest_result (`test-envs report`) writes it without a new run.",
    "The report lists such files as missing.",
    "The built-in template was used. Mend that line or remove the file.",
    "The DOCX has the built-in look. `test-envs reference-docx` writes one to start from.",
    "The HTML report was made without it.",
];

pub fn upgrade(record: &mut RunRecord) {
    if record.report_warnings.is_empty() {
        let is_about_reports = |warning: &&String| REPORT_WARNING_ENDS.iter().any(|end| warning.ends_with(end));
        record.report_warnings = record.warnings.iter().filter(is_about_reports).cloned().collect();
    }
}
