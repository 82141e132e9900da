//! Is called before every tool and does nothing, which is the least that a policy can cost.

use kibitz_sdk::*;

struct Idle;

impl Policy for Idle {
    fn describe() -> Description {
        Description::new("idle", "1", "Does nothing before each tool call").on("pre-tool", Place::Anywhere)
    }

    fn handle(_: Context, _: Event) -> Result<Outcome> {
        Ok(Outcome::Nothing)
    }
}

export!(Idle);
