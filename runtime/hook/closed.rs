//! Denying a tool call that a guard should have judged, and could not.

use super::Hook;
use crate::agents::answer::Answer;
use crate::agents::tools;
use crate::capabilities::guard;
use crate::pair::Part;
use crate::policy::grant::EventKind;

impl Hook {
    /// `broken` is why the user's config does not parse, if it does not.
    pub(super) fn fail_closed(&self, broken: Option<&anyhow::Error>, answer: &mut Answer) {
        let runtime = &self.runtime;
        if self.kind == EventKind::SessionStart && broken.is_none() {
            guard::tidy(&runtime.paths, &runtime.policies);
        }
        let cause = broken.map_or_else(|| runtime.report().problems.join("; "), |error| format!("{error:#}"));
        let reads = self.payload.tool_name.as_deref().is_some_and(|name| tools::READING.contains(&name));
        if self.kind != EventKind::PreTool || cause.is_empty() || reads {
            return;
        }
        let answered = runtime.report().answered.clone();
        let marked = guard::closed(&runtime.paths, &self.payload.session_id);
        // A guard that the project's config kept from running has had no chance to set its mark.
        let unasked = Self::handlers(runtime, self.kind, Part::of(self.seat.as_ref()));
        let unasked = unasked.into_iter().filter(|_| answered.is_none()).map(|policy| policy.name.clone());
        let silent = marked.chain(unasked).find(|policy| {
            let answered = answered.as_ref().is_some_and(|answered| answered.contains(policy));
            broken.is_some() || !answered && guard::is_guard(&runtime.policies, policy)
        });
        answer.deny.extend(silent.map(|policy| {
            format!(
                "[kibitz] The policy {policy} guards this session and could not judge this call, so tools that can \
                 write are denied. Tell the user the cause: {cause}"
            )
        }));
    }
}
